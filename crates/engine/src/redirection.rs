//! Whether a node of a cluster runs a command, or sends its client elsewhere.
//!
//! The [`SlotMap`] changes with the epoch, so planning decides. Only in an *open* slot, whose keys are
//! moving one by one, does the answer depend on which keys exist. Then the slot's shard decides.

use slotwise_config::{EndpointType, Settings};
use slotwise_slots::Endpoint;

use crate::{
    Args, Caller, Command, Error, Flags, KeyFlags, Modes, Server, SharedState, SlotMap, slot_of,
};

/// Why a command or a transaction does not run on this node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Redirection {
    CrossSlot,
    /// No node owns the slot.
    Unserved,
    Down,
    /// The cluster is down, and only reads are allowed.
    DownForWrites,
    Moved(usize),
    /// The slot is migrating, and has none of the keys.
    Ask(usize),
    /// The slot is open, and has only some of the keys.
    TryAgain,
    /// The slot may have migrated, and would then lose a write.
    InDoubt,
    /// The command needs other primaries too. By itself, it runs as an [`Errand`](crate::Errand).
    Spanning,
}

/// Which keys must exist for a command or a transaction to run on this node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    None,
    /// All of them, in this open slot.
    All(usize),
}

/// What the keys of a command or a transaction come to.
struct Keys {
    slot: usize,
    are_several: bool,
    /// Whether all are shard channels. One key among them makes the stricter rules for keys apply.
    are_channels: bool,
}

impl Command {
    /// Visits the keys and the shard channels, both of which have slots.
    pub(crate) fn for_each_slotted(&self, args: Args, mut visit: impl FnMut(usize)) {
        match self.keys {
            // A client may leave any channel on any node.
            _ if self.name == "sunsubscribe" => {}
            [spec] if spec.flags.contains(KeyFlags::NOT_KEY) => {
                spec.positions(args).into_iter().flatten().for_each(visit)
            }
            _ => self.for_each_key(args, &mut visit),
        }
    }

    /// The slot of the call's first key or shard channel.
    pub fn slot(&self, args: Args) -> Option<usize> {
        let mut first = None;
        self.for_each_slotted(args, |index| _ = first.get_or_insert(index));
        first.map(|index| slot_of(args[index]))
    }
}

impl SharedState {
    /// The map by which a caller's commands are redirected, if they are.
    #[inline]
    pub fn slots_for(&self, caller: Caller) -> Option<&SlotMap> {
        self.slots.as_deref().filter(|_| !caller.is_replay())
    }

    /// Decides on one command, or on those of a transaction, as far as that takes no look at the data.
    pub fn check_slots(
        &self,
        server: &Server,
        caller: Caller,
        calls: &[(&Command, Args)],
    ) -> Result<Presence, Redirection> {
        let Some(map) = self.slots_for(caller) else { return Ok(Presence::None) };
        for (command, _) in calls.iter().filter(|(command, _)| command.keys.is_empty()) {
            self.check_span(server, map, caller, command)?;
        }
        let Some(Keys { slot, are_several, are_channels }) = keys_of(map, calls)? else {
            return Ok(Presence::None);
        };
        let any_has =
            |flag| calls.iter().any(|(it, args)| it.flags_of_call(server, args).contains(flag));
        if self.status.slots_in_doubt.as_ref().is_some_and(|slots| slots.contains(slot))
            && !are_channels
            && (any_has(Flags::WRITE) || any_has(Flags::MAY_REPLICATE))
        {
            return Err(Redirection::InDoubt);
        } else if map.is_settled(slot) {
            return Ok(Presence::None);
        }
        if !map.is_up {
            let (reads, channels) = (
                self.settings.cluster_allow_reads_when_down,
                self.settings.cluster_allow_pubsubshard_when_down,
            );
            if !if are_channels { channels } else { reads } {
                return Err(Redirection::Down);
            } else if !are_channels && any_has(Flags::WRITE) {
                return Err(Redirection::DownForWrites);
            }
        }
        let is_served = map.served.contains(slot);
        let is_migrating = is_served && map.migrating.contains_key(&slot);
        let is_importing = !is_served && map.importing.contains(slot);
        let needs_all = |condition| match condition && !are_channels {
            true => Presence::All(slot),
            false => Presence::None,
        };
        let reads_replicas = are_channels || caller.modes.contains(Modes::READS_REPLICAS);
        if (is_migrating || is_importing) && any_has(Flags::MIGRATES) {
            Ok(Presence::None)
        } else if is_served {
            Ok(needs_all(is_migrating))
        } else if is_importing && (caller.modes.contains(Modes::ASKING) || any_has(Flags::ASKING)) {
            Ok(needs_all(are_several))
        } else if reads_replicas && map.replicated.contains(slot) && !any_has(Flags::WRITE) {
            Ok(Presence::None)
        } else {
            Err(Redirection::Moved(slot))
        }
    }

