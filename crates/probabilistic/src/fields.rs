//! Numbers of several sizes in one string, little-endian and with no padding.

pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl Fields<'_> {
    /// Takes a number of `size` bytes.
    pub(crate) fn take(&mut self, size: usize) -> Option<u64> {
        let bytes = self.0.split_off(..size)?;
        Some(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}

/// Writes numbers, each with its size in bytes, as [`Fields`] reads them.
pub(crate) fn put_fields(out: &mut Vec<u8>, fields: &[(u64, usize)]) {
    for &(number, size) in fields {
        out.extend(&number.to_le_bytes()[..size]);
    }
}
