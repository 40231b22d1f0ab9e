//! Reads the well-known text of a point or a polygon.

use super::ring::Point;

/// The most vertices of a polygon, its holes included.
pub(super) const MAX_VERTICES: usize = 250_000;
const MAX_RINGS: usize = 2000;
/// Products of larger coordinates could overflow.
const MAX_COORDINATE: f64 = 1e100;

pub(super) enum Outline {
    Point(Point),
    /// The shell, and then the holes.
    Polygon(Vec<Vec<Point>>),
}

pub(super) fn too_many_vertices() -> String {
    format!("a polygon has at most {MAX_VERTICES} vertices")
}

pub(super) fn parse(text: &[u8]) -> Result<Outline, String> {
    let mut reader = Reader { text, offset: 0, vertices: 0 };
    let outline = match reader.word() {
        word if word.eq_ignore_ascii_case(b"POINT") => {
            reader.expect(b'(')?;
            let point = reader.point()?;
            reader.expect(b')')?;
            Outline::Point(point)
        }
        word if word.eq_ignore_ascii_case(b"POLYGON") => {
            let rings = reader.list(|reader| reader.list(Reader::point))?;
            if rings.len() > MAX_RINGS {
                return Err(format!("a polygon has at most {MAX_RINGS} rings"));
            }
            Outline::Polygon(rings)
        }
        _ => return Err("unknown geometry type: only POINT and POLYGON are supported".into()),
    };
    if reader.rest().is_empty() { Ok(outline) } else { Err(reader.expected("the end")) }
}

struct Reader<'a> {
    text: &'a [u8],
    offset: usize,
    vertices: usize,
}

impl<'a> Reader<'a> {
    /// Skips white space.
    fn rest(&mut self) -> &'a [u8] {
        let rest = self.text[self.offset..].trim_ascii_start();
        self.offset = self.text.len() - rest.len();
        rest
    }

    fn word(&mut self) -> &'a [u8] {
        let mut words =
            self.rest().split(|byte| byte.is_ascii_whitespace() || b"(,)".contains(byte));
        let word = words.next().unwrap_or_default();
        self.offset += word.len();
        word
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.rest().first() == Some(&byte);
        self.offset += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, byte: u8) -> Result<(), String> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("'{}'", char::from(byte)))) }
    }

    fn expected(&self, what: &str) -> String {
        format!("Expected {what} at offset {}", self.offset)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        self.expect(b'(')?;
        let mut items = vec![item(self)?];
        while self.eat(b',') {
            items.push(item(self)?);
        }
        self.expect(b')')?;
        Ok(items)
    }

    fn point(&mut self) -> Result<Point, String> {
        self.vertices += 1;
        if self.vertices > MAX_VERTICES {
            return Err(too_many_vertices());
        }
        Ok([self.coordinate()?, self.coordinate()?])
    }

    fn coordinate(&mut self) -> Result<f64, String> {
        let word = self.word();
        match str::from_utf8(word).ok().and_then(|word| word.parse::<f64>().ok()) {
            Some(number) if number.abs() <= MAX_COORDINATE => Ok(number),
            _ => {
                self.offset -= word.len();
                Err(self.expected("a coordinate"))
            }
        }
    }
}
