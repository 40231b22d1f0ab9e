//! Conditions on a string's value, for compare-and-set and compare-and-delete.

use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, keyword};
use slotwise_resp::Reply;
use xxhash_rust::xxh3::xxh3_64;

use super::get::delete_and_propagate;

const DIGEST_LEN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Comparison {
    by_digest: bool,
    /// Whether the condition holds for a value that differs, and so for a key that does not exist.
    pub(super) negated: bool,
}

impl Comparison {
    pub(super) fn named(keyword: &[u8]) -> Option<Self> {
        let (by_digest, negated) = match keyword {
            b"IFEQ" => (false, false),
            b"IFNE" => (false, true),
            b"IFDEQ" => (true, false),
            b"IFDNE" => (true, true),
            _ => return None,
        };
        Some(Self { by_digest, negated })
    }

    pub(super) fn holds(self, value: &[u8], operand: &[u8]) -> Outcome<bool> {
        let equal = match (self.by_digest, operand.len()) {
            (false, _) => value == operand,
            (true, DIGEST_LEN) => digest_of(value).eq_ignore_ascii_case(operand),
            (true, _) => return Err(Error::new("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(equal != self.negated)
    }
}

fn digest_of(value: &[u8]) -> Vec<u8> {
    format!("{:0DIGEST_LEN$x}", xxh3_64(value)).into_bytes()
}

pub(super) fn digest(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(ctx.get_string(args[1])?.map(digest_of));
    Ok(())
}

pub(super) fn delex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args[1];
    let deletes = match args[2..] {
        [] => true,
        [name, operand] => match ctx.get_string(key) {
            Ok(None) => false,
            Ok(Some(value)) => Comparison::named(&keyword(name))
                .ok_or(Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?
                .holds(value, operand)?,
            Err(_) => {
                return Err(Error::new(
                    "ERR Key should be of string type if conditions are specified",
                ));
            }
        },
        _ => return Err(Error::wrong_arity("delex")),
    };
    reply.flag(deletes && delete_and_propagate(ctx, key));
    Ok(())
}

pub(super) fn delex_key_use(args: Args, report: &mut dyn FnMut(usize, KeyFlags)) {
    let compares = args[2..].iter().any(|arg| Comparison::named(&keyword(arg)).is_some());
    report(1, KeyFlags::DELETE | if compares { KeyFlags::RW } else { KeyFlags::RM });
}
