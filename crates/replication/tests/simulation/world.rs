//! The servers, the network between them, and what an operator or Sentinel can do to them.

use std::time::{Duration, Instant};

use fastrand::Rng;
use slotwise_config::Settings;
use slotwise_persist::testing::SimulatedDisk;

use crate::model::{Copy, Data, Model, read_commands};
use crate::node::{Client, Node};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);
/// A machine number at which nothing listens.
const NOWHERE: usize = 999;
const HOST: &str = "simulated";

pub(crate) struct Machine {
    pub(crate) node: Node,
    /// Names and values of the server's settings.
    directives: Vec<(&'static str, &'static str)>,
    operator: Client,
    writer: Client,
    /// Whether the writer is waiting for replies.
    is_writing: bool,
    pub(crate) is_cut_off: bool,
}

/// A machine's port is its number.
pub(crate) struct World {
    pub(crate) rng: Rng,
    pub(crate) model: Model,
    pub(crate) machines: Vec<Machine>,
    crashed: Vec<Node>,
}

fn port(machine: usize) -> usize {
    machine + 1
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let (machines, crashed) = (Vec::new(), Vec::new());
        Self { rng: Rng::with_seed(seed), model: Model::default(), machines, crashed }
    }

    /// Ends the servers' threads, which would slow down the next run.
    pub(crate) fn end(mut self) {
        self.crashed.extend(self.machines.drain(..).map(|machine| machine.node));
        self.until(|world| world.crashed.is_empty().then_some(()));
    }

    /// Adds an empty server, which is a replica of the first.
    pub(crate) fn add(&mut self, directives: Vec<(&'static str, &'static str)>) {
        let (index, disk) = (self.machines.len(), SimulatedDisk::default());
        disk.state().rng = self.rng.fork();
        let machine = self.boot(index, disk, directives, (index > 0).then_some(0));
        self.machines.push(machine);
        self.wait_for_load(index);
    }

    fn boot(
        &mut self,
        index: usize,
        disk: SimulatedDisk,
        directives: Vec<(&'static str, &'static str)>,
        primary: Option<usize>,
    ) -> Machine {
        let mut settings = Settings::default();
        let own_port = port(index).to_string();
        let replicaof = primary.map(|primary| format!("{HOST} {}", port(primary)));
        let usual = [
            ("port", &*own_port),
            ("replica-announce-ip", HOST),
            ("repl-diskless-sync-delay", "0"),
            ("repl-ping-replica-period", "1"),
        ];
        let role = replicaof.as_deref().map(|address| ("replicaof", address));
        for (name, value) in usual.into_iter().chain(role).chain(directives.iter().copied()) {
            settings.set(name, value).unwrap();
        }
        settings.shards = self.rng.usize(1..=3);
        let mut node = Node::boot(disk, settings);
        let (operator, writer) = (node.connect(), node.connect());
        Machine { node, directives, operator, writer, is_writing: false, is_cut_off: false }
    }

    fn wait_for_load(&mut self, index: usize) {
        let outcome = self.until(|world| world.machines[index].node.loaded.try_recv().ok());
        outcome.expect("a server starts from the files that it wrote");
    }

    pub(crate) fn tick(&mut self) {
        for replica in 0..self.machines.len() {
            while let Ok((port, pipe)) = self.machines[replica].node.dials.try_recv() {
                let can_dial = !self.machines[replica].is_cut_off;
                match self.machines.get_mut(usize::from(port) - 1) {
                    Some(primary) if can_dial && !primary.is_cut_off => {
                        primary.node.accept(replica, pipe)
                    }
                    _ => pipe.bytes.lock().is_closed = true,
                }
            }
        }
        for machine in &mut self.machines {
            machine.node.tick(&mut self.rng);
            machine.is_writing &= machine.node.replies(machine.writer).is_none();
        }
        self.crashed.retain_mut(|node| !node.wind_down());
        std::thread::sleep(Duration::from_micros(20));
    }

    pub(crate) fn until<T>(&mut self, mut outcome: impl FnMut(&mut Self) -> Option<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            if let Some(outcome) = outcome(self) {
                return outcome;
            }
            assert!(Instant::now() < deadline, "the servers are stuck");
            self.tick();
        }
    }

    pub(crate) fn ask(&mut self, index: usize, commands: &str) -> String {
        let operator = self.machines[index].operator;
        self.machines[index].node.send(operator, commands);
        self.until(|world| world.machines[index].node.replies(operator))
    }

    /// Gives the fields of INFO by name.
    pub(crate) fn info(&mut self, index: usize) -> impl Fn(&str) -> String + use<> {
        let text = self.ask(index, "INFO replication stats persistence");
        move |name| {
            let value = text.split(' ').find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            value.unwrap_or_default().to_owned()
        }
    }

    /// What a server holds, unless it is loading. Fails unless that is a prefix of some history.
    pub(crate) fn data(&mut self, index: usize) -> Option<Data> {
        let replies = self.ask(index, &read_commands());
        (!replies.contains("LOADING")).then(|| self.model.check(&replies))
    }

    pub(crate) fn finish_writes(&mut self, index: usize) {
        self.until(|world| (!world.machines[index].is_writing).then_some(()));
    }

    /// Sends a primary some writes without waiting for them, and returns what it will then have.
    pub(crate) fn start_writes(&mut self, index: usize) -> Data {
        self.finish_writes(index);
        let mut data = self.data(index).expect("a primary has loaded");
        let count = self.rng.usize(1..10);
        let commands: String = (0..count).map(|_| self.model.write(&mut data)).collect();
        let machine = &mut self.machines[index];
        machine.node.send(machine.writer, &commands);
        machine.is_writing = true;
        data
    }

    /// Cuts the links to and from a machine.
    pub(crate) fn cut_links(&mut self, index: usize) {
        for (primary, machine) in self.machines.iter().enumerate() {
            let links = machine.node.links.iter();
            links
                .filter(|link| primary == index || link.replica == index)
                .for_each(|link| link.cut());
        }
    }

    /// Cuts the power of these machines at one instant, and starts each as a replica that cannot
    /// reach its primary. Returns what they say of their data.
    pub(crate) fn crash(&mut self, indexes: &[usize]) -> Vec<Copy> {
        indexes.iter().for_each(|&index| self.restart(index, Some(NOWHERE)));
        indexes.iter().map(|&index| self.inspect(index)).collect()
    }

    /// As [`crash`](Self::crash), for a primary that starts as a primary again.
    pub(crate) fn crash_in_place(&mut self, index: usize) {
        self.restart(index, None);
        self.wait_for_load(index);
        self.note_branch(index);
    }

    fn restart(&mut self, index: usize, primary: Option<usize>) {
        self.cut_links(index);
        let old = &self.machines[index];
        let new =
            self.boot(index, old.node.disk.after_power_cut(), old.directives.clone(), primary);
        self.crashed.push(std::mem::replace(&mut self.machines[index], new).node);
    }

    fn inspect(&mut self, index: usize) -> Copy {
        self.wait_for_load(index);
        let (info, data) = (self.info(index), self.data(index).expect("it has loaded"));
        let [generation, offset] =
            ["master_repl_generation", "slave_repl_offset"].map(|name| info(name).parse().unwrap());
        let copy = Copy { id: info("master_replid"), generation, offset, data };
        self.model.note_copy(copy.clone());
        copy
    }

    /// A replica that is loading a full sync refuses, and is asked again.
    fn replicaof(&mut self, index: usize, address: &str) {
        let command = format!("REPLICAOF {address}");
        self.until(|world| world.ask(index, &command).starts_with("+OK").then_some(()));
    }

    pub(crate) fn follow(&mut self, replica: usize, primary: usize) {
        self.replicaof(replica, &format!("{HOST} {}", port(primary)));
    }

    pub(crate) fn promote(&mut self, index: usize) {
        self.finish_writes(index);
        self.replicaof(index, "NO ONE");
        self.note_branch(index);
    }

    /// Sends FAILOVER, and says whether the target has taken over.
    pub(crate) fn coordinate_failover(&mut self, primary: usize, target: usize) -> bool {
        self.finish_writes(target);
        self.ask(primary, &format!("FAILOVER TO {HOST} {} TIMEOUT 500", port(target)));
        self.wait_for(primary, "master_failover_state", "no-failover");
        self.note_branch(target);
        self.info(primary)("role") == "slave"
    }

    pub(crate) fn note_branch(&mut self, index: usize) {
        let info = self.info(index);
        if let Ok(next) = info("second_repl_offset").parse::<u64>() {
            self.model.note_branch(info("master_replid"), info("master_replid2"), next - 1);
        }
    }

    pub(crate) fn wait_for(&mut self, index: usize, field: &str, value: &str) {
        self.until(|world| (world.info(index)(field) == value).then_some(()));
    }

    /// Waits until every server has exactly what `primary` has, and returns that.
    pub(crate) fn converge(&mut self, primary: usize) -> Data {
        self.finish_writes(primary);
        let data = self.data(primary);
        for replica in (0..self.machines.len()).filter(|&index| index != primary) {
            self.machines[replica].is_cut_off = false;
            self.follow(replica, primary);
            self.wait_for(replica, "master_link_status", "up");
            self.until(|world| (world.data(replica) == data).then_some(()));
        }
        data.expect("a primary has loaded")
    }
}
