//! A command that changes something of which each primary has a copy.
//!
//! The coordinator first *surveys* all primaries, so that most failures change nothing. It then has the command run
//! on the first primary that still needs it, which puts commands that race in one order and tries the arguments.
//! The others follow. Those that have the change already are passed over, so repeating a command completes it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slotwise_buffers::Buffer;
use slotwise_engine::{Args, Context, Error, Flags, KeyFlags, Outcome, Resume, Steps};
use slotwise_resp::{Reply, parse_integer};

use crate::nodes::{Node, primaries};
use crate::round::{Answers, Round, garbled, request};
use crate::wire::{decode, encode};

/// Dropping an index with its documents takes as long as deleting them does.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a module says about such a command. The command must reply with `OK`, a count or an error.
#[derive(Clone, Copy)]
pub struct Definition {
    /// Where this node stands. No shard need be held. An error on any node is the reply.
    pub survey: fn(&Context, Args) -> Outcome<Standing>,
    /// The error for a client that lacks what some node [needs](Standing::needs).
    pub refusal: &'static str,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// The node already is as the command would leave it.
    pub is_done: bool,
    /// A hash of what the command builds on. It runs only where that is still the same.
    pub base: u64,
    /// Whether all nodes that are not done must have the same `base`.
    pub is_base_common: bool,
    pub needs: Vec<Need>,
}

/// The client must be able to read, or to delete, every key with this prefix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub prefix: Vec<u8>,
    pub deletes: bool,
}

/// Has one primary run the command.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) surveyed: Standing,
    /// Whether to pass over the command if it is done by now. If not, it gives its usual error.
    pub(crate) may_be_done: bool,
}

type Requests = Vec<(Node, Arc<Buffer>)>;

pub(crate) enum Defining {
    New(Definition),
    Surveying(Definition, Round),
    Leading(Round, Requests),
    /// With the count that the first primary gave, if it gave one.
    Following(Round, Option<i64>),
    Ended,
}

impl Steps for Defining {
    fn step(
        &mut self,
        ctx: &mut Context,
        args: Args,
        resume: Resume,
        reply: &mut Reply,
    ) -> Outcome<bool> {
        let count = match std::mem::replace(self, Self::Ended) {
            Self::New(definition) => {
                let (nodes, request) = (primaries(ctx, true)?, request("SURVEY", b"", args));
                let round = Round::ask_all(ctx, nodes, request, Duration::ZERO, resume)?;
                *self = Self::Surveying(definition, round);
                return Ok(false);
            }
            Self::Surveying(definition, round) => {
                let mut first = orders(ctx, args, definition, &round.end())?;
                let others = first.split_off(1);
                *self = Self::Leading(Round::begin(ctx, first, PATIENCE, resume)?, others);
                return Ok(false);
            }
            Self::Leading(round, others) => {
                let answers = round.end();
                // Without a reply, there is no knowing whether the command has run.
                let is_unknown = answers.0.iter().any(|(_, answer)| answer.is_err());
                let count = highest_count(&answers)
                    .map_err(|it| if is_unknown { partial(it) } else { it })?;
                if !others.is_empty() {
                    let round = Round::begin(ctx, others, PATIENCE, resume).map_err(partial)?;
                    *self = Self::Following(round, count);
                    return Ok(false);
                }
                count
            }
            Self::Following(round, count) => {
                let each = round.end().0.into_iter().map(|answer| {
                    let name = format!(" (on primary {})", answer.0);
                    highest_count(&Answers(vec![answer])).map_err(|error| {
                        let is_named = error.as_ref().starts_with(b"ERR Primary ");
                        partial(if is_named {
                            error
                        } else {
                            Error::join(&[error.as_ref(), name.as_bytes()])
                        })
                    })
                });
                each.collect::<Outcome<Vec<_>>>()?.into_iter().fold(count, Option::max)
            }
            Self::Ended => unreachable!("an errand has no step after its last"),
        };
        match count {
            Some(count) => reply.integer(count),
            None => reply.ok(),
        }
        Ok(true)
    }
}

/// The requests that follow a survey, of which there is at least one.
fn orders(
    ctx: &Context,
    args: Args,
    definition: Definition,
    survey: &Answers,
) -> Outcome<Requests> {
    let mut standings = Vec::new();
    for (node, body) in survey.bodies(0)? {
        let standing: Standing = decode(body).ok_or_else(|| garbled(node))?;
        let is_met = |need: &Need| {
            let flags = if need.deletes { KeyFlags::DELETE } else { KeyFlags::ACCESS };
            ctx.may_use_prefix(args, &need.prefix, flags)
        };
        if !standing.needs.iter().all(is_met) {
            return Err(Error::new(definition.refusal));
        }
        standings.push((node, standing));
    }
    let is_all_done = standings.iter().all(|(_, it)| it.is_done);
    if is_all_done {
        // Any one gives the reply that a single server would.
        standings.truncate(1);
    } else {
        standings.retain(|(_, it)| !it.is_done);
    }
    let (first, base) = (standings[0].0, standings[0].1.base);
    if let Some((node, _)) = standings.iter().find(|(_, it)| it.is_base_common && it.base != base) {
        let advice = "another change is under way, or has failed and must be sent again";
        return Err(format!(
            "ERR Primaries {first} and {node} have different definitions: {advice}"
        )
        .into());
    }
    let adds =
        ctx.server().commands().resolve(args).is_ok_and(|it| it.flags.contains(Flags::DENYOOM));
    let orders = standings.into_iter().map(|(node, surveyed)| {
        let order = encode(&Order { surveyed, may_be_done: !is_all_done });
        (node.clone(), request(if adds { "DEFINE" } else { "UNDEFINE" }, &order, args))
    });
    Ok(orders.collect())
}

/// `None` if the replies are all `OK`.
fn highest_count(answers: &Answers) -> Outcome<Option<i64>> {
    answers.replies()?.into_iter().try_fold(None, |highest: Option<i64>, (node, reply)| match reply
    {
        b"+OK\r\n" => Ok(highest),
        [b':', digits @ .., b'\r', b'\n'] if let Some(count) = parse_integer(digits) => {
            Ok(highest.max(Some(count)))
        }
        _ => Err(garbled(node)),
    })
}

fn partial(error: Error) -> Error {
    let lead = b"ERR The change may have reached only some primaries, so send it again: ";
    Error::join(&[lead, error.as_ref().strip_prefix(b"ERR ").unwrap_or(error.as_ref())])
}
