//! Logging in to a primary, and asking for its stream.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use slotwise_config::Settings;
use slotwise_persist::ReplicationPosition;
use slotwise_resp::Reply;

use super::{Connection, Link};

/// Valkey sends hash fields' expiry only to a replica that says it is this new.
const VALKEY_VERSION: &str = "9.0.0";

/// What a primary answers to PSYNC.
pub(super) enum PsyncAnswer {
    /// A partial resync: the stream from where the history ends, perhaps under a new ID.
    Continue { id: Option<Arc<str>> },
    /// A full sync: an RDB, and the stream from this position.
    FullResync(ReplicationPosition),
}

impl Link {
    pub(super) fn shake_hands(&self, connection: &mut Connection) -> Result<PsyncAnswer> {
        let settings = self.shards.server().settings();
        log_in(connection, &settings)?;
        let node_id = self.state()?.primary_node_id.clone();
        if let Some(node_id) = node_id {
            check_identity(connection, &node_id)?;
        }
        introduce(connection, &settings)?;

        let state = self.state()?;
        let (repl_position, is_failover_in_progress) =
            (state.history.repl_position(), state.is_failover_in_progress());
        drop(state);
        let (id, next) = match &repl_position {
            Some(ReplicationPosition { id, stream }) => (&id[..], (stream.offset + 1).to_string()),
            None => ("?", "-1".into()),
        };
        let command = ["PSYNC", id, &next, "FAILOVER"];
        let mut answer =
            connection.ask(if is_failover_in_progress { &command } else { &command[..3] })?;
        // The target has taken over already, as when its answer to an earlier attempt was lost.
        if is_failover_in_progress && answer.contains("can't be sent to a master") {
            answer = connection.ask(&command[..3])?;
        }
        let parsed = match answer.split(' ').collect::<Vec<_>>()[..] {
            ["+FULLRESYNC", id, offset] => {
                ReplicationPosition::parse(id, offset, "0").map(PsyncAnswer::FullResync)
            }
            ["+CONTINUE"] => repl_position.map(|_| PsyncAnswer::Continue { id: None }),
            ["+CONTINUE", id] if ReplicationPosition::is_id(id) => {
                repl_position.map(|_| PsyncAnswer::Continue { id: Some(id.into()) })
            }
            _ => None,
        };
        let refusal = format!("PSYNC is answered with {answer:?}");
        if is_failover_in_progress {
            self.end_failover(parsed.is_none().then(|| refusal.clone()))?;
        }
        parsed.ok_or_else(|| anyhow::anyhow!(refusal))
    }
}

fn log_in(connection: &mut Connection, settings: &Settings) -> Result<()> {
    let (user, password) = (&settings.masteruser, settings.masterauth());
    if !password.is_empty() {
        let mut request = Reply::default();
        let words = [b"AUTH", user.as_bytes(), password];
        request.bulks(words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>());
        connection.write(request.as_bytes())?;
        let answer = connection.line()?;
        // A server that does not know the command quotes its arguments.
        let (gist, _) = answer.split_once(", with args").unwrap_or((&answer, ""));
        ensure!(answer.starts_with('+'), "masterauth is answered with {gist:?}");
    }
    match connection.ask(&["PING"])? {
        answer if answer.starts_with("-NOAUTH") => bail!("the primary needs masterauth"),
        // A user who may only replicate is fine.
        answer if answer.starts_with('+') || answer.starts_with("-NOPERM") => Ok(()),
        answer => bail!("PING is answered with {answer:?}"),
    }
}

/// Another server may have taken a primary's address, and a full sync would replace the data with its own.
fn check_identity(connection: &mut Connection, node_id: &str) -> Result<()> {
    let answer = connection.ask(&["CLUSTER", "MYID"])?;
    // A user who may only replicate cannot ask, and nobody can if the command is renamed.
    if answer.starts_with("-NOPERM") || answer.starts_with("-ERR unknown command") {
        return Ok(());
    }
    ensure!(answer.starts_with('$'), "CLUSTER MYID is answered with {answer:?}");
    let found = connection.line()?;
    ensure!(found == node_id, "another node, {found:?}, is at the primary's address");
    Ok(())
}

/// Describes this replica with REPLCONF. A primary may refuse any option, and still serve the
/// stream.
fn introduce(connection: &mut Connection, settings: &Settings) -> Result<()> {
    let port = match settings.replica_announce_port {
        0 if settings.tls_replication && settings.tls_port != 0 => settings.tls_port,
        0 => settings.port,
        announced => announced,
    };
    connection.ask(&["REPLCONF", "listening-port", &port.to_string()])?;
    if !settings.replica_announce_ip.is_empty() {
        connection.ask(&["REPLCONF", "ip-address", &settings.replica_announce_ip])?;
    }
    connection.ask(&["REPLCONF", "capa", "eof", "capa", "psync2"])?;
    connection.ask(&["REPLCONF", "version", VALKEY_VERSION])?;
    Ok(())
}
