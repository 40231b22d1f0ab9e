//! Which shards a call needs. A command declares its [`Reach`], and its arguments make that a [`Route`].

use super::keys::{Find, KeyLayout};
use crate::{Args, Command, Flags, KeySpec, Links, Server, ShardSet, SharedState};

/// The shards that a command needs.
#[derive(Clone, Copy)]
pub enum Reach {
    /// The shards of its keys, or any one shard if it has no keys.
    Keys,
    /// As `Keys`, and the call may publish.
    KeysAndChannels,
    /// As `KeysAndChannels`, and the call may well run long, so other work should keep away from the start.
    KeysForLong,
    /// As `Keys`, but each key may be handled by itself, on its shard, and the replies merged.
    Split(Merge),
    /// Any one shard, and a place in the effect log.
    AnyShard,
    /// This one shard.
    Shard(usize),
    /// Each shard by itself, as a [`Gather`](crate::Gather). An ordinary handler runs with no shard
    /// held, once every shard has done the work that came before it.
    Gather,
    /// Shards that are not known in advance. The call [takes](crate::Context::acquire_for) them as it runs.
    Roaming,
    /// As `Roaming`, and the call is expected to be quick, so it may roam together with others.
    RoamingBriefly,
    /// The shards that the connection has left something in.
    Session,
    /// Every shard at once, which stops the whole server.
    Everything,
    /// No shard, so it is answered even while every shard is busy.
    Nothing,
    /// One of the others, depending on the arguments or on state that changes only with the epoch.
    Decided(fn(&Server, &SharedState, Args) -> Self),
}

/// How the replies to a split command's pieces become one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    /// Each reply is an array with an element for each of its keys.
    Array,
    Sum,
    /// Each reply is `OK`.
    Ok,
}

/// Where one call runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    NoShard,
    /// With these shards held together, or any one shard if the set is empty.
    Shards {
        shards: ShardSet,
        /// Whether the call needs a place in the effect log, whatever the settings.
        publishes: bool,
    },
    /// As `Shards`, for a call that may publish and may well run long.
    Long(ShardSet),
    /// In pieces of so many arguments, each on its key's shard.
    Pieces(usize, Merge),
    /// A map on each shard, and a reduce on the sender.
    Gather,
    /// Starting with these shards, or with any one if the set is empty.
    Roaming {
        shards: ShardSet,
        is_brief: bool,
    },
}

impl Route {
    pub(crate) fn everything(server: &Server) -> Self {
        Self::Shards { shards: server.all_shards(), publishes: true }
    }
}

impl Command {
    #[inline(always)]
    pub fn route(&self, server: &Server, shared: &SharedState, args: Args) -> Route {
        let mut meets_links = false;
        self.for_each_linked_key(server, args, |_, _| meets_links = true);
        if meets_links || (shared.settings.links_new_keys() && self.makes_links(args)) {
            return Route::everything(server);
        }
        self.route_without_links(server, shared, args)
    }

    #[inline(always)]
    pub(crate) fn route_without_links(
        &self,
        server: &Server,
        shared: &SharedState,
        args: Args,
    ) -> Route {
        let mut reach = self.reach;
        while let Reach::Decided(decide) = reach {
            reach = decide(server, shared, args);
        }
        let is_sharded = server.shard_count() > 1;
        let publishes =
            self.flags.contains(Flags::PUBLISHES) || matches!(reach, Reach::KeysAndChannels);
        let shards = || {
            self.key_shards(server, args) | self.dead_letter_shards(server, &shared.settings, args)
        };
        match reach {
            Reach::Nothing => Route::NoShard,
            Reach::Split(merge)
                if is_sharded
                    && let Some(len) = self.piece_len(args).filter(|len| args.len() > len + 1)
                    && !shared.observes_each_call()
                    && !self.may_announce_links(server, shared) =>
            {
                Route::Pieces(len, merge)
            }
            Reach::Keys | Reach::KeysAndChannels | Reach::Split(_) => {
                Route::Shards { shards: shards(), publishes }
            }
            Reach::AnyShard => Route::Shards { shards: ShardSet::EMPTY, publishes: true },
            Reach::KeysForLong => Route::Long(shards()),
            Reach::Shard(shard) => Route::Shards { shards: ShardSet::only(shard), publishes },
            Reach::Gather if is_sharded => Route::Gather,
            Reach::Gather => Route::Shards { shards: server.all_shards(), publishes },
            Reach::Roaming | Reach::RoamingBriefly if is_sharded => {
                let mut first_key = None;
                self.for_each_key(args, |index| _ = first_key.get_or_insert(args[index]));
                let shards = first_key.iter().map(|key| server.shard_of(key)).collect();
                Route::Roaming { shards, is_brief: matches!(reach, Reach::RoamingBriefly) }
            }
            _ => Route::everything(server),
        }
    }

