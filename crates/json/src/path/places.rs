//! Where a write's matches are, as a tree of the ways to them from the root.
//!
//! The tree has one node for each value that is a match or has one inside it. So its size, and the
//! time to reach every match, never exceed the document's, however deep the matches lie.

use std::num::NonZeroUsize;

use ahash::AHashMap;

use crate::value::Json;

const ROOT: usize = 0;

/// A node other than the root.
type Link = Option<NonZeroUsize>;

/// Matches, each with a plan of what to do there.
pub(crate) struct Places<P = ()> {
    nodes: Vec<Node<P>>,
    len: usize,
}

struct Node<P> {
    slot: usize,
    first_child: Link,
    next_sibling: Link,
    /// `None` for a value that is only on the way.
    plan: Option<P>,
}

/// One level of a search's way from the root to the value at hand.
pub(super) struct Hop {
    slot: usize,
    /// The hop's node in the tree. The first match that is added through the hop sets it, for later
    /// matches to start from.
    node: Link,
}

pub(super) struct Builder<P> {
    places: Places<P>,
    /// The nodes by parent and slot, if the search can enter a value more than once.
    known: Option<AHashMap<(usize, usize), NonZeroUsize>>,
}

impl Hop {
    pub(super) fn new(slot: usize) -> Self {
        Self { slot, node: None }
    }
}

impl<P> Builder<P> {
    pub(super) fn new(may_reenter: bool) -> Self {
        let root = Node { slot: 0, first_child: None, next_sibling: None, plan: None };
        Self {
            places: Places { nodes: vec![root], len: 0 },
            known: may_reenter.then(AHashMap::new),
        }
    }

    /// Adds a match that the tree does not have yet.
    pub(super) fn add(&mut self, way: &mut [Hop], plan: P) {
        let shared = way.iter().rposition(|hop| hop.node.is_some()).map_or(0, |last| last + 1);
        let (shared, new) = way.split_at_mut(shared);
        let mut node = shared.last().and_then(|hop| hop.node).map_or(ROOT, NonZeroUsize::get);
        for hop in new {
            node = hop.node.insert(self.child(node, hop.slot)).get();
        }
        self.places.nodes[node].plan = Some(plan);
        self.places.len += 1;
    }

    fn child(&mut self, parent: usize, slot: usize) -> NonZeroUsize {
        let nodes = &mut self.places.nodes;
        let mut push = || {
            let child = NonZeroUsize::new(nodes.len()).expect("the root comes first");
            let next_sibling = nodes[parent].first_child.replace(child);
            nodes.push(Node { slot, first_child: None, next_sibling, plan: None });
            child
        };
        match &mut self.known {
            Some(known) => *known.entry((parent, slot)).or_insert_with(push),
            None => push(),
        }
    }

    pub(super) fn finish(self) -> Places<P> {
        self.places
    }
}

impl<P> Places<P> {
    /// The number of matches.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Edits every match, after the matches inside it, which the edit might move.
    pub(crate) fn edit_all(mut self, root: &mut Json, mut edit: impl FnMut(&mut Json, P)) {
        self.all_from(ROOT, root, &mut edit);
    }

    /// Edits the matches that lie in no other, in the same order each time.
    pub(crate) fn edit_outermost(&self, root: &mut Json, mut edit: impl FnMut(&mut Json)) {
        self.outermost_from(ROOT, root, &mut edit);
    }

    /// Removes and counts the matches that lie in no other. The root must not be a match.
    pub(crate) fn remove(self, root: &mut Json) -> usize {
        self.remove_from(ROOT, root)
    }

    fn all_from(&mut self, node: usize, value: &mut Json, edit: &mut impl FnMut(&mut Json, P)) {
        let mut next = self.nodes[node].first_child;
        while let Some(child) = next.map(NonZeroUsize::get) {
            self.all_from(child, value.child_mut(self.nodes[child].slot), edit);
            next = self.nodes[child].next_sibling;
        }
        if let Some(plan) = self.nodes[node].plan.take() {
            edit(value, plan);
        }
    }

    fn outermost_from(&self, node: usize, value: &mut Json, edit: &mut impl FnMut(&mut Json)) {
        if self.nodes[node].plan.is_some() {
            return edit(value);
        }
        for child in self.children(node) {
            self.outermost_from(child, value.child_mut(self.nodes[child].slot), edit);
        }
    }

    /// Takes siblings out together, so that an array closes its gaps once.
    fn remove_from(&self, node: usize, value: &mut Json) -> usize {
        let (mut slots, mut deeper) = (Vec::new(), 0);
        for child in self.children(node) {
            match self.nodes[child] {
                Node { slot, plan: Some(_), .. } => slots.push(slot),
                Node { slot, .. } => deeper += self.remove_from(child, value.child_mut(slot)),
            }
        }
        slots.sort_unstable();
        value.remove_children(&slots);
        slots.len() + deeper
    }

    fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let next = |child: &NonZeroUsize| self.nodes[child.get()].next_sibling;
        std::iter::successors(self.nodes[node].first_child, next).map(NonZeroUsize::get)
    }
}

#[cfg(test)]
mod tests {
    use crate::parse::parse;
    use crate::path::Path;
    use crate::value::MAX_DEPTH;

    #[test]
    fn deep_matches_share_the_way_to_them() {
        let numbers = ["0"; 1000].join(",");
        let text = format!("{}{numbers}{}", "[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH));
        let root = parse(text.as_bytes()).unwrap();
        let straight = format!("${}", "[*]".repeat(MAX_DEPTH));
        for text in ["$..*", "$..*.*.*", "$..*..*", "$[0,0]..*", &straight] {
            let path = Path::parse(text.as_bytes()).unwrap();
            let places = path.locate(&root, |_, _| Ok(Some(()))).unwrap();
            assert_eq!(places.nodes.len(), MAX_DEPTH + 1000, "{text}");
        }
    }
}
