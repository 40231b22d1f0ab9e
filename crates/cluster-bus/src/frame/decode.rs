//! Reading the parts of a frame.

use bytes::Bytes;
use slotwise_slots::SlotSet;

use super::{
    Address, BadFrame, Beat, Body, EXTENSION_HEADER_LEN, Extension, GOSSIP_LEN, Gossip, HEADER_LEN,
    Header, IP_LEN, Marks, SIGNATURE, VERSION, extension, kind,
};
use crate::node::is_plain;
use crate::{Flags, MAX_NODES, NodeId};

/// Room for a ban of every node, besides the names and whatever later versions add.
const MAX_EXTENSIONS_LEN: usize = MAX_NODES * 56 + 16 * 1024;

type Result<T> = std::result::Result<T, BadFrame>;

/// The start of a header, which is enough to refuse a frame for its length.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub(super) len: usize,
    pub(super) kind: u16,
    first_port: u16,
    gossip_count: usize,
}

impl Prefix {
    pub(super) const LEN: usize = 16;

    pub(super) fn decode(frame: &[u8], max_bulk_len: usize) -> Result<Self> {
        let mut fields = Fields(frame);
        if fields.array()? != SIGNATURE {
            return Err(BadFrame::Signature);
        }
        let (len, version) = (fields.u32()? as usize, fields.u16()?);
        if version != VERSION {
            return Err(BadFrame::Version(version));
        }
        let (first_port, kind) = (fields.u16()?, fields.u16()?);
        let gossip_count = usize::from(fields.u16()?);
        let is_possible = len.checked_sub(HEADER_LEN).is_some_and(|body| match kind {
            kind::PING | kind::PONG | kind::MEET => {
                let extensions = body.checked_sub(gossip_count * GOSSIP_LEN);
                gossip_count <= MAX_NODES && extensions.is_some_and(|len| len <= MAX_EXTENSIONS_LEN)
            }
            kind::FAIL => body == NodeId::LEN,
            kind::VOTE_REQUEST | kind::VOTE | kind::PAUSE_REQUEST => body == 0,
            kind::UPDATE => body == 8 + NodeId::LEN + SlotSet::BITMAP_LEN,
            _ => body.saturating_sub(8) <= max_bulk_len.saturating_mul(2),
        });
        let prefix = Self { len, kind, first_port, gossip_count };
        is_possible.then_some(prefix).ok_or(BadFrame::Length { kind, len })
    }

