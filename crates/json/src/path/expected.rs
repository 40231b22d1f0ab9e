//! The error for a malformed path, as Redis words it: the furthest position at which the parser
//! looked for something in vain, and all that it looked for there.

use slotwise_engine::Error;

/// In the order in which the error lists them.
#[derive(Clone, Copy)]
pub(super) enum Token {
    End,
    Name,
    Names,
    Stride,
    Index,
    Slice,
    Operand,
    Comparison,
    Test,
    Connective,
    Wildcard,
    Descent,
    Steps,
}

/// By [`Token`].
const DESCRIPTIONS: [&str; 13] = [
    "EOI",
    "<string>",
    "'<string>[,<string>,...]'",
    "pos_number",
    "'<number>'",
    "['start:end:steps']",
    "decimal, from_current, from_root, boolean_true, boolean_false, null",
    "ge, gt, le, lt, eq, ne, re",
    "single_filter",
    "and, or",
    "'*'",
    "'..'",
    "root",
];

#[derive(Default)]
pub(super) struct Expected {
    position: usize,
    /// A bit for each [`Token`].
    tokens: u16,
}

impl Expected {
    pub(super) fn add(&mut self, position: usize, token: Token) {
        if position > self.position {
            *self = Self { position, tokens: 0 };
        }
        if position == self.position {
            self.tokens |= 1 << token as u16;
        }
    }

    pub(super) fn into_error(self) -> Error {
        let Self { position, tokens } = self;
        let missed = DESCRIPTIONS.iter().enumerate().filter(|(bit, _)| tokens >> bit & 1 == 1);
        let list = missed.map(|(_, text)| *text).collect::<Vec<_>>().join(", ");
        format!(
            "Error occurred at position {position}, Error at position {position}: \
             expected one of the following: {list}"
        )
        .into()
    }
}