    /// The shards to hold in order to run a call in one piece, as a transaction or a script does.
    #[inline]
    pub fn whole_shards(&self, route: Route, server: &Server, args: Args) -> ShardSet {
        match route {
            Route::NoShard => ShardSet::EMPTY,
            Route::Shards { shards, .. } | Route::Long(shards) | Route::Roaming { shards, .. } => {
                shards
            }
            Route::Pieces(..) => self.key_shards(server, args),
            Route::Gather => server.all_shards(),
        }
    }

    /// Whether a call is of a script that is routed to its keys' shards, whatever the keys. The
    /// first argument must name the script, and the second count the keys.
    #[inline]
    pub fn is_confined_script(&self, server: &Server, shared: &SharedState, args: Args) -> bool {
        self.flags.contains(Flags::SCRIPT)
            && matches!(self.key_layout, KeyLayout::Counted(2))
            && server.linked_names.is_unused()
            && shared.settings.stream_dead_letters.is_empty()
            && matches!(self.reach, Reach::Decided(decide) if matches!(decide(server, shared, args), Reach::Keys))
    }

    /// The call's one key, if every call of the command is routed to that key's shard.
    #[inline]
    pub fn confining_key<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        self.confining_index().map(|index| args[index])
    }

    /// Which argument the [confining key](Self::confining_key) is.
    #[inline]
    pub fn confining_index(&self) -> Option<usize> {
        match (self.key_layout, self.reach, self.links, self.redelivers) {
            (KeyLayout::Single(index), Reach::Keys, None, None) => Some(index),
            _ => None,
        }
    }

    #[inline]
    pub fn key_shards(&self, server: &Server, args: Args) -> ShardSet {
        if server.shard_count() == 1 {
            return ShardSet::only(0);
        }
        let mut shards = ShardSet::EMPTY;
        self.for_each_key(args, |index| shards |= ShardSet::only(server.shard_of(args[index])));
        shards
    }

    /// The number of arguments in each piece of a split command, if `args` divide into such pieces.
    fn piece_len(&self, args: Args) -> Option<usize> {
        match self.keys {
            [KeySpec { find: Find::Range { step, .. }, .. }]
                if (args.len() - 1).is_multiple_of(*step) =>
            {
                Some(*step)
            }
            _ => None,
        }
    }

    /// Whether a call may send events for linked keys, which come before those of all its own keys.
    #[inline]
    fn may_announce_links(&self, server: &Server, shared: &SharedState) -> bool {
        self.links.is_some()
            && !server.linked_names.is_unused()
            && shared.settings.notify_keyspace_events.contains(slotwise_config::Events::MODULE)
    }

    /// Whether the call may create its key [with links](Links::Made).
    #[inline]
    pub fn makes_links(&self, args: Args) -> bool {
        self.links.is_some_and(|used| used(args) == Some(Links::Made))
    }

    /// Visits the keys whose names suggest links that matter to this call.
    #[inline]
    pub(crate) fn for_each_linked_key(
        &self,
        server: &Server,
        args: Args,
        mut visit: impl FnMut(&[u8], Links),
    ) {
        if let Some(used) = self.links
            && !server.linked_names.is_unused()
            && let Some(links) = used(args)
        {
            self.for_each_key(args, |index| {
                if server.linked_names.may_contain(args[index], links) {
                    visit(args[index], links);
                }
            });
        }
    }
}
