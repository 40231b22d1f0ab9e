//! Cutting a link's bytes into frames.

use std::mem;

use bytes::Bytes;

use super::decode::Prefix;
use super::{BadFrame, Body, Frame, HEADER_LEN, kind};
use crate::NodeId;

/// Holds at most one frame, and takes memory for the bytes that have come, not for those claimed.
#[derive(Debug, Default)]
pub struct Reader {
    header: Vec<u8>,
    body: Vec<u8>,
    /// How much is still to come of a body that is not wanted.
    skipping: usize,
}

impl Reader {
    /// Takes bytes from `input` until they complete a frame. Only a sender for whom `is_member`
    /// holds can have a body as large as a publication's kept.
    pub fn read(
        &mut self,
        input: &mut &[u8],
        max_bulk_len: usize,
        is_member: impl Fn(NodeId) -> bool,
    ) -> Result<Option<Frame>, BadFrame> {
        let skipped = self.skipping.min(input.len());
        self.skipping -= skipped;
        *input = &input[skipped..];

        let has_header = fill(&mut self.header, HEADER_LEN, input);
        if self.header.len() < Prefix::LEN {
            return Ok(None);
        }
        let prefix = Prefix::decode(&self.header, max_bulk_len)?;
        if !has_header {
            return Ok(None);
        }
        let (header, extension_count) = prefix.header(&self.header)?;
        let is_wanted = match prefix.kind {
            kind::PUBLISH | kind::PUBLISH_SHARD => is_member(header.sender),
            other => other <= kind::PAUSE_REQUEST,
        };
        let body_len = prefix.len - HEADER_LEN;
        let body = if !is_wanted {
            self.skipping = body_len - mem::take(&mut self.body).len();
            Body::Skipped(prefix.kind)
        } else if fill(&mut self.body, body_len, input) {
            prefix.body(&Bytes::from(mem::take(&mut self.body)), extension_count)?
        } else {
            return Ok(None);
        };
        self.header.clear();
        Ok(Some(Frame { header, body }))
    }
}

/// Moves bytes from `input` until `buffer` has `len` of them. False if there are too few.
fn fill(buffer: &mut Vec<u8>, len: usize, input: &mut &[u8]) -> bool {
    let (taken, rest) = input.split_at(input.len().min(len - buffer.len()));
    let needed = buffer.len() + taken.len();
    if needed > buffer.capacity() {
        buffer.reserve_exact(len.min(needed * 2) - buffer.len());
    }
    buffer.extend_from_slice(taken);
    *input = rest;
    needed == len
}

#[cfg(test)]
impl Reader {
    pub(super) fn memory(&self) -> usize {
        self.header.capacity() + self.body.capacity()
    }
}
