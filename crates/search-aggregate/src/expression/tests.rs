//! Expressions and their values.

use crate::{Expression, Value, number};

fn values(expression: &Expression) -> Vec<Option<Value>> {
    let value = |name: &[u8]| match name {
        b"n" => Some(Value::Number(7.0)),
        b"digits" => Some(Value::text("12")),
        b"s" => Some(Value::text("Hello")),
        b"a-b" => Some(Value::Null),
        _ => None,
    };
    expression.properties().iter().map(|name| value(name)).collect()
}

fn evaluate(text: &str) -> String {
    let value = Expression::parse(text.as_bytes()).and_then(|it| it.evaluate(&values(&it)));
    value.map_or_else(|error| error.to_string(), |value| crate::tests::show(&value))
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(evaluate(text), *expected, "{text}");
    }
}

#[test]
fn operators_bind_as_in_redis() {
    check(&[
        ("1 + 2 * 3 - 4 / 8", "6.5"),
        ("10 - 3 - 2", "5"),
        ("2 ^ 3 ^ 2", "512"),
        ("-2 ^ 2", "4"),
        ("@n-1", "6"),
        ("@n - -1e1", "17"),
        ("(1 + 2) * @digits % 5", "1"),
        ("!@n == 1", "1"),
        ("!0 && 0", "0"),
        ("1 || 0 && 0", "1"),
        ("1 < 2 && 2 <= 2 && 3 > 2 && 3 >= 3 && 1 != 2", "1"),
        ("1 || @absent", "1"),
        ("1 / 0", "inf"),
        ("0 * -inf", "nan"),
    ]);
}

#[test]
fn a_text_beside_a_number_counts_as_one() {
    check(&[
        ("@digits > 9", "1"),
        ("@digits > '9'", "0"),
        ("@s == 1", "0"),
        ("@s != 1", "1"),
        ("@s < 1", "SEARCH_NUMERIC_VALUE_INVALID Error converting string"),
        ("@s + 1", "SEARCH_NUMERIC_VALUE_INVALID Invalid numeric value"),
        (r"@a\-b == NULL", "1"),
        ("NULL < -inf", "1"),
        ("split('a,b') == split('a, b') && split('a') < split('a,b')", "1"),
    ]);
}

