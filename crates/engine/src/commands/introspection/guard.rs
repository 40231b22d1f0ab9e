//! The settings that keep dangerous commands from clients, such as `enable-debug-command`.

use std::net::SocketAddr;

use slotwise_config::Allowed;

use crate::{Context, Error, Outcome};

/// Refuses a caller whom the setting that guards `command` does not admit.
pub fn check_allowed(allowed: Allowed, ctx: &Context, command: &str) -> Outcome {
    if allowed == Allowed::Yes || (allowed == Allowed::Local && is_local(ctx)) {
        return Ok(());
    }
    let setting = format!("enable-{}-command", command.to_lowercase());
    Err(Error::from(format!(
        "ERR {command} command not allowed. If the {setting} option is set to \"local\", you can run it from a \
             local connection, otherwise you need to set this option in the configuration file, and then restart \
             the server."
    )))
}

fn is_local(ctx: &Context) -> bool {
    let client = ctx.server().clients.get(ctx.caller().address.id);
    client.is_some_and(|client| match client.endpoints.peer.parse::<SocketAddr>() {
        Ok(peer) => peer.ip().to_canonical().is_loopback(),
        // That of a Unix socket.
        Err(_) => client.endpoints.peer.ends_with(":0"),
    })
}