    /// The header, and the number of extensions.
    pub(super) fn header(self, frame: &[u8]) -> Result<(Header, u16)> {
        let mut fields = Fields(frame);
        fields.take(Self::LEN)?;
        let (current_epoch, config_epoch, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (sender, slots) = (fields.id()?, SlotSet::from_bitmap(fields.array()?));
        let primary = match fields.take(NodeId::LEN)? {
            [0, ..] => None,
            id => Some(NodeId::parse(id).ok_or(BadFrame::Contents)?),
        };
        let (ip, extension_count) = (fields.ip()?, fields.u16()?);
        fields.take(30)?;
        let address =
            Address { ip, ports: [self.first_port, fields.u16()?], bus_port: fields.u16()? };
        let flags = Flags::from_bits_truncate(fields.u16()?);
        if flags.intersects(Flags::VALKEY) {
            return Err(BadFrame::Valkey(sender));
        }
        let &[state, marks, _, _] = fields.array()?;
        let (is_down, marks) = (state != 0, Marks::from_bits_truncate(marks));
        let header = Header {
            sender,
            primary,
            current_epoch,
            config_epoch,
            slots,
            offset,
            address,
            flags,
            is_down,
            marks,
        };
        Ok((header, extension_count))
    }

    pub(super) fn body(self, body: &Bytes, extension_count: u16) -> Result<Body> {
        let mut fields = Fields(body);
        let mut heartbeat = |beat| {
            let (mut gossip, mut extensions) = (Vec::new(), Vec::new());
            for _ in 0..self.gossip_count {
                gossip.extend(fields.gossip()?);
            }
            for _ in 0..extension_count {
                extensions.extend(fields.extension()?);
            }
            Ok(Body::Heartbeat { beat, gossip, extensions })
        };
        let decoded = match self.kind {
            kind::PING => heartbeat(Beat::Ping)?,
            kind::PONG => heartbeat(Beat::Pong)?,
            kind::MEET => heartbeat(Beat::Meet)?,
            kind::FAIL => Body::Fail(fields.id()?),
            kind::PUBLISH | kind::PUBLISH_SHARD => {
                let (channel_len, message_len) = (fields.u32()?, fields.u32()?);
                Body::Publish {
                    channel: body.slice_ref(fields.take(channel_len as usize)?),
                    message: body.slice_ref(fields.take(message_len as usize)?),
                    is_sharded: self.kind == kind::PUBLISH_SHARD,
                }
            }
            kind::VOTE_REQUEST => Body::VoteRequest,
            kind::VOTE => Body::Vote,
            kind::UPDATE => Body::Update {
                config_epoch: fields.u64()?,
                owner: fields.id()?,
                slots: Box::new(SlotSet::from_bitmap(fields.array()?)),
            },
            kind::PAUSE_REQUEST => Body::PauseRequest,
            other => return Ok(Body::Skipped(other)),
        };
        fields.0.is_empty().then_some(decoded).ok_or(BadFrame::Contents)
    }
}

/// What is left of a frame.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(BadFrame::Contents)
    }

    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N]> {
        self.take(N)?.try_into().map_err(|_| BadFrame::Contents)
    }

    fn u16(&mut self) -> Result<u16> {
        Ok(u16::from_be_bytes(*self.array()?))
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    fn id(&mut self) -> Result<NodeId> {
        NodeId::parse(self.take(NodeId::LEN)?).ok_or(BadFrame::Contents)
    }

    fn ip(&mut self) -> Result<String> {
        Ok(text(self.take(IP_LEN)?).unwrap_or_default())
    }

    /// `None` for an entry whose ID is not one, which old versions of Redis can pass around.
    fn gossip(&mut self) -> Result<Option<Gossip>> {
        let id = NodeId::parse(self.take(NodeId::LEN)?);
        let (ping_sent, pong_received, ip) = (self.u32()?, self.u32()?, self.ip()?);
        let (first_port, bus_port) = (self.u16()?, self.u16()?);
        let flags = Flags::from_bits_truncate(self.u16()?);
        let address = Address { ip, ports: [first_port, self.u16()?], bus_port };
        self.take(2)?;
        Ok(id.map(|id| Gossip { id, ping_sent, pong_received, address, flags }))
    }

    /// `None` for one that is unknown, or whose data is unfit.
    fn extension(&mut self) -> Result<Option<Extension>> {
        let (len, kind, _) = (self.u32()? as usize, self.u16()?, self.u16()?);
        if len < EXTENSION_HEADER_LEN || !len.is_multiple_of(8) {
            return Err(BadFrame::Contents);
        }
        let mut data = Fields(self.take(len - EXTENSION_HEADER_LEN)?);
        Ok(match kind {
            extension::HOSTNAME => text(data.0).map(Extension::Hostname),
            extension::NAME => text(data.0).map(Extension::Name),
            extension::FORGOTTEN => {
                data.id().and_then(|id| Ok(Extension::Forgotten(id, data.u64()?))).ok()
            }
            extension::SHARD_ID => data.id().ok().map(Extension::ShardId),
            extension::SECRET => data.0.try_into().ok().map(Extension::Secret),
            _ => None,
        })
    }
}

/// The text before the first zero, if there is a zero and the text is fit to show and to save.
fn text(field: &[u8]) -> Option<String> {
    let text = &field[..field.iter().position(|&byte| byte == 0)?];
    is_plain(text).then(|| String::from_utf8_lossy(text).into_owned())
}
