//! Splitting a primary's stream into batches of whole transactions.

use slotwise_buffers::Buffer;
use slotwise_config::Settings;
use slotwise_engine::{Args, Server};
use slotwise_resp::Parser;

/// The commands that a replication stream holds and an AOF does not.
const ALSO_STREAMED: [&[u8]; 3] = [b"publish", b"spublish", b"replconf"];

#[derive(Default)]
pub(super) struct Batch {
    pub(super) commands: Buffer,
    /// For each command, where its transaction starts.
    pub(super) starts: Vec<usize>,
    pub(super) asks_for_acknowledgement: bool,
    /// Why the transaction after these commands cannot be applied.
    pub(super) refusal: Option<String>,
}

/// Finds whole transactions. The scanner remembers how much of an unfinished transaction it has
/// seen, so that each byte is read once.
#[derive(Default)]
pub(super) struct Scanner {
    parser: Parser,
    scanned: usize,
    /// How many commands the `scanned` bytes hold.
    unfinished: usize,
    in_transaction: bool,
}

impl Scanner {
    /// Takes the whole transactions off the front of `input`.
    pub(super) fn take(
        &mut self,
        input: &mut Buffer,
        admit: impl Fn(Args) -> Result<(), String>,
    ) -> Batch {
        let (mut batch, mut whole, mut args) = (Batch::default(), 0, Vec::new());
        while batch.refusal.is_none() {
            let request =
                match self.parser.parse(&input[self.scanned..], u32::MAX as usize, &mut args) {
                    Ok(Some(request)) => request,
                    Ok(None) => break,
                    Err(error) => {
                        batch.refusal = Some(String::from_utf8_lossy(&error.text()).into());
                        break;
                    }
                };
            let words = request.inline.iter().flatten().map(Vec::as_slice);
            let inline: Vec<_> = words.collect();
            let args = if request.inline.is_some() { &inline[..] } else { &args[..] };
            if let Some(name) = args.first() {
                batch.refusal = admit(args).err();
                self.unfinished += 1;
                self.in_transaction |= name.eq_ignore_ascii_case(b"MULTI");
                self.in_transaction &= !name.eq_ignore_ascii_case(b"EXEC");
                batch.asks_for_acknowledgement |= name.eq_ignore_ascii_case(b"REPLCONF");
            }
            self.scanned += request.len;
            if !self.in_transaction && batch.refusal.is_none() {
                batch
                    .starts
                    .extend(std::iter::repeat_n(whole, std::mem::take(&mut self.unfinished)));
                whole = self.scanned;
            }
        }
        if whole > 0 {
            let rest = Buffer::from(&input[whole..]);
            input.truncate(whole);
            batch.commands = std::mem::replace(input, rest);
            self.scanned -= whole;
        }
        batch
    }
}

/// The name of the command with this index, in a batch that has been taken.
pub(super) fn name_of(mut commands: &[u8], index: usize) -> String {
    let mut args = Vec::new();
    let requests = std::iter::from_fn(|| {
        let request = Parser::default().parse(commands, usize::MAX, &mut args).ok()??;
        commands = &commands[request.len..];
        let inline = request.inline.as_ref().and_then(|words| words.first());
        Some(
            inline
                .map(Vec::as_slice)
                .or(args.first().copied())
                .map(|name| name.escape_ascii().to_string()),
        )
    });
    requests.flatten().nth(index).unwrap_or_default()
}

pub(super) fn admit(server: &Server, settings: &Settings, args: Args) -> Result<(), String> {
    slotwise_persist::aof::admit(server, settings, args).or_else(|reason| {
        let is_streamed = ALSO_STREAMED.iter().any(|name| name.eq_ignore_ascii_case(args[0]));
        if is_streamed { Ok(()) } else { Err(reason) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::encode;

    fn refuse_unknown(args: Args) -> Result<(), String> {
        if args[0] == b"UNKNOWN" { Err("unknown".into()) } else { Ok(()) }
    }

    #[test]
    fn batches_end_between_transactions_however_the_stream_arrives() {
        let [set, multi, exec] =
            [&["SET", "k", "*1\r\n$4\r\nEXEC\r\n"][..], &["multi"], &["exec"]].map(encode);
        let units = [set.clone(), b"\n".to_vec(), [&multi[..], &set, &set, &exec].concat(), set];
        let stream = units.concat();
        let ends: Vec<_> = (1..=units.len()).map(|count| units[..count].concat().len()).collect();
        for piece in 1..stream.len() {
            let (mut scanner, mut input, mut taken) =
                (Scanner::default(), Buffer::default(), Vec::new());
            let mut starts = Vec::new();
            for bytes in stream.chunks(piece) {
                input.extend_from_slice(bytes);
                let batch = scanner.take(&mut input, refuse_unknown);
                starts.extend(batch.starts.iter().map(|start| taken.len() + start));
                taken.extend_from_slice(&batch.commands);
                assert!(taken.is_empty() || ends.contains(&taken.len()));
            }
            assert_eq!(taken, stream);
            assert_eq!([0, 1, 4].map(|index| name_of(&taken, index)), ["SET", "multi", "exec"]);
            assert_eq!(starts, [0, ends[1], ends[1], ends[1], ends[1], ends[2]]);
        }
    }

    #[test]
    fn nothing_of_a_refused_transaction_is_taken() {
        let set = encode(&["SET", "k", "v"]);
        let input =
            [&set[..], &encode(&["MULTI"]), &set, &encode(&["UNKNOWN"]), &encode(&["EXEC"]), &set]
                .concat();
        let batch = Scanner::default().take(&mut input.into(), refuse_unknown);
        assert_eq!((batch.commands.to_vec(), batch.refusal.as_deref()), (set, Some("unknown")));
    }
}
