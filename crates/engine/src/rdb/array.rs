//! Arrays: a count, the index before the cursor if there is one, and then each element's index,
//! tag and value. Integers are written as strings. A decimal is written as a double where Redis
//! has one, since Redis computes differently with the two.

use slotwise_collections::Gauge;
use slotwise_collections::array::{Array, MAX_INDEX};
use slotwise_resp::DoubleText;

use super::fault::{Decoded, Fault, ensure};
use super::input::Input;
use super::reader::Reader;
use super::{Kind, Limits, Save, SaveInSteps, Writer};
use crate::keyspace::Steps;
use crate::types::array::stored_double;

const STRING: u64 = 0;
const INTEGER: u64 = 1;
const DOUBLE: u64 = 2;
const SHORT_STRING: u64 = 3;
const MAX_SHORT_LEN: usize = 7;

const UNKNOWN_TAG: Fault = Fault::Invalid("an array element has an unknown tag");

impl Save for Array {
    fn save(&self, out: &mut Writer) -> Kind {
        write_head(self, out);
        self.range(0..=MAX_INDEX)
            .for_each(|(index, value)| value.with_text(|text| write(index, text, out)));
        Kind::Array
    }

    fn can_freeze(&self) -> bool {
        true
    }

    fn in_steps(&mut self) -> Option<&mut dyn SaveInSteps> {
        Some(self)
    }
}

impl SaveInSteps for Array {
    fn begin_saving(&mut self, out: &mut Writer, gauge: &Gauge) -> (Kind, Steps) {
        write_head(self, out);
        self.freeze(gauge);
        let steps = out.steps(|array: &mut Self, out| {
            array.read_frozen(|index, value| write(index, value, out))
        });
        (Kind::Array, steps)
    }
}

fn write_head(array: &Array, out: &mut Writer) {
    out.count(array.count());
    out.length((array.cursor > 0).into());
    if let Some(latest) = array.cursor.checked_sub(1) {
        out.length(latest);
    }
}

fn write(index: u64, value: &[u8], out: &mut Writer) {
    out.length(index);
    if let Some(double) = stored_double(value) {
        out.length(DOUBLE);
        return out.bytes(&double.to_le_bytes());
    }
    out.length(if value.len() <= MAX_SHORT_LEN { SHORT_STRING } else { STRING });
    out.string(value);
}

pub(super) fn skip(input: &mut Reader) -> Decoded {
    let (count, _) = header(input)?;
    (0..count).try_for_each(|_| match input.length().and_then(|_index| input.length())? {
        STRING | SHORT_STRING => input.skip_strings(1),
        INTEGER | DOUBLE => input.skip(8),
        _ => Err(UNKNOWN_TAG),
    })
}

pub(super) fn load(limits: &Limits, input: &mut impl Input) -> Decoded<Option<Array>> {
    let (mut array, limits) = (Array::new(limits.array_slice_size), limits.array);
    let (count, cursor) = input.read(header)?;
    array.cursor = cursor;
    let mut element = |input: &mut Reader| {
        let index = input.length()?;
        ensure(index <= MAX_INDEX, "an array index is out of range")?;
        let mut set = |value: &[u8]| array.set(index, value, limits);
        let is_new = match input.length()? {
            STRING | SHORT_STRING => set(&input.string()?),
            INTEGER => set(itoa::Buffer::new().format(input.signed(8)?).as_bytes()),
            DOUBLE => set(&decimal(f64::from_le_bytes(input.array()?))),
            _ => return Err(UNKNOWN_TAG),
        };
        ensure(is_new, "an array has an index twice")
    };
    (0..count).try_for_each(|_| input.read(&mut element))?;
    Ok((!array.is_empty()).then_some(array))
}

/// The count of elements, and the cursor.
fn header(input: &mut Reader) -> Decoded<(u64, u64)> {
    let count = input.length()?;
    let cursor = match input.length()? {
        0 => 0,
        1 => input.length()?.wrapping_add(1),
        _ => return Err(Fault::Invalid("an array's cursor is neither set nor unset")),
    };
    Ok((count, cursor))
}

/// The text that a double was made from, which had a decimal point.
fn decimal(value: f64) -> Vec<u8> {
    let text = DoubleText::new(value);
    let is_whole = text.as_ref().iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9'));
    [text.as_ref(), if is_whole { b".0" } else { b"" }].concat()
}

#[cfg(test)]
mod tests {
    use slotwise_collections::array::ArrayLimits;

    use super::*;
    use crate::rdb::payload::dump_value;

    #[test]
    fn a_decimal_is_a_double_where_it_is_one_in_redis() {
        for (text, tag) in [("690.52", DOUBLE), ("0.1", SHORT_STRING), ("2.50", SHORT_STRING)] {
            let mut array = Array::new(16);
            array.set(0, text.as_bytes(), ArrayLimits { sparse_up_to: 10, dense_down_to: 5 });
            // The type, the count, the absent cursor and the index come first.
            assert_eq!(u64::from(dump_value(&array)[4]), tag, "{text}");
        }
    }
}
