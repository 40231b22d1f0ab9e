//! The functions that modules call. Each file lists its own under their names in the API.

/// Pairs names, less their `RedisModule_`, with functions.
macro_rules! exports {
    ($($name:ident = $function:path,)+) => {
        pub(super) const EXPORTS: &[(&str, *const ())] =
            &[$((stringify!($name), $function as *const ())),+];
    };
}

pub(crate) mod blocking;
pub(crate) mod call_replies;
pub(crate) mod calls;
pub(crate) mod commands;
pub(crate) mod hashes;
pub(crate) mod io;
pub(crate) mod keys;
mod memory;
pub(crate) mod replies;
pub(crate) mod server;
mod sorted_sets;
pub(crate) mod strings;
pub(crate) mod timers;
mod types;
mod values;

use crate::ffi::{Out, Status, Text};

const TOPICS: &[&[(&str, *const ())]] = &[
    blocking::EXPORTS,
    call_replies::EXPORTS,
    calls::EXPORTS,
    commands::EXPORTS,
    hashes::EXPORTS,
    io::EXPORTS,
    keys::EXPORTS,
    memory::EXPORTS,
    replies::EXPORTS,
    server::EXPORTS,
    sorted_sets::EXPORTS,
    strings::EXPORTS,
    timers::EXPORTS,
    types::EXPORTS,
    values::EXPORTS,
];

pub(crate) type GetApi = extern "C" fn(Text, Out<*const ()>) -> Status;

/// `RedisModule_GetApi`. A function that is missing leaves the module's pointer as it was, which is
/// null.
pub(crate) extern "C" fn get_api(name: Text, function: Out<*const ()>) -> Status {
    Status::of(|| {
        let name = name.bytes().strip_prefix(b"RedisModule_")?;
        let mut exports = TOPICS.iter().copied().flatten();
        function.set(exports.find(|(known, _)| known.as_bytes() == name)?.1);
        Some(())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_docs_list_exactly_the_functions_that_exist() {
        let page = include_str!("../../../../docs/module-api.md");
        let section = page.split("\n## ").find(|section| section.starts_with("Functions")).unwrap();
        let rows = section.lines().filter(|line| line.starts_with('|'));
        let mut listed: Vec<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
        let exports = super::TOPICS.iter().copied().flatten();
        let mut exported: Vec<_> = exports.map(|(name, _)| *name).collect();
        listed.sort_unstable();
        exported.sort_unstable();
        assert_eq!(listed, exported);
    }
}
