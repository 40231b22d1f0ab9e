//! The scripting commands.

mod eval;
mod function;
mod stats;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;

use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, Info, KeySpec, Outcome, Reach, Server,
    flags, help, keyword,
};
use slotwise_resp::Reply;

use crate::Scripting;
use crate::running::Kind;
use crate::scope::Scope;

pub static FAMILY: Family = Family::new("scripting", Acl::SCRIPTING, COMMANDS)
    .state::<Scripting>()
    .libraries(function::LIBRARIES)
    .info(report)
    .after_resetstat(stats::reset)
    .metrics(report_metrics);

const RUNS: Flags = flags!(Flags: NOSCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | SCRIPT);
const RUNS_ANY: Flags = RUNS.union(Flags::MAY_REPLICATE);
const RUNS_READ_ONLY: Flags = RUNS.union(Flags::READONLY);
const WRITTEN_KEYS: &[KeySpec] = &[KeySpec::counted(2, 1, flags!(KeyFlags: RW | ACCESS | UPDATE))];
const READ_KEYS: &[KeySpec] = &[KeySpec::counted(2, 1, flags!(KeyFlags: RO | ACCESS))];

const ON_ALL_NODES: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];
const ON_ALL_SHARDS: &[&str] = &["request_policy:all_shards", "response_policy:all_succeeded"];
const ON_ANY_SHARD: &[&str] = &["request_policy:all_shards", "response_policy:one_succeeded"];

static COMMANDS: &[Command] = &[
    Command::new("eval", -3, RUNS_ANY, eval::eval::<false>)
        .keys(WRITTEN_KEYS)
        .reach(Reach::Decided(eval::reach_by_source))
        .script_flags(eval::flags_by_source)
        .doc(
            "2.6.0",
            "script numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a Lua script atomically.",
        ),
    Command::new("eval_ro", -3, RUNS_READ_ONLY, eval::eval::<true>)
        .keys(READ_KEYS)
        .reach(Reach::Decided(eval::reach_by_source))
        .script_flags(eval::flags_by_source)
        .doc(
            "7.0.0",
            "script numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a Lua script that may only read.",
        ),
    Command::new("evalsha", -3, RUNS_ANY, eval::evalsha::<false>)
        .keys(WRITTEN_KEYS)
        .reach(Reach::Decided(eval::reach_by_digest))
        .script_flags(eval::flags_by_digest)
        .doc(
            "2.6.0",
            "sha1 numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a known script by its digest.",
        ),
    Command::new("evalsha_ro", -3, RUNS_READ_ONLY, eval::evalsha::<true>)
        .keys(READ_KEYS)
        .reach(Reach::Decided(eval::reach_by_digest))
        .script_flags(eval::flags_by_digest)
        .doc(
            "7.0.0",
            "sha1 numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a known script, which may only read.",
        ),
    Command::new("fcall", -3, RUNS_ANY, function::fcall::<false>)
        .keys(WRITTEN_KEYS)
        .reach(Reach::Decided(function::reach))
        .script_flags(function::flags)
        .doc(
            "7.0.0",
            "function numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a library's function atomically.",
        ),
    Command::new("fcall_ro", -3, RUNS_READ_ONLY, function::fcall::<true>)
        .keys(READ_KEYS)
        .reach(Reach::Decided(function::reach))
        .script_flags(function::flags)
        .doc(
            "7.0.0",
            "function numkeys [key [key ...]] [arg [arg ...]]",
            "Runs a function flagged no-writes.",
        ),
    Command::container("script", SCRIPT).doc("2.6.0", "", "Manages Lua scripts."),
    Command::container("function", FUNCTION).doc(
        "7.0.0",
        "",
        "Manages libraries of Lua functions.",
    ),
];

