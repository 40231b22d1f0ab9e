//! An operation, encoded once. Its numbers have fixed widths, so making the next operation is
//! only overwriting digits in a send buffer.

use fastrand::Rng;

/// One or more commands that count as one operation.
#[derive(Clone, Copy, PartialEq)]
pub struct Operation {
    /// Words between spaces. `{0}` stands for `numbers[0]`, and so on, `{text:100}` for 100
    /// letters, and `{_}` for a space within a word.
    pub commands: &'static [&'static str],
    pub numbers: &'static [Number],
}

/// A number in `first..first + count`, padded with zeros to `width` digits.
#[derive(Clone, Copy, PartialEq)]
pub struct Number {
    width: usize,
    first: u64,
    count: u64,
    /// Goes up by one after this many operations, and wraps. Without it, the number is random.
    period: Option<u64>,
    /// This many connections each draw from a part of the range that is their own.
    owners: u64,
}

impl Number {
    pub const fn random(width: usize, count: u64) -> Self {
        Number { width, first: 0, count, period: None, owners: 1 }
    }

    pub const fn cycle(width: usize, count: u64) -> Self {
        Self::random(width, count).every(1)
    }

    pub const fn every(self, period: u64) -> Self {
        Number { period: Some(period), ..self }
    }

    pub const fn starting_at(self, first: u64) -> Self {
        Number { first, ..self }
    }

    pub const fn shared_out(self, connections: usize) -> Self {
        Number { owners: connections as u64, ..self }
    }

    fn draw(&self, sequence: u64, connection: u64, rng: &mut Rng) -> u64 {
        match self.period {
            Some(period) => self.first + sequence / period % self.count,
            None if self.owners == 1 => self.first + rng.u64(..self.count),
            None => self.first + rng.u64(..self.count / self.owners) * self.owners + connection,
        }
    }
}

pub struct Template {
    pub bytes: Vec<u8>,
    pub commands: usize,
    /// Each number, and the offsets in `bytes` at which it appears.
    numbers: Vec<(Number, Vec<usize>)>,
}

impl Template {
    /// The word `{script}` becomes `script`, which may hold spaces.
    pub fn new(operation: Operation, script: &str) -> Self {
        Self::from_parts(operation.commands, operation.numbers, script.as_bytes())
    }

    /// As [`new`](Self::new), for commands that are made at run time.
    pub fn from_parts(commands: &[&str], numbers: &[Number], script: &[u8]) -> Self {
        let (mut bytes, mut offsets) = (Vec::new(), vec![Vec::new(); numbers.len()]);
        let mut letters = Rng::with_seed(0);
        for command in commands {
            bytes.extend(format!("*{}\r\n", command.split(' ').count()).bytes());
            for word in command.split(' ') {
                let (word, places) = expand(word, numbers, script, &mut letters);
                bytes.extend(format!("${}\r\n", word.len()).bytes());
                places.into_iter().for_each(|(index, at)| offsets[index].push(bytes.len() + at));
                bytes.extend(word.iter().chain(b"\r\n"));
            }
        }
        assert!(numbers.iter().all(|n| n.first + n.count <= 10u64.pow(n.width as u32)));
        let used = numbers.iter().copied().zip(offsets).filter(|(_, offsets)| !offsets.is_empty());
        Template { bytes, commands: commands.len(), numbers: used.collect() }
    }

    /// Turns `copy`, a copy of `self.bytes`, into operation number `sequence`.
    pub fn fill(&self, copy: &mut [u8], sequence: u64, rng: &mut Rng) {
        self.fill_for(0, copy, sequence, rng);
    }

    /// As [`fill`](Self::fill), with that connection's part of each number that is shared out.
    pub fn fill_for(&self, connection: usize, copy: &mut [u8], sequence: u64, rng: &mut Rng) {
        for (number, offsets) in &self.numbers {
            let value = number.draw(sequence, connection as u64, rng);
            for &offset in offsets {
                let mut rest = value;
                for digit in copy[offset..offset + number.width].iter_mut().rev() {
                    *digit = b'0' + (rest % 10) as u8;
                    rest /= 10;
                }
            }
        }
    }
}

