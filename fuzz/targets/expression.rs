//! No expression of APPLY or FILTER causes a panic, whatever its properties hold.

#![no_main]

use slotwise_search_aggregate::{Expression, Value};

fn value(line: &[u8]) -> Option<Value> {
    match line {
        b"" => None,
        b"null" => Some(Value::Null),
        [b'[', items @ ..] => {
            Some(Value::List(items.split(|&byte| byte == b',').map(Value::numeric).collect()))
        }
        _ => Some(Value::numeric(line)),
    }
}

// The input's first line is the expression. Each further line is the value of a property.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    if let Ok(expression) = Expression::parse(lines.next().unwrap_or_default()) {
        let values = expression.properties().iter().map(|_| lines.next().and_then(value));
        let values = Vec::from_iter(values);
        let _ = expression.evaluate(&values);
        expression.accepts(&values);
    }
});
