//! Storage that names each item by a stable 32-bit slot.
//!
//! Items live in pages, so growth copies little. New items go to the lowest page with room, which
//! lets the higher ones drain after a burst and give their memory back.

use crate::defrag::{Defrag, Progress};
use std::collections::BTreeSet;
use std::mem;
use std::ops::{Index, IndexMut};

/// Slots in a page: as many pending entries as fit in 12 KB, a size that the allocator packs well.
const PAGE: usize = if cfg!(test) { 5 } else { 409 };

#[derive(Clone, Default)]
pub(super) struct Slab<T> {
    pages: Vec<Page<T>>,
    with_room: BTreeSet<usize>,
}

#[derive(Clone, Default)]
struct Page<T> {
    items: Vec<T>,
    vacant: Vec<u16>,
}

impl<T> Page<T> {
    fn len(&self) -> usize {
        self.items.len() - self.vacant.len()
    }
}

impl<T: Default> Slab<T> {
    /// Stores `item`. Its slot is below `u32::MAX`, which callers may use to mean "none".
    #[inline]
    pub(super) fn insert(&mut self, item: T) -> u32 {
        let number = self.with_room.first().copied().unwrap_or_else(|| self.add_page());
        let page = &mut self.pages[number];
        let place = if let Some(place) = page.vacant.pop() {
            page.items[usize::from(place)] = item;
            usize::from(place)
        } else {
            if page.items.len() == page.items.capacity() {
                // Only the first page grows by steps, for the sake of small slabs.
                let wanted = if number == 0 { page.items.len().max(1) } else { PAGE };
                page.items.reserve_exact(wanted.min(PAGE - page.items.len()));
            }
            page.items.push(item);
            page.items.len() - 1
        };
        if page.len() == PAGE {
            self.with_room.remove(&number);
        }
        (number * PAGE + place) as u32
    }

    fn add_page(&mut self) -> usize {
        let number = self.pages.len();
        assert!((number + 1) * PAGE < u32::MAX as usize, "a slab holds at most 2^32 items");
        self.pages.push(Page::default());
        self.with_room.insert(number);
        number
    }

    /// Whether a slot that was once in use can still be indexed. A vacant slot has the default item.
    pub(super) fn reaches(&self, slot: u32) -> bool {
        slot as usize % PAGE < self.pages[slot as usize / PAGE].items.len()
    }

    pub(super) fn remove(&mut self, slot: u32) -> T {
        let (number, place) = (slot as usize / PAGE, slot as usize % PAGE);
        let page = &mut self.pages[number];
        if page.len() == PAGE {
            self.with_room.insert(number);
        }
        let item = mem::take(&mut page.items[place]);
        page.vacant.push(place as u16);
        if page.len() == 0 && number > 0 {
            *page = Page::default();
        }
        item
    }

    /// `visit` offers what a page's items point to. The vacant items are among them.
    pub(super) fn defrag(
        &mut self,
        defrag: &mut Defrag,
        mut visit: impl FnMut(&mut Defrag, &mut [T]) -> Progress,
    ) -> Progress {
        defrag.vec(&mut self.pages);
        defrag.small_set(&mut self.with_room);
        defrag.each(&mut self.pages, |defrag, page| {
            defrag.vec(&mut page.items);
            defrag.vec(&mut page.vacant);
            visit(defrag, &mut page.items)
        })
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.pages[slot as usize / PAGE].items[slot as usize % PAGE]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.pages[slot as usize / PAGE].items[slot as usize % PAGE]
    }
}
