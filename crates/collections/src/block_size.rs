/// The most that the allocator serves from a size class. Beyond this size, the allocator counts in
/// pages.
pub const MAX_CLASS_SIZE: usize = 64 * 1024;

/// What the allocator sets aside for a request of `size` bytes.
#[inline]
pub const fn block_size(size: usize) -> usize {
    let step = match size {
        ..=64 => 8,
        // There are four classes between two powers of two.
        65..=MAX_CLASS_SIZE => 1 << ((size - 1).ilog2() - 2),
        _ => 4096,
    };
    (size + step - 1) & !(step - 1)
}

/// Estimates the sum of `len` sizes from the first `samples` of them.
pub fn extrapolate(sizes: impl Iterator<Item = usize>, len: usize, samples: usize) -> usize {
    let (count, sum) =
        sizes.take(samples).fold((0, 0), |(count, sum), size| (count + 1, sum + size as u128));
    (sum * len as u128).checked_div(count).unwrap_or(0) as usize
}