/// The word's bytes, and the index and offset of each number in it. Other braces stay as they are.
fn expand(
    word: &str,
    numbers: &[Number],
    script: &[u8],
    letters: &mut Rng,
) -> (Vec<u8>, Vec<(usize, usize)>) {
    let (mut bytes, mut places, mut rest) = (Vec::new(), Vec::new(), word);
    while let Some((head, after)) = rest.split_once('}') {
        rest = after;
        let Some((before, name)) = head.rsplit_once('{') else {
            bytes.extend(head.bytes().chain([b'}']));
            continue;
        };
        bytes.extend(before.bytes());
        if name == "script" {
            bytes.extend(script);
        } else if name == "_" {
            bytes.push(b' ');
        } else if let Some(Ok(length)) = name.strip_prefix("text:").map(str::parse::<usize>) {
            bytes.extend((0..length).map(|_| letters.u8(b'a'..=b'z')));
        } else if let Some(index) =
            name.parse::<usize>().ok().filter(|&index| index < numbers.len())
        {
            places.push((index, bytes.len()));
            bytes.resize(bytes.len() + numbers[index].width, 0);
        } else {
            bytes.extend(format!("{{{name}}}").bytes());
        }
    }
    bytes.extend(rest.bytes());
    (bytes, places)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::wire;

    fn render(template: &Template, sequence: u64, rng: &mut Rng) -> String {
        let mut copy = template.bytes.clone();
        template.fill(&mut copy, sequence, rng);
        String::from_utf8(copy).unwrap()
    }

    #[test]
    fn numbers_fill_every_place() {
        const NUMBERS: &[Number] =
            &[Number::cycle(3, 10), Number::cycle(2, 5).every(10).starting_at(50)];
        let commands = &["EVAL {script} k:{0} {1}{0}", "GET k:{0}"];
        let template = Template::new(Operation { commands, numbers: NUMBERS }, "return 1");
        let expected = wire::encode(&["EVAL", "return 1", "k:007", "52007"])
            + "*2\r\n$3\r\nGET\r\n$5\r\nk:007\r\n";
        assert_eq!(render(&template, 77, &mut Rng::with_seed(0)), expected);
    }

    #[test]
    fn other_braces_stay() {
        let template = Template::from_parts(&["{a:{b:{0}}{_}{}{1}}"], &[Number::cycle(1, 9)], b"");
        let rendered = render(&template, 7, &mut Rng::with_seed(0));
        assert_eq!(rendered, wire::encode(&["{a:{b:7} {}{1}}"]));
    }

    #[test]
    fn connections_draw_no_shared_out_number_in_common() {
        let template = Template::from_parts(&["{0}"], &[Number::random(1, 7).shared_out(3)], b"");
        let (mut copy, mut rng) = (template.bytes.clone(), Rng::with_seed(1));
        let seen = [0, 1, 2].map(|connection| {
            let digits = (0..50).map(|_| {
                template.fill_for(connection, &mut copy, 0, &mut rng);
                char::from(copy[copy.len() - 3])
            });
            String::from_iter(digits.collect::<BTreeSet<_>>())
        });
        assert_eq!(seen, ["03", "14", "25"]);
    }

    #[test]
    fn random_numbers_cover_exactly_their_range() {
        const NUMBERS: &[Number] = &[Number::random(2, 3).starting_at(9)];
        let template = Template::new(Operation { commands: &["{0}"], numbers: NUMBERS }, "");
        let mut rng = Rng::with_seed(1);
        let seen: BTreeSet<_> = (0..100).map(|_| render(&template, 0, &mut rng)).collect();
        assert_eq!(seen, ["09", "10", "11"].map(|number| wire::encode(&[number])).into());
    }
}
