//! Data that may outgrow memory: pages that go to scratch files, and come back when they are read.
//!
//! A [`Page`] never changes. So the [`Store`]'s own threads can write one out and drop it from
//! memory without asking its owner, and any number of owners can share one. A reader holds the pages
//! that it uses in [`Pins`].
//!
//! ```text
//!            over the limit                 read
//! new ──► dirty ──────────────► cold ─────────────────► clean
//!       (in memory)          (in a file) ◄───────────  (in both)
//!                                        over the limit
//! ```
//!
//! - `page`, `pins`: what owners and readers hold.
//! - `store`, `cache`: the limit on memory, and which page goes next.
//! - `files`, `disk`: where a page's bytes lie, and the seam to the file system.
//! - `background`: writing behind and reading ahead.

mod background;
mod cache;
mod disk;
mod files;
mod page;
mod pins;
mod store;
pub mod testing;
#[cfg(test)]
mod tests;

pub use disk::{Disk, DiskFile, Folder};
pub use page::{Content, Page, Pinned, Unreadable};
pub use pins::{Fetch, Pins};
pub use store::{Limits, Share, Stats, Store};