static SCRIPT: &[Command] = &[
    Command::new("script|load", 3, flags!(Flags: NOSCRIPT | STALE | SCRIPT), eval::load)
        .reach(Reach::Nothing)
        .tips(ON_ALL_NODES)
        .doc("2.6.0", "script", "Keeps a script until the next flush, and gives its digest."),
    Command::new("script|exists", -3, Flags::NOSCRIPT, eval::exists)
        .reach(Reach::Nothing)
        .tips(&["request_policy:all_shards", "response_policy:agg_logical_and"])
        .doc("2.6.0", "sha1 [sha1 ...]", "Tells which digests belong to known scripts."),
    Command::new("script|explain", 3, Flags::NOSCRIPT, eval::explain).reach(Reach::Nothing).doc(
        "8.8.0",
        "sha1",
        "Tells whether a script is proven to touch only its keys, and if not, why.",
    ),
    // The listing shows sources, which may hold data, so `+@scripting` does not allow it.
    Command::new(
        "script|stats",
        -2,
        flags!(Flags: ADMIN | NOSCRIPT | STALE | ALLOW_BUSY),
        stats::list,
    )
    .reach(Reach::Nothing)
    .acl(Acl::empty())
    .tips(&["nondeterministic_output"])
    .doc(
        "8.8.0",
        "[COUNT count]",
        "Lists scripts and functions with their calls, time and proof, the costliest first.",
    ),
    Command::new("script|flush", -2, flags!(Flags: NOSCRIPT | GLOBAL), eval::flush)
        .tips(ON_ALL_NODES)
        .doc("2.6.0", "[ASYNC | SYNC]", "Forgets all scripts."),
    Command::new("script|kill", 2, flags!(Flags: NOSCRIPT | ALLOW_BUSY), |ctx, _, reply| {
        kill(ctx, Kind::Script, reply)
    })
    .reach(Reach::Nothing)
    .tips(ON_ANY_SHARD)
    .doc("2.6.0", "", "Ends long-running scripts that have not written."),
    Command::new("script|debug", 3, Flags::NOSCRIPT, eval::debug).doc(
        "3.2.0",
        "<YES | SYNC | NO>",
        "Accepts only NO: there is no Lua debugger.",
    ),
    Command::new("script|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "5.0.0",
        "",
        "Lists the subcommands.",
    ),
];

static FUNCTION: &[Command] = &[
    Command::new(
        "function|load",
        -3,
        flags!(Flags: WRITE | DENYOOM | NOSCRIPT | GLOBAL | SCRIPT),
        function::load,
    )
    .tips(ON_ALL_SHARDS)
    .doc("7.0.0", "[REPLACE] function-code", "Adds a library, and gives its name."),
    Command::new("function|list", -2, Flags::NOSCRIPT, function::list)
        .tips(&["nondeterministic_output_order"])
        .doc(
            "7.0.0",
            "[LIBRARYNAME library-name-pattern] [WITHCODE]",
            "Describes libraries and their functions.",
        ),
    Command::new("function|explain", 3, Flags::NOSCRIPT, function::explain).doc(
        "8.8.0",
        "function",
        "Tells whether a function is proven to touch only its keys, and if not, why.",
    ),
    Command::new("function|delete", 3, flags!(Flags: WRITE | NOSCRIPT | GLOBAL), function::delete)
        .tips(ON_ALL_SHARDS)
        .doc("7.0.0", "library-name", "Removes a library."),
    Command::new("function|dump", 2, Flags::NOSCRIPT, function::dump).doc(
        "7.0.0",
        "",
        "Serializes all libraries for FUNCTION RESTORE.",
    ),
    Command::new(
        "function|restore",
        -3,
        flags!(Flags: WRITE | DENYOOM | NOSCRIPT | GLOBAL),
        function::restore,
    )
    .tips(ON_ALL_SHARDS)
    .doc(
        "7.0.0",
        "serialized-value [FLUSH | APPEND | REPLACE]",
        "Loads the libraries that FUNCTION DUMP gave: all of them, or none.",
    ),
    Command::new("function|flush", -2, flags!(Flags: WRITE | NOSCRIPT | GLOBAL), function::flush)
        .tips(ON_ALL_SHARDS)
        .doc("7.0.0", "[ASYNC | SYNC]", "Removes all libraries."),
    Command::new("function|stats", 2, flags!(Flags: NOSCRIPT | ALLOW_BUSY), function::stats)
        .reach(Reach::Nothing)
        .tips(&["nondeterministic_output", "request_policy:all_shards", "response_policy:special"])
        .doc(
            "7.0.0",
            "",
            "Shows the longest-running function, and counts libraries and functions.",
        ),
    Command::new("function|kill", 2, flags!(Flags: NOSCRIPT | ALLOW_BUSY), |ctx, _, reply| {
        kill(ctx, Kind::Function, reply)
    })
    .reach(Reach::Nothing)
    .tips(ON_ANY_SHARD)
    .doc("7.0.0", "", "Ends long-running functions that have not written."),
    Command::new("function|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "7.0.0",
        "",
        "Lists the subcommands.",
    ),
];