    /// A command that covers the whole cluster runs here by itself only if this node has all of the data.
    fn check_span(
        &self,
        server: &Server,
        map: &SlotMap,
        caller: Caller,
        command: &Command,
    ) -> Result<(), Redirection> {
        // A replica cannot know that keys are leaving its primary, so its client must accept stale reads.
        let reads_replicas = caller.modes.contains(Modes::READS_REPLICAS);
        let own_slots = || map.served.len() + if reads_replicas { map.replicated.len() } else { 0 };
        if !command.flags.intersects(Flags::READONLY | Flags::WRITE)
            || !server.coordinator().is_some_and(|it| it.spans(command))
        {
            Ok(())
        } else if !map.is_up && !self.settings.cluster_allow_reads_when_down {
            Err(Redirection::Down)
        } else if !map.is_up && command.flags.contains(Flags::WRITE) {
            Err(Redirection::DownForWrites)
        } else if own_slots() == crate::SLOTS && map.migrating.is_empty() {
            Ok(())
        } else {
            Err(Redirection::Spanning)
        }
    }
}

fn keys_of(map: &SlotMap, calls: &[(&Command, Args)]) -> Result<Option<Keys>, Redirection> {
    let mut first: Option<(&[u8], usize)> = None;
    let (mut are_several, mut are_channels, mut are_apart) = (false, true, false);
    for (command, args) in calls {
        command.for_each_slotted(args, |index| {
            let key = args[index];
            let (first_key, slot) = *first.get_or_insert_with(|| (key, slot_of(key)));
            are_channels &= command.flags.contains(Flags::PUBSUB);
            if key != first_key {
                (are_several, are_apart) = (true, are_apart || slot_of(key) != slot);
            }
        });
    }
    match first {
        None => Ok(None),
        Some(_) if are_apart => Err(Redirection::CrossSlot),
        Some((_, slot)) if !map.served.contains(slot) && map.owner(slot).is_none() => {
            Err(Redirection::Unserved)
        }
        Some((_, slot)) => Ok(Some(Keys { slot, are_several, are_channels })),
    }
}

impl Redirection {
    pub const SPANNING: Error = Error::new(
        "ERR This command needs all primaries of the cluster, for which a transaction, a script or a \
         module cannot wait",
    );

    /// The reply for a client. `shared` must be the state in which the decision was made.
    #[cold]
    pub fn error(self, server: &Server, shared: &SharedState, caller: Caller) -> Error {
        let (map, settings) = (shared.slots.as_deref(), &shared.settings);
        let send = |code: &str, slot: usize, to: Option<&Endpoint>| {
            let to = to.expect("the map names the node");
            let client = server.clients.get(caller.address.id);
            let uses_tls = client.is_some_and(|client| client.endpoints.uses_tls(settings));
            let port = if uses_tls { to.tls_port } else { to.port };
            format!("{code} {slot} {}:{port}", preferred_host(to, settings).unwrap_or("")).into()
        };
        match self {
            Self::CrossSlot => Error::new("CROSSSLOT Keys in request don't hash to the same slot"),
            Self::Unserved => Error::new("CLUSTERDOWN Hash slot not served"),
            Self::Down => Error::new("CLUSTERDOWN The cluster is down"),
            Self::DownForWrites => {
                Error::new("CLUSTERDOWN The cluster is down and only accepts read commands")
            }
            Self::TryAgain => Error::new("TRYAGAIN Multiple keys request during rehashing of slot"),
            Self::InDoubt => Error::new("TRYAGAIN Slot is being handed over to another node"),
            Self::Spanning => Self::SPANNING,
            Self::Moved(slot) => {
                send("MOVED", slot, map.and_then(|map| map.owner(slot)).map(|it| &it.endpoint))
            }
            Self::Ask(slot) => send("ASK", slot, map.and_then(|map| map.migrating.get(&slot))),
        }
    }
}

/// The host that clients are to use. `None` tells them to go on using the one that they know.
pub fn preferred_host<'a>(endpoint: &'a Endpoint, settings: &Settings) -> Option<&'a str> {
    match settings.cluster_preferred_endpoint_type {
        EndpointType::Ip => Some(&endpoint.ip),
        EndpointType::Hostname if endpoint.hostname.is_empty() => Some("?"),
        EndpointType::Hostname => Some(&endpoint.hostname),
        EndpointType::Unknown => None,
    }
}
