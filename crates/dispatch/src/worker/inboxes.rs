//! Sending dispatches, working through inboxes, and taking results back.

use slotwise_engine::{Counter, Shard, ShardSet};

use super::{CRON_INTERVAL, Worker};
use crate::connection::Connection;
use crate::dispatch::Dispatch;
use crate::effect_log;
use crate::inbox::{Borrower, InboxAction, ReturnAction};
use crate::mailbox::Mail;
use crate::part::{Op, Part};

/// How many errands are run before the worker's own connections get another turn.
const MAX_INBOX_ACTIONS: usize = 256;
const MAX_SPARE_DISPATCHES: usize = 8;

impl Worker {
    pub(super) fn send(&mut self, dispatch: Dispatch, epoch: Option<u64>) {
        if dispatch.is_empty() {
            return self.recycle(dispatch);
        }
        self.count(Counter::InboxLocks, dispatch.involved().len());
        let id = Borrower { worker: self.home, dispatch: self.in_flight.insert(dispatch) };
        self.to_visit |=
            self.in_flight[id.dispatch].enqueue(&self.shards, id, epoch, &mut self.command_micros);
    }

    pub(super) fn work_through_inboxes(&mut self) {
        self.read_mail();
        for _ in 0..MAX_INBOX_ACTIONS {
            // Other shards first, so that their threads work while this one does.
            let elsewhere = self.to_visit.without(ShardSet::only(self.home));
            let Some(index) = elsewhere.iter().chain(self.to_visit.iter()).next() else {
                break;
            };
            self.to_visit = self.to_visit.without(ShardSet::only(index));
            self.count(Counter::InboxLocks, 1);
            match self.shards.inboxes[index].next_action(&self.shards.server, self.home) {
                None => {}
                Some(InboxAction::WakeOwner) => self.shards.mailboxes[index].ring(),
                Some(InboxAction::Run(mut part, shard)) => {
                    part.shards.push(shard);
                    self.execute(part);
                }
                Some(InboxAction::Lend(Borrower { worker, dispatch }, shard))
                    if worker == self.home =>
                {
                    self.borrow(dispatch, [shard]);
                }
                Some(InboxAction::Lend(borrower, shard)) => self.lend(borrower, vec![shard]),
            }
            if self.to_visit.is_empty() {
                self.read_mail();
            }
        }
    }

    fn read_mail(&mut self) {
        if !self.shards.mailboxes[self.home].collect(&mut self.mail) {
            return;
        }
        self.count(Counter::WakeUps, 1);
        self.count(Counter::Messages, self.mail.len());
        self.to_visit |= ShardSet::only(self.home);
        let mut mail = std::mem::take(&mut self.mail);
        for item in mail.drain(..) {
            match item {
                Mail::Executed(part) => self.take_back(part),
                Mail::Lent { dispatch, shards } => self.borrow(dispatch, shards),
                Mail::Released { replies, end } => {
                    let output = &mut self.connections[end.connection].output;
                    let replies_start = output.bytes.len();
                    output.append(replies);
                    self.end_run(end, replies_start);
                }
                Mail::Job(shards, job) => self.jobs.push((shards, job)),
                Mail::Replay(replay) => self.start_replay(replay),
                Mail::Wake { client, reply, micros } => {
                    self.command_micros = self.command_micros.max(micros);
                    self.wake(client, reply)
                }
                Mail::Invalidate { client, is_redirected, news } => {
                    self.invalidate(client, is_redirected, news)
                }
                Mail::Disconnect(client) => self.with_client(client, Connection::cut_off),
                Mail::Dismiss(client) => {
                    self.with_client(client, |connection| connection.is_closing = true)
                }
                Mail::Output { client, bytes } => self.with_client(client, |connection| {
                    connection.output.bytes.extend_from_slice(&bytes)
                }),
                Mail::Message { clients, frame } => {
                    clients.iter().for_each(|&client| self.deliver(client, &frame))
                }
            }
        }
        self.mail = mail;
        self.send_broadcasts();
    }

    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    fn lend(&self, Borrower { worker, dispatch }: Borrower, shards: Vec<Box<Shard>>) {
        self.shards.mailboxes[worker].post(Mail::Lent { dispatch, shards });
    }

