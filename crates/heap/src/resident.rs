//! How much of the process is in memory, as the system sees it.

/// In bytes.
pub(crate) struct Resident {
    pub(crate) total: usize,
    /// The part that no file backs, which leaves out the program's code. Only Linux tells them apart.
    pub(crate) anonymous: usize,
}

pub(crate) fn resident() -> Resident {
    #[cfg(target_os = "linux")]
    if let Some(resident) = read_statm() {
        return resident;
    }
    let total = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem);
    Resident { total, anonymous: total }
}

/// The file stays open, since opening it costs several times as much as reading it. So the first call
/// must come after the process has forked to be a daemon.
#[cfg(target_os = "linux")]
fn read_statm() -> Option<Resident> {
    use std::fs::File;
    use std::os::unix::fs::FileExt;
    use std::sync::LazyLock;

    use nix::unistd::{SysconfVar, sysconf};

    static STATM: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut text = [0; 128];
    let len = STATM.as_ref()?.read_at(&mut text, 0).ok()?;
    let page_size = usize::try_from(sysconf(SysconfVar::PAGE_SIZE).ok()??).ok()?;
    let pages = str::from_utf8(&text[..len]).ok()?.split(' ').skip(1);
    let mut sizes = pages.map(|count| Some(count.parse::<usize>().ok()? * page_size));
    let (total, backed_by_files) = (sizes.next()??, sizes.next()??);
    Some(Resident { total, anonymous: total.saturating_sub(backed_by_files) })
}
