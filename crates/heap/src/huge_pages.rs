//! Turns memory into huge pages once it has filled up.
//!
//! Huge pages make lookups in a large keyspace about a seventh faster. Asked for in advance, they
//! stop a shard while the kernel finds and clears each, and every partly used one is megabytes
//! lost. So mimalloc is built not to ask, and the lazy free thread has full stretches collapsed
//! afterwards.
//!
//! This applies where the system leaves huge pages to the program: its mode is `madvise`.
#![allow(unsafe_code)]

use std::ops::Range;
use std::{fs, ptr};

use nix::sys::resource::{UsageWho, getrusage};

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// A stretch is full when this many of its pages are resident. The others then become resident too, such as
/// the unused ends of big values' blocks.
const MIN_RESIDENT_PAGES: usize = HUGE_PAGE / PAGE * 15 / 16;
/// The unit in which mimalloc gives memory back.
const SLICE: usize = 64 << 10;
/// Linux has had this advice since 6.1.
const MADV_COLLAPSE: libc::c_int = 25;

/// Switches huge pages off for the rest of the process's life. Those that exist stay.
pub(crate) fn switch_off() {
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    // SAFETY: the call takes no pointers. If it fails, huge pages merely stay in use.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
}

/// Where the kernel makes huge pages by itself, it would in time fill the holes that
/// defragmentation leaves. There, huge pages are switched off.
pub(crate) fn keep_holes_open() {
    if Collapser::new().is_none() || !advise(0..0, MADV_COLLAPSE) {
        switch_off();
    }
}

pub(crate) struct Collapser {
    faults_at_last_pass: usize,
}

impl Collapser {
    /// `None` if the system does not leave huge pages to the program.
    pub(crate) fn new() -> Option<Self> {
        let mode = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok()?;
        // SAFETY: the call takes no pointers.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        (mode.contains("[madvise]") && page == PAGE).then_some(Self { faults_at_last_pass: 0 })
    }

    /// A pass takes time in proportion to `resident`, so a pass waits until a share of that memory
    /// is new.
    pub(crate) fn check(&mut self, resident: usize) {
        let faults = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.minor_page_faults());
        let new_bytes = (faults as usize).saturating_sub(self.faults_at_last_pass) * PAGE;
        if new_bytes < HUGE_PAGE.max(resident / 64) {
            return;
        }
        self.faults_at_last_pass = faults as usize;
        let can_collapse = advise(0..0, MADV_COLLAPSE);
        let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        for mapping in maps.lines().filter_map(heap_mapping) {
            if can_collapse {
                full_stretches(mapping).for_each(|stretch| _ = advise(stretch, MADV_COLLAPSE));
            } else {
                advise(mapping, libc::MADV_HUGEPAGE);
            }
        }
    }
}

/// The whole huge pages in a line of `/proc/self/maps`, if it is anonymous memory that has some.
fn heap_mapping(line: &str) -> Option<Range<usize>> {
    let (addresses, _) = line.split_once(" rw-p 00000000 00:00 0 ")?;
    let (start, end) = addresses.split_once('-')?;
    let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
    let pages = start?.next_multiple_of(HUGE_PAGE)..end? / HUGE_PAGE * HUGE_PAGE;
    (!pages.is_empty()).then_some(pages)
}

/// Neighbours are joined, since each request to collapse interrupts every core.
fn full_stretches(mapping: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut full = mapping.step_by(HUGE_PAGE).filter(|&start| is_full(start)).peekable();
    std::iter::from_fn(move || {
        let start = full.next()?;
        let mut end = start + HUGE_PAGE;
        while full.next_if_eq(&end).is_some() {
            end += HUGE_PAGE;
        }
        Some(start..end)
    })
}

/// A stretch that lacks a whole slice is not full. mimalloc may have given that slice back, and
/// would never learn that it was resident again.
fn is_full(start: usize) -> bool {
    let mut pages = [0_u8; HUGE_PAGE / PAGE];
    // SAFETY: `pages` has a byte for each page. The memory is not read, and may be gone by now.
    unsafe { libc::mincore(ptr::without_provenance_mut(start), HUGE_PAGE, pages.as_mut_ptr()) };
    let resident = |pages: &[u8]| pages.iter().filter(|&&page| page & 1 != 0).count();
    resident(&pages) >= MIN_RESIDENT_PAGES
        && pages.chunks(SLICE / PAGE).all(|slice| resident(slice) > 0)
}

/// Whether the kernel took the advice. If not, the pages merely stay small.
fn advise(addresses: Range<usize>, advice: libc::c_int) -> bool {
    let start = ptr::without_provenance_mut(addresses.start);
    // SAFETY: neither advice that is given here changes what memory holds, whoever owns it.
    unsafe { libc::madvise(start, addresses.len(), advice) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_huge_pages_of_anonymous_memory_count() {
        let anonymous = "7f00001ff000-7f0000601000 rw-p 00000000 00:00 0 ";
        assert_eq!(heap_mapping(anonymous), Some(0x7f00_0020_0000..0x7f00_0060_0000));
        for line in [
            "7f0000001000-7f0000201000 rw-p 00000000 00:00 0 ",
            "7f0000000000-7f0000600000 ---p 00000000 00:00 0 ",
            "7f0000000000-7f0000600000 rw-p 00000000 fe:00 52 /usr/bin/slotwise",
        ] {
            assert_eq!(heap_mapping(line), None, "{line}");
        }
    }

    #[test]
    fn memory_that_was_written_is_one_full_stretch() {
        let memory = vec![1_u8; 4 * HUGE_PAGE];
        let start = std::hint::black_box(&memory).as_ptr().addr().next_multiple_of(HUGE_PAGE);
        let pages = start..start + 3 * HUGE_PAGE;
        assert!(full_stretches(pages.clone()).eq([pages]));
        assert!(!is_full(0));
    }

    #[test]
    fn a_stretch_with_a_slice_given_back_is_not_full() {
        let mut memory = vec![1_u8; 2 * HUGE_PAGE];
        let offset = memory.as_ptr().align_offset(HUGE_PAGE);
        let stretch = std::hint::black_box(&mut memory[offset..]).as_mut_ptr();
        assert!(is_full(stretch.addr()));
        // SAFETY: the slice lies within the vector, whose bytes merely become zero.
        unsafe { libc::madvise(stretch.add(SLICE).cast(), SLICE, libc::MADV_DONTNEED) };
        assert!(!is_full(stretch.addr()));
    }
}
