//! The options of a vector field: their names, defaults and limits.

use slotwise_engine::{Outcome, keyword};
use slotwise_search_query::schema::{Algorithm, Element, Metric, VectorOptions};

use crate::arguments::{Arguments, invalid};

/// In the order of their numbers in a snapshot, as are the metrics.
pub(super) const ELEMENTS: [(&str, Element); 6] = [
    ("FLOAT32", Element::Float32),
    ("FLOAT64", Element::Float64),
    ("BFLOAT16", Element::BFloat16),
    ("FLOAT16", Element::Float16),
    ("INT8", Element::Int8),
    ("UINT8", Element::Uint8),
];

pub(super) const METRICS: [(&str, Metric); 3] =
    [("L2", Metric::L2), ("IP", Metric::InnerProduct), ("COSINE", Metric::Cosine)];

/// With Redis's numbers, which hold the bits of the first and second level, and [`LEAN`].
const COMPRESSIONS: [(&str, u32); 6] = [
    ("LVQ4", 4),
    ("LVQ8", 8),
    ("LVQ4x4", 0x404),
    ("LVQ4x8", 0x804),
    ("LeanVec4x8", LEAN | 0x804),
    ("LeanVec8x8", LEAN | 0x808),
];
/// Marks a compression that reduces the dimension.
pub(crate) const LEAN: u32 = 1 << 16;

pub(super) const MAX_DIMENSION: usize = 1 << 16;
pub(super) const MAX_DEGREE: usize = 4096;
pub(super) const MAX_WINDOW: usize = 1 << 20;
const MIN_TRAINING_THRESHOLD: usize = 1024;

pub(super) const DEFAULT_WINDOW: usize = 10;
pub(super) const DEFAULT_EPSILON: f64 = 0.01;

pub(crate) fn algorithm_name(algorithm: &Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Flat => "FLAT",
        Algorithm::Hnsw { .. } => "HNSW",
        Algorithm::Vamana { .. } => "SVS-VAMANA",
    }
}

pub(crate) fn element_name(element: Element) -> &'static str {
    ELEMENTS[element as usize].0
}

pub(crate) fn metric_name(metric: Metric) -> &'static str {
    METRICS[metric as usize].0
}

pub(crate) fn compression_name(compression: u32) -> Option<&'static str> {
    COMPRESSIONS.iter().find(|(_, number)| *number == compression).map(|(name, _)| *name)
}

