//! The modules that `loadmodule` and MODULE LOAD name.

pub(crate) mod built_in;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use built_in::Library;
#[cfg(feature = "capi")]
use slotwise_capi::load as open_c_module;
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{Args, Context};

use crate::problems::Problems;

#[cfg(not(feature = "capi"))]
fn open_c_module(_: &mut Context, _: Args) -> Result<(), String> {
    Err("this build lacks the Cargo feature `capi`".into())
}

/// Loads the modules in C. This must come before the data is loaded, which may have their types.
pub(crate) fn load(shards: &Arc<Shards>, problems: &mut Problems) {
    #[cfg(feature = "capi")]
    slotwise_capi::serve(shards);
    for words in shards.server().settings().loadmodule.clone() {
        problems.note(shards.run_global(move |ctx| {
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            let quoted = words[0].escape_ascii();
            open_c_module(ctx, &words).map_err(|why| anyhow!("cannot load module {quoted}: {why}"))
        }));
    }
}

/// Loads a module while the server runs. `words` are those that follow MODULE LOADEX.
pub(crate) fn open(ctx: &mut Context, words: Args) -> Result<(), String> {
    let outcome = Request::parse(words).and_then(|request| request.carry_out(ctx));
    outcome.map_err(|error| format!("{error:#}"))
}

struct Request<'a> {
    /// The library's path, and then the module's arguments.
    words: Vec<&'a [u8]>,
    /// The name and value of each CONFIG clause.
    settings: Vec<[&'a [u8]; 2]>,
}

impl<'a> Request<'a> {
    fn parse(words: Args<'a>) -> Result<Self> {
        let (path, mut rest) = words.split_at(1);
        let mut settings = Vec::new();
        loop {
            match rest {
                [clause, name, value, later @ ..] if clause.eq_ignore_ascii_case(b"CONFIG") => {
                    settings.push([*name, *value]);
                    rest = later;
                }
                [clause, args @ ..] if clause.eq_ignore_ascii_case(b"ARGS") => {
                    return Ok(Self { words: [path, args].concat(), settings });
                }
                [] => return Ok(Self { words: path.into(), settings }),
                _ => bail!("expected CONFIG with a name and a value, or ARGS"),
            }
        }
    }

    fn carry_out(&self, ctx: &mut Context) -> Result<()> {
        ensure!(
            !(ctx.server().has_module(b"search") && is_redisearch_1(self.words[0], ctx.settings())),
            "RediSearch 1 can take the place of the built-in search only at the start, by `loadmodule`"
        );
        let Some(library) = Library::at(self.words[0], ctx.settings()) else {
            ensure!(self.settings.is_empty(), "a module in C cannot have settings");
            return open_c_module(ctx, &self.words).map_err(|reason| anyhow!(reason));
        };
        let mut settings = ctx.settings().clone();
        ensure!(!library.is_loaded(&settings), "the module is already loaded");
        let words = self.words.iter().map(|word| word.to_vec()).collect();
        library.load(&mut settings, words, |_| true)?;
        for [name, value] in &self.settings {
            library.configure(&mut settings, name, value)?;
        }
        ctx.global().change_module_settings(settings);
        Ok(())
    }
}

/// Whether the file is a build of RediSearch 1. Unlike later ones, which have the same file name,
/// it keeps its indexes in keys, so nothing can stand in for it.
pub(crate) fn is_redisearch_1(path: &[u8], settings: &Settings) -> bool {
    /// Several times the size of such a build with its symbols.
    const MAX_SIZE: u64 = 64 << 20;
    let path = Path::new(&settings.dir).join(as_path(path));
    path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SIZE)
        && fs::read(path).is_ok_and(|library| {
            let has = |text: &str| memchr::memmem::find(&library, text.as_bytes()).is_some();
            has("ft_index0") && !has("DROPINDEX")
        })
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
