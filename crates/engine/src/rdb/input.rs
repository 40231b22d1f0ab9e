//! Where a value is read from: bytes that hold all of it, or a file of which a little is in memory.

use super::fault::Decoded;
use super::reader::{Reader, Text};
use super::string;

pub(super) trait Input: Sized {
    /// Runs `part`, and starts it over if more input has to be fetched. So `part` must do all its
    /// reading before it changes anything.
    fn read<T>(&mut self, part: impl FnMut(&mut Reader) -> Decoded<T>) -> Decoded<T>;

    /// Reads a string that may be huge.
    fn text(&mut self) -> Decoded<Text<'_>>;

    #[inline]
    fn count(&mut self) -> Decoded<u64> {
        self.read(|input| input.length())
    }

    /// Reads a count, and that many parts. `part` must consume input, which bounds the loop.
    #[inline]
    fn each(&mut self, mut part: impl FnMut(&mut Reader) -> Decoded) -> Decoded {
        (0..self.count()?).try_for_each(|_| self.read(&mut part))
    }
}

impl Input for Reader<'_> {
    #[inline]
    fn read<T>(&mut self, mut part: impl FnMut(&mut Reader) -> Decoded<T>) -> Decoded<T> {
        part(self)
    }

    #[inline]
    fn text(&mut self) -> Decoded<Text<'_>> {
        self.string()
    }
}

/// A file that is being read.
pub trait Source {
    /// The bytes that have been fetched and not yet consumed.
    fn unread(&self) -> &[u8];

    fn consume(&mut self, len: usize);

    /// Fetches at least as much again as is unread, if the file has that. False if nothing came.
    fn fetch(&mut self) -> bool;
}

/// Reads a source part by part, and keeps count of the place in the file.
pub(super) struct Streamed<'a, S> {
    pub(super) source: &'a mut S,
    pub(super) offset: &'a mut u64,
}

impl<S: Source> Input for Streamed<'_, S> {
    #[inline]
    fn read<T>(&mut self, mut part: impl FnMut(&mut Reader) -> Decoded<T>) -> Decoded<T> {
        loop {
            let mut reader = Reader::new(self.source.unread());
            let outcome = part(&mut reader);
            let (has_run_out, len) =
                (reader.has_run_out, self.source.unread().len() - reader.rest().len());
            if !(has_run_out && self.source.fetch()) {
                self.source.consume(len);
                *self.offset += len as u64;
                return outcome;
            }
        }
    }

    fn text(&mut self) -> Decoded<Text<'_>> {
        string::load_in_blocks(self)
    }
}
