//! DEBUG PROTOCOL: a sample of each type of reply.

use slotwise_engine::{Error, Outcome, keyword};
use slotwise_resp::Reply;

/// Clients' tests expect these very values.
pub(super) fn sample(kind: &[u8], reply: &mut Reply) -> Outcome {
    let count_to_three = |reply: &mut Reply| (0..3).for_each(|number| reply.integer(number));
    match &*keyword(kind) {
        b"STRING" => reply.bulk("Hello World"),
        b"INTEGER" => reply.integer(12345),
        b"DOUBLE" => reply.decimal(b"3.141"),
        b"BIGNUM" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"NULL" => reply.null(),
        b"ARRAY" => {
            reply.array(3);
            count_to_three(reply);
        }
        b"SET" => {
            reply.set(3);
            count_to_three(reply);
        }
        b"MAP" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"ATTRIB" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n");
                reply.bulk("key-popularity");
                reply.array(2);
                reply.bulk("key:123");
                reply.integer(90);
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"PUSH" if reply.is_resp3() => {
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.bulk("server-cpu-usage");
            reply.integer(42);
        }
        b"PUSH" => return Err(Error::new("ERR RESP2 is not supported by this command")),
        b"VERBATIM" => reply.verbatim(b"txt", b"This is a verbatim\nstring"),
        b"TRUE" => reply.boolean(true),
        b"FALSE" => reply.boolean(false),
        _ => {
            return Err(Error::new(
                "ERR Wrong protocol type name. Please use one of the following: \
                 string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
            ));
        }
    }
    Ok(())
}
