//! A page: consecutive full blocks, which may be [on disk](slotwise_spill).
//!
//! A list *seals* blocks into a page, and keeps only a summary of them. To change an entry, it
//! *opens* the page: the blocks become the list's own again.

use std::sync::Arc;

use slotwise_spill::Content;

use super::Id;
use super::block::Block;

pub type Store = slotwise_spill::Store<Blocks>;
pub type Pins = slotwise_spill::Pins<Blocks>;
pub type Fetch = slotwise_spill::Fetch<Blocks>;

/// A page is full with this many bytes of blocks. Tests use few, to reach many pages with little data.
pub(super) const PAGE_SIZE: usize = if cfg!(test) { 1024 } else { 64 * 1024 };

/// A page's content. It is never empty.
pub struct Blocks(Vec<Block>);

impl Content for Blocks {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.iter().for_each(|block| block.encode(out));
    }

    fn decode(mut bytes: &[u8]) -> Self {
        Self(
            std::iter::from_fn(|| (!bytes.is_empty()).then(|| Block::decode(&mut bytes))).collect(),
        )
    }
}

#[derive(Clone)]
pub(super) struct Page {
    content: Arc<slotwise_spill::Page<Blocks>>,
    /// The first ID ever added, and the first that is not deleted.
    pub(super) base: Id,
    pub(super) first: Id,
    last: Id,
    pub(super) counts: Counts,
}

/// What is known of some blocks without reading them.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) live: usize,
    pub(super) blocks: usize,
    /// See [`EntryList::piece_count`](super::EntryList::piece_count).
    pub(super) pieces: usize,
}

impl Page {
    pub(super) fn seal(blocks: Vec<Block>, store: &Arc<Store>) -> Self {
        let sum = |of: fn(&Block) -> usize| blocks.iter().map(of).sum();
        let counts =
            Counts { live: sum(Block::live), blocks: blocks.len(), pieces: sum(Block::pieces) };
        let (size, front, back) = (sum(Block::allocated), &blocks[0], &blocks[blocks.len() - 1]);
        let (base, first, last) = (front.base(), front.first(), back.last());
        let content = slotwise_spill::Page::new(store, Blocks(blocks), size);
        Self { content, base, first, last, counts }
    }

    /// The last ID ever added.
    pub(super) fn last(&self) -> Id {
        self.last
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + self.content.memory()
    }

    /// The memory that the blocks take when they are not on disk.
    pub(super) fn size(&self) -> usize {
        self.content.size()
    }

    pub(super) fn expect(&self) {
        self.content.expect();
    }

    pub(super) fn blocks<'a>(&self, pins: &'a Pins) -> Option<&'a [Block]> {
        pins.get(&self.content).map(|Blocks(blocks)| &blocks[..])
    }

    /// The first block that reaches up to `id`.
    pub(super) fn ceiling<'a>(&self, id: Id, pins: &'a Pins) -> Option<&'a Block> {
        self.blocks(pins).and_then(|blocks| blocks.get(blocks.partition_point(|it| it.last() < id)))
    }

    /// The last block that begins at or below `id`.
    pub(super) fn floor<'a>(&self, id: Id, pins: &'a Pins) -> Option<&'a Block> {
        self.blocks(pins)
            .and_then(|blocks| blocks[..blocks.partition_point(|it| it.base() <= id)].last())
    }

    /// Shows `visit` the blocks of a page that the caller's caller has pinned.
    pub(super) fn with_pinned<T>(&self, visit: impl FnOnce(&[Block]) -> T) -> T {
        let pins = Pins::new();
        visit(self.blocks(&pins).expect("a page is pinned and checked before it is changed"))
    }
}
