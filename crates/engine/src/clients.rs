//! Every open connection, as the other threads see it.
//!
//! A connection's own thread keeps its [`Client`] up to date, once per run of commands. Nobody else
//! touches that memory unless an operator asks, so this costs no traffic between cores.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use crate::{Address, Caller, Command};

/// The two ends of a socket. Each is `ip:port`, or `path:0` for a Unix socket.
#[derive(Debug, Clone, Default)]
pub struct Endpoints {
    pub peer: Box<str>,
    pub local: Box<str>,
    pub descriptor: i32,
}

impl Endpoints {
    pub(crate) fn is_unix_socket(&self) -> bool {
        self.local.ends_with(":0")
    }

    pub fn uses_tls(&self, settings: &slotwise_config::Settings) -> bool {
        self.local.parse::<std::net::SocketAddr>().is_ok_and(|it| it.port() == settings.tls_port)
    }
}

#[derive(Default)]
pub struct Client {
    pub id: u64,
    place: Mutex<Place>,
    pub endpoints: Endpoints,
    /// Unix time in milliseconds.
    pub(crate) connected_at: u64,
    pub(crate) profile: Mutex<Profile>,
    pub(crate) traffic: Mutex<Traffic>,
    closing: OnceLock<Closing>,
    /// Counts the connection towards `maxclients` until dropped.
    permit: Mutex<Option<Box<dyn Send>>>,
    peer: OnceLock<Peer>,
    /// For a replica, the bytes that wait in the backlog, besides those in the output.
    unfetched: AtomicUsize,
}

/// The thread that serves a connection.
#[derive(Default)]
struct Place {
    worker: u16,
    /// Others keep the address, so the connection must stay.
    is_pinned: bool,
}

/// When the socket of a client that runs no more commands is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    Now,
    AfterReplies,
}

/// What the other end of a connection is, if it is a server that takes part in replication or migration.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Primary,
    Replica,
    /// The node that slots are coming from.
    Source,
    /// The node that slots are going to.
    Destination,
}

/// What the client has chosen with its commands.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) name: Vec<u8>,
    pub(crate) library_name: Vec<u8>,
    pub(crate) library_version: Vec<u8>,
    pub(crate) caller: Caller,
    pub(crate) is_monitor: bool,
    /// The number of subscriptions, by [`Topic`](crate::subscriptions::Topic).
    pub(crate) subscriptions: [usize; 3],
    /// The number of watched keys, and whether one has changed.
    pub(crate) watch: Option<(usize, Arc<AtomicBool>)>,
}

/// What only the dispatcher knows of a connection. Sizes are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// When the client last sent or took bytes or had a command end, as Unix time in milliseconds.
    pub active_at: u64,
    pub last_command: Option<&'static Command>,
    pub commands: u64,
    pub reads: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub input: usize,
    pub input_capacity: usize,
    pub output: usize,
    /// The part of `output` that the connection only refers to.
    pub output_shared: usize,
    pub output_capacity: usize,
    pub output_peak: usize,
    /// What the connection takes apart from its buffers.
    pub overhead: usize,
    /// The commands queued since MULTI.
    pub queued: Option<usize>,
    pub queue_size: usize,
    pub is_blocked: bool,
    /// Whether CLIENT PAUSE holds the client's next command back.
    pub is_paused: bool,
}

impl Traffic {
    /// All that the connection takes.
    pub(crate) fn memory(&self) -> usize {
        self.input_capacity + self.output_capacity + self.queue_size + self.overhead
    }
}

impl Client {
    /// A client that CLIENT LIST does not show, for commands that come from the server itself.
    pub fn unlisted(address: Address) -> Arc<Self> {
        Arc::new(Self::at(address))
    }

    fn at(Address { id, worker }: Address) -> Self {
        Self { id, place: Mutex::new(Place { worker, is_pinned: false }), ..Self::default() }
    }

    /// Where the connection is now. One that only sends requests and gets replies may [move](Self::move_to).
    pub fn address(&self) -> Address {
        Address { id: self.id, worker: self.place.lock().worker }
    }

    /// Keeps the connection on its thread for life.
    pub(crate) fn pin(&self) {
        self.place.lock().is_pinned = true;
    }

    pub fn is_pinned(&self) -> bool {
        self.place.lock().is_pinned
    }

