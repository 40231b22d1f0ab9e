use std::fmt::Write;

use slotwise_resp::Reply;

use super::{ADMIN, ANYTIME};
use crate::commands::help;
use crate::statistics::{CommandStats, History, ShardReport};
use crate::{Args, Command, Context, Error, Gather, Outcome, Reach};

const REPORT: &[&str] =
    &["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"];
/// The longest bar of a graph.
const GRAPH_WIDTH: u64 = 60;

pub(super) static SUBCOMMANDS: &[Command] = &[
    Command::new("latency|latest", 2, ADMIN, latest).reach(Reach::Gather).tips(REPORT).doc(
        "2.8.13",
        "",
        "Gives each event's latest and worst spike.",
    ),
    Command::new("latency|history", 3, ADMIN, history).reach(Reach::Gather).tips(REPORT).doc(
        "2.8.13",
        "event",
        "Gives an event's recent spikes.",
    ),
    Command::new("latency|graph", 3, ADMIN, graph).reach(Reach::Gather).tips(REPORT).doc(
        "2.8.13",
        "event",
        "Draws an event's recent spikes.",
    ),
    Command::new("latency|doctor", 2, ADMIN, doctor).reach(Reach::Gather).tips(REPORT).doc(
        "2.8.13",
        "",
        "Sums up the spikes in words.",
    ),
    Command::new("latency|reset", -2, ADMIN, reset)
        .reach(Reach::Gather)
        .tips(&["request_policy:all_nodes", "response_policy:agg_sum"])
        .doc("2.8.13", "[event [event ...]]", "Forgets the spikes of these events, or of all."),
    Command::gather::<Histograms>("latency|histogram", -2, ADMIN).tips(REPORT).doc(
        "7.0.0",
        "[command [command ...]]",
        "Counts calls by the time that they took, for these commands or for all.",
    ),
    Command::new("latency|help", 2, ANYTIME, help).doc("2.8.13", "", "Lists these subcommands."),
];

fn with_history<T>(ctx: &Context, event: &[u8], read: impl FnOnce(&History) -> T) -> Option<T> {
    let spikes = ctx.server().statistics.spikes.lock();
    spikes.0.get(str::from_utf8(event).ok()?).map(read)
}

fn latest(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let spikes = ctx.server().statistics.spikes.lock();
    reply.array(spikes.0.len());
    for (event, History { samples, worst }) in &spikes.0 {
        let (time, millis) = samples.back().expect("a history has a sample");
        reply.array(4);
        reply.bulk(event);
        for number in [time, millis, worst] {
            reply.integer(*number as i64);
        }
    }
    Ok(())
}

fn history(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let samples = with_history(ctx, args[2], |history| history.samples.clone()).unwrap_or_default();
    reply.array(samples.len());
    for (time, millis) in samples {
        reply.array(2);
        reply.integer(time as i64);
        reply.integer(millis as i64);
    }
    Ok(())
}

fn graph(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let draw = |History { samples, worst }: &History| {
        let (low, high) = samples
            .iter()
            .fold((u64::MAX, 1), |(low, high), sample| (sample.1.min(low), sample.1.max(high)));
        let event = args[2].escape_ascii();
        let mut text =
            format!("{event} - high {high} ms, low {low} ms (all time high {worst} ms)\n");
        for (time, millis) in samples {
            let age = (ctx.now() / 1000).saturating_sub(*time);
            let bar = "#".repeat((millis * GRAPH_WIDTH).div_ceil(high) as usize);
            _ = writeln!(text, "{age:>6}s ago {millis:>6} ms {bar}");
        }
        text
    };
    let text = with_history(ctx, args[2], draw)
        .ok_or_else(|| Error::join(&[b"ERR No samples available for event '", args[2], b"'"]))?;
    reply.verbatim(b"txt", text.as_bytes());
    Ok(())
}

fn doctor(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let mut text = String::new();
    for (event, History { samples, worst }) in &ctx.server().statistics.spikes.lock().0 {
        let count = samples.len() as u64;
        let mean = samples.iter().map(|(_, millis)| millis).sum::<u64>() / count;
        _ = writeln!(
            text,
            "{event}: {count} recent spikes, averaging {mean} ms. The worst ever took {worst} ms."
        );
    }
    text += match ctx.settings().latency_monitor_threshold {
        0 => "The latency monitor is off. Set latency-monitor-threshold to switch it on.\n",
        _ if text.is_empty() => "Nothing has reached latency-monitor-threshold.\n",
        _ => {
            "SLOWLOG GET names the slow calls. Spikes of fast-command more often mean that the \
             process was short of CPU time, or was swapped out.\n"
        }
    };
    reply.verbatim(b"txt", text.as_bytes());
    Ok(())
}

fn reset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let events = &mut ctx.server().statistics.spikes.lock().0;
    let before = events.len();
    events.retain(|event, _| args.len() > 2 && !args[2..].contains(&event.as_bytes()));
    reply.count(before - events.len());
    Ok(())
}

struct Histograms;

impl Gather for Histograms {
    type Share = Vec<ShardReport>;

    fn map(ctx: &mut Context, _: Args) -> Outcome<Self::Share> {
        Ok(ShardReport::of_held_shards(ctx, true))
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let shards: Vec<_> = shares.into_iter().flatten().collect();
        write_histograms(&ctx.server().command_totals(&shards, true).0, args, reply);
        Ok(())
    }
}

fn write_histograms(command_stats: &CommandStats, args: Args, reply: &mut Reply) {
    // A container's name stands for its subcommands.
    let is_asked = |name: &str| {
        let container = name.split('|').next().unwrap_or(name);
        let names = |arg: &&[u8]| {
            arg.eq_ignore_ascii_case(name.as_bytes())
                || arg.eq_ignore_ascii_case(container.as_bytes())
        };
        args.len() == 2 || args[2..].iter().any(names)
    };
    let histograms: Vec<_> = (command_stats.by_name().into_iter())
        .filter(|figures| is_asked(figures.name))
        .filter_map(|figures| Some((figures.name, figures.histogram.as_ref()?)))
        .collect();
    reply.map(histograms.len());
    for (name, histogram) in histograms {
        reply.bulk(name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(histogram.len() as i64);
        reply.bulk("histogram_usec");
        let steps = histogram.iter_log(1024, 2.0);
        let steps: Vec<_> = steps.filter(|step| step.count_since_last_iteration() > 0).collect();
        reply.map(steps.len());
        let mut calls = 0;
        for step in steps {
            calls += step.count_since_last_iteration();
            reply.integer((step.value_iterated_to() / 1000) as i64);
            reply.integer(calls as i64);
        }
    }
}