/// Reads what follows VECTOR.
pub(super) fn parse(arguments: &mut Arguments, is_multi_valued: bool) -> Outcome<VectorOptions> {
    let mut algorithm = match &*keyword(arguments.value("vector similarity algorithm")?) {
        b"FLAT" => Algorithm::Flat,
        b"HNSW" => Algorithm::Hnsw {
            m: 16,
            ef_construction: 200,
            ef_runtime: DEFAULT_WINDOW,
            epsilon: DEFAULT_EPSILON,
        },
        b"SVS-VAMANA" => Algorithm::Vamana {
            compression: 0,
            training_threshold: 0,
            graph_degree: 32,
            construction_window: 200,
            reduced_dimension: 0,
            search_window: DEFAULT_WINDOW,
            epsilon: DEFAULT_EPSILON,
        },
        _ => {
            return Err(invalid("Bad arguments for vector similarity algorithm: Unknown argument"));
        }
    };
    let name = algorithm_name(&algorithm);
    let mut list = Arguments::new(arguments.list("vector similarity number of parameters")?);
    let (mut element, mut dimension, mut metric) = (None, None, None);
    while let Some(option) = list.next() {
        let word = keyword(option);
        let label = format!("vector similarity {name} index `{}`", word.escape_ascii());
        let mut value = Value { list: &mut list, label };
        match (&*word, &mut algorithm) {
            (b"TYPE", _) => element = Some(value.choice(ELEMENTS)?),
            (b"DIM", _) => dimension = Some(value.size(1, MAX_DIMENSION)?),
            (b"DISTANCE_METRIC", _) => metric = Some(value.choice(METRICS)?),
            // Memory is taken as vectors come, so these two have nothing to decide, as in Redis.
            (b"INITIAL_CAP", Algorithm::Flat | Algorithm::Hnsw { .. })
            | (b"BLOCK_SIZE", Algorithm::Flat) => _ = value.size(0, usize::MAX)?,
            (b"M", Algorithm::Hnsw { m: degree, .. })
            | (b"GRAPH_MAX_DEGREE", Algorithm::Vamana { graph_degree: degree, .. }) => {
                *degree = value.size(1, MAX_DEGREE)?;
            }
            (b"EF_CONSTRUCTION", Algorithm::Hnsw { ef_construction: window, .. })
            | (b"EF_RUNTIME", Algorithm::Hnsw { ef_runtime: window, .. })
            | (
                b"CONSTRUCTION_WINDOW_SIZE",
                Algorithm::Vamana { construction_window: window, .. },
            )
            | (b"SEARCH_WINDOW_SIZE", Algorithm::Vamana { search_window: window, .. }) => {
                *window = value.size(1, MAX_WINDOW)?;
            }
            (b"EPSILON", Algorithm::Hnsw { epsilon, .. } | Algorithm::Vamana { epsilon, .. }) => {
                *epsilon = value.epsilon()?;
            }
            // Distances are always those of the full vectors.
            (b"RERANK", Algorithm::Hnsw { .. }) => value.choice([("TRUE", ())])?,
            (b"COMPRESSION", Algorithm::Vamana { compression, .. }) => {
                *compression = value.choice(COMPRESSIONS)?;
            }
            (b"REDUCE", Algorithm::Vamana { reduced_dimension, .. }) => {
                *reduced_dimension = value.size(1, MAX_DIMENSION)?;
            }
            (b"TRAINING_THRESHOLD", Algorithm::Vamana { training_threshold, .. }) => {
                *training_threshold = value.size(MIN_TRAINING_THRESHOLD, usize::MAX)? as u64;
            }
            _ => {
                let lead = format!("Bad arguments for algorithm {name}: ");
                return Err(invalid([lead.as_bytes(), option].concat()));
            }
        }
    }
    let missing = |option| {
        let reason = format!("cannot create {name} index without specifying {option} argument");
        invalid(format!("Missing mandatory parameter: {reason}"))
    };
    let mut options = VectorOptions {
        algorithm,
        element: element.ok_or_else(|| missing("TYPE"))?,
        dimension: dimension.ok_or_else(|| missing("DIM"))?,
        metric: metric.ok_or_else(|| missing("DISTANCE_METRIC"))?,
        is_multi_valued,
    };
    complete_vamana(&mut options).map_err(invalid)?;
    Ok(options)
}

/// Checks the options of SVS-VAMANA against one another, and fills in the defaults that depend on others.
fn complete_vamana(options: &mut VectorOptions) -> Result<(), &'static str> {
    let Algorithm::Vamana { compression, training_threshold, reduced_dimension, .. } =
        &mut options.algorithm
    else {
        return Ok(());
    };
    if !matches!(options.element, Element::Float16 | Element::Float32) {
        return Err("Not supported data type is given. Expected: FLOAT16, FLOAT32");
    }
    match (*compression != 0, *training_threshold) {
        (false, 1..) => {
            return Err("TRAINING_THRESHOLD is irrelevant when compression was not requested");
        }
        (true, 0) => *training_threshold = 10 * MIN_TRAINING_THRESHOLD as u64,
        _ => {}
    }
    match (*compression & LEAN != 0, *reduced_dimension) {
        (false, 1..) => return Err("REDUCE is irrelevant when compression is not of type LeanVec"),
        (true, 0) => *reduced_dimension = options.dimension / 2,
        _ => {}
    }
    Ok(())
}

/// The value of one option, which errors call by its `label`.
struct Value<'l, 'a> {
    list: &'l mut Arguments<'a>,
    label: String,
}

impl Value<'_, '_> {
    fn size(&mut self, min: usize, max: usize) -> Outcome<usize> {
        let range = min as i64..=i64::try_from(max).unwrap_or(i64::MAX);
        self.list.integer(&self.label, range).map(|size| size as usize)
    }

    fn epsilon(&mut self) -> Outcome<f64> {
        let epsilon =
            Some(self.list.float(&self.label)?).filter(|it| (0.0..f64::INFINITY).contains(it));
        let label = &self.label;
        epsilon.ok_or_else(|| {
            invalid(format!("Bad arguments for {label}: Value is outside acceptable bounds"))
        })
    }

    fn choice<T, const N: usize>(&mut self, choices: [(&str, T); N]) -> Outcome<T> {
        let word = self.list.value(&self.label)?;
        let chosen =
            choices.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
        let unknown = || invalid(format!("Bad arguments for {}: Unknown argument", self.label));
        chosen.map(|(_, value)| value).ok_or_else(unknown)
    }
}
