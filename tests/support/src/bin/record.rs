//! Fills in transcripts' replies from the Redis named by `REDIS_SERVER`.
//!
//! Arguments are files or folders; with none, all transcripts are recorded. With `--check` first,
//! nothing is written, and any reply that differs from Redis's is a failure.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use slotwise_testing::Server;
use slotwise_testing::transcript::{self, Transcript};

const REDIS_RELEASE: &str = "8.8.";

fn main() -> ExitCode {
    let failures = run().unwrap_or_else(|error| vec![error.to_string()]);
    for failure in &failures {
        eprintln!("{failure}");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}

fn run() -> Result<Vec<String>, Box<dyn Error>> {
    let redis =
        env::var_os("REDIS_SERVER").ok_or("set REDIS_SERVER to Redis 8.8's redis-server")?;
    let redis = Path::new(&redis);
    check_release(redis)?;

    let mut args = env::args_os().skip(1).peekable();
    let only_check = args.next_if(|arg| arg == "--check").is_some();
    let mut roots: Vec<_> = args.map(PathBuf::from).collect();
    if roots.is_empty() {
        roots.push(transcript::folder());
    }

    let mut failures = Vec::new();
    for root in roots {
        for path in transcript::find(&root)? {
            let transcript = Transcript::load(&path)?;
            if only_check {
                failures.extend(transcript::check(&[transcript], redis, &[]));
            } else {
                let (text, unrecorded) = transcript.record(redis);
                fs::write(&path, text)?;
                failures.extend(unrecorded);
            }
        }
    }
    Ok(failures)
}

fn check_release(redis: &Path) -> Result<(), String> {
    let server = Server::start(redis, &[""; 0]).map_err(|error| error.to_string())?;
    match server.client().info("redis_version") {
        Some(version) if version.starts_with(REDIS_RELEASE) => Ok(()),
        _ => Err(format!("{} is not Redis {REDIS_RELEASE}x", redis.display())),
    }
}
