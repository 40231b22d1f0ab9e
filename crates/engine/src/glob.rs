//! The patterns of KEYS, SCAN and PSUBSCRIBE: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes.

/// Whether `text` matches `pattern`. Takes time in proportion to the two lengths' product at worst,
/// and never recurses. As in Redis, only the empty pattern matches the empty text.
pub fn glob_matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        return pattern.is_empty();
    }
    // Most patterns are plain text around one star.
    while let ([first, pattern_rest @ ..], [byte, text_rest @ ..]) = (pattern, text)
        && is_plain(*first)
    {
        if first != byte {
            return false;
        }
        (pattern, text) = (pattern_rest, text_rest);
    }
    if let [b'*', suffix @ ..] = pattern
        && suffix.iter().all(|&byte| is_plain(byte))
    {
        return suffix.len() <= text.len()
            && suffix.iter().rev().zip(text.iter().rev()).all(|(a, b)| a == b);
    }
    // Where to go on if the latest star has to take one more byte. Earlier stars never have to.
    let mut retry = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            pattern = after_star;
            retry = Some((pattern, text));
        } else if let Some(after) = match_one(pattern, *byte) {
            (pattern, text) = (after, rest);
        } else if let Some((after_star, [_, later @ ..])) = retry {
            (pattern, text) = (after_star, later);
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

fn is_plain(byte: u8) -> bool {
    !matches!(byte, b'*' | b'?' | b'[' | b'\\')
}

/// The rest of the pattern, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matches, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = match_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matches.then_some(rest)
}

fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (first, last, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [first, b'-', last, rest @ ..] => (first, last, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        // Redis compares the bounds as signed bytes.
        let (first, last) = (first.cast_signed(), last.cast_signed());
        found |= (first.min(last)..=first.max(last)).contains(&byte.cast_signed());
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_each_kind_of_element() {
        for (pattern, text, expected) in [
            ("h?llo*", "hello", true),
            ("*a*b", "xaxbxb", true),
            ("*a*b", "xaxbx", false),
            ("[z-a]", "m", true),
            ("[^a-c]", "b", false),
            ("[a\\]]", "]", true),
            ("a[bc", "ac", true),
            ("\\*", "a", false),
            ("a\\", "a\\", true),
            ("*", "", false),
            ("ab*", "ab", true),
            ("ab*bc", "abc", false),
            ("ab*bc", "abbc", true),
            ("ab", "abc", false),
            ("abc", "ab", false),
        ] {
            assert_eq!(
                glob_matches(pattern.as_bytes(), text.as_bytes()),
                expected,
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!glob_matches(&[b"a*".repeat(500), b"b".to_vec()].concat(), &[b'a'; 2000]));
    }
}
