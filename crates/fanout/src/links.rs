//! The threads that carry rounds. Each keeps connections of its own, and ends when it has long been idle.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use slotwise_buffers::Buffer;
use slotwise_config::Settings;
use slotwise_resp::Protocol;

use crate::link::{Connect, Failure, Link};
use crate::nodes::Node;
use crate::wire::MAX_ANSWERS;

/// Further rounds wait for their turn, within their deadlines.
const MAX_THREADS: usize = 32;
const MAX_IDLE: Duration = Duration::from_secs(60);

/// A primary's whole reply, as RESP.
pub(crate) type Answer = Result<Buffer, Failure>;

/// One round's requests.
pub(crate) struct Job {
    pub(crate) requests: Vec<(Node, Arc<Buffer>)>,
    pub(crate) protocol: Protocol,
    pub(crate) settings: Arc<Settings>,
    pub(crate) deadline: Instant,
    /// Takes an answer for each request.
    pub(crate) done: Box<dyn FnOnce(Vec<Answer>) + Send>,
}

pub(crate) struct Links {
    connect: Connect,
    queue: Mutex<Queue>,
    has_jobs: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
    idle_threads: usize,
}

/// One thread's idle connections, by host, port and whether they speak RESP3.
#[derive(Default)]
struct Pool {
    links: HashMap<(String, u16, bool), Link>,
    /// The user, the password and the use of TLS with which they were opened.
    login: (String, Vec<u8>, bool),
}

impl Links {
    pub(crate) fn new(connect: Connect) -> Arc<Self> {
        Arc::new(Self { connect, queue: Mutex::default(), has_jobs: Condvar::new() })
    }

    /// Fails only if there is no thread, and none can be started.
    pub(crate) fn submit(self: &Arc<Self>, job: Job) -> std::io::Result<()> {
        let mut queue = self.queue.lock();
        if queue.jobs.len() >= queue.idle_threads && queue.threads < MAX_THREADS {
            let links = Arc::clone(self);
            match std::thread::Builder::new()
                .name("cluster-queries".into())
                .spawn(move || links.serve())
            {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return Err(error),
                Err(_) => {}
            }
        }
        queue.jobs.push_back(job);
        self.has_jobs.notify_one();
        Ok(())
    }

    fn serve(&self) {
        let mut pool = Pool::default();
        let mut queue = self.queue.lock();
        loop {
            if let Some(job) = queue.jobs.pop_front() {
                let answers = MutexGuard::unlocked(&mut queue, || pool.carry(self.connect, &job));
                // The errand's next round may come at once, and should not start another thread.
                queue.idle_threads += 1;
                MutexGuard::unlocked(&mut queue, || (job.done)(answers));
                queue.idle_threads -= 1;
                continue;
            }
            queue.idle_threads += 1;
            let has_timed_out = self.has_jobs.wait_for(&mut queue, MAX_IDLE).timed_out();
            queue.idle_threads -= 1;
            if has_timed_out && queue.jobs.is_empty() {
                queue.threads -= 1;
                return;
            }
        }
    }
}

impl Pool {
    /// Sends all requests before it reads any answer, so that the primaries work at the same time.
    fn carry(&mut self, connect: Connect, job: &Job) -> Vec<Answer> {
        let &Job { ref settings, protocol, deadline, .. } = job;
        let login =
            (settings.masteruser.clone(), settings.masterauth().to_vec(), settings.tls_cluster);
        self.links.retain(|_, link| self.login == login && link.used_at.elapsed() < MAX_IDLE);
        self.login = login;
        let key = |node: &Node| (node.host.clone(), node.port, protocol == Protocol::Resp3);
        let send_anew = |node: &Node, request: &[u8]| {
            let mut link = Link::open(connect, node, protocol, settings, deadline)?;
            link.send(request, deadline).map(|()| link)
        };
        let sent = Vec::from_iter(job.requests.iter().map(|(node, request)| {
            match self.links.remove(&key(node)) {
                Some(mut link) => (link.send(request, deadline).map(|()| link), true),
                None => (send_anew(node, request), false),
            }
        }));
        let mut room = MAX_ANSWERS;
        let answers = job.requests.iter().zip(sent).map(|((node, request), (link, is_reused))| {
            let receive =
                |mut link: Link| link.receive(room, deadline).map(|answer| (link, answer));
            let (link, answer) = match link.and_then(receive) {
                // The primary may have closed it while it was idle. Every request is safe to repeat.
                Err(Failure::Closed(_)) if is_reused => send_anew(node, request).and_then(receive),
                outcome => outcome,
            }?;
            room -= answer.len();
            // A login that is no longer enough must not be kept.
            if !answer.starts_with(b"-NOAUTH") {
                self.links.insert(key(node), link);
            }
            Ok(answer)
        });
        answers.collect()
    }
}
