//! Vectors among a command's arguments.

use slotwise_engine::{Args, Error, Outcome, float, keyword};
use slotwise_resp::parse_integer;

use crate::codec::{MAX_DIMENSION, floats_of};
use crate::projection::Projection;

pub(super) const INVALID: Error = Error::new("ERR invalid vector specification");

/// Reads `FP32 blob` or `VALUES num value...`, and returns the arguments that follow.
pub(super) fn parse(args: Args<'_>) -> Outcome<(Vec<f32>, Args<'_>)> {
    let [format, first, rest @ ..] = args else { return Err(INVALID) };
    match &*keyword(format) {
        b"FP32" if first.len().is_multiple_of(size_of::<f32>()) => {
            dimension(first.len() / size_of::<f32>())?;
            Ok((floats_of(first).collect(), rest))
        }
        b"VALUES" => {
            let (values, rest) = rest.split_at_checked(parse_dimension(first)?).ok_or(INVALID)?;
            let values = values.iter().map(|value| float(value).map(|value| value as f32));
            Ok((values.collect::<Outcome<_>>().map_err(|_| INVALID)?, rest))
        }
        _ => Err(INVALID),
    }
}

pub(super) fn parse_dimension(arg: &[u8]) -> Outcome<usize> {
    dimension(parse_integer(arg).and_then(|count| count.try_into().ok()).ok_or(INVALID)?)
}

fn dimension(count: usize) -> Outcome<usize> {
    (1..=MAX_DIMENSION).contains(&count).then_some(count).ok_or(INVALID)
}

pub(super) fn dimension_mismatch(got: usize, wanted: usize) -> Error {
    format!("ERR Vector dimension mismatch - got {got} but set has {wanted}").into()
}

pub(super) fn project(projection: &Projection, values: &[f32]) -> Outcome<Vec<f32>> {
    let (got, wanted) = (values.len(), projection.input_dimension);
    if got != wanted {
        let lead = "ERR Input dimension mismatch for projection";
        return Err(format!("{lead} - got {got} but projection expects {wanted}").into());
    }
    Ok(projection.apply(values))
}
