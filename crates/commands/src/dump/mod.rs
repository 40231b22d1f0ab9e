//! Moving single keys between servers, in serialized form.

mod migrate;
mod restore;

use slotwise_collections::stream::{Direction, Id, Pins};
use slotwise_engine::{
    Acl, Args, Command, Context, Family, Flags, KeyFlags, KeySpec, Outcome, Reach, flags, rdb,
};
use slotwise_resp::Reply;

pub(crate) static FAMILY: Family = Family::new("generic", Acl::KEYSPACE, COMMANDS);
pub(crate) static SERVER_FAMILY: Family = Family::new("server", Acl::KEYSPACE, SERVER_COMMANDS);

const DANGEROUS: Acl = flags!(Acl: KEYSPACE | DANGEROUS);
const RESTORES: Flags = flags!(Flags: WRITE | DENYOOM);
const RESTORED: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: OW | UPDATE))];
const RESTORE_SYNTAX: &str =
    "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";
const MIGRATED: KeyFlags = flags!(KeyFlags: RW | ACCESS | DELETE);
const VARIES: &[&str] = &["nondeterministic_output"];

static COMMANDS: &[Command] = &[
    Command::new("dump", 2, Flags::READONLY, dump)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))])
        .pins(|ctx, args, pins| pin_value(ctx, args[1], pins))
        .tips(VARIES)
        .prefetch_values()
        .doc("2.6.0", "key", "Serializes a key's value for RESTORE."),
    Command::new("restore", -4, RESTORES, restore::restore)
        .keys(RESTORED)
        .reach(Reach::Decided(restore::reach))
        .prefetch_values()
        .acl(DANGEROUS)
        .doc("2.6.0", RESTORE_SYNTAX, "Builds a key from what DUMP gave."),
    Command::new("migrate", -6, Flags::WRITE.union(Flags::MIGRATES), migrate::migrate)
        .secrets(migrate::is_secret)
        .keys(&[KeySpec::at(3, MIGRATED), KeySpec::rest_after("KEYS", -2, MIGRATED.union(KeyFlags::INCOMPLETE))])
        .keys_by(|args, visit| migrate::key_positions(args).for_each(|index| visit(index, MIGRATED)))
        .pins(|ctx, args, pins| migrate::key_positions(args).filter_map(|index| pin_value(ctx, args[index], pins)).last())
        .acl(DANGEROUS)
        .tips(VARIES)
        .doc(
            "2.6.0",
            "host port <key | \"\"> destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
            "Sends keys to another server, and deletes each one that it accepts.",
        ),
];

static SERVER_COMMANDS: &[Command] =
    &[Command::new("restore-asking", -4, RESTORES.union(Flags::ASKING), restore::restore)
        .keys(RESTORED)
        .reach(Reach::Decided(restore::reach))
        .acl(DANGEROUS)
        .doc("3.0.0", RESTORE_SYNTAX, "RESTORE, as a cluster node's MIGRATE sends it.")];

fn dump(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(ctx.read(args[1]).map(|item| rdb::dump(item, ctx.settings())).transpose()?);
    Ok(())
}

fn pin_value(ctx: &Context, key: &[u8], pins: &Pins) -> Option<()> {
    let list = &ctx.paged_stream(key)?.entries.list;
    list.pin_range(Id::MIN..=Id::MAX, Direction::Forward, usize::MAX, pins);
    Some(())
}
