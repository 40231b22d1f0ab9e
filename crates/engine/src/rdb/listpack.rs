//! Writing a listpack, which only streams cannot do without. `packed` has the layout.

use slotwise_collections::short;

use super::packed::END;

const HEADER_LEN: usize = 6;

pub(super) struct ListpackWriter {
    bytes: Vec<u8>,
    /// The number of elements. It stops at `u16::MAX`, which tells a reader to count them.
    count: u16,
}

impl ListpackWriter {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    /// A new listpack, of the elements that `fill` adds.
    pub(super) fn build(&mut self, fill: impl FnOnce(&mut Self)) -> &[u8] {
        self.bytes.resize(HEADER_LEN, 0);
        self.count = 0;
        fill(self);
        self.bytes.push(END);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_LEN].copy_from_slice(&self.count.to_le_bytes());
        &self.bytes
    }

    #[inline(always)]
    pub(super) fn integer(&mut self, number: i64) {
        if !(0..0x80).contains(&number) {
            return self.wide_integer(number);
        }
        self.count = self.count.saturating_add(1);
        self.bytes.extend_from_slice(&[number as u8, 1]);
    }

    fn wide_integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            -0x1000..0x1000 => self.element(&[0xc0 | bytes[1] & 0x1f], &bytes[..1]),
            -0x8000..0x8000 => self.element(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.element(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.element(&[0xf3], &bytes[..4]),
            _ => self.element(&[0xf4], &bytes),
        }
    }

    pub(super) fn string(&mut self, string: &[u8]) {
        if let Some(number) = slotwise_resp::parse_integer(string) {
            return self.integer(number);
        }
        let [a, b, c, d] = (string.len() as u32).to_le_bytes();
        match string.len() {
            ..0x40 => {
                self.count = self.count.saturating_add(1);
                short::append(&mut self.bytes, [0x80 | a], string, [1 + a]);
            }
            0x40..0x1000 => self.element(&[0xe0 | b, a], string),
            _ => self.element(&[0xf0, a, b, c, d], string),
        }
    }

    #[inline(always)]
    fn element(&mut self, head: &[u8], body: &[u8]) {
        self.count = self.count.saturating_add(1);
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let size = head.len() + body.len();
        let highest = size.ilog2() / 7;
        for digit in (0..=highest).rev() {
            self.bytes.push((size >> (7 * digit)) as u8 & 0x7f | u8::from(digit < highest) << 7);
        }
    }
}
