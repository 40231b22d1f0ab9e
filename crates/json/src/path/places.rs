//! Where a write's matches are, as a tree of the ways to them from the root.
//!
//! The tree has one node for each value that is a match or has one inside it. So its size never
//! exceeds the document's, however deep the matches lie. A way is made of names and indexes, as in
//! Redis, so it still means something after an edit: it leads to what is there now, or to nothing.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};

use ahash::AHashMap;
use compact_str::CompactString;
use smallvec::{SmallVec, smallvec};

use crate::array::Array;
use crate::value::{Child, Json, Spot};

/// A node of the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(usize);

const ROOT: Place = Place(0);

/// Most writes have one match.
type PlaceList = SmallVec<[Place; 2]>;

pub(crate) struct Places {
    /// A parent comes before its children.
    nodes: SmallVec<[Node; 4]>,
    /// In the order of the search, and as often as the search came to them.
    matches: PlaceList,
}

struct Node {
    parent: Place,
    /// The number of containers around the value.
    level: usize,
    key: Key,
}

enum Key {
    Index(usize),
    Name(CompactString),
}

/// One level of a search's way from the root to the value at hand.
pub(super) struct Hop<'j> {
    position: usize,
    name: Option<&'j str>,
    /// The first match that is added through the hop sets this, for later matches to start from.
    place: Option<Place>,
}

pub(super) struct Builder {
    places: Places,
    /// The nodes by parent and position, if the search can enter a value more than once.
    known: Option<AHashMap<(Place, usize), Place>>,
}

impl Key {
    fn as_index(&self) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index),
            Self::Name(name) => name.parse().ok(),
        }
    }

    fn as_name(&self) -> Cow<'_, str> {
        match self {
            Self::Index(index) => index.to_string().into(),
            Self::Name(name) => name.as_str().into(),
        }
    }

    /// The order in which Redis edits siblings: names ascending, then numbers descending.
    fn edit_order(&self, other: &Self) -> Ordering {
        let by_number = self.as_index().map(Reverse).cmp(&other.as_index().map(Reverse));
        by_number.then_with(|| match (self, other) {
            (Self::Name(left), Self::Name(right)) => left.cmp(right),
            _ => Ordering::Equal,
        })
    }
}

impl<'j> Hop<'j> {
    pub(super) fn to(child: &Child<'j>) -> Self {
        Self { position: child.position, name: child.name, place: None }
    }
}

impl Builder {
    pub(super) fn new(may_reenter: bool) -> Self {
        let root = Node { parent: ROOT, level: 0, key: Key::Index(0) };
        let places = Places { nodes: smallvec![root], matches: PlaceList::new() };
        Self { places, known: may_reenter.then(AHashMap::new) }
    }

    pub(super) fn add(&mut self, way: &mut [Hop]) {
        let shared = way.iter().rposition(|hop| hop.place.is_some()).map_or(0, |last| last + 1);
        let (shared, new) = way.split_at_mut(shared);
        let mut place = shared.last().and_then(|hop| hop.place).unwrap_or(ROOT);
        for hop in new {
            place = self.child(place, hop);
            hop.place = Some(place);
        }
        self.places.matches.push(place);
    }

    fn child(&mut self, parent: Place, hop: &Hop) -> Place {
        let nodes = &mut self.places.nodes;
        let mut push = || {
            let key = hop.name.map_or(Key::Index(hop.position), |name| Key::Name(name.into()));
            nodes.push(Node { parent, level: nodes[parent.0].level + 1, key });
            Place(nodes.len() - 1)
        };
        match &mut self.known {
            Some(known) => *known.entry((parent, hop.position)).or_insert_with(push),
            None => push(),
        }
    }

    pub(super) fn finish(self) -> Places {
        self.places
    }
}

impl Places {
    pub(crate) fn matches(&self) -> &[Place] {
        &self.matches
    }

    /// The number of containers around the place.
    pub(crate) fn level(&self, place: Place) -> usize {
        self.node(place).level
    }

