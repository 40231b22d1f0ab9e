//! The values of Slotwise 0.1.0, which hashed items with XXH3 and stored them under names of its own.
//!
//! Bits and counters do not tell which items set them, so these values cannot be converted. They
//! keep their form and their answers for as long as their keys last. New ones come only from their
//! own chunks, and from the commands in a log of 0.1.0. Such a log leaves out each item that a filter
//! seemed to have already, so it gives the same answers only with the same hashes.

mod bloom;
mod cuckoo;
mod filter;
mod hash;
#[cfg(test)]
mod tests;
mod top_k;

use std::sync::LazyLock;

pub(crate) use bloom::Bloom;
pub(crate) use cuckoo::Cuckoo;
pub(crate) use hash::Hash;
use slotwise_config::Settings;
use slotwise_engine::Context;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};
pub(crate) use top_k::TopK;

use crate::count_min::CountMin;
use crate::grid::{Grid, Hashing};

pub(crate) static BLOOM: Type = Type::new("SW-bloom-", 1, &bloom::load).shown_as("MBbloom--");
pub(crate) static CUCKOO: Type = Type::new("SW-cuckoo", 1, &cuckoo::load).shown_as("MBbloomCF");
pub(crate) static COUNT_MIN: Type =
    Type::new("SW-countm", 1, &load_count_min).shown_as("CMSk-TYPE");
pub(crate) static TOP_K: Type = Type::new("SW-top-k-", 1, &top_k::load).shown_as("TopK-TYPE");

/// Whether a value that is created now gets the legacy form.
pub(crate) fn is_in_force(ctx: &Context) -> bool {
    ctx.status().is_loading_legacy_log
}

/// The settings that shape a new filter. 0.1.0 had only their defaults.
pub(crate) fn settings_in_force<'c>(ctx: &'c Context) -> &'c Settings {
    static DEFAULTS: LazyLock<Settings> = LazyLock::new(Settings::default);
    if is_in_force(ctx) { &DEFAULTS } else { ctx.settings() }
}

/// How often 1 must be halved to be at most `fraction`.
pub(crate) fn halvings(fraction: f64) -> u64 {
    let powers = std::iter::successors(Some(1.0), |power| Some(power / 2.0));
    powers.take_while(|&power| power > fraction).count() as u64
}

fn load_grid<const CELL: usize>(input: &mut Input) -> Result<Grid<CELL>, Malformed> {
    let dimensions = (input.unsigned()?, input.unsigned()?);
    Grid::load(input, Hashing::Legacy, dimensions)
}

fn save_grid<const CELL: usize>(grid: &Grid<CELL>, out: &mut Output) {
    out.unsigned(grid.width);
    out.unsigned(grid.depth);
    out.bytes(grid.cells.as_flattened());
}

fn load_count_min(input: &mut Input) -> Result<CountMin, Malformed> {
    Ok(CountMin { grid: load_grid(input)?, total: input.unsigned()? })
}

pub(crate) fn save_count_min(sketch: &CountMin, out: &mut Output) {
    save_grid(&sketch.grid, out);
    out.unsigned(sketch.total);
}

/// A value in either of its type's forms.
#[derive(Clone)]
pub(crate) enum Form<R, L> {
    Redis(R),
    Legacy(L),
}

macro_rules! in_either_form {
    ($form:ident.$method:ident($($arg:ident)?)) => {
        match $form {
            Form::Redis(value) => value.$method($($arg)?),
            Form::Legacy(value) => value.$method($($arg)?),
        }
    };
}

impl<R: Value, L: Value> Value for Form<R, L> {
    fn value_type(&self) -> &'static Type {
        in_either_form!(self.value_type())
    }

    fn save(&self, out: &mut Output) {
        in_either_form!(self.save(out));
    }

    fn memory_usage(&self) -> usize {
        in_either_form!(self.memory_usage())
    }

    fn free_effort(&self) -> usize {
        in_either_form!(self.free_effort())
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        in_either_form!(self.defrag(defrag))
    }
}
