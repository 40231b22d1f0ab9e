//! The count of SRANDMEMBER and its kin, which asks for repeats when it is negative.
//!
//! With repeats the reply's size depends on nothing but the count, so it has limits of its own.

use slotwise_engine::args::{self, Args, keyword};
use slotwise_engine::{Error, Outcome};
use slotwise_resp::Reply;

const MAX_REPEATED_PICKS: usize = 1 << 24;
const MAX_REPEATED_BYTES: usize = if cfg!(test) { 4 << 20 } else { 512 << 20 };
const TOO_MANY: Error = Error::new(
    "ERR value is out of range, a negative count is limited to 16777216 picks and a reply of 512 MB",
);

#[derive(Clone, Copy)]
pub struct Picks {
    pub count: usize,
    pub repeats: bool,
}

impl Picks {
    pub fn parse(arg: &[u8]) -> Outcome<Self> {
        match args::integer(arg)? {
            i64::MIN => Err(Error::new(
                "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
            )),
            count => Ok(Self { count: count.unsigned_abs() as usize, repeats: count < 0 }),
        }
    }

    /// Reads `count [option]`, and says whether the option, which doubles the reply, is there.
    pub(crate) fn parse_with(count: &[u8], rest: Args, option: &[u8]) -> Outcome<(Self, bool)> {
        let picks = Self::parse(count)?;
        match rest {
            [] => Ok((picks, false)),
            [word] if *keyword(word) == *option && picks.count <= i64::MAX as usize / 2 => {
                Ok((picks, true))
            }
            [word] if *keyword(word) == *option => Err(Error::new("ERR value is out of range")),
            _ => Err(Error::SYNTAX),
        }
    }

    /// Writes an array of `count` of the endless `draws`, each of which `write` makes `width` items.
    pub fn reply_with_repeats<T>(
        self,
        reply: &mut Reply,
        width: usize,
        draws: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Reply, T),
    ) -> Outcome {
        if self.count > MAX_REPEATED_PICKS {
            return Err(TOO_MANY);
        }
        let start = reply.rope().len();
        reply.array(self.count * width);
        for draw in draws.take(self.count) {
            if reply.rope().len() - start > MAX_REPEATED_BYTES {
                return Err(TOO_MANY);
            }
            write(reply, draw);
        }
        Ok(())
    }
}
