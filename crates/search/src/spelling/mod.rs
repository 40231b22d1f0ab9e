//! Helping a user to type: suggestions, dictionaries and the spelling check.

pub(crate) mod check;
pub(crate) mod dictionaries;
mod lexicon;
pub(crate) mod suggestions;
#[cfg(test)]
mod tests;

use slotwise_engine::module::{Input, Malformed, Output};

/// Redis stores these strings with a NUL at their end.
fn save_text(text: &[u8], out: &mut Output) {
    out.bytes(&[text, b"\0"].concat());
}

fn load_text(input: &mut Input) -> Result<Vec<u8>, Malformed> {
    let mut text = input.bytes()?.into_owned();
    text.pop().ok_or(Malformed("a string of the search module lacks its terminator"))?;
    Ok(text)
}
