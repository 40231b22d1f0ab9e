//! Users as the configuration's `user` lines and the ACL file declare them.
//!
//! Errors end up in logs, so they quote a rule only if it cannot be a password or part of one.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_config::Settings;

use super::{DEFAULT_NAME, Grammar, RuleError, User, Users};
use crate::{Args, CommandTable};

/// A whole set of users, while it is being read.
struct Draft<'a> {
    grammar: Grammar<'a>,
    users: BTreeMap<Arc<[u8]>, User>,
}

impl<'a> Draft<'a> {
    fn new(settings: &Settings, commands: &'a CommandTable) -> Self {
        Self { grammar: Grammar::new(settings, commands), users: BTreeMap::new() }
    }

    fn declare(&mut self, name: &[u8], rules: Args) -> Result<(), String> {
        User::check_name(name)?;
        if self.users.contains_key(name) {
            return Err(format!("Duplicate user '{}' found", name.escape_ascii()));
        }
        let user = User::new(name, self.grammar.all_channels).with_rules(rules, self.grammar);
        let user = user.map_err(|error| match error {
            RuleError::Unclosed(_) => "Unmatched parenthesis in selector definition".to_owned(),
            RuleError::Invalid(rule, reason) if matches!(rule[0], b'+' | b'-') => {
                format!("Error in applying operation '{}': {reason}", rule.escape_ascii())
            }
            RuleError::Invalid(rule, reason) => {
                let before = rules.iter().filter(|word| !word.is_empty());
                let before = before.take_while(|word| {
                    **word != rule && !(word[0] == b'(' && rule.starts_with(word))
                });
                format!("{reason}, in word {} after the name", before.count() + 1)
            }
        })?;
        self.users.insert(Arc::clone(&user.name), user);
        Ok(())
    }

    /// The users that replace `former`, unless reading them has met `errors`.
    fn finish(self, former: &Users, errors: Vec<String>) -> Result<Users, Vec<String>> {
        if !errors.is_empty() {
            return Err(errors);
        }
        self.replace(former).map_err(|error| vec![error])
    }

    /// The users that replace `former`. Users that remain keep their connections. An undeclared
    /// default user is as the settings have it.
    fn replace(mut self, former: &Users) -> Result<Users, String> {
        let default = User::initial_default(former.configured_password);
        let default = self.users.entry(DEFAULT_NAME.into()).or_insert(default);
        if former.is_password_imposed {
            default.set_only_password(former.configured_password);
        }
        let mut users = former.clone();
        for user in former.iter().filter(|user| !self.users.contains_key(&user.name)) {
            users.remove(&user.name);
        }
        self.users.into_values().try_for_each(|user| users.put(user))?;
        Ok(users)
    }
}

impl Users {
    /// The default user alone, with the password of `requirepass`.
    pub fn initial(settings: &Settings) -> Self {
        let mut users = Self::default();
        if !settings.requirepass.is_empty() {
            users.require_password(&settings.requirepass);
        }
        users
    }

    pub(crate) fn to_file(&self) -> Vec<u8> {
        let lines = self.iter().map(|user| [user.declaration(), b"\n".into()]);
        lines.flatten().flatten().collect()
    }

    /// The users of the configuration's `user` lines, to replace these users, or all that is wrong
    /// with the lines.
    pub fn declared_in(
        &self,
        settings: &Settings,
        commands: &CommandTable,
    ) -> Result<Self, Vec<String>> {
        let (mut draft, mut errors) = (Draft::new(settings, commands), Vec::new());
        if !settings.user_lines.is_empty() && !settings.aclfile.is_empty() {
            errors
                .push("users can be declared in aclfile or in user lines, but not in both".into());
        }
        for words in &settings.user_lines {
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            errors.extend(match words.split_first() {
                Some((name, rules)) => (draft.declare(name, rules).err())
                    .map(|reason| format!("user {}: {reason}", name.escape_ascii())),
                None => Some("a user line has no name".into()),
            });
        }
        draft.finish(self, errors)
    }

    /// The `user` lines that the configuration needs. An ACL file or the password may imply a user.
    pub fn to_user_lines(&self, settings: &Settings) -> Vec<Vec<u8>> {
        let implied = User::initial_default(self.configured_password).declaration();
        let lines = self.iter().map(User::declaration);
        lines.filter(|line| settings.aclfile.is_empty() && *line != implied).collect()
    }

    /// The users of an ACL file, to replace these users, or all that is wrong with the file.
    pub fn in_file(
        &self,
        text: &[u8],
        settings: &Settings,
        commands: &CommandTable,
    ) -> Result<Self, Vec<String>> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut draft = Draft::new(settings, commands);
        let mut errors = Vec::new();
        for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
            // A name may be empty, so runs of spaces do not count as one. Empty rules do nothing.
            let words: Vec<_> = line.trim_ascii().split(|byte| b" \t".contains(byte)).collect();
            let fault = match words[..] {
                // A comment would swallow all that follows it.
                _ if line.trim_ascii().contains(&b'\r') => {
                    " must end with LF or CRLF, not with CR alone".to_owned()
                }
                [[] | [b'#', ..], ..] => continue,
                [keyword, name, ref rules @ ..] if keyword.eq_ignore_ascii_case(b"user") => {
                    match draft.declare(name, rules) {
                        Ok(()) => continue,
                        Err(reason) => format!(": {reason}"),
                    }
                }
                _ => " should start with user keyword followed by the username".to_owned(),
            };
            errors.push(format!("{}:{number}{fault}.", settings.aclfile));
        }
        draft.finish(self, errors)
    }
}

impl<'a> Grammar<'a> {
    pub(crate) fn new(settings: &Settings, commands: &'a CommandTable) -> Self {
        Self { commands, all_channels: settings.new_users_have_all_channels }
    }
}
