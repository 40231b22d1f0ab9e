//! FT.CONFIG, which has older names for the `search-*` settings.

use slotwise_config::search::{OPTIONS, option_value};
use slotwise_config::{Setting, When};
use slotwise_engine::{Acl, Args, Command, Context, Error, Flags, Outcome};
use slotwise_resp::Reply;

use crate::arguments::invalid;

#[rustfmt::skip]
pub(super) static SUBCOMMANDS: &[Command] = &[
    Command::new("ft.config|get", -3, Flags::READONLY, get)
        .acl(Acl::ADMIN)
        .doc("1.0.0", "option", "Gives an option's value, or with `*` all of them."),
    // Not `READONLY`, which would put it in `@read`.
    Command::new("ft.config|set", -3, Flags::GLOBAL, set)
        .acl(Acl::ADMIN)
        .doc("1.0.0", "option value", "Changes an option."),
    Command::new("ft.config|help", -3, Flags::READONLY, help)
        .acl(Acl::ADMIN)
        .doc("1.0.0", "option", "Describes an option, or with `*` all of them."),
];

/// The options that `name` stands for, each with its setting.
fn options(name: &[u8]) -> Vec<(&'static str, &'static Setting)> {
    let asked =
        OPTIONS.iter().filter(|(it, _)| name == b"*" || name.eq_ignore_ascii_case(it.as_bytes()));
    asked
        .filter_map(|&(option, setting)| Some((option, Setting::named(setting.as_bytes())?)))
        .collect()
}

fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    list(args[2], 1, reply, |setting, reply| reply.bulk(setting.value(ctx.settings())))
}

fn help(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    list(args[2], 4, reply, |setting, reply| {
        if reply.is_resp3() {
            reply.map(2);
        }
        ["Description", setting.summary, "Value"].into_iter().for_each(|text| reply.status(text));
        reply.bulk(setting.value(ctx.settings()));
    })
}

/// In RESP2 each option is an array of its name and of `width` more elements.
fn list(
    name: &[u8],
    width: usize,
    reply: &mut Reply,
    describe: impl Fn(&Setting, &mut Reply),
) -> Outcome {
    let options = options(name);
    if reply.is_resp3() {
        reply.map(options.len())
    } else {
        reply.array(options.len())
    }
    for (option, setting) in options {
        if !reply.is_resp3() {
            reply.array(1 + width);
        }
        reply.status(option);
        describe(setting, reply);
    }
    Ok(())
}

fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [(_, setting)] = options(args[2])[..] else {
        return Err(Error::new("SEARCH_OPTION_INVALID Invalid option"));
    };
    if setting.when == When::Start {
        return Err(Error::new("SEARCH_OPTION_BAD Not modifiable at runtime"));
    }
    let value = args.get(3).ok_or_else(|| invalid("Expected an argument, but none provided"))?;
    let mut settings = ctx.settings().clone();
    (setting.parse)(&mut settings, option_value(setting.name(), value)).map_err(invalid)?;
    ctx.global().change_module_settings(settings);
    reply.status(if args.len() > 4 { "EXCESSARGS" } else { "OK" });
    Ok(())
}
