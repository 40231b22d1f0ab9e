//! What the servers may hold. Writes are numbered, and each follows the one that its primary had
//! last. So they form a tree, in which a path from the root is a prefix of some primary's history.

use std::collections::HashMap;

/// Writes go to so many databases, so that a resumed stream must know which one is selected.
const DATABASES: u64 = 2;
/// The lists' keys are on different shards.
const LISTS: [&str; 2] = ["left", "right"];

/// The writes that a server has, in order.
pub(crate) type Data = Vec<u64>;

/// What a server says of itself after a crash, before it has reached a primary.
#[derive(Debug, Clone)]
pub(crate) struct Copy {
    pub(crate) id: String,
    pub(crate) generation: u64,
    pub(crate) offset: u64,
    pub(crate) data: Data,
}

#[derive(Default)]
pub(crate) struct Model {
    /// For each write, the write before it.
    parents: Vec<Option<u64>>,
    /// By replication ID, the ID before it and the offset at which that ended.
    branches: HashMap<String, (String, u64)>,
    copies: Vec<Copy>,
}

/// The commands that read a server's data, for [`Model::check`].
pub(crate) fn read_commands() -> String {
    let [left, right] = LISTS;
    let read = |db| format!("SELECT {db}\nLRANGE {left} 0 -1\nLRANGE {right} 0 -1\n");
    format!("MULTI\n{}EXEC", (0..DATABASES).map(read).collect::<String>())
}

/// A write goes to one list or, in a transaction, to both.
fn place(write: u64) -> (u64, &'static [&'static str]) {
    (write / 5 % DATABASES, [&LISTS[..1], &LISTS[1..], &LISTS[..]][write as usize % 3])
}

impl Model {
    /// Makes up a write for a primary that has `data`, and returns its commands.
    pub(crate) fn write(&mut self, data: &mut Data) -> String {
        let write = self.parents.len() as u64;
        self.parents.push(data.last().copied());
        data.push(write);
        let (db, lists) = place(write);
        let pushes: String = lists.iter().map(|list| format!("RPUSH {list} w{write}\n")).collect();
        match lists {
            [_] => format!("SELECT {db}\n{pushes}"),
            _ => format!("SELECT {db}\nMULTI\n{pushes}EXEC\n"),
        }
    }

    /// Takes the replies to [`read_commands`], which must be exactly what some path leads to.
    pub(crate) fn check(&self, replies: &str) -> Data {
        let writes_in = |list: &str| -> Vec<u64> {
            list.split(' ').filter_map(|word| word.strip_prefix('w')?.parse().ok()).collect()
        };
        // The first array is EXEC's own.
        let lists: Vec<_> = replies.split('*').skip(2).map(writes_in).collect();
        let last = lists.iter().flatten().max().copied();
        let mut path: Data =
            std::iter::successors(last, |&write| self.parents[write as usize]).collect();
        path.reverse();
        let expected =
            (0..DATABASES).flat_map(|db| LISTS.map(|list| (db, list))).map(|(db, list)| {
                let is_here =
                    |write: &u64| place(*write).0 == db && place(*write).1.contains(&list);
                path.iter().copied().filter(is_here).collect::<Vec<_>>()
            });
        assert_eq!(lists, expected.collect::<Vec<_>>(), "no primary ever had this: {replies}");
        path
    }

    pub(crate) fn note_branch(&mut self, id: String, previous: String, end: u64) {
        self.branches.insert(id, (previous, end));
    }

    /// Whether the stream with this ID leads through the copy's position.
    fn leads_through(&self, id: &str, copy: &Copy) -> bool {
        id == copy.id
            || self.branches.get(id).is_some_and(|(previous, end)| {
                copy.offset <= *end && self.leads_through(previous, copy)
            })
    }

    /// Of two copies of one stream, the copy with the higher offset must have all the writes of the
    /// other.
    pub(crate) fn note_copy(&mut self, copy: Copy) {
        for other in &self.copies {
            for (behind, ahead) in [(other, &copy), (&copy, other)] {
                if behind.offset <= ahead.offset && self.leads_through(&ahead.id, behind) {
                    assert!(ahead.data.starts_with(&behind.data), "{ahead:?} lacks {behind:?}");
                }
            }
        }
        self.copies.push(copy);
    }
}
