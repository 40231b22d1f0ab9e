//! The dead-letter streams that a call may write to, although its arguments do not name them.

use slotwise_config::{DeadLetterRule, Settings};

use crate::{Args, Command, Server, ShardSet, glob_matches};

/// The first rule that matches `key`, unless some rule has that key as a dead-letter stream.
#[inline]
pub fn dead_letter_rule<'s>(settings: &'s Settings, key: &[u8]) -> Option<&'s DeadLetterRule> {
    let rules = &settings.stream_dead_letters;
    let matches = |rule: &DeadLetterRule, key| glob_matches(rule.pattern.as_bytes(), key);
    let leads_here = |rule: &DeadLetterRule| {
        key.strip_suffix(rule.suffix.as_bytes()).is_some_and(|source| matches(rule, source))
    };
    rules.iter().find(|rule| matches(rule, key)).filter(|_| !rules.iter().any(leads_here))
}

impl Command {
    /// For a command that hands out pending entries again. The calls for which `when` is true also
    /// hold the shards of their keys' dead-letter streams.
    pub const fn redelivers(self, when: fn(Args) -> bool) -> Self {
        Self { redelivers: Some(when), ..self }
    }

    #[inline]
    pub fn dead_letter_shards(&self, server: &Server, settings: &Settings, args: Args) -> ShardSet {
        match self.redelivers {
            Some(when) if !settings.stream_dead_letters.is_empty() && when(args) => {
                self.find_dead_letter_shards(server, settings, args)
            }
            _ => ShardSet::EMPTY,
        }
    }

    #[inline(never)]
    fn find_dead_letter_shards(
        &self,
        server: &Server,
        settings: &Settings,
        args: Args,
    ) -> ShardSet {
        let mut shards = ShardSet::EMPTY;
        self.for_each_key(args, |index| {
            if let Some(rule) = dead_letter_rule(settings, args[index]) {
                let stream = [args[index], rule.suffix.as_bytes()].concat();
                shards |= ShardSet::only(server.shard_of(&stream));
            }
        });
        shards
    }
}
