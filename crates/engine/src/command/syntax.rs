//! Reads a command's syntax line into the tree of arguments that COMMAND DOCS shows.
//!
//! A word with no lower-case letter is literal, and any other stands for a value. `[..]` is
//! optional, `<..>` only groups, and both hold alternatives separated by `|`. A closing `...`
//! repeats its bracket, so that `a b [a b ...]` is one or more pairs.

use std::iter::Peekable;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Argument {
    pub(crate) kind: Kind,
    /// The literal word that comes first.
    pub(crate) token: Option<&'static str>,
    pub(crate) optional: bool,
    pub(crate) multiple: bool,
    /// The token is part of each repetition.
    pub(crate) multiple_token: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Kind {
    /// Nothing but the token.
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

/// `None` if the line is malformed.
pub(crate) fn parse(syntax: &'static str) -> Option<Vec<Argument>> {
    let mut words = words(syntax).peekable();
    let arguments = sequence(&mut words)?;
    words.next().is_none().then(|| attach_tokens(arguments))
}

/// Each bracket counts as a word.
fn words(syntax: &'static str) -> impl Iterator<Item = &'static str> {
    syntax
        .split_whitespace()
        .flat_map(|word| word.split_inclusive(['[', '<']))
        .flat_map(|word| {
            let bare = word.trim_end_matches([']', '>']);
            std::iter::once(bare).chain(word[bare.len()..].split_inclusive([']', '>']))
        })
        .filter(|word| !word.is_empty())
}

/// Reads up to the end of an alternative. Tokens are still arguments of their own.
fn sequence(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> Option<Vec<Argument>> {
    let mut arguments = Vec::new();
    while let Some(word) = words.next_if(|word| !matches!(*word, "]" | ">" | "|" | "...")) {
        let closer = match word {
            "[" => "]",
            "<" => ">",
            _ => {
                arguments.push(Argument::word(word));
                continue;
            }
        };
        let mut choices = vec![sequence(words)?];
        while words.next_if_eq(&"|").is_some() {
            choices.push(sequence(words)?);
        }
        let repeats = words.next_if_eq(&"...").is_some();
        if words.next()? != closer || choices.iter().any(Vec::is_empty) {
            return None;
        }

        let mut optional = word == "[";
        let mut group = match <[_; 1]>::try_from(choices) {
            Ok([only]) => {
                if repeats && arguments.ends_with(&only) {
                    arguments.truncate(arguments.len() - only.len());
                    optional = false;
                }
                Argument::group(only)
            }
            Err(choices) => {
                Argument::new(Kind::OneOf(choices.into_iter().map(Argument::group).collect()))
            }
        };
        group.optional |= optional;
        group.multiple |= repeats;
        group.multiple_token |= repeats && group.token.is_some();
        arguments.push(group);
    }
    Some(arguments)
}

/// Makes each literal word the token of the value or choice that must follow it.
fn attach_tokens(arguments: Vec<Argument>) -> Vec<Argument> {
    let mut attached: Vec<Argument> = Vec::new();
    for mut argument in arguments {
        if argument.token.is_none() && !argument.optional {
            let literal = attached.pop_if(|last| last.kind == Kind::Token && !last.optional);
            argument.token = literal.and_then(|literal| literal.token);
        }
        attached.push(argument);
    }
    attached
}

impl Argument {
    fn new(kind: Kind) -> Self {
        Self { kind, token: None, optional: false, multiple: false, multiple_token: false }
    }

    fn word(word: &'static str) -> Self {
        if word.contains(char::is_lowercase) {
            return Self::new(Kind::Value(word));
        }
        Self { token: Some(word), ..Self::new(Kind::Token) }
    }

    /// A sequence as one argument.
    fn group(arguments: Vec<Self>) -> Self {
        match <[_; 1]>::try_from(attach_tokens(arguments)) {
            Ok([only]) => only,
            Err(mut arguments) => {
                let first = &mut arguments[0];
                let leads = first.kind != Kind::Token && !first.optional && !first.multiple;
                Self { token: first.token.take_if(|_| leads), ..Self::new(Kind::Block(arguments)) }
            }
        }
    }

    pub(crate) fn children(&self) -> &[Self] {
        match &self.kind {
            Kind::OneOf(children) | Kind::Block(children) => children,
            Kind::Token | Kind::Value(_) => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `TOKEN:value`, with `?` for optional, `+` for multiple and `!` for a repeated token.
    fn outline(arguments: &[Argument], separator: &str) -> String {
        let each = arguments.iter().map(|argument| {
            let body = match &argument.kind {
                Kind::Token => String::new(),
                Kind::Value(name) => name.to_string(),
                Kind::OneOf(choices) => format!("({})", outline(choices, "|")),
                Kind::Block(parts) => format!("({})", outline(parts, " ")),
            };
            let mark = |set, mark| if set { mark } else { "" };
            [
                argument.token.unwrap_or_default(),
                mark(argument.token.is_some(), ":"),
                &body,
                mark(argument.optional, "?"),
                mark(argument.multiple, "+"),
                mark(argument.multiple_token, "!"),
            ]
            .concat()
        });
        each.collect::<Vec<_>>().join(separator)
    }

    #[test]
    fn brackets_and_dots_become_a_tree() {
        for (syntax, tree) in [
            ("", ""),
            ("key [key ...] timeout", "key+ timeout"),
            ("key [element ...]", "key element?+"),
            ("[key [key ...]]", "key?+"),
            ("key a b [a b ...]", "key (a b)+"),
            ("[NX | EX seconds] <* | id>", "(NX:|EX:seconds)? (*:|id)"),
            ("[LIMIT offset count]", "LIMIT:(offset count)?"),
            ("[FULL [COUNT count]]", "(FULL: COUNT:count?)?"),
            ("[REPLACE] code", "REPLACE:? code"),
            ("[WEIGHTS w [w ...]]", "WEIGHTS:w?+"),
            ("[GET p [GET p ...]]", "GET:p?+!"),
            ("[AGGREGATE <SUM | MIN>]", "AGGREGATE:(SUM:|MIN:)?"),
            ("[GET a | SET a b ...]", "(GET:a|SET:(a b))?+"),
        ] {
            assert_eq!(outline(&parse(syntax).unwrap(), " "), tree);
        }
    }

    #[test]
    fn malformed_lines_are_refused() {
        for syntax in ["[a", "a]", "[a>", "a | b", "a ...", "[]", "<a |>"] {
            assert_eq!(parse(syntax), None, "{syntax}");
        }
    }
}
