//! Which programs take part, and on which cores they and the load run.

use std::env;
use std::ffi::OsString;
use std::path;
use std::process::Command;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Program, Server};
use crate::options::Options;
use crate::os;

/// The programs, and the cores to share out between them and the load.
pub(crate) struct Lineup {
    programs: [Program; 3],
    /// Another build of Slotwise, such as an earlier release.
    baseline: Option<Program>,
    slotwise_args: Vec<OsString>,
    cores: Vec<usize>,
    /// How many cores can be busy at once, which a CPU quota may make fewer than there are.
    pub(crate) parallelism: usize,
}

impl Lineup {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let peer = |name, variable| -> Result<Program> {
            let path = env::var_os(variable).or((!options.with_peers).then(OsString::new));
            Ok(Program {
                name,
                path: path.with_context(|| format!("{variable} is not set"))?.into(),
            })
        };
        let path = match &options.server {
            Some(path) => path::absolute(path)?,
            None => env::current_exe()?.with_file_name("slotwise"),
        };
        let baseline = options.baseline.as_ref().map(path::absolute).transpose()?;
        let mut cores = os::allowed_cores()?;
        cores.sort_by_cached_key(|&core| os::first_sibling(core).unwrap_or(core));
        Ok(Lineup {
            programs: [
                Program { name: "Slotwise", path },
                peer("Redis", "REDIS_SERVER")?,
                peer("Valkey", "VALKEY_SERVER")?,
            ],
            baseline: baseline.map(|path| Program { name: "Baseline", path }),
            slotwise_args: options.server_args.clone(),
            cores,
            parallelism: available_parallelism()?.get(),
        })
    }

    pub(crate) fn versions(&self) -> Result<Vec<String>> {
        let version = |Program { name, path }: &Program| {
            let output = Command::new(path).arg("--version").output();
            let output = output.with_context(|| format!("cannot run {}", path.display()))?;
            Ok(format!("{name}: {}", String::from_utf8_lossy(&output.stdout).trim()))
        };
        let is_given = |program: &&Program| !program.path.as_os_str().is_empty();
        self.programs.iter().chain(&self.baseline).filter(is_given).map(version).collect()
    }

    /// Starts Slotwise, Redis and Valkey, in that order, and moves this thread to the load's cores.
    pub(crate) fn start(&self, shards: usize) -> Result<[Server; 3]> {
        self.start_with(shards, &[])
    }

    /// As [`start`](Self::start), with `settings` as arguments for all three.
    pub(crate) fn start_with(&self, shards: usize, settings: &[&str]) -> Result<[Server; 3]> {
        self.start_pinned(shards, settings, &[])
    }

    /// As [`start_with`](Self::start_with), and the peers get an I/O thread for each shard.
    pub(crate) fn start_threaded(&self, shards: usize, settings: &[&str]) -> Result<[Server; 3]> {
        self.start_pinned(shards, settings, &["--io-threads", &shards.to_string()])
    }

    fn start_pinned(&self, shards: usize, common: &[&str], peers: &[&str]) -> Result<[Server; 3]> {
        let (server_cores, load_cores) = share_out(&self.cores, shards);
        os::pin(&server_cores)?;
        let servers = self.start_all(shards, common, peers)?;
        os::pin(&load_cores)?;
        Ok(servers)
    }

    /// Starts a Redis with `settings`, and a Slotwise or another Redis that can become its replica.
    /// That one gets the servers' cores, and the first shares any others with the load.
    pub(crate) fn start_pair(
        &self,
        is_slotwise: bool,
        shards: usize,
        settings: &[&str],
    ) -> Result<(Server, Server)> {
        let [slotwise, redis, _] = &self.programs;
        let (server_cores, load_cores) = share_out(&self.cores, shards);
        os::pin(&server_cores)?;
        let replica = if is_slotwise {
            slotwise.start(&self.slotwise_args(shards, &[]))?
        } else {
            redis.start(&[])?
        };
        os::pin(&load_cores)?;
        Ok((redis.start(&owned(settings))?, replica))
    }

    /// As [`start`](Self::start), but the servers and this thread all share one core.
    pub(crate) fn start_on_one_core(&self, shards: usize) -> Result<[Server; 3]> {
        os::pin(&self.cores[..1])?;
        self.start_all(shards, &[], &[])
    }

    /// As [`start`](Self::start), without the peers.
    pub(crate) fn start_slotwise(&self, shards: usize, settings: &[&str]) -> Result<Server> {
        self.start_one(&self.programs[0], shards, &self.slotwise_args(shards, &owned(settings)))
    }

    /// Starts Slotwise, then the peers if they are wanted, then the baseline if there is one.
    pub(crate) fn start_contestants(
        &self,
        shards: usize,
        with_peers: bool,
        settings: &[&str],
    ) -> Result<Vec<Server>> {
        let mut servers = if with_peers {
            self.start_with(shards, settings)?.into()
        } else {
            vec![self.start_slotwise(shards, settings)?]
        };
        if let Some(baseline) = &self.baseline {
            let args = self.slotwise_args(shards, &owned(settings));
            servers.push(self.start_one(baseline, shards, &args)?);
        }
        Ok(servers)
    }

    /// Starts Redis alone, on the cores that Slotwise would get for `shards`.
    pub(crate) fn start_redis(&self, shards: usize, settings: &[&str]) -> Result<Server> {
        self.start_one(&self.programs[1], shards, &owned(settings))
    }

    fn start_one(&self, program: &Program, shards: usize, args: &[OsString]) -> Result<Server> {
        let (server_cores, load_cores) = share_out(&self.cores, shards);
        os::pin(&server_cores)?;
        let server = program.start(args)?;
        os::pin(&load_cores)?;
        Ok(server)
    }

    fn start_all(&self, shards: usize, common: &[&str], peers: &[&str]) -> Result<[Server; 3]> {
        let settings: Vec<OsString> = common.iter().chain(peers).map(OsString::from).collect();
        let args = self.slotwise_args(shards, &settings[..common.len()]);
        let [slotwise, redis, valkey] = &self.programs;
        Ok([slotwise.start(&args)?, redis.start(&settings)?, valkey.start(&settings)?])
    }

    fn slotwise_args(&self, shards: usize, settings: &[OsString]) -> Vec<OsString> {
        [&["--shards".into(), shards.to_string().into()], settings, &self.slotwise_args].concat()
    }

    /// Starts a stopped server in its old folder, and returns how long it took to answer.
    pub(crate) fn start_again(
        &self,
        server: &mut Server,
        shards: usize,
        patience: Duration,
    ) -> Result<Duration> {
        let (server_cores, load_cores) = share_out(&self.cores, shards);
        os::pin(&server_cores)?;
        let started = Instant::now();
        server.process = server.command.spawn()?;
        os::pin(&load_cores)?;
        server.wait_until_ready(patience)?;
        Ok(started.elapsed())
    }
}

