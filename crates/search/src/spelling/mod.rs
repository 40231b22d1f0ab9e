//! Helping a user to type: suggestions, dictionaries and the spelling check.

pub(crate) mod check;
pub(crate) mod dictionaries;
mod lexicon;
pub(crate) mod suggestions;
#[cfg(test)]
mod tests;
