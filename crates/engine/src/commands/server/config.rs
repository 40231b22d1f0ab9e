use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_config::{Setting, When};
use slotwise_resp::Reply;

use crate::commands::introspection::check_allowed;
use crate::{Args, Context, Error, Outcome, glob_matches};

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut found = BTreeMap::new();
    for &asked in &args[2..] {
        let pattern = asked.to_ascii_lowercase();
        for setting in Setting::listed() {
            for name in setting
                .names
                .iter()
                .map(|name| name.as_bytes())
                .filter(|name| glob_matches(&pattern, name))
            {
                // A name that is asked for in full comes back as it was spelled.
                found.entry(name).or_insert((if name == pattern { asked } else { name }, setting));
            }
        }
    }
    reply.map(found.len());
    for (name, setting) in found.into_values() {
        reply.bulk(name);
        reply.bulk((setting.show)(ctx.settings()));
    }
    Ok(())
}

pub(super) fn rewrite(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let server = ctx.server();
    server
        .platform
        .rewrite_config(ctx.shared(), server.commands())
        .ok_or(Error::new("ERR The server is running without a config file"))?
        .map_err(|reason| format!("ERR Rewriting config file: {reason}"))?;
    reply.ok();
    Ok(())
}

pub(super) fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::SYNTAX);
    };
    let failure = |name: &[u8], reason: &str| {
        Error::join(&[
            b"ERR CONFIG SET failed (possibly related to argument '",
            name,
            b"') - ",
            reason.as_bytes(),
        ])
    };
    let mut changes: Vec<(&[u8], _, _)> = Vec::new();
    for [name, value] in pairs {
        let unknown = || {
            Error::join(&[
                b"ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                b"'",
            ])
        };
        let setting =
            Setting::listed().find(|setting| setting.is_named(name)).ok_or_else(unknown)?;
        if setting.when == When::Start {
            return Err(failure(name, "can't set immutable config"));
        }
        if setting.when == When::Protected {
            check_allowed(ctx.settings().enable_protected_configs, ctx, "CONFIG")
                .map_err(|_| failure(name, "can't set protected config"))?;
        }
        if changes.iter().any(|(earlier, ..)| earlier.eq_ignore_ascii_case(name)) {
            return Err(failure(name, "duplicate parameter"));
        }
        changes.push((name, setting, value));
    }
    let mut settings = ctx.settings().clone();
    for (name, setting, value) in &changes {
        (setting.parse)(&mut settings, value)
            .map_err(|reason| failure(&name.to_ascii_lowercase(), &reason))?;
    }
    let named: Vec<_> = changes.iter().map(|(_, setting, _)| *setting).collect();
    ctx.server()
        .platform
        .admit(ctx, &mut settings, &named)
        .map_err(|(name, reason)| failure(name.as_bytes(), &reason))?;
    if named.iter().any(|setting| setting.name() == "masterauth") {
        settings.outside_masterauth = None;
    }
    ctx.server().platform.reconfigure(&settings);
    ctx.global().change_shared(|shared| {
        if named.iter().any(|setting| setting.name() == "requirepass") {
            Arc::make_mut(&mut shared.users).require_password(&settings.requirepass);
        }
        shared.settings = Arc::new(settings);
    });
    reply.ok();
    Ok(())
}
