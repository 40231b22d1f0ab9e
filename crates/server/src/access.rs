//! The files, environment and addresses that access control depends on.

use std::fs;
use std::net::IpAddr;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Error, Result, anyhow, ensure};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{CommandTable, SharedState, Users};

use crate::config::BYTE_ORDER_MARK;
use crate::problems::Problems;

const PASSWORD_VARIABLE: &str = "SLOTWISE_REQUIREPASS";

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
    if let Some(Some((source, password))) = problems.note(outside_password(settings)) {
        // Most likely a secret failed to arrive, and that must not leave the server open.
        problems.extend(password.is_empty().then(|| anyhow!("the password in {source} is empty")));
        tracing::info!(source, "taking the default user's password from outside the configuration");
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

/// The password that takes the place of `requirepass`, and where it is from.
fn outside_password(settings: &Settings) -> Result<Option<(&'static str, Vec<u8>)>> {
    if let Some(value) = std::env::var_os(PASSWORD_VARIABLE) {
        return Ok(Some((PASSWORD_VARIABLE, value.into_vec())));
    }
    let path = &settings.requirepass_file;
    if path.is_empty() {
        return Ok(None);
    }
    let text = fs::read(path).with_context(|| format!("cannot read requirepass-file {path:?}"))?;
    let mut password = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
    while let [rest @ .., b'\r' | b'\n'] = password {
        password = rest;
    }
    ensure!(!password.contains(&b'\n'), "requirepass-file {path:?} has more than one line");
    ensure!(
        !(matches!(password, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) && password.contains(&0)),
        "requirepass-file {path:?} is UTF-16; save it as UTF-8"
    );
    Ok(Some(("requirepass-file", password.to_owned())))
}

pub(crate) fn is_refused(shared: &SharedState, peer: IpAddr) -> bool {
    !peer.to_canonical().is_loopback() && shared.refuses_remote_clients()
}
