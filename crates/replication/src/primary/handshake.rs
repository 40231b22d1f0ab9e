//! REPLCONF, PSYNC and SYNC. A connection becomes a replica when the effect log reaches its
//! request.

use std::sync::Arc;

use slotwise_dispatch::Shards;
use slotwise_engine::{
    Args, Client, Context, Error, GlobalContext, Marker, Modes, Outcome, Peer, integer, keyword,
};
use slotwise_resp::{Reply, parse_integer};

use super::Replica;
use crate::state::ReplicationState;
use crate::{Handles, commands};

const MAX_HOST_LEN: usize = 255;
const NO_LINK: Error = Error::new("NOMASTERLINK Can't SYNC while not connected with my master");

/// What a replica has said of itself with REPLCONF.
#[derive(Default)]
pub(crate) struct Options {
    pub(super) host: Option<String>,
    pub(super) port: u16,
    /// Whether the replica takes an RDB whose size is not known in advance.
    pub(super) accepts_eof: bool,
    /// Whether the replica takes a new ID in a partial resync.
    accepts_psync2: bool,
    pub(crate) is_rdb_only: bool,
    /// If the replica wants no keys, whether it wants the function libraries.
    filter: Option<bool>,
}

pub(crate) struct Handshake {
    pub(crate) client: Arc<Client>,
    options: Options,
    /// The ID and the offset that the replica gave to PSYNC. The offset is that of the next byte,
    /// counted from one.
    psync: Option<(Vec<u8>, i64)>,
    /// The whole RDB, if the replica wants no keys.
    keyless_rdb: Option<Vec<u8>>,
}

/// Lets `edit` change what is known of the caller, unless the caller has been disconnected.
fn with_handshake(ctx: &Context, edit: impl FnOnce(&mut Handshake) -> Outcome) -> Outcome {
    let (server, id) = (ctx.server(), ctx.caller().address.id);
    let client = server.clients.get(id).ok_or(Error::new("ERR The connection is closing"))?;
    // The cron clears away handshakes that go no further.
    Handles::of(server).cron.unpark();
    let handshake =
        || Handshake { client, options: Options::default(), psync: None, keyless_rdb: None };
    edit(ReplicationState::of(server).handshakes.entry(id).or_insert_with(handshake))
}

pub(crate) fn replconf(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(Error::SYNTAX);
    };
    for (index, &[name, value]) in pairs.iter().enumerate() {
        match &*keyword(name) {
            // These options have no reply, but a transaction needs one for each command.
            b"ACK" | b"GETACK" if ctx.in_transaction() || ctx.is_replaying() => {}
            b"ACK" => {
                acknowledge(ctx, &pairs[index..]);
                return Ok(());
            }
            b"GETACK" => return Ok(()),
            _ => with_handshake(ctx, |handshake| handshake.options.set(name, value))?,
        }
    }
    reply.ok();
    Ok(())
}

impl Options {
    fn set(&mut self, name: &[u8], value: &[u8]) -> Outcome {
        let switch = || match integer(value)? {
            number @ (0 | 1) => Ok(number == 1),
            _ => Err(Error::new("ERR value is out of range, value must between 0 and 1")),
        };
        match &name.to_ascii_lowercase()[..] {
            b"listening-port" => self.port = integer(value)?.try_into().unwrap_or(0),
            b"ip-address" => self.host = Some(parse_host(value)?),
            b"capa" => {
                self.accepts_eof |= value.eq_ignore_ascii_case(b"eof");
                self.accepts_psync2 |= value.eq_ignore_ascii_case(b"psync2");
            }
            b"rdb-only" => self.is_rdb_only = switch()?,
            // These options only allow a primary to save itself some work.
            b"rdb-no-compress" | b"rdb-no-checksum" => _ = switch()?,
            b"rdb-filter-only" => {
                let mut parts = value.split(|&byte| byte == b' ').filter(|part| !part.is_empty());
                if let Some(part) = parts.clone().find(|part| &*keyword(part) != b"FUNCTIONS") {
                    return Err(Error::join(&[b"ERR Unsupported rdb-filter-only option: ", part]));
                }
                self.filter = Some(parts.next().is_some());
            }
            _ => return Err(Error::join(&[b"ERR Unrecognized REPLCONF option: ", name])),
        }
        Ok(())
    }
}

fn parse_host(host: &[u8]) -> Outcome<String> {
    let lead = "ERR REPLCONF ip-address provided by replica instance is";
    if host.len() > MAX_HOST_LEN {
        return Err(format!("{lead} too long: {} bytes", host.len()).into());
    }
    // Sentinel reads the host from a line of INFO.
    commands::host_name(host).ok_or_else(|| format!("{lead} not a host name").into())
}

