//! Whether a caller may run a command, and the words in which it is refused.

use super::log::Refusal;
use super::password::Digest;
use super::selector::Selector;
use super::{Reason, RefusalLog, User, UserId, Users};
use crate::{
    Args, Caller, Command, Context, Error, KeyFlags, Outcome, Server, Session, SharedState,
};

/// How much of the ACL check a connection's commands need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AuthState {
    Unrestricted,
    Restricted,
    /// The connection has yet to log in.
    Anonymous,
}

/// Where a command is checked, which decides the wording of a refusal and its entry in ACL LOG.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AclContext {
    Direct,
    Queueing,
    Exec,
    Script,
}

/// Why a command is refused. Of several selectors' denials, the greatest passed the most checks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Denial {
    pub(super) reason: Reason,
    /// The index of the key or channel among the arguments.
    pub(super) index: usize,
}

impl Denial {
    /// The refusal in words, which name the key or channel only if `args` is given.
    pub(crate) fn explain(self, user: &[u8], command: &Command, args: Option<Args>) -> Vec<u8> {
        let kind = self.reason.name().as_bytes();
        let (verb, object) = match (self.reason, args) {
            (Reason::Command, _) => ("run", command.name.as_bytes()),
            (_, Some(args)) => ("access", args[self.index]),
            (_, None) => return [b"No permissions to access a ", kind].concat(),
        };
        [
            b"User ",
            user,
            b" has no permissions to ",
            verb.as_bytes(),
            b" the '",
            object,
            b"' ",
            kind,
        ]
        .concat()
    }

    fn error(self, user: &[u8], command: &Command, acl_context: AclContext) -> Error {
        let explanation = self.explain(user, command, None);
        match acl_context {
            AclContext::Direct | AclContext::Queueing => Error::join(&[b"NOPERM ", &explanation]),
            AclContext::Script => Error::join(&[b"ERR ACL failure in script: ", &explanation]),
            AclContext::Exec => Error::join(&[
                b"NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. \
                  This command is no longer allowed for the following reason: no permission to ",
                match self.reason {
                    Reason::Command => b"execute the command or subcommand",
                    Reason::Key => b"touch the specified keys",
                    _ => b"access one of the channels used as arguments",
                },
            ]),
        }
    }
}

const NOTHING_ALLOWED: Denial = Denial { reason: Reason::Command, index: 0 };

impl User {
    pub(crate) fn check(&self, command: &Command, args: Args) -> Result<(), Denial> {
        let mut furthest = NOTHING_ALLOWED;
        for selector in &self.selectors {
            match selector.check(command, args) {
                Ok(()) => return Ok(()),
                Err(denial) => furthest = furthest.max(denial),
            }
        }
        Err(furthest)
    }
}

impl Users {
    #[inline]
    pub fn auth_state(&self, session: &Session) -> AuthState {
        let user = session.caller.user;
        if self.is_open && user == UserId::DEFAULT {
            AuthState::Unrestricted
        } else if !session.is_authenticated && !self.admit_anyone() {
            AuthState::Anonymous
        } else if self.restrict(user) {
            AuthState::Restricted
        } else {
            AuthState::Unrestricted
        }
    }

    #[inline]
    fn restrict(&self, id: UserId) -> bool {
        match id {
            UserId::DEFAULT => !self.default_is_unrestricted,
            UserId::SERVER => false,
            _ => !self.get(id).is_some_and(|user| user.is_unrestricted()),
        }
    }

    #[inline]
    fn check(&self, id: UserId, command: &Command, args: Args) -> Result<(), Denial> {
        if !self.restrict(id) {
            return Ok(());
        } else if id == UserId::MIGRATION {
            return super::internal::permits(command, args).then_some(()).ok_or(NOTHING_ALLOWED);
        }
        // A transaction may go on after it has deleted its own user.
        self.get(id).ok_or(NOTHING_ALLOWED)?.check(command, args)
    }

