//! Writing frames.

use bytes::{BufMut, Bytes};

use super::{
    Body, EXTENSION_HEADER_LEN, Extension, Gossip, HEADER_LEN, Header, IP_LEN, SIGNATURE, VERSION,
    extension,
};
use crate::NodeId;

impl Header {
    /// The frame of this header and a body, or `None` if its length does not fit in 32 bits.
    pub fn encode(&self, body: &Body) -> Option<Bytes> {
        if let Body::Publish { channel, message, .. } = body {
            return self.encode_publication(body.kind(), channel, message);
        }
        let mut out = Vec::with_capacity(HEADER_LEN + 512);
        match body {
            Body::Heartbeat { gossip, extensions, .. } => {
                let counts = [gossip.len().try_into().ok()?, extensions.len().try_into().ok()?];
                self.write(body.kind(), counts, &mut out);
                gossip.iter().for_each(|entry| entry.write(&mut out));
                extensions.iter().for_each(|extension| extension.write(&mut out));
            }
            Body::Fail(id) => {
                self.write(body.kind(), [0, 0], &mut out);
                out.put_slice(id.as_bytes());
            }
            Body::Update { owner, config_epoch, slots } => {
                self.write(body.kind(), [0, 0], &mut out);
                out.put_u64(*config_epoch);
                out.put_slice(owner.as_bytes());
                out.put_slice(&slots.to_bitmap());
            }
            _ => self.write(body.kind(), [0, 0], &mut out),
        }
        let len = u32::try_from(out.len()).ok()?;
        Some(seal(out, len))
    }

    /// As [`Self::encode`], from borrowed bytes, so that a large message is copied only once.
    pub(crate) fn encode_publication(
        &self,
        kind: u16,
        channel: &[u8],
        message: &[u8],
    ) -> Option<Bytes> {
        let len = u32::try_from(HEADER_LEN + 8 + channel.len() + message.len()).ok()?;
        let mut out = Vec::with_capacity(len as usize);
        self.write(kind, [0, 0], &mut out);
        out.put_u32(channel.len() as u32);
        out.put_u32(message.len() as u32);
        out.put_slice(channel);
        out.put_slice(message);
        Some(seal(out, len))
    }

    fn write(&self, kind: u16, [gossip_count, extension_count]: [u16; 2], out: &mut Vec<u8>) {
        out.put_slice(SIGNATURE);
        out.put_u32(0);
        out.put_u16(VERSION);
        out.put_u16(self.address.ports[0]);
        out.put_u16(kind);
        out.put_u16(gossip_count);
        out.put_u64(self.current_epoch);
        out.put_u64(self.config_epoch);
        out.put_u64(self.offset);
        out.put_slice(self.sender.as_bytes());
        out.put_slice(&self.slots.to_bitmap());
        out.put_slice(self.primary.as_ref().map_or(&[0; NodeId::LEN], NodeId::as_bytes));
        write_ip(&self.address.ip, out);
        out.put_u16(extension_count);
        out.put_slice(&[0; 30]);
        out.put_u16(self.address.ports[1]);
        out.put_u16(self.address.bus_port);
        out.put_u16(self.flags.bits());
        out.put_slice(&[self.is_down.into(), self.marks.bits(), 0, 0]);
    }
}

fn seal(mut frame: Vec<u8>, len: u32) -> Bytes {
    frame[4..8].copy_from_slice(&len.to_be_bytes());
    frame.into()
}

fn write_ip(ip: &str, out: &mut Vec<u8>) {
    let mut field = [0; IP_LEN];
    let len = ip.len().min(IP_LEN - 1);
    field[..len].copy_from_slice(&ip.as_bytes()[..len]);
    out.put_slice(&field);
}

impl Gossip {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_slice(self.id.as_bytes());
        out.put_u32(self.ping_sent);
        out.put_u32(self.pong_received);
        write_ip(&self.address.ip, out);
        let [first_port, second_port] = self.address.ports;
        for field in [first_port, self.address.bus_port, self.flags.bits(), second_port, 0] {
            out.put_u16(field);
        }
    }
}

impl Extension {
    fn write(&self, out: &mut Vec<u8>) {
        let (kind, parts): (_, [&[u8]; 2]) = match self {
            Self::Hostname(text) => (extension::HOSTNAME, [text.as_bytes(), &[0]]),
            Self::Name(text) => (extension::NAME, [text.as_bytes(), &[0]]),
            Self::Forgotten(id, seconds) => {
                (extension::FORGOTTEN, [id.as_bytes(), &seconds.to_be_bytes()])
            }
            Self::ShardId(id) => (extension::SHARD_ID, [id.as_bytes(), &[]]),
            Self::Secret(secret) => (extension::SECRET, [secret, &[]]),
        };
        let len = (EXTENSION_HEADER_LEN + parts[0].len() + parts[1].len()).next_multiple_of(8);
        let end = out.len() + len;
        out.put_u32(len as u32);
        out.put_u16(kind);
        out.put_u16(0);
        parts.iter().for_each(|part| out.put_slice(part));
        out.resize(end, 0);
    }
}
