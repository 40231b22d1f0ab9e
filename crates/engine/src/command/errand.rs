//! Commands that need the other primaries of a cluster.
//!
//! Such a command is an *errand*. Its steps run on the client's thread with no shard held, and between
//! them the client waits while other threads talk to the nodes. A transaction or a script cannot wait, so
//! there the command is [refused](crate::Redirection::Spanning).

use std::any::Any;

use slotwise_buffers::{Buffer, Exemption, Working, balance};
use slotwise_resp::Reply;

use crate::{Args, Command, Context, DispatchContext, Outcome};

/// Has an errand's next step taken. Any thread may call it.
pub type Resume = Box<dyn FnOnce() + Send>;

/// Knows which commands span the cluster, and how to run them.
pub trait Coordinator: Any + Send + Sync {
    fn spans(&self, command: &Command) -> bool;

    /// For a command that [`spans`](Self::spans) the cluster.
    fn begin(&self, command: &Command) -> Box<dyn Steps>;
}

pub trait Steps: Send {
    /// Either writes the reply and gives true, or sees to it that `resume` is called once.
    fn step(
        &mut self,
        ctx: &mut Context,
        args: Args,
        resume: Resume,
        reply: &mut Reply,
    ) -> Outcome<bool>;
}

/// One call of a command that spans the cluster.
pub struct Errand {
    command: &'static Command,
    args: Vec<Buffer>,
    steps: Option<Box<dyn Steps>>,
    /// The time that the steps have taken, without the waits.
    nanos: u64,
    /// What the steps keep while they wait, which must cause no eviction.
    kept: isize,
    exemption: Exemption,
}

impl Errand {
    pub fn new(command: &'static Command, args: Args) -> Self {
        let args = args.iter().map(|&arg| arg.into()).collect();
        Self { command, args, steps: None, nanos: 0, kept: 0, exemption: Exemption::default() }
    }
}

impl DispatchContext<'_> {
    /// Takes an errand's next step. True if that was the last, which has written the reply.
    pub fn advance(&mut self, errand: &mut Errand, resume: Resume, reply: &mut Reply) -> bool {
        let (server, command, _working) = (self.server(), errand.command, Working::begin());
        let args: Vec<&[u8]> = errand.args.iter().map(|arg| &arg[..]).collect();
        let (began, data, mark) = (server.platform.nanos(), balance::own_data(), reply.mark());
        let coordinator = server.coordinator().expect("it has named the command");
        let steps = errand.steps.get_or_insert_with(|| coordinator.begin(command));
        let outcome = steps.step(self, &args, resume, reply);
        errand.nanos += server.platform.nanos().saturating_sub(began);
        if outcome == Ok(false) {
            errand.kept += balance::own_data() - data;
            errand.exemption.set(errand.kept.max(0) as usize);
            return false;
        }
        if let Err(error) = outcome {
            self.count_failure(command, error.as_ref());
            reply.rewind(mark);
            reply.error(error);
        }
        let caller = self.caller();
        self.book_call(command, &args, caller, errand.nanos);
        true
    }
}
