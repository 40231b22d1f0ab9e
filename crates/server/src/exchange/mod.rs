//! MIGRATE's conversation with another server.
//!
//! On a connection that is open already, a nearby server answers in less time than it takes to involve
//! another thread. So the shard's thread waits for a [moment](MOMENT) by itself. Whatever takes longer, and
//! connecting, is left to a thread of the conversation's own, while the shard's thread does other work.

mod cache;
mod conversation;
mod link;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use cache::Cache;
use conversation::Conversation;
use link::{Link, Target};
use slotwise_config::Settings;
use slotwise_engine::{Answers, Exchange, Interruption, PendingAnswers};
use tokio::sync::oneshot;

/// A fraction of the time for which a script runs without a pause.
const MOMENT: Duration = Duration::from_micros(250);

struct Transfer {
    cache: Arc<Cache>,
    target: Target,
    timeout: Duration,
    conversation: Conversation,
    /// A connection from the cache.
    cached: Option<Link>,
}

pub(crate) fn start(cache: &Arc<Cache>, exchange: Exchange) -> PendingAnswers {
    let Some(target) = Target::of(&exchange) else {
        return Answers::none(Interruption::Addressing).at_once();
    };
    let mut transfer = Transfer {
        cache: Arc::clone(cache),
        cached: cache.take(&target),
        target,
        timeout: exchange.timeout,
        conversation: Conversation::new(exchange.request, exchange.replies),
    };
    if let Some(mut link) = transfer.cached.take() {
        match transfer.converse_briefly(&mut link) {
            Err(error) if is_timeout(&error) => transfer.cached = Some(link),
            Err(_) if transfer.conversation.restart() => {}
            outcome => return transfer.end(link, &outcome).at_once(),
        }
    }
    let (settings, (sender, answers)) = (Arc::clone(exchange.settings), oneshot::channel());
    let thread = std::thread::Builder::new().name("migrate".into());
    if let Err(error) = thread.spawn(move || _ = sender.send(transfer.finish(&settings))) {
        tracing::warn!(%error, "MIGRATE cannot start a thread");
    }
    Box::pin(async { answers.await.unwrap_or_else(|_| Answers::none(Interruption::Sending)) })
}

impl Transfer {
    fn converse_briefly(&mut self, link: &mut Link) -> io::Result<()> {
        self.conversation.send(link)?;
        let deadline = Instant::now() + MOMENT;
        loop {
            link.await_input(deadline)?;
            match self.conversation.receive(link) {
                Err(error) if is_timeout(&error) => {}
                outcome => return outcome,
            }
        }
    }

    fn converse(&mut self, link: &mut Link) -> io::Result<()> {
        link.block_for(self.timeout)?;
        self.conversation.send(link)?;
        self.conversation.receive(link)?;
        // The replies are in, whatever becomes of the connection.
        self.conversation.is_in_step &= link.stop_blocking().is_ok();
        Ok(())
    }

    /// The other server may have closed a cached connection just now, so that gets one more try.
    fn finish(mut self, settings: &Settings) -> Answers {
        if let Some(mut link) = self.cached.take() {
            match self.converse(&mut link) {
                Err(error) if !is_timeout(&error) && self.conversation.restart() => {}
                outcome => return self.end(link, &outcome),
            }
        }
        match Link::open(&self.target, self.timeout, settings) {
            Ok(mut link) => {
                let outcome = self.converse(&mut link);
                self.end(link, &outcome)
            }
            Err(interruption) => Answers::none(interruption),
        }
    }

    fn end(self, link: Link, outcome: &io::Result<()>) -> Answers {
        if outcome.is_ok() && self.conversation.is_in_step {
            self.cache.put(self.target, link);
        }
        self.conversation.into_answers()
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}
