//! What a built-in module keeps outside of any key, such as the definitions of indexes.

use slotwise_resp::Reply;

use super::{Input, Loader, Malformed, Output, Type};
use crate::keyspace::Item;
use crate::rdb::module::TypeId;
use crate::{GlobalContext, Server};

/// When, in a snapshot, a type's state comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeKeys = 1,
    AfterKeys = 2,
}

/// How a state is stored. The state must change only while all shards are held.
pub struct State {
    /// False if the snapshot is to say nothing of the state at this moment.
    pub save: fn(&Server, Moment, &mut Output) -> bool,
    pub load: fn(&mut GlobalContext, Moment, &mut Input) -> Result<(), Malformed>,
    /// Writes the commands that would build the state, for a log that is rewritten with no snapshot.
    /// They come before the keys, with database 0 selected.
    pub recreate: fn(&Server, &mut Reply),
}

impl Type {
    /// A type that no key has. The name and version are as for [`new`](Self::new).
    pub const fn of_state(name: &'static str, version: u16, state: &'static State) -> Self {
        let id = TypeId::new(name, version).expect("the type's name and version are valid");
        Self {
            id,
            latest: version,
            shown_name: name,
            loader: state,
            propagates_copies_whole: false,
        }
    }
}

impl Loader for State {
    fn load(&self, _: &mut Input, _: &[u8], _: Option<u64>) -> Result<Item, Malformed> {
        Err(Malformed("a key has a module's type that is not for keys"))
    }

    fn state(&self) -> Option<&State> {
        Some(self)
    }
}
