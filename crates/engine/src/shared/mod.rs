//! The state that every shard and every planner reads, and that changes only with the epoch.

mod status;

use std::sync::Arc;

use slotwise_config::Settings;
pub use status::{Pause, ServerStatus};

use crate::{PropagationTargets, SlotMap, SlotSet, Users};

/// Each shard and worker has a copy of its own, so that no reference count is shared between
/// threads while commands run. A change replaces one part, and the copies share the others.
#[derive(Debug, Clone)]
pub struct SharedState {
    /// Advances with every change to these parts, or to other state that planning reads.
    pub(crate) epoch: u64,
    pub settings: Arc<Settings>,
    pub status: Arc<ServerStatus>,
    pub users: Arc<Users>,
    /// Only a member of a cluster has one.
    pub slots: Option<Arc<SlotMap>>,
    /// The slots whose keys are not listed, counted, expired or evicted, as during an import.
    pub hidden_slots: Arc<SlotSet>,
}

impl Default for SharedState {
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl SharedState {
    /// The state of a new server, which has only the default user.
    pub fn new(settings: Settings) -> Self {
        Self {
            epoch: 0,
            users: Arc::new(Users::initial(&settings)),
            slots: settings.is_cluster_member().then(Arc::default),
            settings: Arc::new(settings),
            hidden_slots: Arc::default(),
            status: Arc::default(),
        }
    }

    /// The state of a server that has yet to load its data.
    pub fn loading(settings: Settings) -> Self {
        let status = ServerStatus { is_loading: true, ..ServerStatus::default() };
        Self { status: Arc::new(status), ..Self::new(settings) }
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The targets of this server's writes (AOF, replicas) that are switched on.
    #[inline]
    pub fn propagation_targets(&self) -> PropagationTargets {
        let mut targets = PropagationTargets::empty();
        if !self.status.is_data_partial() {
            targets.set(PropagationTargets::AOF, self.settings.appendonly);
            // A replica passes on what its primary sent, not the effects that it had here.
            let has_readers = self.status.has_backlog || self.status.export.is_some();
            let feeds_replicas = has_readers && self.settings.replicaof.is_none();
            targets.set(PropagationTargets::REPLICAS, feeds_replicas);
        }
        targets
    }

    /// Whether writes go to the append-only log.
    pub fn appends_writes(&self) -> bool {
        self.propagation_targets().contains(PropagationTargets::AOF)
    }

    /// Whether any command may have effects that need their place in the effect log.
    #[inline]
    pub fn orders_effects(&self) -> bool {
        !self.propagation_targets().is_empty()
            || !self.settings.notify_keyspace_events.is_empty()
            || self.status.is_monitored
            || self.status.has_trackers
    }

    /// No limit applies while the server loads, nor during a pause, when the data must stay as it
    /// is, nor where the primary evicts.
    #[inline]
    pub fn enforces_maxmemory(&self) -> bool {
        let (settings, status) = (&self.settings, &self.status);
        let primary_evicts = settings.replicaof.is_some() && settings.replica_ignore_maxmemory;
        settings.maxmemory > 0 && !status.is_loading && !status.is_paused() && !primary_evicts
    }

    /// Whether only clients on this machine may connect.
    pub fn refuses_remote_clients(&self) -> bool {
        self.settings.protected_mode && self.users.default_user().needs_no_password
    }
}
