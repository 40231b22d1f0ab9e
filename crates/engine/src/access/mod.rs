//! Who may do what: users, their passwords and their permissions.
//!
//! The users are part of the shared state, and change with the epoch. So a command is checked once,
//! when it is planned, and nothing planned under older permissions runs under newer ones. Only what
//! planning cannot foresee is checked as it runs: a script's commands, a woken command, and those
//! of a transaction that changes permissions itself.
//!
//! - `user`, `selector`, `command_rules`: the rule language, each with its part of the check.
//! - `check`: what a caller is refused, and in which words.
//! - `declarations`: `user` lines and the ACL file.
//! - `revocation`: closing the connections that a change no longer allows.
//! - `internal`: the login with which a cluster's nodes migrate slots.
//! - `log`: the refusals that ACL LOG shows.

mod check;
mod command_rules;
mod declarations;
mod internal;
mod log;
mod password;
mod revocation;
mod selector;
mod user;

use std::fmt;
use std::sync::Arc;

pub use check::{AclContext, AuthState};
pub use internal::INTERNAL_USER;
use log::Reason;
pub(crate) use log::RefusalLog;
use password::Digest;
use rpds::{RedBlackTreeMapSync, VectorSync};
pub(crate) use selector::Selector;
pub(crate) use user::{Grammar, RuleError, User};

const DEFAULT_NAME: &[u8] = b"default";

/// Names a user in every call, where there is room for no more than two bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UserId(u16);

impl UserId {
    pub const DEFAULT: Self = Self(0);
    /// The server itself, which replays a log or a primary's writes whatever the users may do.
    pub const SERVER: Self = Self(u16::MAX);
    /// Another node of the cluster, which has shown the internal secret. It can only migrate slots.
    pub const MIGRATION: Self = Self(u16::MAX - 1);

    fn is_reserved(self) -> bool {
        self == Self::SERVER || self == Self::MIGRATION
    }
}

/// All users. A clone shares them, and a change to the clone copies only a path through each tree.
#[derive(Clone)]
pub struct Users {
    table: Table,
    /// The default user may do everything, and needs no password.
    is_open: bool,
    default_is_unrestricted: bool,
    /// The default user's password as the settings give it, before any rule.
    configured_password: Option<Digest>,
    /// Whether the configured password holds even where a file declares the default user with other
    /// passwords, or none.
    is_password_imposed: bool,
}

#[derive(Clone, Default)]
struct Table {
    by_name: RedBlackTreeMapSync<Arc<[u8]>, UserId>,
    /// Indexed by ID, up to the highest that has been used.
    by_id: VectorSync<Option<Arc<User>>>,
    /// How many times a user has been removed, and how many times replaced.
    removals: u64,
    replacements: u64,
    /// Numbers the users ever created. The low bits are the ID, so IDs are reused as late as possible.
    next_serial: u64,
}

impl Default for Users {
    fn default() -> Self {
        let mut users = Self {
            table: Table::default(),
            is_open: false,
            default_is_unrestricted: false,
            configured_password: None,
            is_password_imposed: false,
        };
        users.put(User::initial_default(None)).expect("the table is empty");
        users
    }
}

impl fmt::Debug for Users {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Users").finish_non_exhaustive()
    }
}

impl Users {
    const MAX: usize = UserId::MIGRATION.0 as usize;

    pub(crate) fn get(&self, id: UserId) -> Option<&Arc<User>> {
        self.table.by_id.get(id.0.into())?.as_ref()
    }

    pub fn id_of(&self, name: &[u8]) -> Option<UserId> {
        self.table.by_name.get(name).copied()
    }

    /// A user's name, which is empty if the user has been deleted.
    pub fn name_of(&self, id: UserId) -> &[u8] {
        let nameless: &[u8] = match id {
            UserId::SERVER => b"(superuser)",
            UserId::MIGRATION => b"(migration)",
            _ => b"",
        };
        self.get(id).map_or(nameless, |user| &user.name)
    }

