//! MODULE, and what else tells clients which modules there are.

use slotwise_resp::Reply;

use super::help;
use super::introspection::check_allowed;
use crate::module::Module;
use crate::{
    Acl, Args, Command, Context, Error, Family, Flags, Info, Outcome, Server, flags, keyword,
};

pub(super) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS).info(report);

static COMMANDS: &[Command] =
    &[Command::container("module", SUBCOMMANDS).doc("4.0.0", "", "Manages modules.")];

const CHANGE: Flags = flags!(Flags: ADMIN | NOSCRIPT | NO_ASYNC_LOADING | GLOBAL);

static SUBCOMMANDS: &[Command] = &[
    Command::new("module|list", 2, flags!(Flags: ADMIN | NOSCRIPT), list)
        .tips(&["nondeterministic_output_order"])
        .doc("4.0.0", "", "Names the modules and their versions."),
    Command::new("module|load", -3, CHANGE, load).doc(
        "4.0.0",
        "path [arg [arg ...]]",
        "Loads a module from a shared library.",
    ),
    Command::new("module|loadex", -3, CHANGE, load).doc(
        "7.0.0",
        "path [CONFIG name value [CONFIG name value ...]] [ARGS arg [arg ...]]",
        "Loads a module from a shared library. Only the built-in ones have settings for CONFIG.",
    ),
    Command::new("module|unload", 3, CHANGE, unload).doc("4.0.0", "name", "Unloads a module."),
    Command::new("module|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "5.0.0",
        "",
        "Lists these subcommands.",
    ),
];

fn list(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    write_list(ctx.server(), reply);
    Ok(())
}

fn load(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_allowed(ctx.settings().enable_module_command, ctx, "MODULE")?;
    let words = match &*keyword(args[1]) {
        b"LOAD" => [&args[2..3], &[b"ARGS"], &args[3..]].concat(),
        _ => args[2..].to_vec(),
    };
    if ctx.server().platform.load_module(ctx, &words).is_err() {
        return Err(Error::new("ERR Error loading the extension. Please check the server logs."));
    }
    reply.ok();
    Ok(())
}

fn unload(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    check_allowed(ctx.settings().enable_module_command, ctx, "MODULE")?;
    let outcome = ctx.server().platform.unload_module(ctx, args[2]);
    outcome.map_err(|reason| format!("ERR Error unloading module: {reason}"))?;
    reply.ok();
    Ok(())
}

/// As MODULE LIST and HELLO give it.
pub(super) fn write_list(server: &Server, reply: &mut Reply) {
    let (modules, settings) = (server.modules(), server.settings());
    reply.array(modules.len());
    for module in modules {
        reply.map(4);
        ["name", module.name, "ver"].into_iter().for_each(|text| reply.bulk(text));
        reply.integer(module.version.into());
        let words = module.c_module.map(|c_module| &c_module.words);
        let words = words.or(settings.built_in_modules.get(module.name));
        let mut words = words.map_or(&[][..], Vec::as_slice).iter();
        reply.bulk("path");
        reply.bulk(words.next().map_or(&[][..], |path| path));
        reply.bulk("args");
        reply.bulks(words);
    }
}

/// A built-in module refuses a damaged value, and the server goes on.
const BUILT_IN_OPTIONS: &str = "handle-io-errors";

fn report(ctx: &Context, info: &mut Info) {
    for Module { name, version, c_module, .. } in ctx.server().modules() {
        let own = c_module.map(|it| it.options.join("|"));
        let options = own.as_deref().unwrap_or(BUILT_IN_OPTIONS);
        let line = format_args!(
            "name={name},ver={version},api=1,filters=0,usedby=[],using=[],options=[{options}]"
        );
        info.field("Modules", "module", line);
    }
}
