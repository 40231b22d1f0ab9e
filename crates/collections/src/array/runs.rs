//! Reading a range with its numbers side by side, which makes for tight loops over them.

use super::element::Element;
use super::{Array, Content, Decimal, offsets};

const MAX_RUN_LEN: usize = 64;

/// Elements that follow each other, but for empty indexes between them.
#[derive(Clone, Copy)]
pub enum Run<'a> {
    Text(&'a [u8]),
    /// From one to 64 [`Decimal`]s with the same scale.
    Numbers {
        digits: &'a [i64],
        scale: u8,
    },
}

impl<'a> Run<'a> {
    pub fn for_each(self, mut visit: impl FnMut(Content<'a>)) {
        match self {
            Self::Text(text) => visit(Content::Text(text)),
            Self::Numbers { digits, scale } => {
                digits.iter().for_each(|&digits| visit(Content::Number(Decimal { digits, scale })));
            }
        }
    }
}

impl Array {
    /// Visits what a [`walk`](Self::walk) would, in the same order.
    pub fn runs(&self, [start, end]: [u64; 2], visit: &mut dyn FnMut(Run)) {
        let indexes = start.min(end)..=start.max(end);
        let slices = self.slices.range(self.bases(&indexes));
        let cells = slices.flat_map(|(base, slice)| slice.cells(offsets(base, &indexes)));
        if start <= end {
            cells.for_each(|cells| gather(cells.iter(), visit));
        } else {
            cells.rev().for_each(|cells| gather(cells.iter().rev(), visit));
        }
    }
}

#[inline(never)]
fn gather<'a>(cells: impl Iterator<Item = &'a Option<Element>>, visit: &mut dyn FnMut(Run)) {
    let (mut digits, mut len, mut scale) = ([0; MAX_RUN_LEN], 0, 0);
    for cell in cells {
        let Some(element) = cell else { continue };
        if len < MAX_RUN_LEN
            && let Some(next) = element.digits_at(scale)
        {
            (digits[len], len) = (next, len + 1);
            continue;
        }
        if len > 0 {
            visit(Run::Numbers { digits: &digits[..len], scale });
            len = 0;
        }
        match element.content() {
            Content::Number(first) => (digits[0], len, scale) = (first.digits, 1, first.scale),
            Content::Text(text) => visit(Run::Text(text)),
        }
    }
    if len > 0 {
        visit(Run::Numbers { digits: &digits[..len], scale });
    }
}
