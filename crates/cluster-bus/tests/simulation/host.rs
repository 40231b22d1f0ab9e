//! A server around a bus. It takes its time over what the bus asks, as the real one does.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr};

use bytes::Bytes;
use slotwise_cluster_bus::{Action, Bus, Config, Millis, NodeId, NodesFile};
use slotwise_slots::{SlotMap, SlotSet};

pub(crate) struct Host {
    pub(crate) ip: IpAddr,
    pub(crate) config: Config,
    /// nodes.conf as last written, and as last synced.
    pub(crate) written: String,
    pub(crate) synced: String,
    /// Stands for the data. It outlives a crash, as if every write were synced.
    pub(crate) offset: u64,
    /// Whether, as a replica, it keeps its link but applies nothing.
    pub(crate) is_lagging: bool,
    pub(crate) process: Option<Process>,
    pub(crate) log: Vec<String>,
    /// Whether it is to lose power partway through its next batch of actions that saves.
    pub(crate) is_doomed: bool,
}

pub(crate) struct Process {
    pub(crate) bus: Bus,
    /// The changes to the server that have yet to take effect, and when they will.
    pub(crate) pending: VecDeque<(Millis, Action)>,
    pub(crate) map: SlotMap,
    pub(crate) primary: Option<(NodeId, String)>,
    pub(crate) in_sync_at: Option<Millis>,
    pub(crate) is_paused: bool,
    pub(crate) lost: SlotSet,
    pub(crate) delivered: Vec<(Bytes, Bytes, bool)>,
}

pub(crate) fn address(number: usize) -> IpAddr {
    Ipv4Addr::new(10, 0, 0, number as u8 + 1).into()
}

impl Host {
    pub(crate) fn new(number: usize, config: Config) -> Self {
        let (written, synced, log) = Default::default();
        let ip = address(number);
        Self {
            ip,
            config,
            written,
            synced,
            offset: 0,
            is_lagging: false,
            process: None,
            log,
            is_doomed: false,
        }
    }

    pub(crate) fn start(&mut self, now: Millis, rng: &mut fastrand::Rng) {
        let file = NodesFile::parse(&self.written).unwrap();
        let secret = std::array::from_fn(|_| rng.digit(16) as u8);
        self.process = Some(Process {
            bus: Bus::new(now, self.config.clone(), file, rng.u64(..), secret),
            pending: VecDeque::new(),
            map: SlotMap::default(),
            primary: None,
            in_sync_at: None,
            is_paused: false,
            lost: SlotSet::EMPTY,
            delivered: Vec::new(),
        });
    }

    pub(crate) fn takes_writes(&self) -> bool {
        self.process.as_ref().is_some_and(|process| {
            process.map.is_up && !process.map.served.is_empty() && !process.is_paused
        })
    }

    pub(crate) fn apply_pending(&mut self, now: Millis) {
        let Some(process) = &mut self.process else { return };
        while let Some((_, action)) = process.pending.pop_front_if(|(due, _)| *due <= now) {
            match action {
                Action::BecomePrimary => (process.primary, process.in_sync_at) = (None, None),
                Action::Follow { primary, host, .. } => {
                    (process.primary, process.in_sync_at) = (Some((primary, host)), None);
                }
                Action::Route(map) => process.map = *map,
                Action::LostSlots(slots) => {
                    assert!((&*slots & &process.map.served).is_empty(), "served keys were dropped");
                    process.lost |= &slots;
                }
                Action::PauseWrites { ticket, .. } => {
                    process.is_paused = true;
                    process.bus.writes_paused(now, ticket, self.offset);
                }
                Action::ResumeWrites => process.is_paused = false,
                other => unreachable!("{other:?}"),
            }
            let is_replica = process.primary.is_some();
            assert!(!is_replica || process.map.served.is_empty(), "a replica serves slots");
        }
    }
}
