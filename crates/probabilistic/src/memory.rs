//! Room for bits and counters, whose size a client chooses.

use bytemuck::Zeroable;

/// The longest string of a stored form.
const MAX_BLOCK_SIZE: u64 = u32::MAX as u64;
/// Bounds what one short command can make a later snapshot read.
const MAX_VALUE_SIZE: u64 = 8 << 30;

/// `len` zeros for a value that takes `taken` bytes already, unless a limit or the system refuses.
/// Large blocks come untouched from the system, so they cost nothing until they are written.
pub(crate) fn zeroed<T: Zeroable>(len: u64, taken: usize) -> Option<Box<[T]>> {
    let size = len.checked_mul(size_of::<T>() as u64)?;
    if size > MAX_BLOCK_SIZE || size + taken as u64 > MAX_VALUE_SIZE {
        return None;
    }
    bytemuck::allocation::try_zeroed_slice_box(len as usize).ok()
}

pub(crate) fn can_be_stored(size: u64) -> bool {
    size <= MAX_BLOCK_SIZE
}