fn owned(args: &[&str]) -> Vec<OsString> {
    args.iter().map(OsString::from).collect()
}

/// The servers' cores and the load's, from a list in which a physical core's threads are adjacent.
/// Nothing is pinned unless the load can have a core to itself.
fn share_out(cores: &[usize], shards: usize) -> (Vec<usize>, Vec<usize>) {
    if shards >= cores.len() {
        return (cores.to_vec(), cores.to_vec());
    }
    let (servers, load) = cores.split_at(shards.max(cores.len() / 2));
    // Linux mostly numbers one thread of every physical core before any second thread.
    let mut servers = servers.to_vec();
    servers.sort_unstable();
    servers.truncate(shards);
    (servers, load.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_gets_its_own_core_if_one_is_spare() {
        assert_eq!(share_out(&[2, 3], 1), (vec![2], vec![3]));
        assert_eq!(share_out(&[0, 1, 2, 3], 3), (vec![0, 1, 2], vec![3]));
        assert_eq!(share_out(&[0, 1], 2), (vec![0, 1], vec![0, 1]));
    }

    #[test]
    fn the_load_shares_no_physical_core_with_the_servers() {
        let cores = [0, 4, 1, 5, 2, 6, 3, 7];
        assert_eq!(share_out(&cores, 2), (vec![0, 1], vec![2, 6, 3, 7]));
        assert_eq!(share_out(&cores, 4), (vec![0, 1, 4, 5], vec![2, 6, 3, 7]));
    }
}
