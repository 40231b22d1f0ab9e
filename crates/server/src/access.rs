//! The files, environment and addresses that access control depends on.

use std::fs;
use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::{SharedState, Users};

const PASSWORD_VARIABLE: &str = "SLOTWISE_REQUIREPASS";

/// Clients know this refusal by its first sentence.
pub(crate) const PROTECTED_MODE_REFUSAL: &[u8] =
    b"-DENIED Redis is running in protected mode because protected mode is enabled and no password is set for the \
      default user. Only clients on the server's own machine may connect. To admit others, set a password with \
      requirepass, or, if the whole network is trusted, set protected-mode to no.\r\n";

/// Creates the users that the settings, the environment and the ACL file describe.
pub(crate) fn establish_users(shards: &Shards) -> Result<()> {
    let (server, commands) = (shards.server(), shards.server().commands());
    let settings = server.settings();
    let mut users = Users::initial(&settings);
    if let Some((source, password)) = outside_password(&settings)? {
        // Most likely a secret failed to arrive, and that must not leave the server open.
        ensure!(!password.is_empty(), "the password in {source} is empty");
        tracing::info!(source, "taking the default user's password from outside the configuration");
        users.impose_password(password.as_bytes());
    }
    users = users.declared_in(&settings, commands).map_err(|error| anyhow!(error))?;
    let path = &settings.aclfile;
    if !path.is_empty() {
        let text = fs::read(path).with_context(|| format!("cannot read aclfile {path:?}"))?;
        users = users.in_file(&text, &settings, commands).map_err(|errors| anyhow!(errors))?;
    }
    shards.run_global(|ctx| ctx.replace_users(users));
    Ok(())
}

/// The password that takes the place of `requirepass`, and where it is from.
fn outside_password(settings: &Settings) -> Result<Option<(&'static str, String)>> {
    if let Some(value) = std::env::var_os(PASSWORD_VARIABLE) {
        let password = value.into_string().ok();
        let password = password.with_context(|| format!("{PASSWORD_VARIABLE} is not UTF-8"))?;
        return Ok(Some((PASSWORD_VARIABLE, password)));
    }
    let path = &settings.requirepass_file;
    if path.is_empty() {
        return Ok(None);
    }
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read requirepass-file {path:?}"))?;
    let password = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!password.contains('\n'), "requirepass-file {path:?} has more than one line");
    Ok(Some(("requirepass-file", password.to_owned())))
}

pub(crate) fn is_refused(shared: &SharedState, peer: IpAddr) -> bool {
    !peer.to_canonical().is_loopback() && shared.refuses_remote_clients()
}
