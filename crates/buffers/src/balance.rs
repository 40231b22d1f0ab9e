//! How much of the heap is data, and how much is buffers.
//!
//! The allocator [counts](count) every block as data. A buffer moves its share over to the buffers
//! before it allocates, and back after it has freed. So no thread ever sees a buffer as data.
//! Each shard's thread counts in a cache line of its own.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

/// How many threads can have a balance of their own.
pub const MAX_THREADS: usize = 128;
const GRAIN_BITS: u32 = 20;

/// Bytes allocated less bytes freed, which for one thread may well be negative.
#[repr(align(128))]
struct Balance {
    data: AtomicIsize,
    buffers: AtomicIsize,
    /// Data beyond this is [working memory](Working), and shows as buffers.
    ceiling: AtomicIsize,
}

impl Balance {
    const fn new() -> Self {
        Self {
            data: AtomicIsize::new(0),
            buffers: AtomicIsize::new(0),
            ceiling: AtomicIsize::new(isize::MAX),
        }
    }

    /// The data and the buffers.
    fn read(&self) -> (isize, isize) {
        // The work may begin or end at any moment, so the ceiling is read on both sides of the data.
        let before = self.ceiling.load(Relaxed);
        let all = self.data.load(Relaxed);
        let data = all.min(before).min(self.ceiling.load(Relaxed));
        (data, self.buffers.load(Relaxed) + all - data)
    }
}

static SHARD_BALANCES: [Balance; MAX_THREADS] = [const { Balance::new() }; MAX_THREADS];
/// For [`count_apart`], by shard. These are in no total.
static APART: [Balance; MAX_THREADS] = [const { Balance::new() }; MAX_THREADS];
static OTHERS_BALANCE: Balance = Balance::new();
/// The sum of the shards' data, each in whole grains. The sum seldom changes, so every core keeps a copy.
static GRAINS: Balance = Balance::new();
/// How many of the shards' balances are in use.
static SHARDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_BALANCE: Cell<Option<&'static Balance>> = const { Cell::new(None) };
}

/// Gives the calling thread the balance of `shard`, which no other thread may take.
pub fn count_as_shard(shard: usize) {
    SHARDS.fetch_max(shard + 1, Relaxed);
    OWN_BALANCE.set(Some(&SHARD_BALANCES[shard]));
}

/// What one thread has allocated, less what it has freed, for another.
#[must_use]
pub struct Tally {
    data: isize,
    buffers: isize,
}

/// Runs `work`, which holds `shard`, on a thread that has no balance. As with [`Working`] memory, what
/// the work allocates counts only afterwards, when the tally is settled.
pub fn count_apart(shard: usize, work: impl FnOnce()) -> Tally {
    let balance = &APART[shard];
    OWN_BALANCE.set(Some(balance));
    work();
    let tally = Tally { data: own_data(), buffers: balance.buffers.swap(0, Relaxed) };
    count(-tally.data);
    OWN_BALANCE.set(None);
    tally
}

impl Tally {
    /// Adds the tally to the calling thread's balance, in an order that shows no buffer as data.
    pub fn settle(self) {
        exempt(self.buffers.max(0));
        count(self.data + self.buffers);
        exempt(self.buffers.min(0));
    }
}

/// Adds to the data. Only the allocator calls this.
#[inline]
pub fn count(bytes: isize) {
    match OWN_BALANCE.get() {
        Some(Balance { data, .. }) => {
            let (old, new) = (data.load(Relaxed), data.load(Relaxed) + bytes);
            data.store(new, Relaxed);
            if old >> GRAIN_BITS != new >> GRAIN_BITS {
                GRAINS.data.fetch_add((new >> GRAIN_BITS) - (old >> GRAIN_BITS), Relaxed);
            }
        }
        None => _ = OTHERS_BALANCE.data.fetch_add(bytes, Relaxed),
    }
}

/// Moves bytes from the data to the buffers, or back if they are negative.
#[inline]
pub fn exempt(bytes: isize) {
    count(-bytes);
    match OWN_BALANCE.get() {
        Some(Balance { buffers, .. }) => buffers.store(buffers.load(Relaxed) + bytes, Relaxed),
        None => _ = OTHERS_BALANCE.buffers.fetch_add(bytes, Relaxed),
    }
}

/// What the allocator counts for a block of `capacity` elements.
#[inline]
pub fn taken<T>(capacity: usize) -> isize {
    slotwise_collections::block_size(capacity * size_of::<T>()) as isize
}

fn total(figure: impl Fn((isize, isize)) -> isize) -> usize {
    let balances = SHARD_BALANCES[..SHARDS.load(Relaxed)].iter().chain([&OTHERS_BALANCE]);
    balances.map(|balance| figure(balance.read())).sum::<isize>().max(0) as usize
}

pub fn data() -> usize {
    total(|(data, _)| data)
}

pub fn buffers() -> usize {
    total(|(_, buffers)| buffers)
}

/// An upper bound on the [`data`]. The bound is too high by up to a grain a shard, but reads no other
/// thread's cache line.
pub fn data_at_most() -> usize {
    let grains = GRAINS.data.load(Relaxed) + SHARDS.load(Relaxed) as isize;
    ((grains << GRAIN_BITS) + OTHERS_BALANCE.data.load(Relaxed)).max(0) as usize
}

/// The data that the calling thread has allocated, less what it has freed.
#[inline]
pub fn own_data() -> isize {
    OWN_BALANCE.get().unwrap_or(&OTHERS_BALANCE).data.load(Relaxed)
}

/// While this lives, what a shard's thread allocates does not count as data. So what a command needs only
/// while it runs causes no eviction, and what it stores counts once it has ended.
pub struct Working(isize);

impl Working {
    #[inline]
    pub fn begin() -> Self {
        Self(replace_ceiling(own_data()))
    }

    /// Counts all that has been allocated so far, and runs `other`, which is no part of any work under way.
    pub fn interrupt<T>(other: impl FnOnce() -> T) -> T {
        let was_working = replace_ceiling(isize::MAX) != isize::MAX;
        let result = other();
        if was_working {
            replace_ceiling(own_data());
        }
        result
    }
}

impl Drop for Working {
    #[inline]
    fn drop(&mut self) {
        replace_ceiling(self.0);
    }
}

#[inline]
fn replace_ceiling(new: isize) -> isize {
    OWN_BALANCE.get().map_or(isize::MAX, |Balance { ceiling, .. }| {
        let old = ceiling.load(Relaxed);
        ceiling.store(new, Relaxed);
        old
    })
}

/// Keeps some bytes from counting as data while it lives. For memory that is in no [`Buffer`](crate::Buffer).
#[derive(Default)]
pub struct Exemption(usize);

impl Exemption {
    pub fn set(&mut self, bytes: usize) {
        exempt(bytes as isize - std::mem::replace(&mut self.0, bytes) as isize);
    }
}

impl Drop for Exemption {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_counted_apart_shows_only_once_it_is_settled() {
        count_as_shard(0);
        let work = || {
            count(5000);
            exempt(2000);
            assert_eq!(SHARD_BALANCES[0].read(), (0, 0));
        };
        let tally = std::thread::spawn(move || count_apart(0, work)).join().unwrap();
        assert_eq!((SHARD_BALANCES[0].read(), APART[0].read()), ((0, 0), (0, 0)));
        tally.settle();
        assert_eq!(SHARD_BALANCES[0].read(), (3000, 2000));
    }
}
