//! The commands that concern the server, its clients or any key. Each declares its table at the top of its module.

// One family a line, in both lists.
mod acl;
pub(crate) mod client;
mod cluster;
mod connection;
mod introspection;
mod keys;
mod memory;
mod modules;
mod pubsub;
mod server;
mod transactions;

pub use cluster::require_cluster_mode;
pub use introspection::check_allowed;
pub use keys::place;
use slotwise_resp::Reply;

use crate::{Args, Context, Family, Outcome};

#[rustfmt::skip]
pub static FAMILIES: &[&Family] = &[
    &connection::FAMILY,
    &server::FAMILY,
    &cluster::FAMILY,
    &memory::FAMILY,
    &modules::FAMILY,
    &acl::FAMILY,
    &introspection::FAMILY,
    &keys::FAMILY,
    &transactions::FAMILY,
    &pubsub::FAMILY,
];

/// The handler of every HELP subcommand, which lists its siblings from the table.
pub fn help(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let subcommands =
        ctx.server().commands().get(args[0]).map_or(&[][..], |container| container.subcommands);
    reply.array(1 + 2 * subcommands.len());
    reply.status([&args[0].to_ascii_uppercase()[..], b" has these subcommands:"].concat());
    for subcommand in subcommands {
        let name = subcommand.name.rsplit('|').next().unwrap_or_default().to_uppercase();
        reply.status(format!("{name} {}", subcommand.syntax).trim_end());
        reply.status(format!("    {}", subcommand.summary));
    }
    Ok(())
}
