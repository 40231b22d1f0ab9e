use std::borrow::Cow;

use fastrand::Rng;
use serde_json_path::JsonPath;

use super::pattern::TOO_LARGE;
use super::search::TOO_COSTLY;
use super::{OldPath, Path};
use crate::Origin;
use crate::array::Array;
use crate::object::Object;
use crate::parse::parse_stored;
use crate::print::compact;
use crate::value::{Json, MAX_DEPTH};

fn parse(document: &str) -> Json {
    crate::parse::parse(document).or_else(|_| parse_stored(document)).unwrap()
}

fn array(elements: impl IntoIterator<Item = Json>) -> Json {
    Json::Array(Box::new(Array::Plain(elements.into_iter().collect())))
}

/// The matches as a JSON array, or the error.
fn select_as(origin: Origin, document: &str, path: &str) -> String {
    let (root, path) = (parse(document), Path::new(path, origin));
    let matches = path.select(&root).map(|all| array(all.into_iter().map(Cow::into_owned)));
    matches.map_or_else(error, |matches| String::from_utf8(compact(&matches)).unwrap())
}

fn select(document: &str, path: &str) -> String {
    select_as(Origin::Client, document, path)
}

fn error(error: slotwise_engine::Error) -> String {
    String::from_utf8(error.as_ref().into()).unwrap()
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

const SCALARS: &[&str] = &["0", "1", "2", "-1.5", "2.0", r#""a""#, r#""b""#, "true", "null"];

/// Names are in order, since the reference sorts them.
fn random_document(random: &mut Rng, depth: usize) -> String {
    match if depth == 0 { 0 } else { random.u8(..5) } {
        0 => pick(random, SCALARS).to_owned(),
        1 | 2 => {
            let elements: Vec<_> =
                (0..random.u8(..5)).map(|_| random_document(random, depth - 1)).collect();
            format!("[{}]", elements.join(","))
        }
        _ => {
            let members: Vec<_> = ["a", "b", "c"][random.usize(..2)..]
                .iter()
                .map(|name| format!(r#""{name}":{}"#, random_document(random, depth - 1)))
                .collect();
            format!("{{{}}}", members.join(","))
        }
    }
}

fn random_condition(random: &mut Rng, depth: usize) -> String {
    let operand = pick(random, &["@", "@.a", "@.b", "@[0]", "@['c'][-1]", "$.a", "$[1]"]);
    let mut inner = || random_condition(random, depth.saturating_sub(1));
    let parts = (depth > 0).then(|| (inner(), inner()));
    match (random.u8(..6), parts) {
        (0, Some((left, right))) => format!("{left} && {right}"),
        (1, Some((left, right))) => format!("{left}||{right}"),
        (2, Some((inner, _))) => format!("({inner})"),
        (3, _) => operand.to_owned(),
        _ => {
            let sign = pick(random, &["==", "!=", "<", "<=", ">", ">="]);
            format!("{operand} {sign} {}", pick(random, SCALARS))
        }
    }
}

fn random_selector(random: &mut Rng) -> String {
    let bounds = ["", "", "0", "1", "2", "9", "-1", "-2", "-9"];
    match random.u8(..4) {
        0 => [&bounds[..], &bounds, &["", "1", "2", "9"]].map(|it| pick(random, it)).join(":"),
        1 => format!("?({})", random_condition(random, 2)),
        _ => pick(random, &["*", "0", "1", "-1", "7", "'a'", r#""b""#]).to_owned(),
    }
}

fn random_path(random: &mut Rng) -> String {
    let steps = (0..random.u8(1..4)).map(|_| match random.u8(..6) {
        0 | 1 => pick(random, &[".a", ".b", ".*", "..c", "..*"]).to_owned(),
        2 => format!("[{}, {}]", random_selector(random), random_selector(random)),
        3 => format!("..[{}]", random_selector(random)),
        _ => format!("[{}]", random_selector(random)),
    });
    format!("${}", steps.collect::<String>())
}

#[test]
fn standard_paths_match_what_rfc_9535_says() {
    let mut random = Rng::with_seed(9535);
    let mut with_matches = 0;
    for _ in 0..2000 {
        let (document, path) = (random_document(&mut random, 3), random_path(&mut random));
        let value = serde_json::from_str(&document).unwrap();
        let expected = JsonPath::parse(&path).unwrap().query(&value).all();
        with_matches += usize::from(!expected.is_empty());
        let expected = serde_json::to_string(&expected).unwrap();
        assert_eq!(select(&document, &path), expected, "{path} in {document}");
    }
    assert!(with_matches > 400, "{with_matches}");
}

#[test]
fn the_dialect_goes_beyond_the_standard() {
    let document = r#"{"a-b":1,"7":2,"x:y":3,"$id":4,"é":5,"it's":6,"a\\b":7,"":8," ":9,
        "list":[{"n":"Alloy","p":"^A","t":[1,2]},{"n":"b 12","p":"^A","t":[3]},{"n":5}]}"#;
    for (path, expected) in [
        ("$.a-b", "[1]"),
        ("$.7", "[2]"),
        ("$.x:y", "[3]"),
        ("$.$id", "[4]"),
        ("$id", "[4]"),
        ("é", "[5]"),
        (r#"$.["a-b"]"#, "[1]"),
        (r"['it\'s']", "[6]"),
        (r"$['a\\b', 'a\b']", "[7,7]"),
        ("$['', ' ']", "[8,8]"),
        (".list.[0].t[ -1 ]", "[2]"),
        ("list[0]['t'][0]", "[1]"),
        ("..t[0]", "[1,3]"),
        (r#"$.list[?(@.n =~ "(?i)al")].n"#, r#"["Alloy"]"#),
        (r#"$.list[?(@.n=~'\d+$')].n"#, r#"["b 12"]"#),
        ("$.list[?(@.n =~ @.p)].n", r#"["Alloy"]"#),
        ("$.list[?(@.n =~ '(')]", "[]"),
        (r#"$.list[?(@.["n"]==5e0)].n"#, "[5]"),
        ("$.list[?(@.t[*] == 2)].n", r#"["Alloy"]"#),
        ("$.list[?(@.t[?(@ > $.t[0])])].n", r#"["Alloy"]"#),
        ("$.list[-9].t[-9]", "[1]"),
        ("$.list[?(@.t[*] != 2)].n", r#"["b 12",5]"#),
        ("$.list[?(@.gone == @.missing)]", "[]"),
        ("$.list[-9223372036854775808:9223372036854775807:9223372036854775807].p", r#"["^A"]"#),
        ("$.list[-99999999999999999999,99999999999999999999].p", r#"["^A"]"#),
    ] {
        assert_eq!(select(document, path), expected, "{path}");
    }
}

#[test]
fn only_an_old_log_may_negate_and_step_backwards() {
    for (path, expected) in
        [("$[::-2]", 1), ("$[::-9223372036854775808]", 1), ("$[?(!(@ > 1))]", 0)]
    {
        assert_eq!(OldPath::new(path).unwrap().ways(&parse("[1,2]")), Ok(vec![vec![expected]]));
        assert!(select("[1,2]", path).starts_with("Error occurred"), "{path}");
    }
}

#[test]
fn a_malformed_path_is_refused_with_what_could_have_come() {
    for (path, position, expected) in [
        ("", 2, "<string>, '*'"),
        ("$...a", 3, "<string>, '*'"),
        ("a b", 4, "EOI, '..'"),
        ("$[1", 2, "['start:end:steps']"),
        ("$[1,", 4, "'<number>'"),
        ("$[1:2", 1, "EOI, root"),
        ("$['a'", 2, "'<number>', ['start:end:steps']"),
        ("$[?(@", 5, "ge, gt, le, lt, eq, ne, re, and, or, root"),
        ("$[?(@.a==1)", 11, "and, or"),
        ("$[?(@.a==1&&(x", 13, "single_filter"),
    ] {
        let at = format!("at position {position}");
        let error =
            format!("Error occurred {at}, Error {at}: expected one of the following: {expected}");
        assert_eq!(select("1", path), error);
    }
}

#[test]
fn no_text_makes_a_path_panic() {
    let mut random = Rng::with_seed(2);
    let root = parse(r#"{"a":[1,"b",{"a":[]}],"b":{"c":[1,2]}}"#);
    for _ in 0..5000 {
        let mut text = random_path(&mut random).into_bytes();
        let at = random.usize(..text.len());
        let noise = pick(&mut random, &["", "é", "\\", "'", "[", "]", "(", "..", "=~", "-", "@"]);
        text.splice(at..at + random.usize(..2), noise.bytes());
        let path = Path::new(str::from_utf8(&text).unwrap(), Origin::Client);
        let located = path.locate_all(&root).map(|places| places.matches().len());
        assert_eq!(located, path.select(&root).map(|matches| matches.len()));
    }
}

fn deepest_document() -> String {
    format!("{}\"a\"{}", "[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH))
}

#[test]
fn nesting_is_limited_and_fits_the_stack() {
    let check = || {
        let down = "[0]".repeat(MAX_DEPTH - 1);
        let pattern = format!("{}a{}", "(".repeat(15), ")+".repeat(15));
        let nested = |filters, groups| {
            let test = format!("{}@ =~ '{pattern}'{}", "(".repeat(groups), ")".repeat(groups));
            (0..filters).fold(test, |inner, _| format!("${down}[?{inner}]"))
        };
        assert_eq!(select(&deepest_document(), &nested(4, 32)), r#"["a"]"#);
        for path in [nested(5, 0), nested(1, 33), format!("$[?{}@]", "(".repeat(60_000))] {
            assert_eq!(select("1", &path), "ERR the path is nested too deeply");
        }
        assert_eq!(select(&deepest_document(), &"[0]".repeat(20_000)), "[]");
        assert_eq!(select("1", &".a".repeat(40_000)), "ERR the path is longer than 64 KiB");
    };
    // Half of a thread's usual stack.
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn runaway_searches_are_stopped() {
    for path in [
        format!("${}.missing", "[0,0]".repeat(100)),
        format!("${}", "..*".repeat(20)),
        "$..[?$..[?$..[?$..missing]]]".to_owned(),
    ] {
        assert_eq!(select(&deepest_document(), &path), error(TOO_COSTLY), "{path}");
    }
    let large = format!(r#"[["{}"]]"#, "x".repeat(1 << 16));
    let copies = format!("$[{0}0][{0}0]", "0,".repeat(100));
    assert_eq!(select(&large, &copies), error(TOO_COSTLY));
    for pattern in ["a{1000}{1000}".to_owned(), "a".repeat(5000)] {
        assert_eq!(select(r#"["a"]"#, &format!("$[?@ =~ '{pattern}']")), error(TOO_LARGE));
    }
}

#[test]
fn the_budget_grows_with_the_document() {
    let root = array(vec![Json::Null; 600_000]);
    assert_eq!(Path::new("$..*", Origin::Client).select(&root).unwrap().len(), 600_000);
}

#[test]
fn a_replay_has_no_budget() {
    let path = format!("${}.missing", "[0,0]".repeat(19));
    assert_eq!(select(&deepest_document(), &path), error(TOO_COSTLY));
    assert_eq!(select_as(Origin::Replay, &deepest_document(), &path), "[]");
}

/// A copy of `value` with no packed arrays, in which `edit` has replaced or left out each of
/// `matches`.
fn rebuilt(value: &Json, matches: &[Cow<Json>], edit: Option<&Json>) -> Option<Json> {
    if matches.iter().any(|it| std::ptr::eq(&**it, value)) {
        return edit.cloned();
    }
    Some(match value {
        Json::Array(all) => array(all.iter().filter_map(|it| rebuilt(&it, matches, edit))),
        Json::Object(object) => {
            let mut copy = Object::default();
            for (name, child) in object.iter() {
                if let Some(child) = rebuilt(child, matches, edit) {
                    *copy.entry(name.into()) = child;
                }
            }
            Json::Object(Box::new(copy))
        }
        _ => value.clone(),
    })
}

#[test]
fn writes_reach_the_values_that_reads_match() {
    let mut random = Rng::with_seed(3);
    let mut with_nested_matches = 0;
    for _ in 0..3000 {
        let (document, text) = (random_document(&mut random, 4), random_path(&mut random));
        let root = rebuilt(&parse(&document), &[], None).unwrap();
        let path = Path::new(&text, Origin::Client);
        let matches = path.select(&root).unwrap();

        let (mut edited, mut places) = (root.clone(), path.locate_all(&root).unwrap());
        places.keep_outermost();
        for &place in places.matches() {
            places.reach(&mut edited, place).unwrap().edit(|value| *value = Json::Bool(false));
        }
        let expected = rebuilt(&root, &matches, Some(&Json::Bool(false)));
        assert_eq!(Some(edited), expected, "{text} in {document}");
        with_nested_matches += usize::from(places.matches().len() < matches.len());

        // An element that is matched twice takes its neighbour along.
        let outermost = places.matches();
        if (1..outermost.len()).all(|at| !outermost[..at].contains(&outermost[at])) {
            let mut edited = root.clone();
            assert_eq!(path.locate_all(&root).unwrap().remove(&mut edited), outermost.len());
            assert_eq!(Some(edited), rebuilt(&root, &matches, None), "{text} in {document}");
        }
    }
    assert!(with_nested_matches > 50, "{with_nested_matches}");
}

/// How many of `texts` the pattern is found in, or the error.
fn count_matching(texts: &[impl AsRef<str>], pattern: &str) -> Result<usize, String> {
    let texts = texts.iter().map(|text| Json::String(text.as_ref().into()));
    let root = array(texts);
    let path = format!("$[?@ =~ '{pattern}']");
    Path::new(&path, Origin::Client).select(&root).map(|found| found.len()).map_err(error)
}

fn random_text(random: &mut Rng, pieces: &[&str], len: usize) -> String {
    (0..len).map(|_| pick(random, pieces)).collect()
}

#[test]
fn patterns_match_what_the_regex_crate_says() {
    let pieces: Vec<_> = r"a b é . [^a] [a&&b] \d (a|é) (ab|) (?i)É | * + ? {2} *? ^ $ (?m)$ \b \b
        \B (?-u:\b) (?-u:\B) (?-u:\xff) ("
        .split_whitespace()
        .collect();
    let mut random = Rng::with_seed(4);
    for round in 0..1000 {
        let pattern = random_text(&mut random, &pieces, round % 5);
        let reference = regex::Regex::new(&pattern).ok();
        let texts = [0, 1, 2, 3, 4, 6]
            .map(|len| random_text(&mut random, &["a", "b", "é", "1", " ", "\n", "☃"], len));
        let is_match = |text: &&String| reference.as_ref().is_some_and(|it| it.is_match(text));
        let expected = texts.iter().filter(is_match).count();
        assert_eq!(count_matching(&texts, &pattern), Ok(expected), "{pattern} in {texts:?}");
    }
}

#[test]
fn compiling_patterns_counts_as_work() {
    let patterns: Vec<_> = (0..10).map(|n| format!(r#""\\w{{60}}x{n}""#)).collect();
    assert_eq!(select(&format!("[{}]", patterns.join(",")), "$[?@ =~ @]"), error(TOO_COSTLY));
    for class in [r"\p{Any}", r"[\s\S]", r"[\x00-\x{10FFFF}]", "[a[^b]]", "[a[:^digit:]]"] {
        let pattern = format!("(?i){}", class.repeat(200));
        assert_eq!(count_matching(&["a"], &pattern), Err(error(TOO_COSTLY)), "{class}");
    }
}

#[test]
fn matching_patterns_counts_as_work() {
    let text = random_text(&mut Rng::with_seed(5), &["a", "b"], 4096);
    assert_eq!(count_matching(&[&text], "[ab]*a[ab]{3000}c"), Err(error(TOO_COSTLY)));
    // The DFA leaves these texts to the NFA.
    let texts = [format!("é{text}"), format!("é{text}")];
    assert_eq!(count_matching(&texts, r"[ab]*a[ab]{3000}\bc"), Err(error(TOO_COSTLY)));
}

#[test]
fn ordinary_patterns_fit_the_budget_of_small_and_large_documents() {
    let text = "Zoë bought 12 cherries at the café on 2024-05-17, says zoe.b@example.org";
    for (pattern, is_match) in [
        (r"(?i)[\w.+-]{1,64}@[\w-]+\.\p{L}{2,}$", true),
        (r"\d{4}-\d{2}-\d{2}", true),
        (r"(?i)\b(apples|bananas|plums|oranges|lemons)\b", false),
        (r"\b\w+ing\b", false),
        (r"^.{0,200}org$", true),
        (r"\w{60}x", false),
    ] {
        for count in [1, 10_000] {
            let expected = if is_match { count } else { 0 };
            assert_eq!(count_matching(&vec![text; count], pattern), Ok(expected), "{pattern}");
        }
    }
}
