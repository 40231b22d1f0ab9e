use fastrand::Rng;

use super::Filter;

const FILM: &str = r#"{"skipped": {"year": ["}", 1]}, "year": 1984, "title": "Amadeus", "rating": "8.4",
    "tags": ["drama", 7, [1]], "seen": true, "sequel": null, "crew": {}, "year": 0, "line": "a\tb"}"#;

fn accepts(expression: &str, attributes: &str) -> bool {
    Filter::parse(expression.as_bytes()).unwrap().accepts(attributes.as_bytes())
}

#[test]
fn expressions_have_their_values() {
    for expression in [
        ".year > 1980 and .year <= 1984",
        "1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 7 - 2 - 1 == 4 && 7 -2 == 5",
        "2 ** 3 ** 2 == 512 and -7 % 4 == -3 and 1 / 0 > 1e308",
        "1 or 0 and 0",
        "!.sequel == 1 and not (not .year)",
        ".rating > 8 and .rating == 8.4 and .rating != '8.40' and .title == 0",
        "'drama' in .tags and '7' in .tags and .year in [1, '1984',] and not (1 in .tags)",
        "'made' in .title and '' in .title and not (1 in .year)",
        ".seen == 1 and (.sequel == null) and .sequel != 0",
        ".line == 'a\tb'",
    ] {
        assert!(accepts(expression, FILM), "{expression}");
        assert!(!accepts(&format!("!({expression})"), FILM), "{expression}");
    }
}

#[test]
fn a_field_that_cannot_be_read_fails_the_whole_expression() {
    assert!(!accepts("1 or .missing", FILM) && !accepts("1 or .crew", FILM));
    for attributes in ["", "[]", r#"{"b":x,"a":1}"#, r#"{"a":1e}"#, r#"{"a":[1,]}"#, r#"{"a":"\"#] {
        assert!(!accepts("1 or .a", attributes), "{attributes}");
    }
    assert!(accepts(".a", r#"{"a":1, and the rest goes unread"#));
}

#[test]
fn an_error_quotes_what_follows_a_bad_token() {
    for (expression, near) in [
        ("1 + foo 2", " 2"),
        ("1e-3", "-3"),
        ("[1 2]", "2]"),
        ("(1", "(1"),
        ("1 >", "1 >"),
        ("not not 1", "not not 1"),
        ("", ""),
    ] {
        assert_eq!(Filter::parse(expression.as_bytes()).err().unwrap().near, near.as_bytes());
    }
}

#[test]
fn depth_takes_no_stack() {
    let [open, close, list] = ["!(", ")", "["].map(|text| text.repeat(100_000));
    assert!(accepts(&format!("{open}.a{close}"), r#"{"a":1}"#));
    assert!(!accepts(".a", &format!(r#"{{"a":{list}"#)));
}

#[test]
fn no_text_causes_a_panic() {
    let pieces = Vec::from_iter(r#". .a 1 - e ( ) [ ] , " ' \ ! in ** null { } : "a" "#.split(' '));
    let mut rng = Rng::with_seed(0);
    let mut text =
        |len| String::from_iter((0..rng.usize(..len)).map(|_| pieces[rng.usize(..pieces.len())]));
    let mut matches = 0;
    for _ in 0..20_000 {
        let (expression, attributes) = (text(6), format!(r#"{{"a":{}"#, text(6)));
        matches += usize::from(accepts(".a", &attributes));
        if let Ok(filter) = Filter::parse(expression.as_bytes()) {
            matches += usize::from(filter.accepts(attributes.as_bytes()));
        }
    }
    assert!(matches > 1000, "{matches}");
}