fn acknowledge(ctx: &Context, pairs: &[[&[u8]; 2]]) {
    let offset = |pair: &[&[u8]; 2]| u64::try_from(parse_integer(pair[1])?).ok();
    let synced = pairs.get(1).filter(|[name, _]| &*keyword(name) == b"FACK").and_then(offset);
    let handles = Handles::of(ctx.server());
    let (shards, mut state) = (handles.shards(), ReplicationState::of(ctx.server()));
    let (Some(applied), Some(replica)) =
        (offset(&pairs[0]), state.replica(ctx.caller().address.id))
    else {
        return;
    };
    replica.acknowledge(&shards, applied, synced);
    state.count_good_replicas(&shards);
    shards.retry_keyless(std::mem::take(&mut state.waiting_shards));
}

pub(crate) fn sync(ctx: &mut Context, _: Args, _: &mut Reply) -> Outcome {
    request_sync(&mut ctx.global(), None)
}

pub(crate) fn psync(ctx: &mut Context, args: Args, _: &mut Reply) -> Outcome {
    let psync = (args[1].to_vec(), integer(args[2])?);
    if args.get(3).is_some_and(|option| &*keyword(option) == b"FAILOVER") {
        if ctx.settings().replicaof.is_none() {
            return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
        } else if !ReplicationState::of(ctx.server())
            .history
            .id
            .as_bytes()
            .eq_ignore_ascii_case(args[1])
        {
            return Err(Error::new("ERR PSYNC FAILOVER replid must match my replid."));
        } else if ctx.status().is_paused_for_replicas {
            // Staying a replica and still serving the sender would make each the other's replica.
            return Err(NO_LINK);
        }
        commands::change_primary(&mut ctx.global(), None);
    }
    request_sync(&mut ctx.global(), Some(psync))
}

fn request_sync(ctx: &mut GlobalContext, psync: Option<(Vec<u8>, i64)>) -> Outcome {
    let settings = ctx.settings();
    if ReplicationState::of(ctx.server()).is_failing_over() {
        return Err(Error::new("NOMASTERLINK Can't SYNC while failing over"));
    } else if settings.replicaof.is_some() && !ctx.status().is_link_up {
        return Err(NO_LINK);
    }
    with_handshake(ctx, |handshake| {
        let keyless_rdb =
            |has_functions| slotwise_persist::full_sync::without_keys(ctx, has_functions);
        (handshake.psync, handshake.keyless_rdb) =
            (psync, handshake.options.filter.map(keyless_rdb));
        handshake.client.link_to(Peer::Replica);
        Ok(())
    })?;
    // The connection's output is the stream from here on.
    ctx.release_session();
    *ctx.modes() = Modes::REPLY_OFF;
    ctx.change_status(|status| status.has_backlog = true);
    ctx.add_marker(Marker::Psync(ctx.caller().address.id));
    Ok(())
}

impl ReplicationState {
    /// The effect log has reached a client's PSYNC or SYNC.
    pub(crate) fn admit(&mut self, shards: &Shards, client: u64) {
        let Some(Handshake { client, options, psync, keyless_rdb }) =
            self.handshakes.remove(&client)
        else {
            return;
        };
        // This server's own link has stopped since it took the request.
        if self.history.backlog().is_none() {
            return shards.disconnect(client.address());
        }
        let mut replica = Replica::new(client, options, psync.is_some());
        let psync = psync.filter(|(id, _)| id != b"?" && !replica.options.is_rdb_only);
        let resumed_at = psync.as_ref().and_then(|(id, next)| {
            let offset = u64::try_from(*next).ok()?.checked_sub(1)?;
            self.history.continues(id, offset).then_some(offset)
        });
        if let Some(offset) = resumed_at {
            let bytes = self.history.offset - offset;
            tracing::info!(replica = ?replica.name(), bytes, "Partial resynchronization accepted");
            self.syncs.partial_ok += 1;
            let id = if replica.options.accepts_psync2 { &self.history.id[..] } else { "" };
            replica
                .send(shards, format!("{}\r\n", format!("+CONTINUE {id}").trim_end()).into_bytes());
            replica.fetched = Some(offset);
            replica.follow(shards);
        } else {
            tracing::info!(replica = ?replica.name(), "Full resynchronization requested");
            self.syncs.full += 1;
            self.syncs.partial_err += u64::from(psync.is_some());
            if let Some(keyless_rdb) = keyless_rdb {
                self.begin_full_sync(shards, &mut replica);
                replica.send(
                    shards,
                    [format!("${}\r\n", keyless_rdb.len()).into_bytes(), keyless_rdb].concat(),
                );
                replica.end_full_sync(shards, false);
            }
        }
        self.replicas.push(replica);
        self.count_good_replicas(shards);
        Handles::of(shards.server()).cron.unpark();
    }
}
