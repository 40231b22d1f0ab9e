//! The connections that MIGRATE keeps for its next calls, within the same limits as in Redis.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Link, Target};

const MAX_LINKS: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(10);

/// A connection is taken out while it is in use, so calls on several shards never share one.
pub(crate) struct Cache {
    max_idle: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The longest idle first.
    idle: VecDeque<Idle>,
    /// Whether the thread that closes idle connections is running.
    is_swept: bool,
}

struct Idle {
    since: Instant,
    target: Target,
    link: Link,
}

impl Default for Cache {
    fn default() -> Self {
        Self { max_idle: MAX_IDLE, state: Mutex::default() }
    }
}

impl Cache {
    pub(crate) fn count(&self) -> usize {
        self.state.lock().idle.len()
    }

    pub(super) fn take(&self, target: &Target) -> Option<Link> {
        let mut state = self.state.lock();
        let index = state.idle.iter().rposition(|idle| idle.target == *target)?;
        let mut link = state.idle.remove(index)?.link;
        drop(state);
        link.is_quiet().then_some(link)
    }

    pub(super) fn put(self: &Arc<Self>, target: Target, link: Link) {
        let mut state = self.state.lock();
        if state.idle.len() == MAX_LINKS {
            state.idle.pop_front();
        }
        if !state.is_swept {
            let (cache, thread) = (Arc::clone(self), std::thread::Builder::new());
            state.is_swept =
                thread.name("migrate-idle".into()).spawn(move || cache.sweep()).is_ok();
        }
        if state.is_swept {
            state.idle.push_back(Idle { since: Instant::now(), target, link });
        }
    }

    /// Closes each connection in its time, and ends when none is left.
    fn sweep(&self) {
        loop {
            let mut state = self.state.lock();
            state.idle.retain(|idle| idle.since.elapsed() < self.max_idle);
            let Some(since) = state.idle.front().map(|idle| idle.since) else {
                state.is_swept = false;
                return;
            };
            drop(state);
            std::thread::sleep(self.max_idle.saturating_sub(since.elapsed()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use slotwise_engine::Exchange;

    use super::*;

    /// Gives the other end of the connection.
    fn add(cache: &Arc<Cache>, listener: &TcpListener) -> TcpStream {
        let (port, settings) = (listener.local_addr().unwrap().port().to_string(), Arc::default());
        let exchange = Exchange {
            host: b"127.0.0.1",
            port: port.as_bytes(),
            credentials: &[],
            settings: &settings,
            timeout: MAX_IDLE,
            request: Default::default(),
            replies: 0,
        };
        let target = Target::of(&exchange).unwrap();
        let link = Link::open(&target, MAX_IDLE, &settings).unwrap();
        cache.put(target, link);
        listener.accept().unwrap().0
    }

    #[test]
    fn connections_are_closed_when_idle_or_too_many() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let cache = Arc::new(Cache { max_idle: Duration::from_millis(5), ..Cache::default() });
        for _ in 0..2 {
            assert_eq!(add(&cache, &listener).read(&mut [0]).unwrap(), 0);
            assert_eq!(cache.count(), 0);
        }
        let cache = Arc::default();
        let mut peers: Vec<_> = (0..=MAX_LINKS).map(|_| add(&cache, &listener)).collect();
        assert_eq!(cache.count(), MAX_LINKS);
        assert_eq!(peers[0].read(&mut [0]).unwrap(), 0);
    }
}
