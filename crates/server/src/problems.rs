//! Reasons not to start. A start gives the first, and `--check` lists them all.

use anyhow::{Error, Result};

#[derive(Default)]
pub(crate) struct Problems(Vec<Error>);

impl Problems {
    /// Runs a step that goes on after problems, and fails with the first of them.
    pub(crate) fn first_of<T>(step: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let mut problems = Self::default();
        let value = step(&mut problems);
        problems.into_iter().next().map_or(Ok(value), Err)
    }

    pub(crate) fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.0.push(error)).ok()
    }

    /// Runs a step, and puts `place` in front of each problem that the step notes or fails with.
    pub(crate) fn within(&mut self, place: String, step: impl FnOnce(&mut Self) -> Result<()>) {
        let mut inner = Self::default();
        let outcome = step(&mut inner);
        inner.note(outcome);
        self.extend(inner.into_iter().map(|error| error.context(place.clone())));
    }
}

impl Extend<Error> for Problems {
    fn extend<I: IntoIterator<Item = Error>>(&mut self, errors: I) {
        self.0.extend(errors);
    }
}

impl IntoIterator for Problems {
    type Item = Error;
    type IntoIter = std::vec::IntoIter<Error>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
