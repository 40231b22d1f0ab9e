//! Commands that answer for a whole cluster.
//!
//! The node that a client asks is the *coordinator*. In each *round* it sends `_PEER` to every primary, itself
//! included, over that primary's client port. The reply is made from all of their answers, or is an error.
//!
//! | File | Job |
//! |---|---|
//! | `query`, `querying` | What a module says about a command that reads, and the coordinator's steps for it |
//! | `defining` | The same for a command that changes something of which each primary has a copy |
//! | `peer` | `_PEER`, with which a primary does its part |
//! | `round`, `nodes` | Whom to ask, and whether the answers cover each slot exactly once |
//! | `links`, `link` | The threads and connections that carry requests |
//! | `wire` | The encoding |
//!
//! No shard is held, and no shard's thread waits, while a request is under way.

mod defining;
mod link;
mod links;
mod nodes;
mod peer;
mod query;
mod querying;
mod round;
#[cfg(test)]
mod tests;
mod wire;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

pub use defining::{Definition, Need, Standing};
pub use link::{Connect, Socket};
pub use peer::FAMILY;
pub use query::{AnyQuery, Prepare, Query, prepare};
use slotwise_engine::{Command, Coordinator, Server, Steps};
pub use wire::is_resp;

use crate::links::Links;

/// How a command reaches the whole cluster.
#[derive(Clone, Copy)]
pub enum Span {
    Query(Prepare),
    Definition(Definition),
}

/// The commands that span the cluster, and the connections that they use.
pub struct Fanout {
    spans: HashMap<&'static str, Span>,
    links: Arc<Links>,
}

impl Fanout {
    /// Each span comes after the name of its command, in lower case.
    pub fn new(spans: impl IntoIterator<Item = (&'static str, Span)>, connect: Connect) -> Self {
        Self { spans: spans.into_iter().collect(), links: Links::new(connect) }
    }

    fn of(server: &Server) -> &Self {
        let coordinator = server.coordinator().map(|it| it as &dyn Any);
        coordinator.and_then(<dyn Any>::downcast_ref).expect("a member of a cluster has one")
    }
}

impl Coordinator for Fanout {
    fn spans(&self, command: &Command) -> bool {
        self.spans.contains_key(command.name)
    }

    fn begin(&self, command: &Command) -> Box<dyn Steps> {
        match self.spans[command.name] {
            Span::Query(prepare) => Box::new(querying::Querying::New(prepare)),
            Span::Definition(definition) => Box::new(defining::Defining::New(definition)),
        }
    }
}
