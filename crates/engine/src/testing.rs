//! A one-shard engine with a clock of its own, for tests of what replies cannot show: the write
//! log, and the passing of time.

use slotwise_resp::{Parser, Reply, split_words};

use crate::{
    CommandTable, Context, EffectKind, Effects, FAMILIES, Grant, Host, Info, Server, Settings,
    Shard,
};

struct Inert;

impl Host for Inert {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}
}

pub(crate) struct TestEngine {
    server: Server,
    shards: [Box<Shard>; 1],
    effects: Effects,
    /// Unix time in milliseconds. It starts at one million.
    pub(crate) now: u64,
}

impl TestEngine {
    pub(crate) fn new() -> Self {
        let server = Server::new(
            CommandTable::new(FAMILIES.iter().copied()),
            Settings::default(),
            Box::new(Inert),
        );
        Self {
            shards: [Shard::new(0, &server)],
            server,
            effects: Effects::default(),
            now: 1_000_000,
        }
    }

    /// Runs an inline command, and gives its reply with a space for each line break.
    pub(crate) fn run(&mut self, line: &str) -> String {
        let words = split_words(line.as_bytes()).unwrap();
        let args: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
        let mut reply = Reply::default();
        match self.server.commands().resolve(&args) {
            Ok(command) => self.with_context(|ctx| ctx.call(command, &args, &mut reply)),
            Err(unresolved) => reply.error(unresolved.error(&args)),
        }
        String::from_utf8_lossy(reply.as_bytes()).trim_end().replace("\r\n", " ")
    }

    /// Does all background work that is due.
    pub(crate) fn upkeep(&mut self) {
        self.with_context(|ctx| while ctx.upkeep(0) {});
    }

    /// The writes logged since the last call, each as words with spaces between.
    pub(crate) fn take_log(&mut self) -> Vec<String> {
        let effects = std::mem::take(&mut self.effects);
        let writes = effects.list.into_iter().filter_map(|effect| {
            let EffectKind::Write { command, .. } = effect.kind else {
                return None;
            };
            let mut args = Vec::new();
            Parser::default()
                .parse(&effects.commands.as_bytes()[command], usize::MAX, &mut args)
                .unwrap();
            Some(String::from_utf8_lossy(&args.join(&b' ')).into_owned())
        });
        writes.collect()
    }

    pub(crate) fn with_context(&mut self, work: impl FnOnce(&mut Context)) {
        work(&mut Context::new(Grant {
            server: &self.server,
            shards: &mut self.shards,
            settings: &self.server.settings(),
            micros: self.now * 1000,
            seed: self.now,
            effects: &mut self.effects,
            logs_writes: true,
            pause: &|| {},
        }));
    }
}

#[test]
fn only_writes_are_logged() {
    let mut engine = TestEngine::new();
    assert_eq!(engine.run("SET k v"), "+OK");
    assert_eq!(engine.run("GET k"), "$1 v");
    engine.upkeep();
    assert_eq!(engine.take_log(), ["SET k v"]);
}