    /// `None` if an edit has taken away the value, or something on the way to it.
    pub(crate) fn reach<'j>(&self, root: &'j mut Json, place: Place) -> Option<Spot<'j>> {
        if place == ROOT {
            return Some(Spot::Plain(root));
        }
        let Node { parent, key, .. } = self.node(place);
        match self.reach(root, *parent)?.plain()? {
            Json::Array(array) => array.spot(key.as_index()?),
            Json::Object(object) => object.get_mut(&key.as_name()).map(Spot::Plain),
            _ => None,
        }
    }

    /// The array that the place is in, packed or not, and the index there.
    pub(crate) fn reach_element<'j>(
        &self,
        root: &'j mut Json,
        place: Place,
    ) -> Option<(&'j mut Array, usize)> {
        let Node { parent, key, .. } = self.node(place);
        let Json::Array(array) = self.reach(root, *parent)?.plain()? else { return None };
        Some((array, key.as_index()?))
    }

    /// The order in which Redis edits arrays that may move one another. A value comes before its
    /// container.
    pub(crate) fn edit_order(&self, left: Place, right: Place) -> Ordering {
        let (own, other) = (self.node(left), self.node(right));
        match own.level.cmp(&other.level) {
            Ordering::Greater => self.edit_order(own.parent, right).then(Ordering::Less),
            Ordering::Less => self.edit_order(left, other.parent).then(Ordering::Greater),
            Ordering::Equal if own.parent == other.parent => own.key.edit_order(&other.key),
            Ordering::Equal => self.edit_order(own.parent, other.parent),
        }
    }

    /// Drops the matches that lie in another.
    ///
    /// Redis tells by the ways' keys joined with commas, so that to Redis a member `a,b` lies in
    /// its sibling `a`. A replica must skip the same members as its primary.
    pub(crate) fn keep_outermost(&mut self) {
        if self.matches.len() < 2 {
            return;
        }
        let has_comma = |node: &Node| matches!(&node.key, Key::Name(name) if name.contains(','));
        let (parents, alias) = if self.nodes.iter().any(has_comma) {
            self.split_at_commas()
        } else {
            (self.nodes.iter().map(|node| node.parent.0).collect(), (0..self.nodes.len()).collect())
        };
        let (mut is_match, mut is_inside) =
            (vec![false; parents.len()], vec![false; parents.len()]);
        self.matches.iter().for_each(|place| is_match[alias[place.0]] = true);
        for (node, &parent) in parents.iter().enumerate().skip(1) {
            is_inside[node] = is_match[parent] || is_inside[parent];
        }
        self.matches.retain(|place| !is_inside[alias[place.0]]);
    }

    /// The tree in which each part of a name between commas is a level: each of that tree's nodes'
    /// parent, and the node there for each node here.
    fn split_at_commas(&self) -> (Vec<usize>, Vec<usize>) {
        let (mut parents, mut alias, mut known) = (vec![0], vec![0], AHashMap::new());
        for node in &self.nodes[1..] {
            let descend = |parent, part: &str| {
                *known.entry((parent, CompactString::new(part))).or_insert_with(|| {
                    parents.push(parent);
                    parents.len() - 1
                })
            };
            let end = node.key.as_name().split(',').fold(alias[node.parent.0], descend);
            alias.push(end);
        }
        (parents, alias)
    }

    /// Removes and counts the matches that lie in no other. The root must not be a match.
    pub(crate) fn remove(mut self, root: &mut Json) -> usize {
        self.keep_outermost();
        let mut doomed = std::mem::take(&mut self.matches);
        // The deepest go first, while the ways to them still hold.
        doomed.sort_by(|&left, &right| {
            let [left, right] = [left, right].map(|place| self.node(place));
            let by_parent = (right.level, right.parent).cmp(&(left.level, left.parent));
            by_parent.then_with(|| left.key.edit_order(&right.key))
        });
        let families = doomed.chunk_by(|&a, &b| self.node(a).parent == self.node(b).parent);
        families.map(|siblings| self.remove_siblings(root, siblings)).sum()
    }

    fn remove_siblings(&self, root: &mut Json, siblings: &[Place]) -> usize {
        let keys = siblings.iter().map(|&place| &self.node(place).key);
        match self.reach(root, self.node(siblings[0]).parent).and_then(Spot::plain) {
            Some(Json::Object(object)) => keys.filter(|key| object.remove(&key.as_name())).count(),
            Some(Json::Array(array)) => {
                // An index that is matched again takes the element that has moved there.
                let indexes = keys.rev().filter_map(Key::as_index).scan(0, |free, index| {
                    *free = index.max(*free) + 1;
                    Some(*free - 1)
                });
                let indexes: Vec<_> = indexes.take_while(|&index| index < array.len()).collect();
                array.remove(&indexes);
                indexes.len()
            }
            _ => unreachable!("a match's parent is a container"),
        }
    }

    fn node(&self, place: Place) -> &Node {
        &self.nodes[place.0]
    }
}

#[cfg(test)]
mod tests {
    use crate::Origin;
    use crate::parse::parse;
    use crate::path::Path;

    #[test]
    fn deep_matches_share_the_way_to_them() {
        const DEPTH: usize = 100;
        let numbers = ["0"; 1000].join(",");
        let root = parse(&format!("{}{numbers}{}", "[".repeat(DEPTH), "]".repeat(DEPTH))).unwrap();
        let straight = format!("${}", "[*]".repeat(DEPTH));
        for text in ["$..*", "$..*.*.*", "$..*..*", "$[0,0]..*", &straight] {
            let places = Path::new(text, Origin::Replay).locate_all(&root).unwrap();
            assert_eq!(places.nodes.len(), DEPTH + 1000, "{text}");
        }
    }
}
