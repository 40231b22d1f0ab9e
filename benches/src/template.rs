//! An operation, encoded once. Its numbers have fixed widths, so making the next operation is
//! only overwriting digits in a send buffer.

use fastrand::Rng;

use crate::wire;

/// One or more commands that count as one operation.
#[derive(Clone, Copy)]
pub struct Operation {
    /// Words between spaces. `{0}` stands for `numbers[0]`, and so on.
    pub commands: &'static [&'static str],
    pub numbers: &'static [Number],
}

/// A number in `first..first + count`, padded with zeros to `width` digits.
#[derive(Clone, Copy)]
pub struct Number {
    width: usize,
    first: u64,
    count: u64,
    /// Goes up by one after this many operations, and wraps. Without it, the number is random.
    period: Option<u64>,
}

impl Number {
    pub const fn random(width: usize, count: u64) -> Self {
        Number { width, first: 0, count, period: None }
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

    fn draw(&self, sequence: u64, rng: &mut Rng) -> u64 {
        match self.period {
            Some(period) => self.first + sequence / period % self.count,
            None => self.first + rng.u64(..self.count),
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
        // While the commands are encoded, a run of one control character holds each number's place.
        let blank = |index: usize| {
            let marker = char::from(0x10 + index as u8);
            marker.to_string().repeat(operation.numbers[index].width)
        };
        let expand = |word: &str| {
            (0..operation.numbers.len())
                .fold(word.to_owned(), |word, n| word.replace(&format!("{{{n}}}"), &blank(n)))
                .replace("{script}", script)
        };
        let encode = |line: &&str| wire::encode(&line.split(' ').map(expand).collect::<Vec<_>>());
        let text: String = operation.commands.iter().map(encode).collect();
        let numbers = operation.numbers.iter().enumerate().map(|(index, &number)| {
            assert!(number.first + number.count <= 10u64.pow(number.width as u32));
            (number, text.match_indices(&blank(index)).map(|(at, _)| at).collect())
        });
        let numbers = numbers.collect();
        Template { bytes: text.into_bytes(), commands: operation.commands.len(), numbers }
    }

    /// Turns `copy`, a copy of `self.bytes`, into operation number `sequence`.
    pub fn fill(&self, copy: &mut [u8], sequence: u64, rng: &mut Rng) {
        for (number, offsets) in &self.numbers {
            let value = number.draw(sequence, rng);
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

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
    fn random_numbers_cover_exactly_their_range() {
        const NUMBERS: &[Number] = &[Number::random(2, 3).starting_at(9)];
        let template = Template::new(Operation { commands: &["{0}"], numbers: NUMBERS }, "");
        let mut rng = Rng::with_seed(1);
        let seen: BTreeSet<_> = (0..100).map(|_| render(&template, 0, &mut rng)).collect();
        assert_eq!(seen, ["09", "10", "11"].map(|number| wire::encode(&[number])).into());
    }
}
