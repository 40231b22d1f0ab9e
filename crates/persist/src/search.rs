//! What Redis's search module keeps in snapshots and logs. Slotwise has no search, so it skips those
//! records, with a warning for each index. That loses no document, as an index is only a definition.

use slotwise_config::Settings;
use slotwise_engine::module::{Input, Malformed};
use slotwise_engine::{Args, Server, rdb};

/// Skips a module's state if it is one of search's, and says whether it was.
pub(crate) fn skip_state(server: &Server, state: &[u8]) -> bool {
    let Some((type_name, mut input)) = rdb::foreign_module_state(server, state) else {
        return false;
    };
    let (what, read): (_, ReadNames) = match &*type_name {
        "ft_index0" => ("index", read_indexes),
        "scdtype00" => ("dictionary", read_dictionaries),
        _ => return false,
    };
    let settings = server.settings();
    let mut warn = |name: &[u8]| {
        let name = loggable(&settings, name);
        tracing::warn!(%name, "Skipping a search {what}, since Slotwise has no search");
    };
    if read(&mut input, &mut warn).is_err() {
        let version = input.version();
        tracing::warn!(version, "Skipping any further search {what}, whose name cannot be read");
    }
    true
}

/// Warns of a command that replaying will skip, and says whether it is one.
pub(crate) fn skips_command(server: &Server, settings: &Settings, args: Args) -> bool {
    let is_skipped = server.commands().skips_in_replay(args);
    if is_skipped {
        let (command, name) = (args[0].escape_ascii(), loggable(settings, args[1]));
        tracing::warn!(%command, %name, "Skipping a command of search, since Slotwise has no search");
    }
    is_skipped
}

fn loggable(settings: &Settings, name: &[u8]) -> String {
    settings.loggable(&name.escape_ascii().to_string()).into()
}

type Read<T = ()> = Result<T, Malformed>;
/// Reads a state, and reports each name in it.
type ReadNames = fn(&mut Input, &mut dyn FnMut(&[u8])) -> Read;

const BEFORE_KEYS: u64 = 1;

mod index_flag {
    pub(super) const STOP_WORDS: u64 = 0x8;
    pub(super) const SYNONYMS: u64 = 0x100;
}

mod field_type {
    pub(super) const TEXT: u64 = 1;
    pub(super) const TAG: u64 = 8;
    pub(super) const VECTOR: u64 = 16;
    pub(super) const GEOSHAPE: u64 = 32;
}

/// The option of a field that has the items of all types but VECTOR.
const DYNAMIC_FIELD: u64 = 0x10;

fn read_dictionaries(input: &mut Input, found: &mut dyn FnMut(&[u8])) -> Read {
    if input.unsigned()? == BEFORE_KEYS {
        return Ok(());
    }
    each(input, |input| {
        found(&text(input)?);
        each(input, |input| text(input).and_then(|_term| input.double()))
    })
}

/// Knows the versions from 17, of RediSearch 2.0, to 27, of Redis 8.10.
fn read_indexes(input: &mut Input, found: &mut dyn FnMut(&[u8])) -> Read {
    let _moment = input.unsigned()?;
    each(input, |input| {
        found(&text(input)?);
        let flags = input.unsigned()?;
        each(input, read_field)?;
        let _key_type = text(input)?;
        each(input, text)?; // The prefixes.
        for _option in ["FILTER", "LANGUAGE_FIELD", "SCORE_FIELD", "PAYLOAD_FIELD"] {
            optional_text(input)?;
        }
        let (_score, _language) = (input.double()?, input.unsigned()?);
        let _indexes_all = since(24, input)?;
        if flags & index_flag::STOP_WORDS != 0 {
            each(input, Input::bytes)?;
        }
        if flags & index_flag::SYNONYMS != 0 {
            each(input, |input| text(input).and_then(|_term| each(input, text)))?;
        }
        let _lifetime = input.unsigned()?;
        each(input, text) // The aliases.
    })
}

fn read_field(input: &mut Input) -> Read {
    let _name = text(input)?;
    if input.version() >= 18 {
        let _path = optional_text(input)?;
    }
    let [types, options, _sort_slot] = numbers(input)?;
    let has_items_of = |field_type| types & field_type != 0 || options & DYNAMIC_FIELD != 0;
    if has_items_of(field_type::TEXT) {
        let (_number, _weight) = (input.unsigned()?, input.double()?);
    }
    if has_items_of(field_type::TAG) {
        let (_flags, _separator) = (input.unsigned()?, input.bytes()?);
    }
    if types & field_type::VECTOR != 0 {
        read_vector_index(input)?;
    }
    if has_items_of(field_type::GEOSHAPE) {
        let _coordinates = since(23, input)?;
    }
    Ok(())
}

fn read_vector_index(input: &mut Input) -> Read {
    const FLAT: u64 = 0;
    const HNSW: u64 = 1;
    /// Wraps one of the other algorithms.
    const TIERED: u64 = 2;
    const VAMANA: u64 = 3;

    let (_vector_size, mut algorithm) = (since(20, input)?, input.unsigned()?);
    if algorithm == TIERED {
        let _threshold;
        [algorithm, _threshold] = numbers(input)?;
    }
    let [_element_type, _dimension, _metric] = numbers(input)?;
    let _is_multi_value = since(21, input)?;
    match (algorithm, input.version()) {
        (FLAT, 25..) => {}
        (FLAT, _) => {
            let [_capacity, _block_size] = numbers(input)?;
        }
        (HNSW, 25..) => {
            let [_m, _ef_construction, _ef_runtime] = numbers(input)?;
            let (_epsilon, _reranks) = (input.double()?, since(27, input)?);
        }
        (HNSW, _) => {
            let [_capacity, _m, _ef_construction, _ef_runtime] = numbers(input)?;
        }
        (VAMANA, _) => {
            let [_compression, _degree, _construction_window] = numbers(input)?;
            let ([_reduced_dimension, _search_window], _epsilon) =
                (numbers(input)?, input.double()?);
        }
        _ => return Err(Malformed("a vector field has no known algorithm")),
    }
    Ok(())
}

/// A count, and then that many of what `read` reads.
fn each<'a, T>(input: &mut Input<'a>, mut read: impl FnMut(&mut Input<'a>) -> Read<T>) -> Read {
    (0..input.unsigned()?).try_for_each(|_| read(input).map(drop))
}

fn numbers<const N: usize>(input: &mut Input) -> Read<[u64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = input.unsigned()?;
    }
    Ok(numbers)
}

/// A number that earlier versions lack.
fn since(version: u16, input: &mut Input) -> Read<Option<u64>> {
    (input.version() >= version).then(|| input.unsigned()).transpose()
}

/// A string that is stored with a NUL at its end.
fn text(input: &mut Input) -> Read<Vec<u8>> {
    let mut text = input.bytes()?.into_owned();
    text.pop_if(|last| *last == 0);
    Ok(text)
}

fn optional_text(input: &mut Input) -> Read<Option<Vec<u8>>> {
    (input.unsigned()? != 0).then(|| text(input)).transpose()
}
