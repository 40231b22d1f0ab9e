//! Sending dispatches, working through inboxes, and taking results back.

use slotwise_engine::{Counter, Shard, ShardSet};

use super::{CRON_INTERVAL, Worker};
use crate::connection::Connection;
use crate::dispatch::{Dispatch, Stamp, Task};
use crate::inbox::InboxAction;
use crate::message::{self, Mail};
use crate::part::{Mode, Op, Origin, Part};

/// How many inboxes are visited, or loans run, before the worker's own connections get another turn.
const MAX_INBOX_ACTIONS: usize = 256;
/// A thread that runs one loan of scripts after another wakes their senders once for this many. The shards would
/// stand idle during each wake-up.
const MAX_UNANNOUNCED_LOANS: usize = 8;
/// A loan with so many calls runs in its first shard's thread. If threads took turns with such loans, moving
/// the data between their caches would cost more than a wake-up.
const MIN_LONG_LOAN_CALLS: usize = 16;

impl Worker {
    /// Returns the dispatch's ID if any of its groups has been deferred.
    pub(super) fn send(&mut self, mut dispatch: Box<Dispatch>, stamp: Stamp) -> Option<usize> {
        self.eviction.spent += dispatch.spent;
        if dispatch.is_empty() {
            self.recycle(dispatch);
            return None;
        }
        let origin = Origin { worker: self.home, dispatch: self.in_flight.vacant_key(), lane: 0 };
        let mut is_queued = true;
        for index in 0..dispatch.form_groups() {
            dispatch.take_group(index, origin, stamp, &mut self.group);
            is_queued &= self.shards.enqueue(&mut self.group, self.home, &mut self.to_visit);
        }
        Some(self.in_flight.insert(dispatch)).filter(|_| !is_queued)
    }

    pub(super) fn work_through_inboxes(&mut self) {
        self.take_news();
        for _ in 0..MAX_INBOX_ACTIONS {
            // Other shards first, so that their threads work while this one does. Then loans, whose
            // shards are idle meanwhile.
            if let Some(shard) = self.to_visit.without(ShardSet::only(self.home)).iter().next() {
                self.visit(shard);
            } else if let Some(loan) = self.runnable.pop_front() {
                self.execute(loan);
            } else if !self.to_visit.is_empty() {
                self.visit(self.home);
            } else {
                break;
            }
            if self.to_visit.is_empty() {
                self.take_news();
            }
        }
        self.submit_entries();
        self.announce_loans();
    }

    /// Releasing an entry may bring mail, and mail may complete an entry.
    fn take_news(&mut self) {
        self.submit_entries();
        self.read_mail();
    }

    /// A tick's entries go together where they can, so that the AOF's thread wakes and writes once for all.
    fn submit_entries(&mut self) {
        if !self.submissions.is_empty() {
            self.shards.submit(&mut self.submissions);
        }
    }

    fn announce_loans(&mut self) {
        for sender in self.unannounced.drain(..) {
            self.shards.mailboxes[sender].ring();
        }
    }

    fn visit(&mut self, shard: usize) {
        self.to_visit = self.to_visit.without(ShardSet::only(shard));
        self.count(Counter::InboxLocks, 1);
        let is_own_work = |part: &Part| {
            part.origin.worker == self.home
                && (part.is_quick() || (self.spares_wake_ups && part.is_short()))
        };
        let inbox = &self.shards.inboxes[shard];
        let action = inbox
            .lock()
            .next_action(&self.shards.server, |part| shard == self.home || is_own_work(part));
        match action {
            None => {}
            Some(InboxAction::WakeOwner) => self.shards.mailboxes[shard].ring(),
            Some(InboxAction::Run(part)) if part.mode == Mode::Batch => self.execute(part),
            Some(InboxAction::Run(loan)) => match self.runner_of(&loan) {
                worker if worker == self.home => self.runnable.push_back(loan),
                worker => self.shards.mailboxes[worker].post(Mail::Runnable(loan)),
            },
            Some(InboxAction::LendToScript(worker, shard)) if worker == self.home => {
                self.lend(shard)
            }
            Some(InboxAction::LendToScript(worker, shard)) => {
                self.shards.mailboxes[worker].post(Mail::Lent(shard))
            }
        }
    }

