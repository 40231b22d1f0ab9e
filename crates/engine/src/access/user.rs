//! One user, and the rules that concern it as a whole.

use std::sync::Arc;

use slotwise_resp::split_words;

use super::password::Digest;
use super::{DEFAULT_NAME, Selector};
use crate::{Args, CommandTable, keyword};

pub(super) const SYNTAX: &str = "Syntax error";
const BAD_HASH: &str = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";
const NO_SUCH_PASSWORD: &str = "The password you are trying to remove from the user does not exist";

/// What the meaning of a rule depends on.
#[derive(Clone, Copy)]
pub(crate) struct Grammar<'a> {
    pub(crate) commands: &'a CommandTable,
    /// Whether a new selector has every channel.
    pub(crate) all_channels: bool,
}

pub(crate) enum RuleError {
    /// A selector has no closing parenthesis. Holds the word that opens the selector.
    Unclosed(Vec<u8>),
    /// Holds the rule, which may contain a password, and the reason.
    Invalid(Vec<u8>, &'static str),
}

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: Arc<[u8]>,
    pub(super) serial: u64,
    pub(super) is_enabled: bool,
    pub(crate) needs_no_password: bool,
    /// `skip-sanitize-payload`, which is only remembered: RESTORE checks every payload in full.
    skips_sanitizing: bool,
    pub(crate) passwords: Vec<Digest>,
    /// The user's own permissions, and then those given in parentheses.
    pub(crate) selectors: Vec<Selector>,
}

/// Rules are saved with spaces between them, so none may hold one.
pub(super) fn is_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| b"\0\t\n\x0b\x0c\r ".contains(byte))
}

impl User {
    pub(crate) fn check_name(name: &[u8]) -> Result<(), &'static str> {
        let reason = "Usernames can't contain spaces or null characters";
        is_word(name).then_some(()).ok_or(reason)
    }

    /// A user who can neither log in nor run anything.
    pub(crate) fn new(name: &[u8], all_channels: bool) -> Self {
        Self {
            name: name.into(),
            serial: 0,
            is_enabled: false,
            needs_no_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            selectors: vec![Selector::new(all_channels)],
        }
    }

    pub(super) fn initial_default(password: Option<Digest>) -> Self {
        let mut user = Self {
            is_enabled: true,
            selectors: vec![Selector::unrestricted()],
            ..Self::new(DEFAULT_NAME, true)
        };
        user.set_only_password(password);
        user
    }

    pub(super) fn set_only_password(&mut self, password: Option<Digest>) {
        self.needs_no_password = password.is_none();
        self.passwords = Vec::from_iter(password);
    }

    pub(super) fn is_unrestricted(&self) -> bool {
        self.selectors[0].is_unrestricted()
    }

    pub(super) fn accepts(&self, password: Digest) -> bool {
        self.is_enabled & (self.needs_no_password | password.is_among(&self.passwords))
    }

    pub(crate) fn with_rules(mut self, words: Args, grammar: Grammar) -> Result<Self, RuleError> {
        for rule in join_selectors(words)? {
            if let Err(reason) = self.apply(&rule, grammar) {
                return Err(RuleError::Invalid(rule, reason));
            }
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], grammar: Grammar) -> Result<(), &'static str> {
        let hash = |text| Digest::from_hex(text).ok_or(BAD_HASH);
        match (&*keyword(rule), rule) {
            (_, []) => {}
            (b"ON", _) => self.is_enabled = true,
            (b"OFF", _) => self.is_enabled = false,
            (b"SANITIZE-PAYLOAD", _) => self.skips_sanitizing = false,
            (b"SKIP-SANITIZE-PAYLOAD", _) => self.skips_sanitizing = true,
            (b"NOPASS", _) => self.set_only_password(None),
            (b"RESETPASS", _) => (self.needs_no_password, self.passwords) = (false, Vec::new()),
            (b"CLEARSELECTORS", _) => self.selectors.truncate(1),
            (b"RESET", _) => *self = Self::new(&self.name, grammar.all_channels),
            (_, [b'>', password @ ..]) => self.add_password(Digest::of(password)),
            (_, [b'#', text @ ..]) => self.add_password(hash(text)?),
            (_, [b'<', password @ ..]) => self.remove_password(Digest::of(password))?,
            (_, [b'!', text @ ..]) => self.remove_password(hash(text)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(grammar.all_channels);
                for rule in split_words(rules).ok_or(SYNTAX)? {
                    selector.apply(&rule, grammar.commands)?;
                }
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule, grammar.commands)?,
        }
        Ok(())
    }

    fn add_password(&mut self, password: Digest) {
        self.needs_no_password = false;
        if !self.passwords.contains(&password) {
            self.passwords.push(password);
        }
    }

    fn remove_password(&mut self, password: Digest) -> Result<(), &'static str> {
        let index = self.passwords.iter().position(|&known| known == password);
        self.passwords.remove(index.ok_or(NO_SUCH_PASSWORD)?);
        Ok(())
    }

    pub(crate) fn flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.is_enabled, "on"),
            (!self.is_enabled, "off"),
            (self.needs_no_password, "nopass"),
            (self.skips_sanitizing, "skip-sanitize-payload"),
            (!self.skips_sanitizing, "sanitize-payload"),
        ];
        let held = flags.into_iter().filter(|(is_held, _)| *is_held);
        held.map(|(_, flag)| flag).collect()
    }

    /// The line that declares this user.
    pub(crate) fn declaration(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.passwords.iter().map(|hash| format!("#{hash}").into()));
        words.push(self.selectors[0].describe());
        let others = self.selectors[1..].iter();
        words.extend(others.map(|selector| [b"(", &*selector.describe(), b")"].concat()));
        words.join(&b' ')
    }
}

/// Makes one rule of each selector that is spread over several words.
fn join_selectors(mut words: Args) -> Result<Vec<Vec<u8>>, RuleError> {
    let mut rules = Vec::new();
    while let [first, ..] = words {
        let ends_rule = |word: &&[u8]| !first.starts_with(b"(") || word.ends_with(b")");
        let last = words.iter().position(ends_rule);
        let last = last.ok_or_else(|| RuleError::Unclosed(first.to_vec()))?;
        rules.push(words[..=last].join(&b' '));
        words = &words[last + 1..];
    }
    Ok(rules)
}
