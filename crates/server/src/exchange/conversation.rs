//! Sending a request and reading its replies. Either step can go on after a socket would have blocked.

use std::io::{self, ErrorKind};

use slotwise_buffers::Buffer;
use slotwise_engine::{Answers, Interruption};

use super::Link;

/// A longer reply ends the conversation.
const MAX_REPLY_LEN: usize = 64 * 1024;

pub(super) struct Conversation {
    request: Buffer,
    sent: usize,
    is_flushed: bool,
    wanted: usize,
    lines: Vec<Vec<u8>>,
    /// The start of the next line.
    partial: Vec<u8>,
    /// False once the connection may have more to say than was asked for. A later request would take
    /// that for its own replies, and delete keys that never arrived.
    pub(super) is_in_step: bool,
}

impl Conversation {
    pub(super) fn new(request: Buffer, wanted: usize) -> Self {
        let (lines, partial) = (Vec::with_capacity(wanted), Vec::new());
        Self { request, sent: 0, is_flushed: false, wanted, lines, partial, is_in_step: true }
    }

    /// Prepares for another connection. False if the other server has begun to answer.
    pub(super) fn restart(&mut self) -> bool {
        let is_unanswered = self.lines.is_empty() && self.partial.is_empty();
        if is_unanswered {
            (self.sent, self.is_flushed) = (0, false);
        }
        is_unanswered
    }

    pub(super) fn send(&mut self, link: &mut Link) -> io::Result<()> {
        while self.sent < self.request.len() {
            self.sent += progress(link.socket.write(&self.request[self.sent..]))?;
        }
        link.socket.flush()?;
        self.is_flushed = true;
        Ok(())
    }

    pub(super) fn receive(&mut self, link: &mut Link) -> io::Result<()> {
        let mut buffer = [0; 4096];
        while self.lines.len() < self.wanted {
            let len = progress(link.socket.read(&mut buffer))?;
            buffer[..len].split_inclusive(|&byte| byte == b'\n').try_for_each(|it| self.add(it))?;
        }
        Ok(())
    }

    /// Takes a line, or a part of one.
    fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        if self.lines.len() == self.wanted {
            self.is_in_step = false;
            return Ok(());
        }
        self.partial.extend_from_slice(piece);
        let is_whole = self.partial.ends_with(b"\r\n");
        if self.partial.len() > MAX_REPLY_LEN || (piece.ends_with(b"\n") && !is_whole) {
            return Err(ErrorKind::InvalidData.into());
        }
        if is_whole {
            self.is_in_step &= matches!(self.partial[0], b'+' | b'-');
            self.lines.push(std::mem::take(&mut self.partial));
        }
        Ok(())
    }

    pub(super) fn into_answers(self) -> Answers {
        let stage = if self.is_flushed { Interruption::Receiving } else { Interruption::Sending };
        Answers {
            interruption: (self.lines.len() < self.wanted).then_some(stage),
            lines: self.lines,
        }
    }
}

/// The bytes that a read or write has moved. None, only if a signal has interrupted it.
fn progress(outcome: io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
        outcome => outcome,
    }
}
