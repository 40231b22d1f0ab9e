//! Starting, watching and stopping the servers under test.

mod lineup;

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

pub(crate) use self::lineup::Lineup;
use crate::os::ThreadClock;
use crate::{os, wire};

const LOG: &str = "log";
/// Lets periodic work, such as the rest of a rehash, release what it will.
const TIME_TO_SETTLE: Duration = Duration::from_millis(500);

struct Program {
    name: &'static str,
    path: PathBuf,
}

impl Program {
    fn start(&self, args: &[OsString]) -> Result<Server> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let dir = TempDir::new()?;
        let log = File::create(dir.path().join(LOG))?;
        let mut command = Command::new(&self.path);
        let process = command
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""])
            .arg("--dir")
            .arg(dir.path())
            .args(args)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let mut server = Server { name: self.name, address, process, command, dir };
        server.wait_until_ready(wire::PATIENCE)?;
        Ok(server)
    }
}

/// A running server, stopped when dropped.
pub(crate) struct Server {
    pub(crate) name: &'static str,
    pub(crate) address: SocketAddr,
    process: Child,
    command: Command,
    dir: TempDir,
}

impl Server {
    fn wait_until_ready(&mut self, patience: Duration) -> Result<()> {
        let started = Instant::now();
        while wire::call(self.address, &["PING"]).is_err() {
            if self.process.try_wait()?.is_some() || started.elapsed() > patience {
                let log = fs::read_to_string(self.dir.path().join(LOG))?;
                bail!("{} did not start:\n{log}", self.name);
            }
            sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    pub(crate) fn info(&self, field: &str) -> Result<String> {
        let text = wire::call(self.address, &["INFO", "replication", "stats"])?;
        Ok(os::field(&text, field).with_context(|| format!("INFO has no {field}"))?.to_owned())
    }

    pub(crate) fn used_memory(&self) -> Result<u64> {
        let text = wire::call(self.address, &["INFO", "memory"])?;
        Ok(os::field(&text, "used_memory").context("INFO has no used_memory")?.parse()?)
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        // Another process's clock lags by up to a scheduler tick until its threads go to sleep.
        sleep(Duration::from_millis(2));
        self.cpu_time_at_rest()
    }

    /// As [`cpu_time`](Self::cpu_time), when it has had no load since that was last called.
    pub(crate) fn cpu_time_at_rest(&self) -> Result<Duration> {
        os::cpu_time(self.process.id())
    }

    /// The clocks of the threads that clients wait for: the main one, and Slotwise's shards.
    pub(crate) fn serving_clocks(&self) -> Result<Vec<ThreadClock>> {
        let pid = self.process.id();
        ThreadClock::all_of(pid, |id, name| id == pid || name.starts_with("shard-"))
    }

    /// Waits until it uses less than a tenth of a core.
    pub(crate) fn wait_until_idle(&self) -> Result<()> {
        const WATCH: Duration = Duration::from_millis(10);
        let started = Instant::now();
        while started.elapsed() < wire::PATIENCE {
            let before = self.cpu_time()?;
            sleep(WATCH);
            if self.cpu_time()? - before < WATCH / 10 {
                return Ok(());
            }
        }
        bail!("the server stays busy without load")
    }

    pub(crate) fn resident_bytes(&self) -> Result<u64> {
        sleep(TIME_TO_SETTLE);
        os::resident_bytes(self.process.id())
    }

    pub(crate) fn peak_resident_bytes(&self) -> Result<u64> {
        os::peak_resident_bytes(self.process.id())
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Its memory together with that of a forked child.
    pub(crate) fn family_bytes(&self) -> Result<u64> {
        os::family_bytes(self.process.id())
    }

    pub(crate) fn settled_family_bytes(&self) -> Result<u64> {
        sleep(TIME_TO_SETTLE);
        self.family_bytes()
    }

    /// Has it exit by itself, without saving.
    pub(crate) fn shut_down(&mut self) -> Result<()> {
        // Only a refusal is answered.
        let answer = wire::call(self.address, &["SHUTDOWN", "NOSAVE", "NOW"]);
        let started = Instant::now();
        while self.process.try_wait()?.is_none() {
            ensure!(started.elapsed() < wire::PATIENCE, "{} stays up: {answer:?}", self.name);
            sleep(Duration::from_millis(5));
        }
        let status = self.process.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    pub(crate) fn stop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Does `work` for all servers at once.
pub(crate) fn on_each<'a>(
    servers: impl IntoIterator<Item = &'a Server>,
    work: impl Fn(&Server) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |server: &'a Server| scope.spawn(move || work(server).context(server.name));
        let threads: Vec<_> = servers.into_iter().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the work does not panic"))
    })
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