    /// Changes the address, unless it is pinned. `send` gets the resulting worker, and must mail the connection
    /// there. Nobody learns the new address before that, so no mail can arrive ahead of the connection.
    pub fn move_to(&self, worker: u16, send: impl FnOnce(u16)) {
        let mut place = self.place.lock();
        if !place.is_pinned {
            place.worker = worker;
        }
        send(place.worker);
    }

    /// What CLIENT SETNAME gave, or nothing.
    pub fn name(&self) -> Vec<u8> {
        self.profile.lock().name.clone()
    }

    /// The client's state as of its last finished command.
    pub fn caller(&self) -> Caller {
        self.profile.lock().caller
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    #[inline]
    pub fn peer(&self) -> Option<Peer> {
        self.peer.get().copied()
    }

    pub(crate) fn unfetched(&self) -> usize {
        self.unfetched.load(Ordering::Relaxed)
    }

    pub fn set_unfetched(&self, bytes: usize) {
        self.unfetched.store(bytes, Ordering::Relaxed);
    }

    /// Marks the connection as another server's. That lasts for life, so only the first
    /// call counts.
    pub fn link_to(&self, peer: Peer) {
        self.peer.get_or_init(|| peer);
        self.pin();
    }

    #[inline]
    pub fn publish(&self, traffic: &Traffic) {
        *self.traffic.lock() = *traffic;
    }

    /// As [`publish`](Self::publish), for just the figures that a write to the socket changes.
    #[inline]
    pub fn publish_write(&self, traffic: &Traffic) {
        let shown = &mut *self.traffic.lock();
        (shown.active_at, shown.bytes_written) = (traffic.active_at, traffic.bytes_written);
        (shown.output, shown.output_capacity) = (traffic.output, traffic.output_capacity);
        shown.output_shared = traffic.output_shared;
    }

    /// Whether the client has left or been killed. After a kill, the next epoch makes this visible.
    #[inline]
    pub fn is_gone(&self) -> bool {
        self.closing().is_some()
    }

    /// `None` until the client [is gone](Self::is_gone).
    #[inline]
    pub fn closing(&self) -> Option<Closing> {
        self.closing.get().copied()
    }

    /// Keeps `permit` until the socket closes or the client is killed, whichever comes first.
    pub fn take_permit(&self, permit: impl Send + 'static) {
        *self.permit.lock() = Some(Box::new(permit));
    }

    pub fn release_permit(&self) {
        *self.permit.lock() = None;
    }
}

#[derive(Default)]
pub struct Clients {
    by_id: RwLock<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    rejected: AtomicU64,
}

impl Clients {
    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn add(&self, address: Address, endpoints: Endpoints, now: u64) -> Arc<Client> {
        let client = Arc::new(Client { endpoints, connected_at: now, ..Client::at(address) });
        client.profile.lock().caller.address = address;
        client.traffic.lock().active_at = now;
        self.by_id.write().insert(address.id, Arc::clone(&client));
        client
    }

    pub fn remove(&self, client: &Client) {
        self.close(client, Closing::Now);
    }

    pub(crate) fn close(&self, client: &Client, closing: Closing) {
        client.closing.get_or_init(|| closing);
        self.by_id.write().remove(&client.id);
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.read().get(&id).cloned()
    }

    /// Counts a connection that `maxclients` turned away.
    pub fn count_rejection(&self) {
        self.rejected.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn rejected(&self) -> u64 {
        self.rejected.load(Ordering::Relaxed)
    }

    pub(crate) fn reset_rejected(&self) {
        self.rejected.store(0, Ordering::Relaxed);
    }

    /// INFO's `connected_clients`, which leaves out replicas.
    pub(crate) fn connected(&self) -> usize {
        self.by_id.read().values().filter(|client| client.peer() != Some(Peer::Replica)).count()
    }

    /// How many clients each of so many `workers` serves.
    pub(crate) fn by_worker(&self, workers: usize) -> Vec<usize> {
        let mut counts = vec![0; workers];
        self.by_id
            .read()
            .values()
            .for_each(|client| counts[usize::from(client.address().worker)] += 1);
        counts
    }

    /// All clients, oldest first.
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id.read().values().cloned().collect()
    }
}
