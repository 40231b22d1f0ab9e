use std::io::Write;

use slotwise_engine::module::{Input, Malformed, Module, Output, Type, Value};
use slotwise_engine::rdb::{Batch, Expired, Frame, Framer, Writer};
use slotwise_engine::testing::TestEngine;
use slotwise_engine::{
    Args, Command, Context, Encoding, Family, Flags, KeyFlags, KeySpec, Outcome, args,
};
use slotwise_resp::{Parser, Protocol, Reply};

static MODULE: Module = Module::new("notes", 7, &[&FAMILY], &[&NOTE]);
static NOTE: Type = Type::new("test-Note", 2, &Note::load).shown_as("note");
static FAMILY: Family = Family::of_module(
    "jotting",
    &[
        Command::new("note.set", 4, Flags::WRITE, set).keys(&[KeySpec::at(1, KeyFlags::RW)]),
        Command::new("note.del", 2, Flags::WRITE, del).keys(&[KeySpec::at(1, KeyFlags::RM)]),
        Command::new("note.get", 2, Flags::READONLY, get).keys(&[KeySpec::at(1, KeyFlags::RO)]),
    ],
);

/// Has each kind of item.
#[derive(Debug, Clone, Default)]
struct Note(Vec<u8>, i64, f32, f64);

impl Note {
    fn load(input: &mut Input) -> Result<Self, Malformed> {
        let text = input.bytes()?.into_owned();
        match input.version() {
            1 => Ok(Self(text, 0, 0.0, 0.0)),
            _ => Ok(Self(text, input.signed()?, input.float()?, input.double()?)),
        }
    }
}

impl Value for Note {
    fn value_type(&self) -> &'static Type {
        &NOTE
    }

    fn save(&self, out: &mut Output) {
        out.bytes(&self.0);
        out.signed(self.1);
        out.float(self.2);
        out.double(self.3);
    }

    fn memory_usage(&self) -> usize {
        self.0.capacity()
    }

    fn free_effort(&self) -> usize {
        1
    }
}

fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let number = args::integer(args[3])?;
    *ctx.value_or_insert_with(args[1], Note::default)? = Note(args[2].into(), number, 0.5, 0.25);
    ctx.value_changed(args[1], "note.set");
    reply.ok();
    Ok(())
}

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let removed = ctx.value_mut::<Note>(args[1])?.is_some() && ctx.remove_value(args[1]);
    if removed {
        ctx.value_changed(args[1], "note.del");
    }
    reply.flag(removed);
    Ok(())
}

fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Note(text, signed, float, double) =
        ctx.value(args[1])?.ok_or(slotwise_engine::Error::NO_SUCH_KEY)?;
    reply.status(format!("{} {signed} {float} {double}", text.escape_ascii()));
    Ok(())
}

const SHOWN: &str = "+12 -3 0.5 0.25";

fn engine() -> TestEngine {
    let mut engine = TestEngine::new(crate::FAMILIES, &[&MODULE]);
    assert_eq!(engine.run("NOTE.SET k 12 -3"), "+OK");
    engine
}

#[test]
fn a_value_is_a_key_like_any_other() {
    let mut engine = engine();
    assert_eq!(engine.run("TYPE k"), "+note");
    assert_eq!(engine.run("COPY k copy"), ":1");
    assert!(engine.run("GET k").starts_with("-WRONGTYPE"));
    assert_eq!([engine.run("NOTE.DEL k"), engine.run("NOTE.DEL k")], [":1", ":0"]);
    assert_eq!(engine.run("NOTE.GET copy"), SHOWN);
    assert_eq!(engine.take_log(), ["NOTE.SET k 12 -3", "COPY k copy", "NOTE.DEL k"]);
    engine.run("SET string v");
    assert!(engine.run("NOTE.SET string a 1").starts_with("-WRONGTYPE"));
    engine.run("PEXPIRE copy 5");
    engine.now += 6;
    assert_eq!(engine.run("NOTE.GET copy"), "-ERR no such key");
}

