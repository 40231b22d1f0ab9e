//! The manifest, which names the files that make up the AOF. Replacing the manifest is the one step
//! by which the AOF moves from one set of files to the next.

use std::fmt::{self, Write};

use slotwise_resp::split_words;

use super::Damage;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) sequence: u64,
    /// Whether the file's line has only the three fields that it must, as in a
    /// [legacy](super::legacy) log.
    pub(super) is_bare: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest {
    /// The data at some moment, as a snapshot or as commands.
    pub(super) base: Option<Part>,
    /// The writes since, oldest first.
    pub(super) increments: Vec<Part>,
    /// Files that a rewrite has replaced, and that may not have been removed yet.
    pub(super) history: Vec<Part>,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, Damage> {
        let (mut manifest, mut offset) = (Self::default(), 0);
        let damage = |offset, reason: &str| Damage { offset, reason: reason.into() };
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if line[0] != b'#' {
                manifest.add_line(line).map_err(|reason| damage(offset, reason))?;
            }
            offset += line.len() as u64;
        }
        if manifest.is_empty() {
            return Err(damage(0, "the manifest names no file"));
        }
        Ok(manifest)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts().next().is_none()
    }

    /// The files to load, in order.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let line = line.strip_suffix(b"\n").ok_or("the line is cut short")?;
        let words = split_words(line).ok_or("unbalanced quotes")?;
        let (pairs, []) = words.as_chunks() else {
            return Err("a field has no value");
        };
        // Other fields, such as replication offsets, do not concern loading.
        let field = |name: &str| {
            let [_, value] = pairs
                .iter()
                .find(|[key, _]| key.eq_ignore_ascii_case(name.as_bytes()))
                .ok_or("expected the fields file, seq and type")?;
            str::from_utf8(value).map_err(|_| "a field is not UTF-8")
        };
        let sequence: i64 = field("seq")?.parse().map_err(|_| "seq is not a number")?;
        let part = Part {
            name: field("file")?.to_owned(),
            sequence: sequence.try_into().map_err(|_| "seq is negative")?,
            is_bare: pairs.len() == 3,
        };
        if part.name.contains(['/', '\\']) {
            return Err("a file is named by a path");
        }
        if (self.parts().chain(&self.history)).any(|known| known.name == part.name) {
            return Err("a file is named twice");
        }
        let is_in_order = |last: &Part| last.sequence < part.sequence;
        match field("type")? {
            "b" if self.base.is_some() => return Err("a second base file"),
            "b" => self.base = Some(part),
            "i" if self.increments.last().is_none_or(is_in_order) => self.increments.push(part),
            "i" => return Err("incremental files are out of order"),
            "h" => self.history.push(part),
            _ => return Err("an unknown type of file"),
        }
        Ok(())
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [(self.base.as_slice(), 'b'), (&self.history, 'h'), (&self.increments, 'i')];
        for (parts, kind) in kinds {
            for Part { name, sequence, is_bare } in parts {
                // Redis 8 keeps this field, and would drop one of our own. It only counts the
                // offsets of its next history from there.
                let mark = if *is_bare { "" } else { " startoffset 0" };
                writeln!(out, "file {} seq {sequence} type {kind}{mark}", Word(name))?;
            }
        }
        Ok(())
    }
}

/// Text that is quoted if it would not be read back as one word.
struct Word<'a>(&'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte);
        if !self.0.is_empty() && self.0.bytes().all(is_plain) {
            return out.write_str(self.0);
        }
        out.write_char('"')?;
        for byte in self.0.bytes() {
            if is_plain(byte) || byte == b' ' {
                out.write_char(byte.into())?;
            } else {
                write!(out, "\\x{byte:02x}")?;
            }
        }
        out.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_redis_writes_and_writes_it_back() {
        let text = "# note\nfile a.2.base.rdb seq 2 type b\nfile a.1.incr.aof seq 1 type h\n\
            file \"a \\\"b\\\".2.incr.aof\" seq 2 type i startoffset 0 endoffset 9\n";
        let manifest = Manifest::parse(text.as_bytes()).unwrap();
        let names: Vec<_> = manifest.parts().map(|part| &part.name).collect();
        assert_eq!(names, ["a.2.base.rdb", "a \"b\".2.incr.aof"]);
        assert_eq!(manifest.history.len(), 1);
        assert_eq!(Manifest::parse(manifest.to_string().as_bytes()), Ok(manifest));
    }

    #[test]
    fn a_bad_line_is_reported_by_its_offset() {
        let good = "file a seq 1 type b\nfile b seq 2 type i\n";
        for bad in [
            "file c seq 3 type i",
            "\n",
            "file c seq 3\n",
            "file c seq x type i\n",
            "file c seq 2 type i\n",
            "file c seq 3 type b\n",
            "file c seq 3 type x\n",
            "file ../c seq 3 type i\n",
            "file b seq 3 type h\n",
        ] {
            let damage = Manifest::parse(format!("{good}{bad}").as_bytes()).unwrap_err();
            assert_eq!(damage.offset, good.len() as u64, "{bad}");
        }
        assert!(Manifest::parse(b"").is_err());
    }
}
