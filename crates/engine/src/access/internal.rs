//! `AUTH "internal connection" <secret>`.
//!
//! The secret crosses the cluster bus in clear, and Redis gives whoever shows it full access. Here it
//! opens only slot migration.

use super::log::Refusal;
use super::password::Digest;
use super::{AclContext, Reason, RefusalLog, UserId};
use crate::{Args, Caller, Command, Context, Error, Flags, Outcome};

/// The name to give AUTH. No user can have it, because of the space.
pub const INTERNAL_USER: &[u8] = b"internal connection";

/// A source asks for the status to learn how a handover has ended.
pub(super) fn permits(command: &Command, args: Args) -> bool {
    match command.name {
        "cluster|syncslots" => true,
        "cluster|migration" => args[2].eq_ignore_ascii_case(b"STATUS"),
        _ => command.flags.contains(Flags::NO_AUTH),
    }
}

impl Context<'_> {
    /// Only for commands flagged `SESSION`.
    pub(crate) fn log_in_internally(&mut self, command: &[u8], password: &[u8]) -> Outcome {
        let (server, shared) = (self.server(), self.shared());
        let source = server.commands().families.iter().find_map(|family| family.internal_secret);
        let secret = source.filter(|_| shared.settings.is_cluster_member()).ok_or(Error::new(
            "ERR Cannot authenticate as an internal connection on non-cluster instances",
        ))?;
        if !Digest::of(password).is_among(&[Digest::of(&secret(server))]) {
            let refusal = Refusal::new(Reason::Auth, AclContext::Direct, command, INTERNAL_USER);
            let now = self.start_micros() / 1000;
            server.state::<RefusalLog>().add(refusal, server, shared, self.caller(), now);
            return Err(Error::new("WRONGPASS invalid internal password"));
        }
        self.set_caller(Caller { user: UserId::MIGRATION, ..self.caller() });
        self.session().is_authenticated = true;
        self.publish_session();
        Ok(())
    }
}
