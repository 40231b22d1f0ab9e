//! What only the operating system can tell or do. Measuring needs Linux; elsewhere the package
//! still builds, and can drive a server.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
pub use platform::{allowed_cores, cpu_time, pin};

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::time::Duration;

    use anyhow::Result;
    use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    use nix::time::clock_getcpuclockid;
    use nix::unistd::Pid;

    pub fn allowed_cores() -> Result<Vec<usize>> {
        let set = sched_getaffinity(Pid::this())?;
        Ok((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect())
    }

    /// Confines the main thread, and the processes that it starts from now on, to `cores`.
    pub fn pin(cores: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cores.iter().try_for_each(|&core| set.set(core))?;
        Ok(sched_setaffinity(Pid::this(), &set)?)
    }

    /// User and system time of all the process's threads.
    pub fn cpu_time(pid: u32) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
    }

    pub(super) fn uncache(file: &File) -> Result<()> {
        file.sync_data()?;
        Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use anyhow::{Result, bail};

    const UNSUPPORTED: &str = "measuring needs Linux";

    pub fn allowed_cores() -> Result<Vec<usize>> {
        bail!(UNSUPPORTED)
    }

    pub fn pin(_cores: &[usize]) -> Result<()> {
        bail!(UNSUPPORTED)
    }

    pub(super) fn uncache(_file: &std::fs::File) -> Result<()> {
        bail!(UNSUPPORTED)
    }

    pub fn cpu_time(_pid: u32) -> Result<std::time::Duration> {
        bail!(UNSUPPORTED)
    }
}

/// The CPU time of one thread of another process. It lags while the thread is on a core.
pub struct ThreadClock(File);

impl ThreadClock {
    /// The clocks of the threads for whose ID and name `wanted` holds.
    pub fn all_of(pid: u32, wanted: impl Fn(u32, &str) -> bool) -> Result<Vec<Self>> {
        let mut clocks = Vec::new();
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?;
            let id = thread.file_name().to_string_lossy().parse()?;
            if wanted(id, &fs::read_to_string(thread.path().join("comm"))?) {
                clocks.push(Self(File::open(thread.path().join("schedstat"))?));
            }
        }
        Ok(clocks)
    }

    pub fn read(&self) -> Result<Duration> {
        let mut line = [0; 80];
        let len = self.0.read_at(&mut line, 0)?;
        let (nanos, _) = str::from_utf8(&line[..len])?.split_once(' ').context("bad schedstat")?;
        Ok(Duration::from_nanos(nanos.parse()?))
    }
}

/// The allowed cores, with one hardware thread of every physical core before any second thread.
pub fn cores_apart() -> Result<Vec<usize>> {
    let mut cores = allowed_cores()?;
    cores.sort_by_cached_key(|&core| first_sibling(core).is_some_and(|first| first != core));
    Ok(cores)
}

/// The lowest number among the hardware threads of `core`'s physical core, if the system tells.
pub fn first_sibling(core: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list");
    fs::read_to_string(path).ok()?.split([',', '-', '\n']).next()?.parse().ok()
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    // This file is counted from the page tables; the figure in `status` is a batched estimate.
    kilobytes(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?, "Rss").map(|kb| kb * 1024)
}

pub fn peak_resident_bytes(pid: u32) -> Result<u64> {
    kilobytes(&fs::read_to_string(format!("/proc/{pid}/status"))?, "VmHWM").map(|kb| kb * 1024)
}

/// Has the next reads of the files under `path` go to the disk. Returns the files' size.
pub fn drop_from_page_cache(path: &Path) -> Result<u64> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| drop_from_page_cache(&entry?.path())).sum();
    }
    let file = File::open(path)?;
    platform::uncache(&file)?;
    Ok(file.metadata()?.len())
}

/// The memory of a process and its children, with each shared page counted once.
pub fn family_bytes(pid: u32) -> Result<u64> {
    let share =
        |pid: &str| kilobytes(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?, "Pss");
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    let own = share(&pid.to_string())?;
    // A child may have ended since it was listed.
    let others: u64 = children.split_whitespace().flat_map(share).sum();
    Ok((own + others) * 1024)
}

pub fn hardware() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&cpuinfo, "model name").unwrap_or(std::env::consts::ARCH);
    let cores = allowed_cores()?.len();
    let memory = kilobytes(&fs::read_to_string("/proc/meminfo")?, "MemTotal")? >> 20;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{model}, {cores} cores, {memory} GiB, Linux {}", kernel.trim()))
}

pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

fn kilobytes(text: &str, name: &str) -> Result<u64> {
    let value = field(text, name).with_context(|| format!("no {name} in /proc"))?;
    Ok(value.trim_end_matches(" kB").parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_match_by_their_whole_name() {
        let text = "RssAnon:\t 7 kB\nRss:   1234 kB\nmodel name\t: A: B\n";
        assert_eq!(kilobytes(text, "Rss").unwrap(), 1234);
        assert_eq!(field(text, "model name"), Some("A: B"));
        assert!(kilobytes(text, "Pss").is_err());
    }
}
