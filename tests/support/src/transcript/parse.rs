//! From a transcript's text to its cases.

use std::time::Duration;

use super::pattern::Pattern;
use super::scanner::{Parsed, Scanner};
use super::{Action, Case, Expected, Step};
use crate::encode;

/// The connection on which `blocked>` asks; transcripts number theirs from 1.
const OBSERVER: u32 = 0;

pub(super) fn cases(text: &str) -> Parsed<Vec<Case>> {
    let mut input = Scanner::new(text);
    let mut cases = Vec::new();
    while !input.rest().is_empty() {
        let line = input.line_number();
        entry(&mut input, line, &mut cases).map_err(|error| format!("{line}: {error}"))?;
    }
    Ok(cases)
}

fn entry(input: &mut Scanner, line: usize, cases: &mut Vec<Case>) -> Parsed<()> {
    input.skip_spaces();
    if input.rest().starts_with(['#', '\n']) {
        return input.take_until("\n").map(drop);
    }
    if input.eat("==") {
        cases.push(Case {
            name: input.take_until("\n")?.trim().to_owned(),
            line,
            server_args: Vec::new(),
            steps: Vec::new(),
        });
        return Ok(());
    }
    let case = cases.last_mut().ok_or("expected `== case name` first")?;
    let (mut client, verb) = prompt(input).ok_or("expected a step, such as `> PING`")?;
    let action = match verb {
        "" => Action::Call(command(input)?, expected(input)?),
        "eventually" => Action::Eventually(command(input)?, expected(input)?),
        "send" => Action::Send(command(input)?),
        "raw" => Action::Send(arguments(input)?.concat()),
        "read" => input.expect("\n").and_then(|()| expected(input)).map(Action::Read)?,
        "silent" => Action::Silent(Duration::from_millis(number(input)?.max(1))),
        "sleep" => Action::Sleep(Duration::from_millis(number(input)?)),
        "close" => input.expect("\n").map(|()| Action::Close)?,
        "closed" => input.expect("\n").map(|()| Action::Closed)?,
        "blocked" => {
            client = OBSERVER;
            let pattern = format!(r"regex('\nblocked_clients:{}\r')", number(input)?);
            let pattern = Some(Pattern::parse(&mut Scanner::new(&pattern))?);
            let mut info = Vec::new();
            encode(&["INFO", "clients"], &mut info);
            Action::Eventually(info, Expected { pattern, span: 0..0 })
        }
        "resp3" => {
            input.expect("\n")?;
            let pattern = Some(Pattern::parse(&mut Scanner::new("fields{'proto': 3}"))?);
            let mut hello = Vec::new();
            encode(&["HELLO", "3"], &mut hello);
            Action::Call(hello, Expected { pattern, span: 0..0 })
        }
        "server" => {
            for arg in arguments(input)? {
                let arg = String::from_utf8(arg).map_err(|error| error.to_string())?;
                case.server_args.push(arg);
            }
            return Ok(());
        }
        _ => return Err(format!("unknown step `{verb}>`")),
    };
    // One client's consecutive sends are a pipeline, and leave in one write.
    if let (Action::Send(bytes), Some(previous)) = (&action, case.steps.last_mut())
        && previous.client == client
        && let Action::Send(pipeline) = &mut previous.action
    {
        pipeline.extend(bytes);
        return Ok(());
    }
    case.steps.push(Step { line, client, action });
    Ok(())
}

/// `>`, `2>`, `send>` or `2 send>`.
fn prompt<'a>(input: &mut Scanner<'a>) -> Option<(u32, &'a str)> {
    let client = input.take_while(|c| c.is_ascii_digit()).parse();
    input.skip_spaces();
    let verb = input.take_while(|c| c.is_ascii_alphanumeric());
    input.eat(">").then_some((client.unwrap_or(1), verb))
}

fn number(input: &mut Scanner) -> Parsed<u64> {
    let number = input.number()?;
    input.expect("\n")?;
    Ok(number)
}

fn arguments(input: &mut Scanner) -> Parsed<Vec<Vec<u8>>> {
    let mut arguments = Vec::new();
    loop {
        input.skip_spaces();
        if input.eat("\\\n") {
            continue;
        }
        if input.eat("\n") {
            return Ok(arguments);
        }
        arguments.push(match input.quoted()? {
            Some(_) if !input.rest().starts_with([' ', '\n']) => {
                return Err("expected a space after the closing quote".into());
            }
            Some(bytes) => bytes,
            None => input.take_while(|c| c != ' ' && c != '\n').into(),
        });
    }
}

fn command(input: &mut Scanner) -> Parsed<Vec<u8>> {
    let arguments = arguments(input)?;
    if arguments.is_empty() {
        return Err("the command is missing".into());
    }
    let mut bytes = Vec::new();
    encode(&arguments, &mut bytes);
    Ok(bytes)
}

/// The reply on the lines that follow a step, if there is one.
fn expected(input: &mut Scanner) -> Parsed<Expected> {
    let start = input.position;
    let next = input.rest().trim_start_matches(' ');
    let unrecorded = next.is_empty()
        || next.starts_with(['#', '=', '\n'])
        || prompt(&mut Scanner::new(next)).is_some();
    let mut pattern = None;
    if !unrecorded {
        pattern = Some(Pattern::parse(input)?);
        input.expect("\n")?;
    }
    let span = start..input.position;
    Ok(Expected { pattern, span })
}
