//! A document under a key and in files.
//!
//! A document is stored as in version 3 of Redis's type: as its compact text, in one string. Only a
//! text too long for one string goes on in further strings.

use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::parse::parse;
use crate::print;
use crate::value::{Json, defrag_text};

const VERSION: u16 = 3;

/// A string of exactly this length is followed by another.
const PIECE_LEN: usize = 1 << 31;

/// Enough values to have a document dropped on another thread. Counting stops here.
const MANY_VALUES: usize = 256;

pub(crate) static TYPE: Type = Type::new("ReJSON-RL", VERSION, &load);

impl Value for Json {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let text = print::compact(self);
        let pieces = text.chunks_exact(PIECE_LEN);
        let last = pieces.remainder();
        pieces.chain([last]).for_each(|piece| out.bytes(piece));
    }

    fn memory_usage(&self) -> usize {
        self.heap_size()
    }

    fn free_effort(&self) -> usize {
        self.count_up_to(MANY_VALUES)
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => {}
            Self::String(text) => defrag_text(text, defrag),
            Self::Array(array) => {
                defrag.boxed(array);
                defrag.deque(array);
                defrag.each(array.iter_mut(), |defrag, value| value.defrag(defrag))?;
            }
            Self::Object(object) => {
                defrag.boxed(object);
                object.defrag(defrag)?;
            }
        }
        Ok(())
    }
}

fn load(input: &mut Input) -> Result<Json, Malformed> {
    if input.version() != VERSION {
        return Err(Malformed("a JSON document is in a form from before RedisJSON 2.0"));
    }
    let mut text = input.bytes()?;
    let mut piece_len = text.len();
    while piece_len == PIECE_LEN {
        let piece = input.bytes()?;
        piece_len = piece.len();
        text.to_mut().extend_from_slice(&piece);
    }
    parse(&text).map_err(|_| Malformed("a JSON document is not valid, or is nested too deeply"))
}
