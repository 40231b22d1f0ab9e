//! Plays one case against a fresh server.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::error::Error;
use std::ops::Range;
use std::path::Path;

use super::pattern::Pattern;
use super::{Action, Case, Expected, Step, Transcript};
use crate::{Client, Reply, Server, holds_soon};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Check,
    Record,
}

/// A reply to be written into the transcript.
pub(super) struct Edit {
    pub(super) span: Range<usize>,
    pub(super) text: String,
}

type Played = Result<(), Box<dyn Error>>;

struct Player<'a> {
    text: &'a str,
    mode: Mode,
    server: &'a Server,
    clients: HashMap<u32, Client>,
    edits: Vec<Edit>,
}

/// The edits that recording calls for, or a report of the first step that fails.
pub(super) fn play(
    transcript: &Transcript,
    case: &Case,
    program: &Path,
    args: &[&str],
    mode: Mode,
) -> Result<Vec<Edit>, String> {
    let case_args = case.server_args.iter().map(String::as_str);
    let args: Vec<_> = args.iter().copied().chain(case_args).collect();
    let server = Server::start(program, &args)
        .map_err(|error| report(transcript, case, case.line, error.to_string()))?;
    play_on(transcript, case, &server, mode)
}

fn report(transcript: &Transcript, case: &Case, line: usize, problem: String) -> String {
    let source = transcript.text.lines().nth(line - 1).unwrap_or_default();
    let path = transcript.path.display();
    format!("{path}:{line}: in \"{}\"\n{source}\n{problem}\n", case.name)
}

pub(super) fn play_on(
    transcript: &Transcript,
    case: &Case,
    server: &Server,
    mode: Mode,
) -> Result<Vec<Edit>, String> {
    let mut player =
        Player { text: &transcript.text, mode, server, clients: HashMap::new(), edits: Vec::new() };
    for step in &case.steps {
        player.step(step).map_err(|error| {
            let problem = if error.is::<std::io::Error>() {
                format!("{error}; server output:\n{}", player.server.output())
            } else {
                error.to_string()
            };
            report(transcript, case, step.line, problem)
        })?;
    }
    Ok(player.edits)
}

impl Player<'_> {
    fn step(&mut self, step: &Step) -> Played {
        if let Action::Sleep(duration) = step.action {
            std::thread::sleep(duration);
            return Ok(());
        }
        let client = match self.clients.entry(step.client) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Client::connect(self.server.port())?),
        };
        match &step.action {
            Action::Send(bytes) => client.write(bytes)?,
            Action::Read(expected) => {
                let reply = client.try_read()?;
                self.compare(expected, reply)?;
            }
            Action::Call(command, expected) => {
                client.write(command)?;
                let reply = client.try_read()?;
                self.compare(expected, reply)?;
            }
            Action::Eventually(command, expected) => {
                let pattern = expected.pattern.as_ref();
                let pattern = pattern.ok_or("write down the reply to wait for")?;
                let mut last = Ok(Reply::Null);
                holds_soon(|| {
                    last = client.write(command).and_then(|()| client.try_read());
                    last.as_ref().map_or(true, |reply| pattern.matches(reply))
                });
                let last = last?;
                if !pattern.matches(&last) {
                    return Err(self.mismatch(expected, &last));
                }
            }
            Action::Silent(duration) if !client.is_silent_for(*duration) => {
                return Err(format!("expected silence, got {}", client.try_read()?).into());
            }
            Action::Closed if !client.is_closed() => {
                return Err(format!("still open, and sent {}", client.try_read()?).into());
            }
            Action::Close | Action::Closed => drop(self.clients.remove(&step.client)),
            Action::Silent(_) | Action::Sleep(_) => {}
        }
        Ok(())
    }

    fn compare(&mut self, expected: &Expected, reply: Reply) -> Played {
        let text = match (&expected.pattern, self.mode, reply) {
            (Some(pattern), _, reply) if pattern.matches(&reply) => return Ok(()),
            (Some(Pattern::UnorderedBlank), Mode::Record, Reply::Array(mut items)) => {
                items.sort();
                format!("unordered{}\n", Reply::Array(items))
            }
            (pattern, Mode::Record, reply) if pattern.as_ref().is_none_or(Pattern::is_exact) => {
                format!("{reply}\n")
            }
            (_, _, reply) => return Err(self.mismatch(expected, &reply)),
        };
        let span = expected.span.clone();
        self.edits.push(Edit { span, text });
        Ok(())
    }

    fn mismatch(&self, expected: &Expected, actual: &Reply) -> Box<dyn Error> {
        let written = match expected.pattern {
            Some(_) => self.text[expected.span.clone()].trim(),
            None => "(not recorded yet)",
        };
        format!("expected: {written}\n  actual: {actual}").into()
    }
}
