//! Finding the allocator's sparse pages, and other pages to take their blocks.
//!
//! mimalloc keeps blocks of one size class together in a page. It cannot say how full another
//! thread's page is, nor be told which page to allocate from. So a [`Census`] adds up the blocks
//! that the keyspace has in each page. An [`Evacuation`] then accepts whichever page mimalloc
//! offers, takes all of that page's free blocks, and moves nothing out of it.
//!
//! A page is known by its address. Were mimalloc to lay its pages out otherwise, the wrong blocks
//! would move, but no harm would come to them.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ptr::NonNull;

use ahash::HashMap;
use slotwise_collections::defrag::Mover;

use crate::allocator::Spare;

/// The largest class, and the size and alignment of its pages, for each kind of page. A block above
/// these classes has a page to itself.
const KINDS: [(usize, usize); 2] = [(10 << 10, 64 << 10), (80 << 10, 512 << 10)];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Page {
    start: usize,
    /// The size of its blocks. The class tells a page from an earlier one at the same address.
    class: u32,
    size: u32,
}

impl Page {
    /// The page of a block that was allocated with `size` bytes, unless the block is alone there.
    fn of(address: usize, size: usize) -> Option<Self> {
        let &(_, page_size) = KINDS.iter().find(|(largest, _)| size <= *largest)?;
        let class = mimalloc::good_size(size) as u32;
        Some(Self { start: address & !(page_size - 1), class, size: page_size as u32 })
    }
}

/// The bytes that the keyspace has in each page. It moves nothing.
#[derive(Default)]
pub(super) struct Census(HashMap<Page, usize>);

// SAFETY: it leaves `allocate` to the trait.
unsafe impl Mover for Census {
    fn should_move(&mut self, address: usize, size: usize) -> bool {
        if let Some(page) = Page::of(address, size) {
            *self.0.entry(page).or_default() += page.class as usize;
        }
        false
    }
}

/// What a census has found.
pub(super) struct Plan {
    /// The bytes that packing all sparse pages would free.
    pub(super) removable: usize,
    /// The least that this evacuation should free, were the keyspace alone in its pages.
    pub(super) expected: usize,
    pub(super) evacuation: Evacuation,
}

impl Census {
    /// Makes room for more pages, so that no shard waits while the census grows.
    pub(super) fn reserve(&mut self, pages: usize) {
        self.0.reserve(pages);
    }

    pub(super) fn heap_size(&self) -> usize {
        self.0.capacity() * size_of::<(Page, usize)>() * 5 / 4
    }

    /// Chooses the sparsest pages, until they hold `max_moved` bytes. A page is free only once its
    /// last block has left, so that many bytes may be resident twice for a while.
    pub(super) fn plan(self, max_moved: usize) -> Plan {
        // mimalloc itself takes a page for full when less than an eighth of it is free.
        let is_sparse = |&(page, used): &(Page, usize)| used < page.size as usize / 8 * 7;
        let mut sparse: Vec<_> = self.0.into_iter().filter(is_sparse).collect();
        let by_class = removable_by_class(&sparse);
        sparse.retain(|(page, _)| by_class[&page.class] > 0);
        sparse.sort_unstable_by_key(|&(page, used)| used * 1024 / page.size as usize);
        let mut moved = 0;
        sparse.retain(|(_, used)| {
            moved += used;
            moved - used < max_moved
        });
        let sources = sparse.iter().map(|&(page, _)| page).collect();
        Plan {
            removable: by_class.values().sum(),
            expected: removable_by_class(&sparse).values().sum(),
            evacuation: Evacuation { sources, spares: HashMap::default() },
        }
    }
}

/// For each class, the bytes of the whole pages that packing these pages would free.
fn removable_by_class(pages: &[(Page, usize)]) -> HashMap<u32, usize> {
    let mut free = HashMap::<_, usize>::default();
    for &(Page { class, size, .. }, used) in pages {
        *free.entry((class, size as usize)).or_default() += size as usize - used;
    }
    free.into_iter().map(|((class, size), free)| (class, free / size * size)).collect()
}