    /// Whether a user may run a command. A refusal is not added to ACL LOG.
    pub fn permit(&self, id: UserId, command: &Command, args: Args) -> bool {
        self.check(id, command, args).is_ok()
    }
}

impl Server {
    /// Checks a command against the caller's permissions, and logs a refusal. `now` is in milliseconds.
    #[inline]
    pub fn authorize(
        &self,
        shared: &SharedState,
        caller: Caller,
        (command, args): (&Command, Args),
        acl_context: AclContext,
        now: u64,
    ) -> Outcome {
        let users = &shared.users;
        users.check(caller.user, command, args).map_err(|denial| {
            let user = users.name_of(caller.user);
            let object = match denial.reason {
                Reason::Command => command.name.as_bytes(),
                _ => args[denial.index],
            };
            let refusal = Refusal::new(denial.reason, acl_context, object, user);
            self.state::<RefusalLog>().add(refusal, self, shared, caller, now);
            denial.error(user, command, acl_context)
        })
    }
}

impl Context<'_> {
    /// Checks a command that planning has not checked under the permissions that hold now.
    #[inline]
    pub fn authorize(&self, command: &Command, args: Args, acl_context: AclContext) -> Outcome {
        self.server().authorize(
            self.shared(),
            self.caller(),
            (command, args),
            acl_context,
            self.start_micros() / 1000,
        )
    }

    /// Whether the running command may read keys that its arguments do not name.
    pub fn may_read_every_key(&self, args: Args) -> bool {
        self.selectors_for(args).is_none_or(|mut all| all.any(Selector::reads_every_key))
    }

    /// Whether the running command may read all of `keys`, which its arguments do not name.
    pub fn may_read<'k>(&self, args: Args, mut keys: impl Iterator<Item = &'k [u8]>) -> bool {
        self.selectors_for(args).is_none_or(|selectors| {
            let selectors: Vec<_> = selectors.collect();
            keys.all(|key| selectors.iter().any(|selector| selector.reads(key)))
        })
    }

    /// Whether the running command may use, as `flags` say, every key that begins with `prefix`.
    pub fn may_use_prefix(&self, args: Args, prefix: &[u8], flags: KeyFlags) -> bool {
        self.selectors_for(args).is_none_or(|mut all| all.any(|it| it.covers(prefix, flags)))
    }

    /// The caller's selectors that permit the running command. `None` if nothing restricts the caller.
    fn selectors_for(&self, args: Args) -> Option<impl Iterator<Item = &Selector>> {
        let (users, id) = (self.users(), self.caller().user);
        users.restrict(id).then(|| {
            let command = self.server().commands().resolve(args).ok();
            let selectors = users.get(id).into_iter().flat_map(|user| &user.selectors);
            selectors
                .filter(move |it| command.is_some_and(|command| it.check(command, args).is_ok()))
        })
    }

    /// Only for commands flagged `SESSION`. `command` is the name under which a failure is logged.
    pub(crate) fn log_in(&mut self, command: &[u8], name: &[u8], password: &[u8]) -> Outcome {
        // Hashing comes first, so that an unknown name takes as long as a wrong password.
        let password = Digest::of(password);
        let (server, shared) = (self.server(), self.shared());
        let users = &shared.users;
        let accepts = |id: &UserId| users.get(*id).is_some_and(|user| user.accepts(password));
        let Some(user) = users.id_of(name).filter(accepts) else {
            let acl_context =
                if self.in_transaction() { AclContext::Exec } else { AclContext::Direct };
            let refusal = Refusal::new(Reason::Auth, acl_context, command, name);
            let now = self.start_micros() / 1000;
            server.state::<RefusalLog>().add(refusal, server, shared, self.caller(), now);
            return Err(Error::new(
                "WRONGPASS invalid username-password pair or user is disabled.",
            ));
        };
        self.set_caller(Caller { user, ..self.caller() });
        self.session().is_authenticated = true;
        self.publish_session();
        Ok(())
    }
}