#[inline]
fn scripting(server: &Server) -> &Scripting {
    server.state()
}

/// Checks the number of keys that a call claims.
#[inline]
fn key_count(claimed: i64, args: Args) -> Outcome<usize> {
    match usize::try_from(claimed) {
        Ok(count) if count <= args.len() - 3 => Ok(count),
        Ok(_) => Err(Error::new("ERR Number of keys can't be greater than number of args")),
        Err(_) => Err(Error::new("ERR Number of keys can't be negative")),
    }
}

/// Either mode flushes at once, and leaves each thread to free its own Lua states.
fn is_flush_mode(arg: &[u8]) -> bool {
    matches!(&*keyword(arg), b"SYNC" | b"ASYNC")
}

fn kill(ctx: &Context, kind: Kind, reply: &mut Reply) -> Outcome {
    scripting(ctx.server()).running.kill(kind, ctx.settings())?;
    reply.ok();
    Ok(())
}

fn explain(scope: &Scope, reply: &mut Reply) {
    reply.map(VERDICT_FIELDS);
    write_verdict(scope, reply);
}

const VERDICT_FIELDS: usize = 3;

fn write_verdict(scope: &Scope, reply: &mut Reply) {
    let obstacle = scope.obstacle();
    reply.bulk("proven");
    reply.flag(obstacle.is_none());
    reply.bulk("line");
    match obstacle {
        Some(obstacle) => reply.integer(obstacle.line.into()),
        None => reply.null(),
    }
    reply.bulk("reason");
    reply.bulk_or_null(obstacle.map(|obstacle| &obstacle.reason));
}

fn report(ctx: &Context, info: &mut Info) {
    for name in ["used_memory_lua", "used_memory_vm_total"] {
        info.bytes("Memory", name, crate::vm::total_memory());
    }
    let Scripting { scripts, functions, statistics, .. } = scripting(ctx.server());
    let for_scripts = scripts.memory();
    let for_functions: usize = functions.libraries().iter().map(|it| it.source.len()).sum();
    info.field("Memory", "used_memory_vm_eval", crate::vm::EVAL_MEMORY.load(Relaxed));
    info.field("Memory", "used_memory_vm_functions", crate::vm::FUNCTION_MEMORY.load(Relaxed));
    info.field("Memory", "used_memory_scripts_eval", for_scripts);
    info.field("Memory", "used_memory_functions", for_functions);
    info.bytes("Memory", "used_memory_scripts", for_scripts + for_functions);
    info.field("Memory", "number_of_cached_scripts", scripts.count());
    info.field("Memory", "number_of_functions", functions.function_count());
    info.field("Memory", "number_of_libraries", functions.library_count());
    info.field("Stats", "evicted_scripts", scripts.evictions());
    info.field("Stats", "script_runs_proven", statistics.runs(true));
    info.field("Stats", "script_runs_unproven", statistics.runs(false));
}

fn report_metrics(server: &Server, _: &Settings, metrics: &mut Metrics) {
    for proven in [true, false] {
        let runs = scripting(server).statistics.runs(proven);
        metrics.set_for(Metric::ScriptRuns, &[&proven.to_string()], runs);
    }
    metrics.set(Metric::ScriptMemory, crate::vm::total_memory());
    metrics.set(Metric::ScriptBusy, server.busy_reason().is_some());
}
