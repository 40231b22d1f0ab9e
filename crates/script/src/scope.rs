//! Which shards a script needs: the proof, given what the command table says of each command.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_config::Settings;
use slotwise_engine::{CommandTable, Flags, Reach};

use crate::proof::{self, Call, Unproven};
use crate::vm::Loaded;

const KEEPS_STATE: &str =
    "the library can keep state between calls, in a variable or table of its top level";

/// What a script's commands may do beyond touching their keys.
#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    publishes: bool,
    makes_links: bool,
}

#[derive(Clone)]
pub(crate) enum Scope {
    Proven(Uses),
    Unproven(Unproven),
    /// A function of a library that has one state for all threads, so that its calls must run one
    /// at a time.
    Exclusive(Unproven),
}

impl Scope {
    pub(crate) fn of_script(commands: &CommandTable, source: &[u8]) -> Self {
        let uses = Cell::default();
        let verdict = proof::prove_script(source, &|call| reach(commands, call, &uses));
        Self::new(verdict, uses.get())
    }

    /// Gives the scope of each of a library's functions, by name.
    pub(crate) fn in_library(
        commands: &CommandTable,
        source: &[u8],
        loaded: &mut Loaded,
    ) -> impl Fn(&[u8]) -> Self + use<> {
        let uses = Cell::default();
        let proof = proof::prove_library(source, &|call| reach(commands, call, &uses));
        let keeps_state = loaded.line_keeping_state(proof.changes_tables);
        move |function| match keeps_state {
            Some(line) => Self::Exclusive(Unproven { line, reason: KEEPS_STATE.into() }),
            None => Self::new(proof.verdict(function), uses.get()),
        }
    }

    fn new(verdict: Result<(), Unproven>, uses: Uses) -> Self {
        verdict.map_or_else(Self::Unproven, |()| Self::Proven(uses))
    }

    #[inline]
    pub(crate) fn obstacle(&self) -> Option<&Unproven> {
        match self {
            Self::Proven(_) => None,
            Self::Unproven(obstacle) | Self::Exclusive(obstacle) => Some(obstacle),
        }
    }

    #[inline]
    pub(crate) fn reach(&self, settings: &Settings, pace: &Pace) -> Reach {
        let is_quick = pace.0.load(Relaxed);
        let roaming = if is_quick { Reach::RoamingBriefly } else { Reach::Roaming };
        match self {
            Self::Unproven(_) if !settings.scripts_keep_to_declared_keys => roaming,
            Self::Exclusive(_) => roaming,
            Self::Proven(uses) if uses.makes_links && settings.links_new_keys() => roaming,
            _ if !is_quick => Reach::KeysForLong,
            Self::Proven(uses) if !uses.publishes => Reach::Keys,
            _ => Reach::KeysAndChannels,
        }
    }
}

/// Whether a script's latest call has ended without a pause. One that has never run may take any time.
#[derive(Default)]
pub(crate) struct Pace(AtomicBool);

impl Pace {
    #[inline]
    pub(crate) fn note(&self, was_quick: bool) {
        // All threads read the flag, so it is written only when it changes.
        if self.0.load(Relaxed) != was_quick {
            self.0.store(was_quick, Relaxed);
        }
    }
}

fn reach(commands: &CommandTable, call: &Call, uses: &Cell<Uses>) -> proof::Reach {
    let word = |position: usize| call.words.get(position).copied().flatten();
    let Some(command) = word(0).and_then(|name| commands.get_for_client(name)) else {
        return proof::Reach::NoSuchCommand;
    };
    let command = word(1).and_then(|name| command.subcommand(name)).unwrap_or(command);
    uses.update(|uses| Uses {
        publishes: uses.publishes || command.flags.contains(Flags::PUBLISHES),
        makes_links: uses.makes_links || command.makes_links(&[]),
    });
    command
        .possible_keys(call.words, call.open_ended)
        .map_or(proof::Reach::Further, proof::Reach::Keys)
}
