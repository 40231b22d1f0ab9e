//! The fields of INFO on the machine, the process and its sockets, and on what the server never does.

use std::path::PathBuf;
use std::sync::LazyLock;

use nix::sys::resource::{UsageWho, getrusage};
use slotwise_config::{IoBackend, Setting, Settings};
use slotwise_engine::{Acl, Context, Family, HeapUsage, Info};

use crate::service;

/// The family has no commands.
pub(crate) static FAMILY: Family = Family::new("server", Acl::empty(), &[]).info(report);

/// How many times a second an idle shard does its background work, whatever `hz` says.
const HZ: u32 = 10;

/// Sections and fields whose true value is always zero.
const ZEROS: &[(&str, &str)] = &[
    // The process never forks to save, and so no page is copied on a write.
    ("Persistence", "current_cow_peak"),
    ("Persistence", "current_cow_size"),
    ("Persistence", "current_cow_size_age"),
    ("Persistence", "rdb_last_cow_size"),
    ("Persistence", "aof_last_cow_size"),
    ("Persistence", "module_fork_in_progress"),
    ("Persistence", "module_fork_last_cow_size"),
    ("Stats", "latest_fork_usec"),
    ("Stats", "total_forks"),
    // A replica never serves its old data while it loads the new.
    ("Persistence", "async_loading"),
    // There are no threads just for I/O.
    ("Server", "io_threads_active"),
    ("Stats", "io_threaded_reads_processed"),
    ("Stats", "io_threaded_writes_processed"),
    ("Stats", "io_threaded_total_prefetch_batches"),
    ("Stats", "io_threaded_total_prefetch_entries"),
    // A key table grows a segment at a time, and never exists twice.
    ("Memory", "mem_overhead_db_hashtable_rehashing"),
    // Pages that the allocator gives back are gone at once.
    ("Memory", "allocator_muzzy"),
    // A certificate logs nobody in.
    ("Stats", "acl_access_denied_tls_cert"),
];

fn report(ctx: &Context, info: &mut Info) {
    report_process(ctx.settings(), info);
    report_listeners(ctx.settings(), info);
    if info.wants("CPU") {
        report_cpu(info);
    }
    if info.wants("Memory") {
        report_memory(&info.heap_usage(ctx.server()), info);
    }
    ZEROS.iter().for_each(|(section, name)| info.field(section, name, 0));
}

fn report_process(settings: &Settings, info: &mut Info) {
    static CONFIGURED_HZ: LazyLock<Option<&Setting>> = LazyLock::new(|| Setting::named(b"hz"));
    static EXECUTABLE: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    let multiplexing_api = match settings.io_backend {
        IoBackend::Uring => "io_uring",
        _ if cfg!(target_os = "linux") => "epoll",
        _ => "kqueue",
    };
    info.field("Server", "multiplexing_api", multiplexing_api);
    let supervisor = if service::is_supervised(settings) { "systemd" } else { "no" };
    info.field("Server", "process_supervised", supervisor);
    info.field("Server", "hz", HZ);
    if let Some(hz) = *CONFIGURED_HZ {
        info.field("Server", "configured_hz", String::from_utf8_lossy(hz.value(settings).as_ref()));
    }
    if let Some(path) = &*EXECUTABLE {
        info.field("Server", "executable", path.to_string_lossy());
    }
}

/// Each kind of listener has a number of its own, whichever others there are.
fn report_listeners(settings: &Settings, info: &mut Info) {
    let hosts: String = settings.bind.split_whitespace().map(|it| format!(",bind={it}")).collect();
    if settings.port != 0 {
        info.field("Server", "listener0", format_args!("name=tcp{hosts},port={}", settings.port));
    }
    if !settings.unixsocket.is_empty() {
        info.field("Server", "listener1", format_args!("name=unix,bind={}", settings.unixsocket));
    }
    if settings.tls_port != 0 {
        info.field(
            "Server",
            "listener2",
            format_args!("name=tls{hosts},port={}", settings.tls_port),
        );
    }
}

fn report_cpu(info: &mut Info) {
    for (who, suffix) in [(UsageWho::RUSAGE_SELF, ""), (UsageWho::RUSAGE_CHILDREN, "_children")] {
        let Ok(usage) = getrusage(who) else { continue };
        for (mode, time) in [("sys", usage.system_time()), ("user", usage.user_time())] {
            let name = format!("used_cpu_{mode}{suffix}");
            info.field("CPU", &name, format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()));
        }
    }
}

fn report_memory(heap: &HeapUsage, info: &mut Info) {
    #[cfg(target_os = "linux")]
    {
        use nix::unistd::{SysconfVar, sysconf};
        static TOTAL: LazyLock<Option<usize>> = LazyLock::new(|| {
            let variable = |name| usize::try_from(sysconf(name).ok()??).ok();
            Some(variable(SysconfVar::_PHYS_PAGES)? * variable(SysconfVar::PAGE_SIZE)?)
        });
        if let Some(total) = *TOTAL {
            info.bytes("Memory", "total_system_memory", total);
        }
    }
    // mimalloc does not tell which of its resident pages hold blocks, so all count as active.
    let resident = heap.anonymous;
    info.field("Memory", "mem_allocator", "mimalloc");
    info.field("Memory", "allocator_allocated", heap.used);
    info.field("Memory", "allocator_active", resident);
    info.field("Memory", "allocator_resident", resident);
    for (name, whole, part) in [
        ("allocator_frag", resident, heap.used),
        ("allocator_rss", resident, resident),
        ("rss_overhead", heap.resident, resident),
    ] {
        let ratio = whole as f64 / part.max(1) as f64;
        info.field("Memory", &format!("{name}_ratio"), format_args!("{ratio:.2}"));
        info.field("Memory", &format!("{name}_bytes"), whole as i64 - part as i64);
    }
}
