//! Asking some primaries at once, and checking what comes back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slotwise_buffers::Buffer;
use slotwise_config::Settings;
use slotwise_engine::{Args, Context, Error, Outcome, Resume, SlotSet};
use slotwise_resp::Reply;

use crate::Fanout;
use crate::link::Failure;
use crate::links::{Answer, Job};
use crate::nodes::Node;
use crate::wire::{Header, VERSION, too_much};

const MAX_WAIT: Duration = Duration::from_secs(3600);

/// How long a primary may take, beyond the time that its command is allowed.
pub(crate) fn node_timeout(settings: &Settings) -> Duration {
    Duration::from_millis(settings.cluster_node_timeout.max(1000))
}

/// A call of one of `_PEER`'s subcommands, on behalf of the client's command in `args`.
pub(crate) fn request(subcommand: &str, payload: &[u8], args: Args) -> Arc<Buffer> {
    let mut request = Reply::default();
    request.bulks([&[b"_PEER", subcommand.as_bytes(), VERSION, payload], args].concat());
    Arc::new(request.into_rope().into_buffer())
}

/// Requests that are under way.
pub(crate) struct Round {
    nodes: Vec<Node>,
    answers: Arc<Mutex<Vec<Answer>>>,
}

/// What each of a round's nodes has said.
pub(crate) struct Answers(pub(crate) Vec<(Node, Answer)>);

impl Round {
    /// `resume` is called once each request has an answer, or has failed.
    pub(crate) fn begin(
        ctx: &Context,
        requests: Vec<(Node, Arc<Buffer>)>,
        patience: Duration,
        resume: Resume,
    ) -> Outcome<Self> {
        let nodes = requests.iter().map(|(node, _)| node.clone()).collect();
        let round = Self { nodes, answers: Arc::default() };
        let (answers, settings) = (Arc::clone(&round.answers), Arc::clone(&ctx.shared().settings));
        let job = Job {
            requests,
            protocol: ctx.caller().protocol,
            deadline: Instant::now()
                + node_timeout(&settings).saturating_add(patience).min(MAX_WAIT),
            settings,
            done: Box::new(move |all| {
                *answers.lock() = all;
                resume();
            }),
        };
        let refusal = |error| format!("ERR Cannot start a thread to ask the primaries: {error}");
        Fanout::of(ctx.server()).links.submit(job).map_err(refusal)?;
        Ok(round)
    }

    /// As [`begin`](Self::begin), with the same request for all.
    pub(crate) fn ask_all(
        ctx: &Context,
        nodes: Vec<Node>,
        request: Arc<Buffer>,
        patience: Duration,
        resume: Resume,
    ) -> Outcome<Self> {
        let requests = nodes.into_iter().map(|node| (node, Arc::clone(&request)));
        Self::begin(ctx, requests.collect(), patience, resume)
    }

    /// Only after the round has resumed its errand.
    pub(crate) fn end(self) -> Answers {
        Answers(self.nodes.into_iter().zip(std::mem::take(&mut *self.answers.lock())).collect())
    }
}

impl Answers {
    /// Each node's reply, unless any has failed.
    pub(crate) fn replies(&self) -> Outcome<Vec<(&Node, &[u8])>> {
        let first = self.0.first().and_then(|(_, answer)| answer.as_deref().ok());
        let is_unanimous = self.0.iter().all(|(_, answer)| answer.as_deref().ok() == first);
        let replies = self.0.iter().map(|(node, answer)| match answer.as_deref() {
            Ok([b'-', text @ ..]) => Err(refusal(node, text.trim_ascii_end(), is_unanimous)),
            Ok(reply) => Ok((node, reply)),
            Err(failure) => Err(failed(node, failure)),
        });
        replies.collect()
    }

    /// What follows each answer's header, if the answers count each slot once and have that `fingerprint`.
    pub(crate) fn bodies(&self, fingerprint: u64) -> Outcome<Vec<(&Node, &[u8])>> {
        let disputed =
            |slot| format!("TRYAGAIN The primaries do not agree on who owns slot {slot}");
        let (mut missing, mut bodies) = (SlotSet::ALL, Vec::new());
        for (node, reply) in self.replies()? {
            let (header, body) = Header::read(reply).ok_or_else(|| garbled(node))?;
            let served = header.served().ok_or_else(|| garbled(node))?;
            if let Some(slot) = header.open_slot {
                let reason = "so a key could be counted twice or not at all";
                return Err(
                    format!("TRYAGAIN Slot {slot} is being moved key by key, {reason}").into()
                );
            } else if let Some(slot) = (&served - &missing).iter().next() {
                return Err(disputed(slot).into());
            } else if header.fingerprint != fingerprint {
                let what = "another definition, other settings or another dictionary";
                return Err(
                    format!("ERR Primary {node} has {what} for this query than this node").into()
                );
            }
            missing = &missing - &served;
            bodies.push((node, body));
        }
        let first_missing = missing.iter().next();
        first_missing.map_or(Ok(bodies), |slot| Err(disputed(slot).into()))
    }
}

pub(crate) fn garbled(node: &Node) -> Error {
    failed(node, &Failure::Garbled)
}

fn failed(node: &Node, failure: &Failure) -> Error {
    let reason = match failure {
        Failure::Unreachable(reason) | Failure::Closed(reason) => {
            format!("cannot be reached: {reason}")
        }
        Failure::TimedOut => "has not answered in time".into(),
        Failure::Login(error) => {
            let error = String::from_utf8_lossy(error);
            format!("refuses this node's masteruser and masterauth: {error}")
        }
        Failure::Garbled => "has given an answer that cannot be read".into(),
        Failure::TooMuch => return too_much(),
    };
    format!("ERR Primary {node} {reason}").into()
}

/// The client's error for a node's. One that all nodes have given is the command's own.
fn refusal(node: &Node, text: &[u8], is_unanimous: bool) -> Error {
    if text.starts_with(b"ERR unknown command") {
        format!("ERR Primary {node} is not Slotwise, so this command cannot cover the cluster")
            .into()
    } else if text.starts_with(b"NOPERM") || text.starts_with(b"NOAUTH") {
        failed(node, &Failure::Login(text.into()))
    } else if is_unanimous {
        Error::join(&[text])
    } else {
        Error::join(&[text, format!(" (on primary {node})").as_bytes()])
    }
}