/// Moves the blocks of some pages into others.
pub(super) struct Evacuation {
    /// The pages that are being emptied.
    sources: ahash::HashSet<Page>,
    /// For each class and alignment, the free blocks of the page that is being filled. All threads
    /// draw on these, or each would leave a partly filled page of its own.
    spares: HashMap<Layout, Vec<Spare>>,
}

impl Evacuation {
    pub(super) fn heap_size(&self) -> usize {
        let spares: usize = self.spares.values().map(Vec::capacity).sum();
        self.sources.capacity() * size_of::<Page>() * 5 / 4 + spares * size_of::<Spare>()
    }
}

// SAFETY: a spare is from the global allocator's heap, and has the layout's class and alignment.
unsafe impl Mover for Evacuation {
    fn should_move(&mut self, address: usize, size: usize) -> bool {
        Page::of(address, size).is_some_and(|page| self.sources.contains(&page))
    }

    fn allocate(&mut self, address: usize, layout: Layout) -> Option<NonNull<u8>> {
        let source = Page::of(address, layout.size())?;
        let class = Layout::from_size_align(source.class as usize, layout.align().max(8)).ok()?;
        let spares = self.spares.entry(class).or_default();
        if spares.is_empty() {
            let target = take_page(class, spares)?;
            self.sources.remove(&target);
            if target == source {
                return None;
            }
        }
        spares.pop().map(|spare| spare.put_to_use(layout.size()))
    }
}

/// Allocates until mimalloc turns to another page, and gives the page that is then full.
fn take_page(class: Layout, spares: &mut Vec<Spare>) -> Option<Page> {
    let page_of = |spare: &Spare| Page::of(spare.address(), class.size());
    let mut blocks = std::iter::from_fn(|| Spare::new(class)).peekable();
    let page = page_of(blocks.peek()?);
    spares.extend(blocks.take_while(|spare| page_of(spare) == page));
    spares.reverse();
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = KINDS[0].1;

    /// A census of small pages, each with so many blocks of a size.
    fn census(pages: impl IntoIterator<Item = (usize, usize)>) -> Census {
        let mut census = Census::default();
        for (page, (blocks, size)) in pages.into_iter().enumerate() {
            (0..blocks).for_each(|block| _ = census.should_move(page * PAGE + block * size, size));
        }
        census
    }

    #[test]
    fn the_pages_are_the_allocators() {
        for size in [8, 200, 4096, KINDS[0].0, KINDS[0].0 + 1, 50_000, KINDS[1].0] {
            let Page { class, size: page_size, .. } = Page::of(0, size).unwrap();
            let layout = Layout::from_size_align(class as usize, 8).unwrap();
            let mut pages = Vec::new();
            for _ in 0..40 {
                let mut spares = Vec::new();
                take_page(layout, &mut spares).unwrap();
                pages.push(spares);
            }
            // The first pages may be partly in use.
            let is_whole =
                |spares: &&Vec<Spare>| spares.len() * layout.size() * 8 >= page_size as usize * 7;
            assert!(pages.iter().filter(is_whole).count() > 20, "for {size} bytes");
        }
    }

    #[test]
    fn full_pages_and_a_class_that_fits_no_fewer_pages_stay() {
        let mut plan =
            census([(60, 1024), (57, 1024), (1, 32), (100, 512), (100, 512)]).plan(usize::MAX);
        assert_eq!(plan.removable, 0);
        assert!(!plan.evacuation.should_move(2 * PAGE, 32));
    }

    #[test]
    fn the_sparsest_pages_go_first() {
        let mut plan = census([(40, 1024), (2, 1024), (30, 1024), (3, 1024)]).plan(5 * 1024);
        assert_eq!((plan.removable, plan.expected), (2 * PAGE, PAGE));
        let moves = [0, 1, 2, 3].map(|page| plan.evacuation.should_move(page * PAGE, 1000));
        assert_eq!(moves, [false, true, false, true]);
        assert!(!plan.evacuation.should_move(PAGE, 32), "the page has changed its class");
    }
}
