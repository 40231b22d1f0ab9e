//! Rows in a reply.

use slotwise_engine::Context;
use slotwise_resp::Reply;
use slotwise_search_aggregate::{Columns, Row, Table, Value, number};

use crate::request::{Timeout, expand_number};

const ROWS_PER_PACE: usize = 64;

/// Visits each row and frees it. The limit on memory bounds this work, so it only pauses.
pub(crate) fn drain(ctx: &Context, table: Table, mut visit: impl FnMut(&Columns, &Row)) {
    let mut pace = Timeout { millis: 0, fails: false }.pace(ctx);
    for (count, row) in (1..).zip(table.rows) {
        visit(&table.columns, &row);
        if count % ROWS_PER_PACE == 0 {
            _ = pace();
        }
    }
}

/// In RESP3 a result is a map around its fields, and in RESP2 only those.
pub(super) fn write_result(reply: &mut Reply, write_fields: impl FnOnce(&mut Reply)) {
    if !reply.is_resp3() {
        return write_fields(reply);
    }
    reply.map(2);
    reply.status("extra_attributes");
    write_fields(reply);
    reply.status("values");
    reply.array(0);
}

/// With `expands`, numbers have RESP's own types.
pub(crate) fn write_fields(columns: &Columns, row: &Row, expands: bool, reply: &mut Reply) {
    reply.map(columns.of(row).count());
    for (name, value) in columns.of(row) {
        reply.bulk(name);
        write_value(value, expands, reply);
    }
}

fn write_value(value: &Value, expands: bool, reply: &mut Reply) {
    match value {
        Value::Null => reply.null(),
        &Value::Number(value) if !expands => reply.bulk(number::text(value)),
        &Value::Number(value) => expand_number(value, reply),
        Value::Text(text) => reply.bulk(text),
        Value::List(items) => {
            reply.array(items.len());
            items.iter().for_each(|item| write_value(item, expands, reply));
        }
        Value::Map(pairs) => {
            reply.map(pairs.len());
            for (name, value) in &pairs[..] {
                reply.bulk(name);
                write_value(value, expands, reply);
            }
        }
        Value::Shown(pair) => write_value(&pair.1, expands, reply),
    }
}
