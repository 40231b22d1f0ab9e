//! MEMORY, and INFO's fields on memory.

use slotwise_resp::Reply;

use super::help;
use crate::args::{integer, keyword};
use crate::statistics::{DatabaseReport, ShardReport};
use crate::{
    Acl, Args, Command, Context, Error, Family, Flags, Gather, HeapUsage, Info, KeySpec, Outcome,
    flags,
};

pub(super) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS);

const DEFAULT_SAMPLES: usize = 5;
/// Below this, the fixed costs of a process drown out anything that DOCTOR could find.
const MIN_DIAGNOSED: usize = 32 << 20;
const REPORTS: &[&str] =
    &["nondeterministic_output", "request_policy:all_shards", "response_policy:special"];

static COMMANDS: &[Command] =
    &[Command::container("memory", MEMORY).doc("4.0.0", "", "Shows where memory goes.")];

static MEMORY: &[Command] = &[
    Command::new("memory|usage", -3, Flags::READONLY, usage)
        .keys(&[KeySpec::at(2, flags!(KeyFlags: RO))])
        .doc("4.0.0", "key [SAMPLES count]", "Estimates the bytes that a key and its value take."),
    Command::gather::<Stats>("memory|stats", 2, Flags::empty()).tips(REPORTS).doc(
        "4.0.0",
        "",
        "Breaks the server's memory down.",
    ),
    Command::new("memory|doctor", 2, Flags::empty(), doctor).tips(REPORTS).doc(
        "4.0.0",
        "",
        "Describes anything unusual about the server's memory.",
    ),
    Command::new("memory|malloc-stats", 2, Flags::empty(), malloc_stats).tips(REPORTS).doc(
        "4.0.0",
        "",
        "Gives the allocator's own statistics.",
    ),
    Command::new("memory|purge", 2, Flags::empty(), purge)
        .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
        .doc("4.0.0", "", "Gives unused memory back to the system."),
    Command::new("memory|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "4.0.0",
        "",
        "Lists these subcommands.",
    ),
];

fn usage(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut samples = DEFAULT_SAMPLES;
    for option in args[3..].chunks(2) {
        samples = match (&*keyword(option[0]), option.get(1)) {
            (b"SAMPLES", Some(count)) => match integer(count)? {
                0 => usize::MAX,
                count => count.try_into().map_err(|_| Error::SYNTAX)?,
            },
            _ => return Err(Error::SYNTAX),
        };
    }
    match ctx.inspect(args[2]) {
        Some(item) => reply.count(item.memory_usage(samples)),
        None => reply.null(),
    }
    Ok(())
}

struct Breakdown {
    heap: HeapUsage,
    /// The size of the key tables of each database that has keys.
    tables: Vec<(u16, usize)>,
    overhead: usize,
    /// The rest: keys and values, but also connections and statistics.
    dataset: usize,
}

impl Breakdown {
    fn of(heap: HeapUsage, databases: &[DatabaseReport]) -> Self {
        let tables: Vec<_> = databases.iter().map(|it| (it.db, it.table_size)).collect();
        let table_size: usize = tables.iter().map(|(_, size)| size).sum();
        let overhead = heap.at_startup + heap.buffers + table_size;
        Self { dataset: heap.used.saturating_sub(overhead), heap, tables, overhead }
    }

    fn since_startup(&self) -> usize {
        self.heap.used.saturating_sub(self.heap.at_startup)
    }

