//! The ACL command. The rules themselves are in [`crate::access`].

use slotwise_resp::Reply;

use super::help;
use crate::access::{Grammar, RefusalLog, RuleError, Selector, User};
use crate::command::secrets;
use crate::{
    Acl, Args, Command, Context, Error, Family, Flags, Outcome, Reach, Unresolved, args, flags,
};

pub(super) static FAMILY: Family = Family::new("server", Acl::empty(), COMMANDS)
    .state::<RefusalLog>()
    .info(|ctx, info| ctx.server().state::<RefusalLog>().report(info));

const ANYONE: Flags = flags!(Flags: NOSCRIPT | LOADING | STALE);
const ADMIN: Flags = ANYONE.union(Flags::ADMIN);
const CHANGE: Flags = ADMIN.union(Flags::GLOBAL);
const ON_ALL_NODES: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];

const DEFAULT_LOG_ENTRIES: i64 = 10;
const DEFAULT_PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

static COMMANDS: &[Command] = &[Command::container("acl", SUBCOMMANDS).doc(
    "6.0.0",
    "",
    "Manages users and their permissions.",
)];

#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("acl|cat", -2, ANYONE, cat)
        .doc("6.0.0", "[category]", "Names the categories, or the commands of one."),
    Command::new("acl|deluser", -3, CHANGE, deluser)
        .secrets(secrets::all_from::<2>).tips(ON_ALL_NODES)
        .doc("6.0.0", "username [username ...]", "Removes users, and closes their connections."),
    Command::new("acl|dryrun", -4, ADMIN, dryrun)
        .secrets(secrets::all_from::<4>)
        .doc("7.0.0", "username command [arg [arg ...]]", "Says whether a user would be allowed a command."),
    Command::new("acl|genpass", -2, ANYONE, genpass)
        .doc("6.0.0", "[bits]", "Makes up a random password, in hexadecimal."),
    Command::new("acl|getuser", 3, ADMIN, getuser)
        .secrets(secrets::all_from::<2>)
        .doc("6.0.0", "username", "Gives a user's flags, password hashes and permissions."),
    Command::new("acl|list", 2, ADMIN, list)
        .doc("6.0.0", "", "Gives the line that would declare each user."),
    Command::new("acl|load", 2, CHANGE, load)
        .doc("6.0.0", "", "Replaces all users with those of `aclfile`, unless it has an error."),
    Command::new("acl|log", -2, ADMIN, log)
        .reach(Reach::Gather)
        .doc("6.0.0", "[count | RESET]", "Shows the latest refusals and failed logins, or forgets them."),
    Command::new("acl|save", 2, ADMIN, save)
        .reach(Reach::Everything).tips(ON_ALL_NODES)
        .doc("6.0.0", "", "Writes all users to `aclfile`."),
    Command::new("acl|setuser", -3, CHANGE, setuser)
        .secrets(secrets::all_from::<2>).tips(ON_ALL_NODES)
        .doc("6.0.0", "username [rule [rule ...]]", "Applies rules to a new or existing user, all or none."),
    Command::new("acl|users", 2, ADMIN, users)
        .doc("6.0.0", "", "Names the users."),
    Command::new("acl|whoami", 2, ANYONE, whoami)
        .doc("6.0.0", "", "Names the connection's user."),
    Command::new("acl|help", 2, flags!(Flags: LOADING | STALE), help)
        .doc("6.0.0", "", "Lists these subcommands."),
];

fn optional_argument<'a>(args: Args<'a>) -> Outcome<Option<&'a [u8]>> {
    match args[2..] {
        [] => Ok(None),
        [argument] => Ok(Some(argument)),
        _ => Err(Error::subcommand_syntax(args)),
    }
}

fn setuser(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (name, rules) = (args[2], &args[3..]);
    User::check_name(name).map_err(|reason| format!("ERR {reason}"))?;
    let grammar = Grammar::new(ctx.settings(), ctx.server().commands());
    let mut users = ctx.users().clone();
    let user = users.named(name).cloned();
    let user = user.unwrap_or_else(|| User::new(name, grammar.all_channels));
    let user = user.with_rules(rules, grammar).map_err(|error| match error {
        RuleError::Unclosed(word) => {
            Error::join(&[b"ERR Unmatched parenthesis in acl selector starting at '", &word, b"'."])
        }
        RuleError::Invalid(rule, reason) => {
            Error::join(&[b"ERR Error in ACL SETUSER modifier '", &rule, b"': ", reason.as_bytes()])
        }
    })?;
    users.put(user).map_err(|reason| format!("ERR {reason}"))?;
    ctx.global().replace_users(users);
    reply.ok();
    Ok(())
}

