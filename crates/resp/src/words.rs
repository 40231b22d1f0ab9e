//! The quoting that inline commands and configuration files share.

/// Splits a line at white space. Double quotes allow `\n`, `\xff` and similar escapes; single
/// quotes only `\'`. Gives `None` if a quote is left open, or closed in the middle of a word.
pub fn split_words(mut line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        line = &line[start..];
        let end = line.iter().position(|byte| b" \t\r\n\"'".contains(byte)).unwrap_or(line.len());
        let mut word = line[..end].to_vec();
        line = &line[end..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = line {
            line = unquote(*quote, quoted, &mut word)?;
            if line.first().is_some_and(|&byte| !is_space(byte)) {
                return None;
            }
        }
        words.push(word);
    }
    Some(words)
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// Appends the text up to the closing quote to `word`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return None,
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                ((hex(high)? * 16 + hex(low)?) as u8, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_unquotes() {
        let cases: [(&str, &[&str]); 5] = [
            (" \t\r", &[]),
            ("set  k \"\"", &["set", "k", ""]),
            (r#"a"b c" 'd\'e\n'"#, &["ab c", r"d'e\n"]),
            (r#""\x41\xzz\q\n""#, &["Axzzq\n"]),
            ("a\x0bb \x0bc", &["a\x0bb", "c"]),
        ];
        for (line, words) in cases {
            assert_eq!(
                split_words(line.as_bytes()).unwrap(),
                words.iter().map(|w| w.as_bytes()).collect::<Vec<_>>()
            );
        }
    }

    #[test]
    fn refuses_unbalanced_quotes() {
        for line in ["\"a", "'a", "\"a\"b", "\"a\\"] {
            assert_eq!(split_words(line.as_bytes()), None, "{line}");
        }
    }
}
