//! Moving one allocation, for each kind of owner.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use super::Defrag;

/// Copying this many bytes takes about as long as looking at one block.
const BYTES_PER_UNIT: usize = 128;
/// The entries in a node of the standard B-tree. A tree with fewer entries has only one node.
const NODE_LEN: usize = 11;
const NODE_HEADER_SIZE: usize = 12;

/// What knows the allocator's pages.
///
/// # Safety
/// [`allocate`](Self::allocate) must give a block that is as good as one from [`alloc::alloc`].
pub unsafe trait Mover {
    /// Hears of every block, by its size and any address within it.
    fn should_move(&mut self, address: usize, size: usize) -> bool;

    /// A new place for a block that should move, or `None` if the block is to stay after all.
    fn allocate(&mut self, _address: usize, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the layout is not empty.
        (layout.size() > 0).then(|| NonNull::new(unsafe { alloc::alloc(layout) }))?
    }
}

impl Defrag<'_> {
    pub fn boxed<T>(&mut self, boxed: &mut Box<T>) {
        let layout = Layout::new::<T>();
        if let Some(new) = self.new_place(&raw const **boxed, layout) {
            // SAFETY: the box's block has this layout, and nothing between the read and the write
            // can unwind.
            unsafe {
                let old = Box::into_raw(ptr::read(boxed));
                ptr::write(boxed, Box::from_raw(transfer(old, 1, new, layout)));
            }
        }
    }

    pub fn slice<T>(&mut self, slice: &mut Box<[T]>) {
        if let Some(new) = self.new_place(slice.as_ptr(), Layout::for_value(&**slice)) {
            // SAFETY: a vector that is made from a box has the box's block.
            *slice = unsafe { transfer_vec(mem::take(slice).into_vec(), new) }.into_boxed_slice();
        }
    }

    pub fn vec<T>(&mut self, vec: &mut Vec<T>) {
        if let Some(new) = self.new_place(vec.as_ptr(), buffer::<T>(vec.capacity())) {
            // SAFETY: the new block has the layout of the vector's.
            *vec = unsafe { transfer_vec(mem::take(vec), new) };
        }
    }

    pub fn deque<T>(&mut self, deque: &mut VecDeque<T>) {
        let front = deque.as_slices().0.as_ptr();
        if let Some(new) = self.new_place(front, buffer::<T>(deque.capacity())) {
            // SAFETY: a vector that is made from a deque has the deque's block.
            *deque = unsafe { transfer_vec(mem::take(deque).into(), new) }.into();
        }
    }

    pub fn string(&mut self, string: &mut String) {
        // SAFETY: the bytes stay the same.
        self.vec(unsafe { string.as_mut_vec() });
    }

    /// Moves a tree that has a single node, with the block that each of its keys points to. The
    /// nodes of larger trees cannot be told apart, and stay.
    pub fn small_tree<K: Ord + Clone, V>(
        &mut self,
        tree: &mut BTreeMap<K, V>,
        block_of: impl Fn(&K) -> &[u8],
    ) {
        let Some(first) = tree.keys().next().filter(|_| tree.len() < NODE_LEN) else {
            return;
        };
        let mut should_copy = self.should_copy(first, node_size::<K, V>());
        for block in tree.keys().map(block_of) {
            should_copy |= self.should_copy(block.as_ptr(), block.len());
        }
        if should_copy {
            let old = mem::take(tree);
            tree.extend(old.into_iter().map(|(key, value)| (key.clone(), value)));
        }
    }

    /// As [`small_tree`](Self::small_tree), for keys that point to nothing.
    pub(crate) fn small_set<K: Clone>(&mut self, set: &mut BTreeSet<K>) {
        let first = set.iter().next().filter(|_| set.len() < NODE_LEN);
        if first.is_some_and(|first| self.should_copy(first, node_size::<K, ()>())) {
            *set = set.clone();
        }
    }

    /// For a container that hides its block of `size` bytes, in which `inside` lies: whether the
    /// caller should replace the container with a copy. The copy goes wherever the allocator likes.
    pub fn should_copy<T>(&mut self, inside: *const T, size: usize) -> bool {
        self.offer(size, |mover| mover.should_move(inside.addr(), size).then_some(())).is_some()
    }

    /// # Safety
    /// `start` must be the only pointer to a block of this layout from the global allocator.
    pub(crate) unsafe fn block<T>(&mut self, start: &mut NonNull<T>, layout: Layout) {
        if let Some(new) = self.new_place(start.as_ptr(), layout) {
            // SAFETY: the caller promises the old block's layout, which the new block has too.
            unsafe { transfer(start.as_ptr().cast::<u8>(), layout.size(), new, layout) };
            *start = new.cast();
        }
    }

    fn new_place<T>(&mut self, inside: *const T, layout: Layout) -> Option<NonNull<u8>> {
        let (address, size) = (inside.addr(), layout.size());
        self.offer(size, |mover| {
            mover.should_move(address, size).then(|| mover.allocate(address, layout))?
        })
    }

    /// Asks the mover about a block, unless there is no block or an earlier step has met it.
    fn offer<R>(
        &mut self,
        size: usize,
        ask: impl FnOnce(&mut dyn Mover) -> Option<R>,
    ) -> Option<R> {
        if size == 0 || !self.path.is_empty() {
            return None;
        }
        let answer = ask(self.mover);
        if answer.is_some() {
            self.hits += 1;
            self.spend(2 + size / BYTES_PER_UNIT);
        } else {
            self.misses += 1;
            self.spend(1);
        }
        answer
    }
}

fn node_size<K, V>() -> usize {
    NODE_HEADER_SIZE + NODE_LEN * (size_of::<K>() + size_of::<V>())
}

fn buffer<T>(capacity: usize) -> Layout {
    Layout::array::<T>(capacity).expect("the buffer is already in memory")
}

/// Copies `len` items to `new`, and frees `old` without dropping them.
///
/// # Safety
/// Both blocks must be the caller's own, from the global allocator, with this layout.
unsafe fn transfer<T>(old: *mut T, len: usize, new: NonNull<u8>, layout: Layout) -> *mut T {
    let new = new.cast::<T>().as_ptr();
    // SAFETY: the caller's promises are passed on.
    unsafe {
        new.copy_from_nonoverlapping(old, len);
        alloc::dealloc(old.cast(), layout);
    }
    new
}

/// # Safety
/// `new` must be the caller's own, from the global allocator, with the layout of the vector's block.
unsafe fn transfer_vec<T>(old: Vec<T>, new: NonNull<u8>) -> Vec<T> {
    let mut old = ManuallyDrop::new(old);
    let (len, capacity) = (old.len(), old.capacity());
    // SAFETY: the old vector is not used again, and the new one has its items and its capacity.
    unsafe {
        let start = transfer(old.as_mut_ptr(), len, new, buffer::<T>(capacity));
        Vec::from_raw_parts(start, len, capacity)
    }
}
