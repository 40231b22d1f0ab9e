//! COMMAND INFO, by which clients route and retry.

use slotwise_resp::Reply;

use super::{selection, write_words};
use crate::command::keys::{Begin, Find, KeyRange};
use crate::{Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Outcome, Server, flags};

pub(super) fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let commands = selection(ctx.server().commands(), args);
    reply.array(commands.len());
    for found in commands {
        match found {
            Some((family, command)) => write_command(reply, ctx.server(), family, command),
            None => reply.null(),
        }
    }
    Ok(())
}

fn write_command(reply: &mut Reply, server: &Server, family: &Family, command: &Command) {
    let range = KeyRange::covering(command.keys);
    let is_movable =
        range.movable || (command.flags.contains(Flags::C_MODULE) && command.key_finder.is_some());
    let flags = (command.flags & Flags::PUBLIC).iter_names();
    let mut flags: Vec<_> = flags.map(|(name, _)| name.to_lowercase()).collect();
    if server.module_of(family).is_some() {
        let earlier = command.flags & flags!(Flags: WRITE | READONLY | DENYOOM);
        flags.insert(earlier.iter().count(), "module".into());
    }
    flags.extend(is_movable.then(|| "movablekeys".into()));
    let categories = command.categories(family).iter_names();
    let categories = categories.map(|(name, _)| name).chain(family.category);

    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity as i64);
    write_words(reply, flags);
    reply.count(range.first);
    reply.integer(range.last as i64);
    reply.count(range.step);
    write_words(reply, categories.map(|name| format!("@{}", name.to_lowercase())));
    reply.set(command.tips.len());
    command.tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(command.keys.len());
    command.keys.iter().for_each(|spec| write_key_spec(reply, spec));
    // Redis's types: a set when it is empty, and an array otherwise.
    match command.subcommands.len() {
        0 => reply.set(0),
        len => reply.array(len),
    }
    for subcommand in command.subcommands {
        write_command(reply, server, family, subcommand);
    }
}

pub(super) fn write_key_flags(reply: &mut Reply, flags: KeyFlags) {
    const UPPER_CASE: KeyFlags = flags!(KeyFlags: RO | RW | OW | RM);
    let names = flags.iter_names().map(|(name, flag)| {
        if UPPER_CASE.contains(flag) { name.to_owned() } else { name.to_lowercase() }
    });
    write_words(reply, names);
}

fn write_key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    write_key_flags(reply, spec.flags);

    reply.bulk("begin_search");
    match spec.begin {
        Begin::Index(index) => write_search(reply, "index", None, &[("index", index as isize)]),
        Begin::Keyword { keyword, from } => {
            write_search(reply, "keyword", Some(keyword), &[("startfrom", from)]);
        }
        Begin::Unknown => write_search(reply, "unknown", None, &[]),
    }

    reply.bulk("find_keys");
    match spec.find {
        Find::Range { last, step, limit } => {
            let numbers =
                [("lastkey", last), ("keystep", step as isize), ("limit", limit as isize)];
            write_search(reply, "range", None, &numbers);
        }
        Find::Counted { step } => {
            let numbers = [("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)];
            write_search(reply, "keynum", None, &numbers);
        }
        Find::Unknown => write_search(reply, "unknown", None, &[]),
    }
}

fn write_search(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, isize)]) {
    reply.map(2);
    reply.bulk("type");
    reply.bulk(kind);
    reply.bulk("spec");
    reply.map(usize::from(keyword.is_some()) + numbers.len());
    if let Some(keyword) = keyword {
        reply.bulk("keyword");
        reply.bulk(keyword);
    }
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.integer(number as i64);
    }
}
