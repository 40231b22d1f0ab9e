//! The steps of a start in cluster mode, in their order.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use slotwise_cluster_bus::{Bus, NodesFile, Secret};
use slotwise_config::{ClusterMode, Primary, Settings};
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Server};

use crate::emulated::LoneNode;
use crate::install::{self, Stage};
use crate::links::Network;
use crate::membership::{Clock, Cluster, Membership, State};
use crate::nodes_file::{self, NodesFileStore};
use crate::saving::Writer;
use crate::settings::{bus_config, bus_port};
use crate::ticker;

/// Fits the settings to cluster mode, if that is on.
pub fn adapt(settings: &mut Settings) -> Result<()> {
    if settings.in_cluster_mode() {
        settings.databases = 1;
        ensure!(settings.replicaof.is_none(), "replicaof cannot be used with cluster-enabled");
    }
    Ok(())
}

fn about_file(settings: &Settings) -> String {
    format!("cluster-config-file {:?}", settings.cluster_config_file)
}

/// Reads `cluster-config-file` as a start would, but neither locks nor writes it. Returns the primary
/// that it gives this node.
pub fn check(settings: &Settings) -> Result<Option<Primary>> {
    let read = || nodes_file::read(&settings.cluster_config_file);
    let primary_in = |file: NodesFile| {
        let primary = file.nodes.iter().find(|node| Some(node.id) == file.myself().primary)?;
        Some(Primary {
            host: primary.endpoint.ip.clone(),
            port: primary.port(settings.tls_replication),
        })
    };
    let outcome = match settings.cluster_mode {
        ClusterMode::Off => Ok(None),
        ClusterMode::Emulated => read().and_then(|text| LoneNode::parse(&text)).map(|_| None),
        ClusterMode::Member => {
            read().and_then(|text| Ok(NodesFile::parse(&text)?.and_then(primary_in)))
        }
    };
    outcome.with_context(|| about_file(settings))
}

/// Gives an emulated node its IDs.
pub fn emulate(server: &Server) -> Result<()> {
    let settings = server.settings();
    let path = &settings.cluster_config_file;
    let stored = nodes_file::read(path).and_then(|text| LoneNode::parse(&text));
    let node = stored.and_then(|stored| stored.map_or_else(|| LoneNode::create(path), Ok));
    let node = node.with_context(|| about_file(&settings))?;
    server.state::<Cluster>().emulated.get_or_init(|| node);
    Ok(())
}

/// Makes the server the member that `cluster-config-file` describes, or a new one. The shards' threads
/// and the effect log's consumers must be running, and the data not yet loading.
/// The bus starts once the network's runtime is driven.
pub fn join(shards: &Arc<Shards>, network: Network) -> Result<()> {
    let (server, settings) = (shards.server(), shards.server().settings());
    bus_port(&settings)?;
    let (file, text) = NodesFileStore::open(&settings.cluster_config_file)
        .with_context(|| about_file(&settings))?;
    let stored = NodesFile::parse(&text).with_context(|| about_file(&settings))?;
    let (clock, config) = (Clock::start(), bus_config(&settings, true));
    let bus = Bus::new(
        clock.now(),
        config,
        stored,
        random(server).map(u64::from_le_bytes)?,
        secret(server)?,
    );
    let state = State {
        bus,
        links: Default::default(),
        saves: Default::default(),
        wanted: Default::default(),
        arrivals: Default::default(),
        settings_epoch: 0,
    };
    let membership = Arc::new(Membership {
        state: Mutex::new(state),
        shards: Arc::downgrade(shards),
        network,
        file,
        clock,
        save_due: Default::default(),
        tick_due: Default::default(),
    });
    server.state::<Cluster>().member.get_or_init(|| Arc::clone(&membership));
    membership.drive(|_, _| {});
    let saved = membership.save(Writer::Background).context("cannot write it");
    saved.with_context(|| about_file(&settings))?;

    let this = Arc::clone(&membership);
    shards.run_global(move |ctx| {
        // A replica must know that it is one before it loads its data.
        install::install(ctx, &this);
        crate::migration::after_start(ctx);
        install::enter(ctx, &this, Stage::Loading);
    });
    crate::migration::start(shards)?;
    membership.network.runtime.spawn(ticker::run(Arc::clone(&membership)));
    thread::Builder::new().name("cluster-file".into()).spawn(move || membership.keep_saving())?;
    Ok(())
}

fn random<const LEN: usize>(server: &Server) -> Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    server.platform.fill_secret(&mut bytes).context("cannot get random bytes")?;
    Ok(bytes)
}

fn secret(server: &Server) -> Result<Secret> {
    Ok(random(server)?.map(|byte| b"0123456789abcdef"[usize::from(byte % 16)]))
}

/// Has a member begin to serve, now that its data is loaded.
pub fn finish_start(shards: &Shards) {
    if let Some(membership) = Membership::of(shards.server()).cloned() {
        shards.post_global(move |ctx| {
            settle_stored_keys(ctx, &membership);
            install::enter(ctx, &membership, Stage::Serving);
        });
    }
}

/// As in Redis, a primary claims the slots that it has keys in and nobody owns, and deletes its keys in
/// those that others own.
fn settle_stored_keys(ctx: &mut GlobalContext, membership: &Arc<Membership>) {
    let with_keys = ctx.slots_with_keys();
    let foreign = membership.drive(|state, now| {
        let foreign = state.bus.claim_stored(now, &with_keys);
        state.wanted.lose(&foreign);
        foreign
    });
    if !foreign.is_empty() {
        tracing::warn!(slots = ?foreign, "Deleting the stored keys of slots that other nodes own");
    }
}