    fn unused_resident(&self) -> i64 {
        self.heap.resident as i64 - self.heap.used as i64
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

struct Stats;

impl Gather for Stats {
    type Share = Vec<ShardReport>;

    fn map(ctx: &mut Context, _: Args) -> Outcome<Self::Share> {
        Ok(ShardReport::of_held_shards(ctx, false))
    }

    fn reduce(ctx: &mut Context, _: Args, shares: Vec<Self::Share>, reply: &mut Reply) -> Outcome {
        let databases = ShardReport::databases(&shares.into_iter().flatten().collect::<Vec<_>>());
        let keys = databases.iter().map(|database| database.keys).sum();
        write_stats(&Breakdown::of(ctx.server().heap().usage(), &databases), keys, reply);
        Ok(())
    }
}

fn write_stats(memory: &Breakdown, keys: usize, reply: &mut Reply) {
    let heap = &memory.heap;
    let sizes = [
        ("peak.allocated", heap.peak),
        ("total.allocated", heap.used),
        ("startup.allocated", heap.at_startup),
        ("overhead.total", memory.overhead),
        ("keys.count", keys),
        ("keys.bytes-per-key", memory.since_startup().checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", memory.dataset),
    ];
    let ratios = [
        ("dataset.percentage", 100.0 * ratio(memory.dataset, memory.since_startup())),
        ("peak.percentage", 100.0 * ratio(heap.used, heap.peak)),
        ("fragmentation", ratio(heap.resident, heap.used)),
    ];
    reply.map(sizes.len() + memory.tables.len() + ratios.len() + 1);
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    for &(db, size) in &memory.tables {
        reply.bulk(format!("db.{db}"));
        reply.map(2);
        reply.bulk("overhead.hashtable.main");
        reply.count(size);
        // Expiries have no table of their own.
        reply.bulk("overhead.hashtable.expires");
        reply.count(0);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    reply.bulk("fragmentation.bytes");
    reply.integer(memory.unused_resident());
}

fn doctor(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let HeapUsage { used, peak, resident, .. } = ctx.server().heap().usage();
    let (settings, mut findings) = (ctx.settings(), String::new());
    if peak > MIN_DIAGNOSED && ratio(peak, used) > 1.5 {
        findings += &format!(
            "The peak of {peak} bytes is well above the {used} in use. Size the machine for the peak.\n"
        );
    }
    if resident > MIN_DIAGNOSED + used && ratio(resident, used) > 1.4 {
        findings += &format!(
            "{resident} bytes are resident for {used} in use. With activedefrag yes, the data moves \
             out of sparse pages and the difference shrinks.\n"
        );
    }
    if settings.maxmemory > 0 && !settings.may_evict() && ratio(used, settings.maxmemory) > 0.9 {
        findings += "Over 90% of maxmemory is in use. At the limit, noeviction refuses writes.\n";
    }
    if findings.is_empty() {
        findings += "Nothing about this server's memory is unusual.\n";
    }
    reply.verbatim(b"txt", findings.as_bytes());
    Ok(())
}

fn malloc_stats(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.verbatim(b"txt", ctx.server().heap().allocator_report().as_bytes());
    Ok(())
}

fn purge(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.server().heap().purge();
    reply.ok();
    Ok(())
}

pub(super) fn report(ctx: &Context, databases: &[DatabaseReport], info: &mut Info) {
    let (memory, settings) =
        (Breakdown::of(info.heap_usage(ctx.server()), databases), ctx.settings());
    let heap = &memory.heap;
    let percent = |part, whole| format!("{:.2}%", 100.0 * ratio(part, whole));
    info.bytes("Memory", "used_memory", heap.used);
    info.bytes("Memory", "used_memory_rss", heap.resident);
    info.bytes("Memory", "used_memory_peak", heap.peak);
    info.field("Memory", "used_memory_peak_time", heap.peak_time);
    info.field("Memory", "used_memory_peak_perc", percent(heap.used, heap.peak));
    info.field("Memory", "used_memory_overhead", memory.overhead);
    info.field("Memory", "used_memory_startup", heap.at_startup);
    info.field("Memory", "used_memory_dataset", memory.dataset);
    info.field(
        "Memory",
        "used_memory_dataset_perc",
        percent(memory.dataset, memory.since_startup()),
    );
    info.bytes("Memory", "maxmemory", settings.maxmemory);
    info.field("Memory", "maxmemory_policy", settings.maxmemory_policy.name());
    info.field(
        "Memory",
        "mem_fragmentation_ratio",
        format_args!("{:.2}", ratio(heap.resident, heap.used)),
    );
    info.field("Memory", "mem_fragmentation_bytes", memory.unused_resident());
    info.field("Memory", "mem_not_counted_for_evict", heap.buffers);
    info.field("Memory", "lazyfree_pending_objects", ctx.server().heap().pending_frees());
    info.field("Memory", "lazyfreed_objects", heap.finished_frees);
}
