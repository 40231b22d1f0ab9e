//! The libraries of Redis 8 that built-in modules stand in for. Loading one runs none of its code: it only
//! turns the module's arguments into settings.

use anyhow::{Context, Result, anyhow, ensure};
use slotwise_config::search::option_value;
use slotwise_config::{Setting, Settings};

pub(crate) struct Library {
    /// The module's name in MODULE LIST.
    module: &'static str,
    /// The file's names, in Redis's packages and in a build from source.
    files: &'static [&'static str],
    /// What the names of the module's settings start with.
    prefixes: &'static [&'static str],
    /// The arguments that stand for settings. Each is followed by a value, and has this name or the
    /// setting's. Of two for one setting, the later one here wins.
    arguments: &'static [(&'static str, &'static str)],
    /// Whether the module refuses other arguments, or passes over them.
    is_strict: bool,
}

static LIBRARIES: &[Library] = &[
    #[cfg(feature = "json")]
    Library {
        module: "ReJSON",
        files: &["rejson.so", "librejson.so"],
        prefixes: &[],
        arguments: &[],
        is_strict: false,
    },
    #[cfg(feature = "probabilistic")]
    Library {
        module: "bf",
        files: &["redisbloom.so", "rebloom.so"],
        prefixes: &["bf-", "cf-"],
        arguments: &[
            ("ERROR_RATE", "bf-error-rate"),
            ("INITIAL_SIZE", "bf-initial-size"),
            ("CF_MAX_EXPANSIONS", "cf-max-expansions"),
        ],
        is_strict: true,
    },
    #[cfg(feature = "search")]
    Library {
        module: "search",
        files: &["redisearch.so"],
        prefixes: &["search-"],
        arguments: slotwise_config::search::OPTIONS,
        is_strict: false,
    },
    #[cfg(feature = "timeseries")]
    Library {
        module: "timeseries",
        files: &["redistimeseries.so"],
        prefixes: &["ts-"],
        arguments: &[
            ("COMPACTION_POLICY", "ts-compaction-policy"),
            ("RETENTION_POLICY", "ts-retention-policy"),
            ("CHUNK_SIZE_BYTES", "ts-chunk-size-bytes"),
            ("DUPLICATE_POLICY", "ts-duplicate-policy"),
            ("CHUNK_TYPE", "ts-encoding"),
            ("ENCODING", "ts-encoding"),
            ("IGNORE_MAX_TIME_DIFF", "ts-ignore-max-time-diff"),
            ("IGNORE_MAX_VAL_DIFF", "ts-ignore-max-val-diff"),
            ("NUM_THREADS", "ts-num-threads"),
            ("LIBMR_PROTOCOL", "ts-libmr-protocol"),
        ],
        is_strict: false,
    },
];

impl Library {
    /// The library that a path names, whether or not there is such a file.
    pub(crate) fn at(path: &[u8], settings: &Settings) -> Option<&'static Self> {
        let is_named = |file: &&str| super::as_path(path).ends_with(file);
        let library = LIBRARIES.iter().find(|library| library.files.iter().any(is_named))?;
        (library.module != "search" || !super::is_redisearch_1(path, settings)).then_some(library)
    }

    pub(super) fn is_loaded(&self, settings: &Settings) -> bool {
        settings.built_in_modules.contains_key(self.module)
    }

    /// `words` are the path and the arguments. These change only the settings that `may_change`.
    pub(crate) fn load(
        &self,
        settings: &mut Settings,
        words: Vec<Vec<u8>>,
        may_change: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let args = &words[1..];
        if self.is_strict && args != [b""] {
            self.refuse_unknown(args)?;
        }
        for argument @ &(name, setting) in self.arguments {
            let mut places = (0..args.len()).filter(|&at| is_named(argument, &args[at]));
            // A strict module reads its arguments in order, and the others search for each.
            let place = if self.is_strict { places.next_back() } else { places.next() };
            if let Some(at) = place {
                let value = args.get(at + 1).with_context(|| format!("{name} needs a value"))?;
                let target =
                    if may_change(setting) { &mut *settings } else { &mut settings.clone() };
                target.set(setting, option_value(setting, value)).context(name)?;
            }
        }
        settings.built_in_modules.insert(self.module, words);
        Ok(())
    }

    fn refuse_unknown(&self, args: &[Vec<u8>]) -> Result<()> {
        let is_known = |word| self.arguments.iter().any(|argument| is_named(argument, word));
        ensure!(
            args.iter().step_by(2).all(|word| is_known(word)),
            "the module's arguments are {}, each with a value",
            self.arguments.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }

    /// Applies a CONFIG clause of MODULE LOADEX.
    pub(super) fn configure(
        &self,
        settings: &mut Settings,
        name: &[u8],
        value: &[u8],
    ) -> Result<()> {
        let is_own = |name: &&str| self.prefixes.iter().any(|prefix| name.starts_with(prefix));
        let name = (Setting::named(name).map(Setting::name).filter(is_own))
            .ok_or_else(|| anyhow!("the module has no setting \"{}\"", name.escape_ascii()))?;
        settings.set(name, value).context(name)
    }
}

fn is_named(&(name, setting): &(&str, &str), word: &[u8]) -> bool {
    [name, setting].iter().any(|known| known.as_bytes().eq_ignore_ascii_case(word))
}
