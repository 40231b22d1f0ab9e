//! Reply transcripts: conversations with Redis, replayed against Slotwise.
//!
//! tests/README.md describes the notation. Checking and recording are one walk over a case, in
//! `play`; they differ only in what happens when a reply is not the one written down.

mod parse;
mod pattern;
mod play;
mod scanner;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, io, thread};

use pattern::Pattern;
use play::Mode;

use crate::Server;

/// Cases mostly wait for their server, so more of them run at once than there are cores.
const CASES_AT_ONCE: usize = 4;

pub struct Transcript {
    path: PathBuf,
    text: String,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    line: usize,
    server_args: Vec<String>,
    steps: Vec<Step>,
}

struct Step {
    line: usize,
    client: u32,
    action: Action,
}

enum Action {
    /// Writes the bytes, and reads one reply.
    Call(Vec<u8>, Expected),
    /// Repeats a call until its reply matches.
    Eventually(Vec<u8>, Expected),
    Send(Vec<u8>),
    Read(Expected),
    Silent(Duration),
    Sleep(Duration),
    Close,
    Closed,
}

struct Expected {
    /// `None` until the reply is recorded.
    pattern: Option<Pattern>,
    /// The lines of the file that hold the reply, in bytes.
    span: Range<usize>,
}

/// The transcripts at or under `path`, in order of name.
pub fn find(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        found.extend(find(&entry?.path())?);
    }
    found.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    found.sort();
    Ok(found)
}

/// The folder of the project's transcripts.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("transcripts")
}

/// Plays every case on a fresh `program` started with `args`, and describes each one that fails.
pub fn check(transcripts: &[Transcript], program: &Path, args: &[&str]) -> Vec<String> {
    let cases = transcripts
        .iter()
        .flat_map(|transcript| transcript.cases.iter().map(move |case| (transcript, case)));
    let outcomes = in_parallel(cases, |(transcript, case)| {
        play::play(transcript, case, program, args, Mode::Check).err()
    });
    let mut failures: Vec<_> = outcomes.into_iter().flatten().collect();
    failures.sort();
    failures
}

impl Transcript {
    pub fn load(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let mut text = fs::read_to_string(path).map_err(|error| format!("{name}: {error}"))?;
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let cases = parse::cases(&text).map_err(|error| format!("{name}:{error}"))?;
        let path = path.to_owned();
        Ok(Self { path, text, cases })
    }

    /// Plays the case with this name on a server that already runs, and panics if it fails.
    #[track_caller]
    pub fn assert_case(&self, name: &str, server: &Server) {
        let case = self.cases.iter().find(|case| case.name == name);
        let case = case.expect("the transcript has this case");
        if let Err(failure) = play::play_on(self, case, server, Mode::Check) {
            panic!("{failure}");
        }
    }

    /// The transcript's text with the replies that `redis` gives, and the cases that could not be
    /// recorded, which are left as they were.
    pub fn record(&self, redis: &Path) -> (String, Vec<String>) {
        let (mut edits, mut failures) = (Vec::new(), Vec::new());
        for outcome in
            in_parallel(self.cases.iter(), |case| play::play(self, case, redis, &[], Mode::Record))
        {
            match outcome {
                Ok(case_edits) => edits.extend(case_edits),
                Err(failure) => failures.push(failure),
            }
        }
        edits.sort_by_key(|edit| edit.span.start);
        let mut text = self.text.clone();
        for edit in edits.into_iter().rev() {
            text.replace_range(edit.span, &edit.text);
        }
        (text, failures)
    }
}

/// The results of `work` on all `jobs`, in no particular order.
fn in_parallel<J, R: Send>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().expect("taking a job does not panic").next();
    let worker = || std::iter::from_fn(next).map(&work).collect::<Vec<_>>();
    thread::scope(|scope| {
        let workers = [(); CASES_AT_ONCE].map(|()| scope.spawn(worker));
        let results = workers.map(|worker| worker.join().expect("a case does not panic"));
        results.into_iter().flatten().collect()
    })
}
