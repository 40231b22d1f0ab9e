//! The table of commands. Error texts are those that Redis's clients know.

mod aliases;
mod config;
mod define;
mod info;
mod synonyms;

use slotwise_engine::{Acl, Command, Family, Flags, flags};

use crate::catalog::{self, Catalog};

#[rustfmt::skip]
pub(crate) static FAMILY: Family = Family::of_module("search", COMMANDS)
    .state::<Catalog>()
    .after_flush(catalog::after_flush)
    .after_swap(catalog::after_swap);

const READS: Flags = Flags::READONLY;
const REMOVES: Flags = flags!(Flags: WRITE | GLOBAL);
const DEFINES: Flags = flags!(Flags: WRITE | DENYOOM | GLOBAL);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("ft._list", -1, READS, info::list)
        .acl(flags!(Acl: ADMIN | SLOW))
        .doc("2.0.0", "", "Names the indexes."),
];