    pub(crate) fn named(&self, name: &[u8]) -> Option<&User> {
        self.get(self.id_of(name)?).map(|user| &**user)
    }

    /// The users, in the order of their names.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &User> {
        self.table.by_name.iter().map(|(_, &id)| &**self.get(id).expect("a named user exists"))
    }

    pub(crate) fn default_user(&self) -> &User {
        self.get(UserId::DEFAULT).expect("the default user is never removed")
    }

    /// Whether a new connection is logged in without AUTH.
    pub fn admit_anyone(&self) -> bool {
        let default = self.default_user();
        default.is_enabled && default.needs_no_password
    }

    /// Whether any user has been deleted since `earlier`.
    pub fn have_lost_any(&self, earlier: &Self) -> bool {
        self.table.removals != earlier.table.removals
    }

    /// Adds a user, or replaces the one of that name, whose connections stay logged in.
    pub(crate) fn put(&mut self, mut user: User) -> Result<(), String> {
        let former = self.named(&user.name).map(|former| former.serial);
        user.serial = former.map_or_else(|| self.take_serial(), Ok)?;
        self.table.replacements += u64::from(former.is_some());
        let id = UserId(user.serial as u16);
        if id == UserId::DEFAULT {
            self.default_is_unrestricted = user.is_unrestricted();
            self.is_open = user.is_unrestricted() && user.is_enabled && user.needs_no_password;
        }
        let Table { by_name, by_id, .. } = &mut self.table;
        by_name.insert_mut(Arc::clone(&user.name), id);
        while by_id.len() <= id.0.into() {
            by_id.push_back_mut(None);
        }
        by_id.set_mut(id.0.into(), Some(Arc::new(user)));
        Ok(())
    }

    /// Removes a user other than the default one, and says whether it existed.
    pub(crate) fn remove(&mut self, name: &[u8]) -> bool {
        let Some(id) = self.id_of(name).filter(|&id| id != UserId::DEFAULT) else {
            return false;
        };
        self.table.by_name.remove_mut(name);
        self.table.by_id.set_mut(id.0.into(), None);
        self.table.removals += 1;
        true
    }

    /// As [`require_password`](Self::require_password), but no declaration of the user undoes it.
    pub fn impose_password(&mut self, password: &[u8]) {
        self.require_password(password);
        self.is_password_imposed = true;
    }

    /// Makes this the default user's only password. With an empty password, the user needs none.
    pub(crate) fn require_password(&mut self, password: &[u8]) {
        self.configured_password = (!password.is_empty()).then(|| Digest::of(password));
        let mut default = self.default_user().clone();
        default.set_only_password(self.configured_password);
        self.put(default).expect("it takes no new ID");
    }

    fn take_serial(&mut self) -> Result<u64, String> {
        if self.table.by_name.size() == Self::MAX {
            return Err(format!("There cannot be more than {} users", Self::MAX));
        }
        let is_free = |id: UserId| !id.is_reserved() && self.get(id).is_none();
        let serial = (self.table.next_serial..).find(|&serial| is_free(UserId(serial as u16)));
        let serial = serial.expect("an ID is free");
        self.table.next_serial = serial + 1;
        Ok(serial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Caller;

    #[test]
    fn a_reused_id_does_not_pass_for_its_former_user() {
        let mut users = Users::default();
        users.put(User::new(b"old", false)).unwrap();
        let (earlier, id) = (users.clone(), users.id_of(b"old").unwrap());
        assert!(users.remove(b"old"));
        users.table.next_serial = u16::MAX.into();
        users.put(User::new(b"new", false)).unwrap();
        assert_eq!(users.id_of(b"new"), Some(id));
        assert!(users.have_lost(id, &earlier));
    }

    #[test]
    fn the_user_fits_in_a_callers_padding() {
        assert_eq!(size_of::<Caller>(), 24);
    }
}
