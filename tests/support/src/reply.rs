//! Replies as they arrive on the wire, with every type kept apart.

use std::fmt;
use std::io::{self, BufRead};

/// One reply. It prints in the notation of transcripts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Status(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    /// `$-1`
    Nil,
    /// `*-1`
    NilArray,
    /// `_`
    Null,
    Bool(bool),
    /// Kept as text: how a double is printed is part of the reply.
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    Verbatim(Vec<u8>),
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Push(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
    /// Attributes, and the reply that they describe.
    Attributed(Vec<(Reply, Reply)>, Box<Reply>),
}

impl Reply {
    pub fn ok() -> Self {
        Self::status("OK")
    }

    pub fn status(text: &str) -> Self {
        Self::Status(text.into())
    }

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().to_vec())
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        match self {
            Self::Integer(value) => *value,
            _ => panic!("expected an integer, got {self}"),
        }
    }

    /// The text of a bulk, simple or verbatim string.
    #[track_caller]
    pub fn text(&self) -> &str {
        match self {
            Self::Bulk(bytes) | Self::Status(bytes) | Self::Verbatim(bytes) => {
                str::from_utf8(bytes).expect("the reply is UTF-8")
            }
            _ => panic!("expected a string, got {self}"),
        }
    }

    /// The items of an array, set or push.
    #[track_caller]
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Push(items) => items,
            _ => panic!("expected an array, got {self}"),
        }
    }

    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let [kind, body @ .., b'\r', b'\n'] = line.as_slice() else {
            return Err(malformed(&line));
        };
        Ok(match (kind, body) {
            (b'$', b"-1") => Self::Nil,
            (b'*', b"-1") => Self::NilArray,
            (b'_', b"") => Self::Null,
            (b'#', b"t") => Self::Bool(true),
            (b'#', b"f") => Self::Bool(false),
            (b'+', _) => Self::Status(body.to_vec()),
            (b'-', _) => Self::Error(body.to_vec()),
            (b',', _) => Self::Double(body.to_vec()),
            (b'(', _) => Self::BigNumber(body.to_vec()),
            (b':', _) => Self::Integer(number(body)?),
            (b'$', _) => Self::Bulk(read_blob(input, number(body)?)?),
            (b'=', _) => Self::Verbatim(read_blob(input, number(body)?)?),
            (b'*', _) => Self::Array(read_items(input, number(body)?)?),
            (b'~', _) => Self::Set(read_items(input, number(body)?)?),
            (b'>', _) => Self::Push(read_items(input, number(body)?)?),
            (b'%', _) => Self::Map(read_pairs(input, number(body)?)?),
            (b'|', _) => {
                Self::Attributed(read_pairs(input, number(body)?)?, Box::new(Self::read(input)?))
            }
            _ => return Err(malformed(&line)),
        })
    }
}

fn malformed(bytes: &[u8]) -> io::Error {
    let message = format!("malformed reply near {}", Quoted(bytes));
    io::Error::new(io::ErrorKind::InvalidData, message)
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> io::Result<T> {
    let parsed = String::from_utf8_lossy(digits).parse();
    parsed.map_err(|_| malformed(digits))
}

fn read_blob(input: &mut impl BufRead, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length + 2];
    input.read_exact(&mut bytes)?;
    if !bytes.ends_with(b"\r\n") {
        return Err(malformed(&bytes));
    }
    bytes.truncate(length);
    Ok(bytes)
}

fn read_items(input: &mut impl BufRead, count: usize) -> io::Result<Vec<Reply>> {
    (0..count).map(|_| Reply::read(input)).collect()
}

fn read_pairs(input: &mut impl BufRead, count: usize) -> io::Result<Vec<(Reply, Reply)>> {
    (0..count).map(|_| Ok((Reply::read(input)?, Reply::read(input)?))).collect()
}

struct Quoted<'a>(&'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let escaped = self.0.escape_ascii().to_string();
        write!(f, "\"{}\"", escaped.replace("\\'", "'"))
    }
}

/// Whether `byte` may be part of a status, error or number that is written without quotes.
pub(crate) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+.@|".contains(&byte)
}

/// Bytes as a bare word where that is unambiguous.
struct Word<'a>(&'a [u8]);

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.is_empty() && self.0.iter().copied().all(is_word_byte) {
            self.0.escape_ascii().fmt(f)
        } else {
            Quoted(self.0).fmt(f)
        }
    }
}

/// The width past which a collection prints one item a line.
const LINE_WIDTH: usize = 110;

fn write_collection(
    f: &mut fmt::Formatter,
    open: &str,
    items: Vec<String>,
    close: &str,
) -> fmt::Result {
    let flat = items.join(", ");
    if flat.len() <= LINE_WIDTH {
        return write!(f, "{open}{flat}{close}");
    }
    // Short items fill their lines, so that a long list of members stays readable.
    let fill = items.iter().all(|item| item.len() <= LINE_WIDTH / 4);
    let mut column = LINE_WIDTH;
    f.write_str(open)?;
    for item in items {
        if !fill || column + item.len() > LINE_WIDTH {
            f.write_str("\n ")?;
            column = 0;
        }
        write!(f, " {},", item.replace('\n', "\n  "))?;
        column += item.len() + 2;
    }
    write!(f, "\n{close}")
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |items: &[Reply]| items.iter().map(Reply::to_string).collect();
        let map = |pairs: &[(Reply, Reply)]| {
            let entries = pairs.iter().map(|(key, value)| format!("{key}: {value}"));
            entries.collect()
        };
        match self {
            Self::Status(text) => write!(f, "+{}", Word(text)),
            Self::Error(text) => write!(f, "-{}", Quoted(text)),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bulk(bytes) => Quoted(bytes).fmt(f),
            Self::Nil => f.write_str("nil"),
            Self::NilArray => f.write_str("nil-array"),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Double(text) => write!(f, "double({})", Word(text)),
            Self::BigNumber(text) => write!(f, "bignum({})", Word(text)),
            Self::Verbatim(text) => write!(f, "verbatim({})", Quoted(text)),
            Self::Array(items) => write_collection(f, "[", list(items), "]"),
            Self::Set(items) => write_collection(f, "set[", list(items), "]"),
            Self::Push(items) => write_collection(f, "push[", list(items), "]"),
            Self::Map(pairs) => write_collection(f, "{", map(pairs), "}"),
            Self::Attributed(pairs, reply) => {
                write_collection(f, "attributes{", map(pairs), "}")?;
                write!(f, " {reply}")
            }
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
