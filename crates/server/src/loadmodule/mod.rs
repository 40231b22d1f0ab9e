//! The modules that `loadmodule` and MODULE LOAD name.

pub(crate) mod built_in;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use built_in::Library;
#[cfg(feature = "capi")]
use slotwise_capi::load as open_c_module;
use slotwise_dispatch::Shards;
use slotwise_engine::{Args, Context};

use crate::problems::Problems;

/// Redis's own configuration files name this library, and so do many that derive from them.
const SEARCH_LIBRARY: &str = "redisearch.so";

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
            let (path, quoted) = (as_path(words[0]), words[0].escape_ascii());
            match open_c_module(ctx, &words) {
                Err(_) if path.ends_with(SEARCH_LIBRARY) && !path.exists() => {
                    tracing::warn!(path = %quoted, "Starting without search, whose library is missing");
                    Ok(())
                }
                outcome => outcome.map_err(|why| anyhow!("cannot load module {quoted}: {why}")),
            }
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
        let Some(library) = Library::at(self.words[0]) else {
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

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
