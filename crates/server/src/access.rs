//! The files, environment and addresses that access control depends on.

use std::fs;
use std::net::IpAddr;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Error, Result, ensure};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{CommandTable, SharedState, Users};

use crate::config::BYTE_ORDER_MARK;
use crate::problems::Problems;

/// Clients know this refusal by its first sentence.
pub(crate) const PROTECTED_MODE_REFUSAL: &[u8] =
    b"-DENIED Redis is running in protected mode because protected mode is enabled and no password is set for the \
      default user. Only clients on the server's own machine may connect. To admit others, set a password with \
      requirepass, or, if the whole network is trusted, set protected-mode to no.\r\n";

/// Creates the users that the settings, the environment and the ACL file describe.
pub(crate) fn establish_users(shards: &Shards) -> Result<()> {
    let (server, mut problems) = (shards.server(), Problems::default());
    let users = read_users(&server.settings(), server.commands(), &mut problems);
    let reasons: Vec<_> = problems.into_iter().map(|error| format!("{error:#}")).collect();
    ensure!(reasons.is_empty(), reasons.join(" "));
    shards.run_global(|ctx| ctx.replace_users(users));
    Ok(())
}

/// The users are only good for use if there are no problems.
pub(crate) fn read_users(
    settings: &Settings,
    commands: &CommandTable,
    problems: &mut Problems,
) -> Users {
    let mut users = Users::initial(settings);
    let password = outside_password("requirepass", &settings.requirepass_file);
    if let Some(Some(password)) = problems.note(password) {
        users.impose_password(&password);
    }
    match users.declared_in(settings, commands) {
        Ok(declared) => users = declared,
        Err(errors) => problems.extend(errors.into_iter().map(Error::msg)),
    }
    let path = &settings.aclfile;
    if !path.is_empty()
        && let Some(text) =
            problems.note(fs::read(path).with_context(|| format!("cannot read aclfile {path:?}")))
    {
        match users.in_file(&text, settings, commands) {
            Ok(declared) => users = declared,
            Err(errors) => problems.extend(errors.into_iter().map(Error::msg)),
        }
    }
    users
}

pub(crate) fn read_masterauth(settings: &mut Settings) -> Result<()> {
    settings.outside_masterauth = outside_password("masterauth", &settings.masterauth_file)?;
    Ok(())
}

/// The password that takes the place of a directive's: from its variable, or else from its file at `path`.
fn outside_password(directive: &str, path: &str) -> Result<Option<Vec<u8>>> {
    let variable = format!("SLOTWISE_{}", directive.to_uppercase());
    let file = format!("{directive}-file");
    let (password, source) = match std::env::var_os(&variable) {
        Some(value) => (value.into_vec(), variable),
        None if path.is_empty() => return Ok(None),
        None => (read_password(&file, path)?, file),
    };
    // Most likely a secret failed to arrive, and that must not leave the server open.
    ensure!(!password.is_empty(), "the password in {source} is empty");
    tracing::info!(source, "taking {directive} from outside the configuration");
    Ok(Some(password))
}

fn read_password(directive: &str, path: &str) -> Result<Vec<u8>> {
    let text = fs::read(path).with_context(|| format!("cannot read {directive} {path:?}"))?;
    let mut password = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
    while let [rest @ .., b'\r' | b'\n'] = password {
        password = rest;
    }
    ensure!(!password.contains(&b'\n'), "{directive} {path:?} has more than one line");
    ensure!(
        !(matches!(password, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && password.contains(&0)),
        "{directive} {path:?} is UTF-16; save it as UTF-8"
    );
    Ok(password.to_owned())
}

pub(crate) fn is_refused(shared: &SharedState, peer: IpAddr) -> bool {
    !peer.to_canonical().is_loopback() && shared.refuses_remote_clients()
}
