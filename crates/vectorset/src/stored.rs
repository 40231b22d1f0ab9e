//! Redis's stored form of a vector set, which includes the graph.
//!
//! ```text
//! set      dimension, elements, quantization | M << 8, flags, [input dimension, matrix], element...
//! element  name, [attributes], components, how many numbers follow,
//!          UID, top level | node format << 24, level..., length | range << 32
//! level    how many links, room for links, UID..., [the longest link]
//! ```
//!
//! Only node format 1 has the longest link. Format 0 is written, for which Redis finds those links
//! as it loads, so saving measures no distances.

use ahash::HashMap;
use slotwise_engine::module::{Input, Malformed, Output};
use slotwise_hnsw::{BrokenGraph, Id, MAX_LEVEL, Restoring};

use crate::codec::{Codec, Encoded, MAX_DIMENSION, Quantization, bytes_of, floats_of};
use crate::projection::Projection;
use crate::set::{DEFAULT_M, Element, MAX_M, VectorSet};

const HAS_PROJECTION: u64 = 1;
const HAS_ATTRIBUTES: u64 = 2;
/// By their stored numbers.
const QUANTIZATIONS: [Quantization; 3] =
    [Quantization::F32, Quantization::Q8, Quantization::Binary];

pub(crate) fn save(set: &VectorSet, out: &mut Output) {
    let (index, codec) = (set.index(), set.codec());
    let quantization = QUANTIZATIONS.iter().take_while(|&&it| it != codec.quantization).count();
    let has_attributes = index.ids().any(|id| set.attributes(id).is_some_and(|it| !it.is_empty()));
    out.unsigned(codec.dimension as u64);
    out.unsigned(set.len() as u64);
    out.unsigned((quantization | index.m() << 8) as u64);
    out.unsigned(
        set.projection().map_or(0, |_| HAS_PROJECTION)
            | if has_attributes { HAS_ATTRIBUTES } else { 0 },
    );
    if let Some(projection) = set.projection() {
        out.unsigned(projection.input_dimension as u64);
        out.bytes(&bytes_of(&projection.matrix));
    }

    // A reader takes the highest UID for the count of insertions.
    let uid = |id: Id| if id + 1 == index.ids().end { set.insertions() } else { u64::from(id) + 1 };
    let mut numbers = Vec::new();
    for id in index.ids() {
        out.bytes(set.name(id));
        if has_attributes {
            out.bytes(set.attributes(id).unwrap_or_default());
        }
        let Encoded { components, length, range } = Encoded::split(index.vector(id));
        out.bytes(components);

        numbers.extend([uid(id), index.level(id) as u64]);
        for level in 0..=index.level(id) {
            let links = index.links(id, level);
            numbers.extend([links.len() as u64, links.len().max(index.capacity(level)) as u64]);
            numbers.extend(links.iter().copied().map(uid));
        }
        numbers.push(u64::from(length.to_bits()) | u64::from(range.to_bits()) << 32);
        out.unsigned(numbers.len() as u64);
        numbers.drain(..).for_each(|number| out.unsigned(number));
    }
}

pub(crate) fn load(input: &mut Input) -> Result<VectorSet, Malformed> {
    let dimension = load_dimension(input)?;
    let len = Id::try_from(input.unsigned()?).ok().filter(|&len| len > 0);
    let len = len.ok_or(Malformed("a vector set's size is out of range"))?;
    let (configuration, flags) = (input.unsigned()?, input.unsigned()?);
    let quantization = *QUANTIZATIONS
        .get(usize::from(configuration as u8))
        .ok_or(Malformed("a vector set's quantization is unknown"))?;
    let m = match usize::from((configuration >> 8) as u16) {
        0 => DEFAULT_M,
        m => m.min(MAX_M),
    };
    let projection =
        (flags & HAS_PROJECTION != 0).then(|| load_projection(input, dimension)).transpose()?;

    let codec = Codec { quantization, dimension };
    let mut index = Restoring::new(codec, m);
    let (mut ids, mut links) = (HashMap::default(), Vec::new());
    for id in 0..len {
        let name = input.bytes()?.into();
        let attributes = (flags & HAS_ATTRIBUTES != 0).then(|| input.bytes()).transpose()?;
        let attributes = attributes.filter(|text| !text.is_empty()).map(Box::from);
        let components = &input.bytes()?;
        if components.len() != codec.components_size() {
            return Err(Malformed("a vector does not have its set's dimension"));
        }
        let Node { uid, levels, length, range } = Node::load(input)?;
        if ids.insert(uid, id).is_some() {
            return Err(Malformed("two nodes have the same ID"));
        }
        index.push(&Encoded { components, length, range }.join(), Element { name, attributes });
        links.push(levels);
    }

    let id_of = |uid| ids.get(&uid).copied().ok_or(BrokenGraph("a link leads to no node"));
    let ids_of = |uids: Vec<u64>| {
        let mut ids = Vec::with_capacity(uids.len());
        uids.into_iter().try_for_each(|uid| id_of(uid).map(|id| ids.push(id))).map(|()| ids)
    };
    let index = index
        .finish(|id| std::mem::take(&mut links[id as usize]).into_iter().map(ids_of).collect())
        .map_err(|BrokenGraph(reason)| Malformed(reason))?;
    let insertions = ids.keys().copied().fold(len.into(), u64::max);
    VectorSet::around(index, projection, insertions)
        .ok_or(Malformed("a vector set has an element twice"))
}

fn load_dimension(input: &mut Input) -> Result<usize, Malformed> {
    let dimension = usize::try_from(input.unsigned()?).ok();
    dimension
        .filter(|dimension| (1..=MAX_DIMENSION).contains(dimension))
        .ok_or(Malformed("a vector set's dimension is out of range"))
}

fn load_projection(input: &mut Input, output_dimension: usize) -> Result<Projection, Malformed> {
    let (input_dimension, matrix) = (load_dimension(input)?, input.bytes()?);
    if matrix.len() != input_dimension * output_dimension * size_of::<f32>() {
        return Err(Malformed("a projection does not have its set's dimensions"));
    }
    Ok(Projection { input_dimension, matrix: floats_of(&matrix).collect() })
}

/// The numbers that follow an element's components.
struct Node {
    uid: u64,
    /// The UIDs that the node links to, from level 0 up.
    levels: Vec<Vec<u64>>,
    length: f32,
    range: f32,
}

impl Node {
    fn load(input: &mut Input) -> Result<Self, Malformed> {
        const MISCOUNTED: Malformed = Malformed("a node's numbers are miscounted");
        let mut left = input.unsigned()?;
        let mut next = || {
            left = left.checked_sub(1).ok_or(MISCOUNTED)?;
            input.unsigned()
        };
        let uid = next()?;
        let [top_level, _, _, format, ..] = next()?.to_le_bytes();
        if format > 1 || usize::from(top_level) > MAX_LEVEL {
            return Err(Malformed("a node's format or level is out of range"));
        }
        let mut levels = Vec::new();
        for _ in 0..=top_level {
            let (count, _room) = (next()?, next()?);
            levels.push((0..count).map(|_| next()).collect::<Result<_, _>>()?);
            if format == 1 {
                let _longest_link = next()?;
            }
        }
        let floats = next()?;
        let [length, range] = [floats as u32, (floats >> 32) as u32].map(f32::from_bits);
        (left == 0).then_some(Self { uid, levels, length, range }).ok_or(MISCOUNTED)
    }
}
