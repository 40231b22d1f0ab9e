//! COMMAND: the command table, as clients read it.

mod docs;
mod info;

use slotwise_resp::Reply;

use super::ANYTIME;
use crate::command::secrets;
use crate::commands::help;
use crate::{
    Acl, Args, Command, CommandTable, Context, Error, Family, Flags, KeyFlags, Outcome, Unresolved,
    glob_matches, keyword,
};

const UNORDERED: &[&str] = &["nondeterministic_output_order"];

#[rustfmt::skip]
pub(super) const COMMAND: Command = Command::new("command", -1, ANYTIME, info::info)
    .acl(Acl::CONNECTION).tips(UNORDERED).subcommands(SUBCOMMANDS)
    .doc("2.8.13", "", "Describes every command, as COMMAND INFO does.");

#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("command|count", 2, ANYTIME, count)
        .acl(Acl::CONNECTION)
        .doc("2.8.13", "", "Counts the commands, without their subcommands."),
    Command::new("command|list", -2, ANYTIME, list)
        .acl(Acl::CONNECTION).tips(UNORDERED)
        .doc("7.0.0", "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]", "Names the commands and subcommands."),
    Command::new("command|info", -2, ANYTIME, info::info)
        .acl(Acl::CONNECTION).tips(UNORDERED)
        .doc("2.8.13", "[command-name [command-name ...]]", "Gives commands' arity, flags, categories and key positions."),
    Command::new("command|docs", -2, ANYTIME, docs::docs)
        .acl(Acl::CONNECTION).tips(UNORDERED)
        .doc("7.0.0", "[command-name [command-name ...]]", "Gives commands' summaries and arguments."),
    Command::new("command|getkeys", -3, ANYTIME, getkeys)
        .secrets(secrets::all_from::<3>)
        .acl(Acl::CONNECTION)
        .doc("2.8.13", "command [arg [arg ...]]", "Picks the keys out of a command, without running it."),
    Command::new("command|getkeysandflags", -3, ANYTIME, getkeysandflags)
        .secrets(secrets::all_from::<3>)
        .acl(Acl::CONNECTION)
        .doc("7.0.0", "command [arg [arg ...]]", "Picks the keys out of a command, and says what it would do with each."),
    Command::new("command|help", 2, ANYTIME, help)
        .acl(Acl::CONNECTION)
        .doc("5.0.0", "", "Lists these subcommands."),
];

/// The commands that INFO or DOCS is asked about: those named, or else all.
fn selection(table: &CommandTable, args: Args) -> Vec<Option<(&'static Family, &'static Command)>> {
    let named = |name: &&[u8]| {
        let mut parts = name.splitn(2, |&byte| byte == b'|');
        let container = table.get_for_client(parts.next()?)?;
        let wanted = parts.next().map_or(Some(container), |name| container.subcommand(name))?;
        table.all().find(|(_, command)| command.name == wanted.name)
    };
    match args {
        [_, _, names @ ..] if !names.is_empty() => names.iter().map(named).collect(),
        _ => callable(table).map(Some).collect(),
    }
}

fn callable(table: &CommandTable) -> impl Iterator<Item = (&'static Family, &'static Command)> {
    table.top_level().filter(|(_, command)| table.is_callable(command))
}

fn write_words(reply: &mut Reply, words: impl IntoIterator<Item: AsRef<[u8]>>) {
    let words: Vec<_> = words.into_iter().collect();
    reply.set(words.len());
    words.iter().for_each(|word| reply.status(word));
}

fn count(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(callable(ctx.server().commands()).count());
    Ok(())
}

fn list(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (server, table) = (ctx.server(), ctx.server().commands());
    let those = |is_wanted: &dyn Fn(&Family, &Command) -> bool| -> Vec<_> {
        let wanted = table.all().filter(|(family, command)| is_wanted(family, command));
        wanted.map(|(_, command)| command).collect()
    };
    let mut commands = match args[2..] {
        [] => those(&|_, _| true),
        [option, filter, value] if option.eq_ignore_ascii_case(b"FILTERBY") => {
            match &*keyword(filter) {
                b"MODULE" => those(&|family, _| {
                    let module = server.module_of(family);
                    module.is_some_and(|module| module.name.as_bytes().eq_ignore_ascii_case(value))
                }),
                b"ACLCAT" => table.in_category(value).into_iter().flatten().collect(),
                b"PATTERN" => {
                    let pattern = value.to_ascii_lowercase();
                    those(&|_, command| {
                        glob_matches(&pattern, command.name.to_lowercase().as_bytes())
                    })
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    };
    commands.retain(|command| table.is_callable(command));
    reply.bulks(commands.iter().map(|command| command.name));
    Ok(())
}

fn getkeys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulks(keys_of(ctx, &args[2..])?.iter().map(|(key, _)| key));
    Ok(())
}

fn getkeysandflags(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let keys = keys_of(ctx, &args[2..])?;
    reply.array(keys.len());
    for (key, flags) in keys {
        reply.array(2);
        reply.bulk(key);
        info::write_key_flags(reply, flags);
    }
    Ok(())
}

fn keys_of<'a>(ctx: &Context, call: Args<'a>) -> Outcome<Vec<(&'a [u8], KeyFlags)>> {
    let table = ctx.server().commands();
    let own_call = table.undo_rename(call, false);
    let resolved = own_call.map_or_else(|| table.resolve_unrenamed(call), |it| table.resolve(&it));
    let command = match resolved {
        Ok(command) | Err(Unresolved::Arity(command)) => command,
        Err(_) => return Err(Error::new("ERR Invalid command specified")),
    };
    if !command.has_keys() {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !command.accepts(call.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    if !command.describe_keys(call, &mut |index, flags| keys.push((call[index], flags))) {
        keys.clear();
    }
    if keys.is_empty() && !command.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}
