//! The check on a call of `redis.call`: wherever the command may have a key, it is given one of `KEYS`.

use super::value::{Value, Values};
use super::{Phase, Prover, quoted};
use crate::proof::{Call, Proof, Reach, Unproven};

impl<'a> Prover<'a> {
    pub(super) fn command(&mut self, arguments: Values<'a, '_>, line: u32) -> Proof {
        self.release_all(arguments)?;
        let Some(names) = self.choices.literals(arguments.first(line).0) else {
            return Err(Unproven::new(line, "the name of a command is computed"));
        };
        self.steps += names.len() * arguments.list.len();
        names.into_iter().try_for_each(|name| self.command_named(name, arguments, line))
    }

    fn command_named(&self, name: &[u8], arguments: Values<'a, '_>, line: u32) -> Proof {
        let Values { list, open_ended } = arguments;
        let literal = |&(value, _): &(Value<'a>, u32)| match value {
            Value::Literal(text) => Some(text),
            _ => None,
        };
        let closed = &list[..list.len() - usize::from(open_ended)];
        let words: Vec<_> =
            [Some(name)].into_iter().chain(closed.iter().skip(1).map(literal)).collect();
        let refuse = |line, fault| Err(Unproven::new(line, format!("{} {fault}", quoted(name))));
        let positions = match (self.facts)(&Call { words: &words, open_ended }) {
            Reach::Keys(positions) => positions,
            Reach::Further => return refuse(line, "may reach beyond the keys that it is given"),
            Reach::NoSuchCommand => return refuse(line, "is not a known command"),
        };
        for position in positions {
            match arguments.skip(position).first(line) {
                (Value::Key, line) if self.phase == Phase::Released => {
                    return refuse(line, "is in a function that may outlive its keys");
                }
                (Value::Key | Value::Nil, _) => {}
                (_, line) => return refuse(line, "is given a key that may not be from KEYS"),
            }
        }
        Ok(())
    }
}