#[test]
fn functions_of_texts() {
    check(&[
        (r#"upper("it's \"é\"")"#, "IT'S \"é\""),
        ("LOWER(@s)", "hello"),
        ("lower(@n)", "null"),
        ("substr(@s, 1, 3)", "ell"),
        ("substr(@s, -3, -1)", "ll"),
        ("substr(@s, 9, 1e300)", ""),
        ("substr(@s, -1e300, 2)", "He"),
        ("format('%s is %s%%, %s', @s, @n / 2, NULL)", "Hello is 3.5%, (null)"),
        ("format('%s')", "SEARCH_PARSE_ARGS Not enough arguments for format"),
        ("format('%d', 1)", "SEARCH_PARSE_ARGS Unknown format specifier passed"),
        ("format('%')", "SEARCH_PARSE_ARGS Bad format string!"),
        ("split(' a,, b c ,')", "[a b c]"),
        ("split('-a-;b|c', ';|', '-')", "[a b c]"),
        ("contains('aabaabaa', 'aabaa')", "2"),
        ("contains('aaaa', 'aa') + contains(@s, '') * 10 + contains('a', 'ab')", "63"),
        ("startswith(@s, 'He') + strlen(@s)", "6"),
        ("to_number(@digits) + strlen(to_str(0.25))", "16"),
        ("to_number(@s)", "SEARCH_PARSE_ARGS to_number: cannot convert string 'Hello'"),
        ("case(exists(@absent), @absent, 'none')", "none"),
        (r"exists(@a\-b)", "1"),
    ]);
}

#[test]
fn functions_of_numbers_times_and_places() {
    // 1709210096 is Thursday, 29 February 2024, 12:34:56.
    check(&[
        ("abs(-2) + ceil(0.5) + floor(1.5) + sqrt(16) + log2(8) + log(exp(1))", "12"),
        ("abs(@s)", "nan"),
        ("timefmt(1709210096)", "2024-02-29T12:34:56Z"),
        ("timefmt(1709210096, '%a %e %b %y %I%p %Z %z')", "Thu 29 Feb 24 12PM GMT +0000"),
        ("timefmt(1e300)", "null"),
        ("parsetime('2024-02-29T12:34:56Z', '%FT%TZ')", "1709210096"),
        ("parsetime('29/02/24 and more', '%d/%m/%y')", "1709164800"),
        ("parsetime('soon', '%Y')", "null"),
        ("minute(1709210096)", "1709210040"),
        ("hour(1709210096)", "1709208000"),
        ("day(1709210096)", "1709164800"),
        ("month(1709210096)", "1706745600"),
        ("year(1709210096)", "2024"),
        ("monthofyear(1709210096)", "1"),
        ("dayofmonth(1709210096)", "29"),
        ("dayofyear(1709210096)", "59"),
        ("dayofweek(1709210096)", "4"),
        ("day(-1)", "null"),
        ("geodistance('0,0', '1 0')", "111226.3"),
        ("geodistance(0, 0, '1,0') + geodistance('0,0', 1, 0) - 2 * geodistance(0, 0, 0, 1)", "0"),
        ("geodistance(@s, '1,0')", "nan"),
    ]);
}

#[test]
fn errors_name_their_cause() {
    check(&[
        ("1 < 2 < 3", "SEARCH_EXPR Syntax error at offset 6 near '<'"),
        ("(1", "SEARCH_EXPR Syntax error at offset 2 near ''"),
        ("@n = 1", "SEARCH_EXPR Syntax error at offset 3 near '='"),
        ("'open", "SEARCH_EXPR Syntax error at offset 0 near ''open'"),
        ("n", "SEARCH_EXPR Unknown symbol 'n'"),
        ("cube(2)", "SEARCH_EXPR Unknown function name 'cube'"),
        ("abs()", "SEARCH_EXPR Function 'abs' expects 1 arguments, but got 0"),
    ]);
    assert!(evaluate("@absent").starts_with("SEARCH_VALUE_NOT_FOUND"));
}

#[test]
fn an_index_filter_forgives_a_missing_value() {
    let accepts = |text: &str| {
        let expression = Expression::parse(text.as_bytes()).unwrap();
        expression.accepts(&values(&expression))
    };
    assert!(accepts("@absent == 1 || @n == 7") && accepts("!(@absent != 1)"));
    assert!(accepts("@absent || @n") && accepts("!exists(@absent)"));
    assert!(!accepts("@absent != 1") && !accepts("@absent + 1 || 1") && !accepts("@s < 1 || 1"));
}

#[test]
fn only_nesting_is_bounded() {
    assert_eq!(evaluate(&["@n * 2"; 10_000].join(" + ")), "140000");
    for opening in ["(", "!", "abs(", "2^"] {
        assert!(evaluate(&opening.repeat(100_000)).starts_with("SEARCH_LIMIT_OVER"), "{opening}");
    }
}

#[test]
fn no_mixture_of_tokens_panics() {
    let tokens: Vec<_> =
        "( ) ( ) , , ! - + * ^ % == < && || 1 0.5 1e999 inf NULL @n @s @absent 'é%' '%s' \
        '%-:#z%.f' \\ ' substr( split( format( timefmt( parsetime( month( case( exists( contains("
            .split(' ')
            .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let texts =
        (0..30_000).map(|_| (0..rng.usize(..8)).map(|_| *rng.choice(&tokens).unwrap()).collect());
    let values = texts.map(|text: String| evaluate(&text));
    assert!(values.filter(|value| !value.starts_with("SEARCH_")).count() > 500);
}

#[test]
fn numbers_are_spelled_as_c_does() {
    #[rustfmt::skip]
    let cases = [
        (-0.0, "0"), (1.0 / 3.0, "0.333333333333"), (0.1 + 0.2, "0.3"), (0.0001234, "0.0001234"),
        (0.00001234, "1.234e-05"), (99_999_999_999.96, "100000000000"), (999_999_999_999.5, "1e+12"),
        (6_373_878_785_249_699_840.0, "6373878785249699840"), (1e19, "1e+19"), (-1.5e300, "-1.5e+300"),
    ];
    for (value, text) in cases {
        assert_eq!(number::text(value), text);
    }
    assert_eq!(number::with_digits(0.1, 17), "0.10000000000000001");
}
