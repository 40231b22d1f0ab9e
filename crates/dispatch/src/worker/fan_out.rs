//! Putting published messages into their receivers' outputs.
//!
//! Consecutive messages for the same receivers are joined first. So a receiver costs one lookup for all
//! of them, and a reference in place of a copy if they are long together.

use slotwise_buffers::{Blob, Buffer, Bytes, Rope};
use slotwise_engine::Audience;
use slotwise_resp::Protocol;

use super::Worker;
use crate::message::Mail;

/// Messages are joined up to this length, which bounds how far an output can overshoot its limit.
const MAX_JOINED_LEN: usize = 64 * 1024;
/// From this length on, outputs refer to the same bytes, and have no copies.
const MIN_REFERRED_LEN: usize = 2048;

/// Empty except while mail is read.
#[derive(Default)]
pub(super) struct FanOut {
    /// The receivers of `frames`, unless there are no frames.
    to: Option<Audience>,
    frames: Vec<Blob>,
    len: usize,
    /// The connections that have got messages, and have not been settled since.
    unsettled: Vec<usize>,
}

impl Worker {
    pub(super) fn add_message(&mut self, to: Audience, frame: Blob) {
        let FanOut { to: earlier, len, .. } = &self.fan_out;
        if earlier.as_ref().is_some_and(|it| !it.is_same(&to)) || len + frame.len() > MAX_JOINED_LEN
        {
            self.deliver_messages();
        }
        self.fan_out.to = Some(to);
        self.fan_out.len += frame.len();
        self.fan_out.frames.push(frame);
    }

    /// Delivers the messages so far, unless `next` can go ahead of them.
    #[inline]
    pub(super) fn deliver_messages_before(&mut self, next: &Mail) {
        let Some(to) = &self.fan_out.to else { return };
        match next {
            Mail::Message { .. } => {}
            Mail::Released { end, .. }
                if !to.contains(self.connections[end.connection].caller.address) => {}
            _ => self.deliver_messages(),
        }
    }

    /// Follows each batch of mail.
    pub(super) fn finish_messages(&mut self) {
        self.deliver_messages();
        let mut unsettled = std::mem::take(&mut self.fan_out.unsettled);
        for key in unsettled.drain(..) {
            if let Some(connection) = self.connections.get_mut(key) {
                connection.has_new_messages = false;
                self.settle(key);
            }
        }
        self.fan_out.unsettled = unsettled;
    }

    fn deliver_messages(&mut self) {
        let Some(to) = self.fan_out.to.take() else { return };
        let mut frames = std::mem::take(&mut self.fan_out.frames);
        let (len, mut joined) = (std::mem::take(&mut self.fan_out.len), [None, None]);
        for client in to.clients_of(self.home as u16) {
            let Some(&key) = self.by_client_id.get(&client) else { continue };
            let connection = &mut self.connections[key];
            let is_resp3 = connection.caller.protocol == Protocol::Resp3;
            let output = &mut connection.output.rope;
            if let [frame] = &frames[..] {
                append_frame(output, frame, is_resp3);
            } else {
                let bytes: &Bytes = joined[usize::from(is_resp3)]
                    .get_or_insert_with(|| join(&frames, len, is_resp3));
                if len >= MIN_REFERRED_LEN {
                    output.splice(bytes.clone());
                } else {
                    output.extend_from_slice(bytes);
                }
            }
            if output.len() > MAX_JOINED_LEN {
                self.settle(key);
            } else if !std::mem::replace(&mut connection.has_new_messages, true) {
                self.fan_out.unsettled.push(key);
            }
        }
        frames.clear();
        self.fan_out.frames = frames;
    }
}

fn join(frames: &[Blob], len: usize, is_resp3: bool) -> Bytes {
    let mut joined = Buffer::with_capacity(len);
    for frame in frames {
        joined.push(first_byte(frame, is_resp3));
        joined.extend_from_slice(&frame[1..]);
    }
    Blob::from(joined).into()
}

fn append_frame(output: &mut Rope, frame: &Blob, is_resp3: bool) {
    if frame.len() < MIN_REFERRED_LEN {
        output.reserve(frame.len());
        output.extend_from_slice(&[first_byte(frame, is_resp3)]);
        output.extend_from_slice(&frame[1..]);
    } else {
        output.extend_from_slice(&[first_byte(frame, is_resp3)]);
        output.splice(Bytes::from(frame.clone()).slice(1..));
    }
}

/// In RESP3 a message is a push, which differs from an array only in its first byte.
fn first_byte(frame: &[u8], is_resp3: bool) -> u8 {
    if frame[0] == b'*' && is_resp3 { b'>' } else { frame[0] }
}
