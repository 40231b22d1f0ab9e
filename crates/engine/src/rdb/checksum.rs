use crc_fast::{CrcAlgorithm, Digest};
use slotwise_config::Settings;

use super::format::opcode;

/// The CRC-64 that ends a file. With `rdbchecksum no` it is zero, which means "not computed".
pub struct Checksum(Option<Digest>);

impl Checksum {
    pub fn new(settings: &Settings) -> Self {
        Self((settings.rdbchecksum).then(|| Digest::new(CrcAlgorithm::Crc64Redis)))
    }

    /// Takes the next bytes of the file. Large pieces are the fastest.
    pub fn update(&mut self, bytes: &[u8]) {
        if let Some(digest) = &mut self.0 {
            digest.update(bytes);
        }
    }

    /// The last bytes of a file, given all that come before them.
    pub fn footer(mut self) -> [u8; 9] {
        let mut footer = [opcode::END; 9];
        self.update(&footer[..1]);
        footer[1..].copy_from_slice(&self.0.map_or(0, |digest| digest.finalize()).to_le_bytes());
        footer
    }

    /// Whether the sum in a [`Frame::End`](super::Frame::End) fits all that came before that frame.
    pub fn accepts(self, stored: Option<u64>) -> bool {
        self.0.is_none() || stored.is_none_or(|sum| self.footer()[1..] == sum.to_le_bytes())
    }
}