    /// The worker that is to run a loan whose last shard this one has brought.
    fn runner_of(&self, loan: &Part) -> usize {
        let is_long = loan.mode == Mode::Loan && loan.calls.len() >= MIN_LONG_LOAN_CALLS;
        match loan.wanted.iter().next() {
            Some(first_shard) if is_long && !self.spares_wake_ups => first_shard,
            // Running another worker's loan here spares a wake-up, unless this thread has one to run already.
            _ if self.runnable.is_empty() => self.home,
            _ => loan.origin.worker,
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
            self.deliver_messages_before(&item);
            match item {
                Mail::Runnable(loan) => self.runnable.push_back(loan),
                Mail::Executed(part) => self.take_back(part),
                Mail::Lent(shard) => self.lend(shard),
                Mail::Alarm => self.runner.wake_sleepers(),
                Mail::Released { replies, end } => {
                    // The run may have ended its client's tracking, and no invalidation follows that reply.
                    if end.session.is_some() {
                        self.send_broadcasts();
                    }
                    let output = &mut self.connections[end.connection].output;
                    let replies_start = output.rope.end();
                    output.append(replies);
                    self.end_run(end, replies_start);
                }
                Mail::Fetched { connection, pages } => self.end_fetch(connection, pages),
                Mail::Errand(connection) => {
                    self.advance_errand(connection);
                    self.settle(connection)
                }
                Mail::Arrival(arrival) => self.take_in(*arrival),
                Mail::Job(shards, job) => self.jobs.add(shards, job),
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
                Mail::Unsubscribed(client) => {
                    self.with_client(client, Connection::lose_subscriptions)
                }
                Mail::Output { client, bytes } => {
                    self.with_client(client, |connection| connection.output.rope.splice(bytes))
                }
                Mail::Feed { client, feed } => self.feed(client, feed),
                Mail::Message { to, frame } => self.add_message(to, frame),
            }
        }
        self.mail = mail;
        self.finish_messages();
        self.send_broadcasts();
    }

    fn execute(&mut self, part: Box<Part>) {
        if part.mode != Mode::Batch || !part.is_quick() {
            self.submit_entries();
        }
        // Only a script is sure to let the thread go on soon, by ending or by pausing.
        if part.mode == Mode::Batch || !part.has_script() {
            self.announce_loans();
        }
        let done = self.runner.run(part, &self.shared);
        self.follow_runner(done);
    }

    fn lend(&mut self, shard: Box<Shard>) {
        let done = self.runner.lend(shard);
        self.follow_runner(done);
    }

    fn follow_runner(&mut self, done: Option<Box<Part>>) {
        self.to_visit |= self.runner.take_visits();
        if let Some(part) = done {
            self.executed(part);
        }
    }

    /// Gives a part's shards back, and the part itself to the worker that planned it.
    pub(super) fn executed(&mut self, mut part: Box<Part>) {
        self.shards.return_shards(&mut part, self.home, self.command_micros, &mut self.to_visit);
        if !part.is_sequenced() {
            for effect in part.effects.list.drain(..) {
                message::address(effect.kind, part.micros, |worker, mail| {
                    self.shards.mailboxes[worker].post(mail)
                });
            }
        }
        if part.origin.worker == self.home {
            self.take_back(part);
        } else {
            part.has_travelled = true;
            let is_due =
                part.mode == Mode::Batch || self.unannounced.len() + 1 >= MAX_UNANNOUNCED_LOANS;
            self.unannounced.push(part.origin.worker);
            self.shards.mailboxes[part.origin.worker].leave(Mail::Executed(part));
            if is_due {
                self.announce_loans();
            }
        }
    }

    fn take_back(&mut self, mut part: Box<Part>) {
        self.command_micros = self.command_micros.max(part.micros);
        let deferred = std::mem::take(&mut part.effects.deferred);
        if !deferred.is_empty() {
            self.tasks.push(Task::new(Op::ServeDeferredKeys, deferred));
        }
        if let Some(more_is_due) = part.results.cron_has_more.take() {
            // Rounds without a rest would keep the core from the clients that share it.
            self.next_cron = Some(self.now() + if more_is_due { 1 } else { CRON_INTERVAL });
        }
        if let Some((asked_for, freed)) = part.results.eviction.take() {
            self.take_back_eviction(part.origin.lane, asked_for, freed);
        }
        let (id, group, is_sequenced) = (part.origin.dispatch, part.group, part.is_sequenced());
        let is_whole = self.in_flight[id].take_back(part);
        if !is_sequenced {
            self.answer_runs(id, group);
        } else if is_whole {
            let entry =
                self.in_flight[id].make_entry(group, &self.shards.server, &self.shared, self.home);
            self.submissions.push(entry);
        }
        if self.in_flight[id].is_back() {
            self.jobs.release_followers_of(id);
            let dispatch = self.in_flight.remove(id);
            self.recycle(dispatch);
        }
    }

    fn answer_runs(&mut self, id: usize, group: usize) {
        let mut runs = std::mem::take(&mut self.answered);
        self.in_flight[id].take_answered(group, &mut runs);
        for run in &mut runs {
            let output = self.connections[run.connection].output.roomy();
            let replies_start = output.end();
            let end = self.in_flight[id].stitch(run, &self.shards.server, &self.shared, output);
            self.end_run(end, replies_start);
        }
        runs.clear();
        self.answered = runs;
    }

    fn recycle(&mut self, dispatch: Box<Dispatch>) {
        self.eviction.spent -= dispatch.spent;
        self.spares.keep(dispatch, &self.shared.settings);
    }
}
