//! Sorting centroids so that those of one mean end up in the same order as in Redis.
//!
//! That order decides which centroids are joined. It is what a quicksort leaves that takes the middle
//! element as its pivot and partitions in Lomuto's way.

use super::centroids::Centroid;

/// Such a quicksort can take quadratic time, so after this many comparisons the library's sort does
/// the rest. No input reaches the limit at a compression of up to 1,300.
const MAX_COMPARISONS: usize = 1 << 25;

pub(super) fn sort_by_mean(nodes: &mut [Centroid]) {
    sort_within(nodes, MAX_COMPARISONS);
}

pub(super) fn sort_within(nodes: &mut [Centroid], mut comparisons: usize) {
    let mut unsorted = vec![nodes];
    while let Some(part) = unsorted.pop() {
        match part {
            [first, second] if first.mean > second.mean => std::mem::swap(first, second),
            [] | [_] | [_, _] => {}
            _ if part.len() > comparisons => part.sort_by(|a, b| a.mean.total_cmp(&b.mean)),
            _ => {
                comparisons -= part.len();
                let pivot = partition(part);
                let (below, rest) = part.split_at_mut(pivot);
                unsorted.extend([&mut rest[1..], below]);
            }
        }
    }
}

/// Gives the pivot's new place. Only smaller means come before it.
fn partition(part: &mut [Centroid]) -> usize {
    let last = part.len() - 1;
    part.swap(last / 2, last);
    let (pivot, mut smaller) = (part[last].mean, 0);
    for place in 0..last {
        if part[place].mean < pivot {
            part.swap(smaller, place);
            smaller += 1;
        }
    }
    part.swap(smaller, last);
    smaller
}
