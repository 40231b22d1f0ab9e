//! What MIGRATE asks of the [`Platform`](crate::Platform).

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use slotwise_buffers::Buffer;
use slotwise_config::Settings;

use crate::Args;

/// Commands for another server, each of which it answers with one line.
pub struct Exchange<'a> {
    pub host: &'a [u8],
    pub port: &'a [u8],
    /// What the request logs in with. A connection is used again only with the same credentials.
    pub credentials: Args<'a>,
    pub settings: &'a Arc<Settings>,
    /// The longest wait for any progress.
    pub timeout: Duration,
    pub request: Buffer,
    pub replies: usize,
}

/// What has come of an [`Exchange`].
pub struct Answers {
    /// The replies that have arrived, with their line ends.
    pub lines: Vec<Vec<u8>>,
    /// Why the other replies have not.
    pub interruption: Option<Interruption>,
}

pub type PendingAnswers = Pin<Box<dyn Future<Output = Answers>>>;

/// The stage at which an [`Exchange`] failed or timed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    Addressing,
    Sending,
    Receiving,
}

impl Answers {
    /// No reply at all.
    pub fn none(interruption: Interruption) -> Self {
        Self { lines: Vec::new(), interruption: Some(interruption) }
    }

    pub fn at_once(self) -> PendingAnswers {
        Box::pin(std::future::ready(self))
    }
}