fn deluser(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut users = ctx.users().clone();
    if args[2..].contains(&&*users.default_user().name) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    reply.count(args[2..].iter().filter(|name| users.remove(name)).count());
    ctx.global().replace_users(users);
    Ok(())
}

fn getuser(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Some(user) = ctx.users().named(args[2]) else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.bulk("flags");
    let flags = user.flags();
    reply.set(flags.len());
    flags.into_iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.bulks(user.passwords.iter().map(ToString::to_string));
    show_selector(&user.selectors[0], reply);
    reply.bulk("selectors");
    reply.array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.map(3);
        show_selector(selector, reply);
    }
    Ok(())
}

fn show_selector(selector: &Selector, reply: &mut Reply) {
    for (field, rules) in [
        ("commands", selector.describe_commands()),
        ("keys", selector.describe_keys()),
        ("channels", selector.describe_channels()),
    ] {
        reply.bulk(field);
        reply.bulk(rules);
    }
}

fn list(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulks(ctx.users().iter().map(User::declaration));
    Ok(())
}

fn users(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulks(ctx.users().iter().map(|user| &user.name));
    Ok(())
}

fn whoami(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(ctx.users().name_of(ctx.caller().user));
    Ok(())
}

fn cat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let names: Vec<_> = match optional_argument(args)? {
        None => ctx.server().commands().categories().collect(),
        Some(name) => {
            let unknown =
                || Error::join(&[b"ERR Unknown category '", &name[..name.len().min(128)], b"'"]);
            let commands = ctx.server().commands().in_category(name).ok_or_else(unknown)?;
            commands.map(|command| command.name).collect()
        }
    };
    reply.bulks(names.into_iter().map(str::to_ascii_lowercase));
    Ok(())
}

fn dryrun(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (name, call) = (args[2], &args[3..]);
    let user = ctx.users().named(name);
    let user = user.ok_or_else(|| Error::join(&[b"ERR User '", name, b"' not found"]))?;
    let command = ctx.server().commands().resolve(call).map_err(|unresolved| match unresolved {
        Unresolved::Arity(_) => unresolved.error(call),
        _ => Error::join(&[b"ERR Command '", call[0], b"' not found"]),
    })?;
    match user.check(command, call) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.explain(name, command, Some(call))),
    }
    Ok(())
}

fn genpass(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let bits = optional_argument(args)?.map_or(Ok(DEFAULT_PASSWORD_BITS), args::integer)?;
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, \
             a positive number up to {MAX_PASSWORD_BITS}"
        )
        .into());
    }
    let mut secret = vec![0; (bits as usize).div_ceil(8)];
    let filled = ctx.server().platform.fill_secret(&mut secret);
    filled.map_err(|error| format!("ERR No random bytes are to be had: {error}"))?;
    reply.bulk(&hex::encode(secret)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

fn log(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let log = ctx.server().state::<RefusalLog>();
    match optional_argument(args)? {
        Some(word) if word.eq_ignore_ascii_case(b"reset") => {
            log.clear();
            reply.ok();
        }
        count => {
            let count = count.map_or(Ok(DEFAULT_LOG_ENTRIES), args::integer)?;
            log.show(count.try_into().unwrap_or(0), ctx.now(), reply);
        }
    }
    Ok(())
}

fn file_path<'a>(ctx: &'a Context) -> Outcome<&'a str> {
    let path = &*ctx.settings().aclfile;
    (!path.is_empty()).then_some(path).ok_or(Error::new(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
         SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order \
         to store users in the Redis configuration.",
    ))
}

fn load(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (server, path) = (ctx.server(), file_path(ctx)?);
    let text = server.platform.read_acl_file(path);
    let text =
        text.map_err(|error| format!("ERR Error loading ACLs, opening file '{path}': {error}"))?;
    let users = ctx.users().in_file(&text, ctx.settings(), server.commands()).map_err(|errors| {
        let errors = errors.join(" ");
        format!("ERR {errors} WARNING: ACL errors detected, no change to the previously active ACL rules was performed")
    })?;
    ctx.global().replace_users(users);
    reply.ok();
    Ok(())
}

fn save(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (server, settings, path) = (ctx.server(), ctx.settings(), file_path(ctx)?);
    let failure =
        |reason: String| format!("ERR There was an error trying to save the ACLs. {reason}");
    let text = ctx.users().to_file();
    // A selector's pattern that ends in a parenthesis would keep the server from starting again.
    let reread = ctx.users().in_file(&text, settings, server.commands());
    reread.map_err(|errors| failure(errors.join(" ")))?;
    server.platform.write_acl_file(path, &text).map_err(|error| failure(error.to_string()))?;
    reply.ok();
    Ok(())
}