    fn borrow(&mut self, dispatch: usize, shards: impl IntoIterator<Item = Box<Shard>>) {
        let dispatch = &mut self.in_flight[dispatch];
        dispatch.part(dispatch.loan_lane()).shards.extend(shards);
        if let Some(loan) = dispatch.take_ready_loan() {
            self.execute(loan);
        }
    }

    fn execute(&mut self, part: Box<Part>) {
        if let Some(part) = self.runner.run(part, &self.shared) {
            self.executed(part);
        }
    }

    /// Gives a part's shards back, and the part itself to the worker that planned it.
    pub(super) fn executed(&mut self, mut part: Box<Part>) {
        self.return_shards(&mut part);
        if !part.is_sequenced {
            for effect in part.effects.list.drain(..) {
                effect_log::address(effect.kind, part.micros, |worker, mail| {
                    self.shards.mailboxes[worker].post(mail)
                });
            }
        }
        if part.origin == self.home {
            self.take_back(part);
        } else {
            self.shards.mailboxes[part.origin].post(Mail::Executed(part));
        }
    }

    /// Those that one borrower is waiting for go to it in one message.
    fn return_shards(&mut self, part: &mut Part) {
        self.count(Counter::InboxLocks, part.shards.len());
        let (server, mut onward) = (&self.shards.server, Vec::<(Borrower, Vec<_>)>::new());
        for mut shard in part.shards.drain(..) {
            shard.end_loan(server);
            let index = shard.index();
            match self.shards.inboxes[index].take_back(server, self.home, shard) {
                ReturnAction::Rest => {}
                ReturnAction::Visit => self.to_visit |= ShardSet::only(index),
                ReturnAction::Lend(next, shard) => {
                    match onward.iter_mut().find(|(to, _)| *to == next) {
                        Some((_, shards)) => shards.push(shard),
                        None => onward.push((next, vec![shard])),
                    }
                }
            }
        }
        onward.into_iter().for_each(|(borrower, shards)| self.lend(borrower, shards));
    }

    fn take_back(&mut self, mut part: Box<Part>) {
        let deferred = std::mem::take(&mut part.effects.deferred);
        if !deferred.is_empty() {
            self.add_task(Op::ServeDeferredKeys, deferred);
        }
        if let Some(more_is_due) = part.cron_has_more.take() {
            // Rounds without a rest would keep the core from the clients that share it.
            self.next_cron = Some(self.now() + if more_is_due { 1 } else { CRON_INTERVAL });
        }
        if let Some(outcome) = part.eviction.take() {
            self.end_eviction(outcome);
        }
        let id = part.dispatch;
        self.in_flight[id].take_back(part);
        if !self.in_flight[id].is_sequenced {
            self.answer_runs(id);
        }
        if self.in_flight[id].is_back() {
            let mut dispatch = self.in_flight.remove(id);
            if dispatch.is_sequenced {
                dispatch.submit(&self.shards, self.home);
            }
            self.recycle(dispatch);
        }
    }

    fn answer_runs(&mut self, id: usize) {
        let mut runs = std::mem::take(&mut self.in_flight[id].runs);
        runs.retain(|run| {
            let is_answered = self.in_flight[id].is_answered(run);
            if is_answered {
                let output = self.connections[run.connection].output.roomy();
                let replies_start = output.len();
                let end = self.in_flight[id].stitch(run, output);
                self.end_run(end, replies_start);
            }
            !is_answered
        });
        self.in_flight[id].runs = runs;
    }

    fn recycle(&mut self, mut dispatch: Dispatch) {
        if self.spare.len() < MAX_SPARE_DISPATCHES {
            dispatch.reset();
            self.spare.push(dispatch);
        }
    }
}