fn load_file(engine: &mut TestEngine, mut file: &[u8]) -> Result<(), String> {
    let (mut framer, mut batch, mut outcome) = (Framer::default(), Batch::default(), Ok(()));
    while !file.is_empty() {
        if let Frame::Record(record) = framer.next(&mut file).unwrap() {
            batch.push(&record);
        }
    }
    engine.with_context(|ctx| outcome = batch.load(ctx, Expired::Keep).map(drop));
    outcome.map_err(|damage| damage.reason.into_owned())
}

#[test]
fn a_snapshot_loads_only_where_its_types_are_known() {
    let mut file = Vec::new();
    engine().with_context(|ctx| {
        let mut out = Writer::new(&mut file, ctx.settings());
        out.header(0);
        out.record(ctx.peek(b"k").unwrap(), ctx.clock());
    });
    let mut engine = TestEngine::new(crate::FAMILIES, &[&MODULE]);
    assert_eq!(load_file(&mut engine, &file), Ok(()));
    assert_eq!(engine.run("NOTE.GET k"), SHOWN);
    let refusal = load_file(&mut super::engine(), &file).unwrap_err();
    assert_eq!(refusal, "unsupported module type 'test-Note'");
}

#[test]
fn a_rewritten_aof_restores_the_value() {
    let (mut log, mut args) = (Vec::new(), Vec::new());
    engine().with_context(|ctx| {
        _ = ctx.global().save_all(Encoding::COMMANDS, |chunk| log.write_all(&chunk.bytes))
    });
    Parser::default().parse(&log, usize::MAX, &mut args).unwrap();
    let mut engine = TestEngine::new(crate::FAMILIES, &[&MODULE]);
    assert_eq!(engine.call(&args, Protocol::Resp2), b"+OK\r\n");
    assert_eq!(engine.run("NOTE.GET k"), SHOWN);
}

#[test]
fn earlier_versions_load_and_later_ones_are_refused() {
    let restore = |version: u8, items: &str| {
        let id = format!(r"\xb5\xeb\x2d\xf8\xda\x2d\x78\x{version:02x}");
        let payload = format!(r#""\x07\x81{id}{items}\x00\x0e{}""#, r"\x00".repeat(9));
        TestEngine::new(crate::FAMILIES, &[&MODULE]).run(&format!("RESTORE k 0 {payload}"))
    };
    assert_eq!(restore(1, r"\x05\x01a"), "+OK");
    for (version, items) in [(2, r"\x05\x01a"), (1, r"\x02\x01"), (1, r"\x05\x01a\x02\x01")] {
        assert_eq!(restore(version, items), "-ERR Bad data format");
    }
    let refusal = "-ERR Bad data format: unsupported version 3 of module type 'test-Note'";
    assert_eq!(restore(3, ""), refusal);
}

#[test]
fn a_module_and_its_category_are_listed() {
    let mut engine = engine();
    let names = "*3 $8 note.set $8 note.del $8 note.get";
    assert_eq!(engine.run("ACL CAT Jotting"), names);
    assert_eq!(engine.run("COMMAND LIST FILTERBY ACLCAT jotting"), names);
    assert_eq!(engine.run("COMMAND LIST FILTERBY MODULE NOTES"), names);
    assert!(engine.run("ACL CAT").ends_with("scripting $7 jotting"));
    assert!(engine.run("COMMAND INFO note.get").contains("+readonly +module :1 :1 :1 *2 +@read"));
    assert!(engine.run("COMMAND DOCS note.get").ends_with("$6 module $6 module $5 notes"));
    assert_eq!(
        engine.run("MODULE LIST"),
        "*1 *8 $4 name $5 notes $3 ver :7 $4 path $0  $4 args *0"
    );
    assert!(engine.run("INFO modules").contains("module:name=notes,ver=7,"));

    assert_eq!(engine.run("ACL SETUSER u ~* +@jotting -@write"), "+OK");
    assert_eq!(engine.run("ACL DRYRUN u NOTE.GET k"), "+OK");
    for call in ["NOTE.DEL k", "GET k"] {
        assert!(engine.run(&format!("ACL DRYRUN u {call}")).contains("no permissions"));
    }
}
