//! A one-shard engine with a clock of its own, for unit tests of commands, and of what replies
//! cannot show: the write log, and the passing of time.

pub mod rdb;

use slotwise_config::Settings;
use slotwise_resp::{Parser, Protocol, Reply, split_words};

pub use crate::context::{EXPIRY_BUDGET, STEPS_PER_DEADLINE};
use crate::module::Module;
use crate::{
    Args, CommandTable, ContextInit, DispatchContext, EffectKind, Effects, FAMILIES, Family, Info,
    Platform, Scheduler, Server, Shard, SharedState,
};

/// A platform that does nothing.
pub struct Inert;

impl Platform for Inert {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}
}

pub struct TestEngine {
    server: Server,
    #[expect(clippy::vec_box, reason = "a context takes its shards as boxes")]
    shards: Vec<Box<Shard>>,
    effects: Effects,
    /// Unix time in milliseconds. It starts at one million.
    pub now: u64,
}

impl TestEngine {
    /// An engine with `module` and the engine's own commands, such as TYPE, DEL and RENAME.
    pub fn with_module(module: &'static Module) -> Self {
        Self::new(&[], &[module])
    }

    /// An engine with these families and modules beside the engine's own commands.
    pub fn new(families: &[&'static Family], modules: &[&'static Module]) -> Self {
        Self::on(Box::new(Inert), families, modules)
    }

    /// As [`new`](Self::new), on a platform of the test's own.
    pub fn on(
        platform: Box<dyn Platform>,
        families: &[&'static Family],
        modules: &[&'static Module],
    ) -> Self {
        Self::with_settings(Settings::default(), platform, families, modules)
    }

    /// As [`on`](Self::on), with settings that cannot be changed later. There must be one shard.
    pub fn with_settings(
        settings: Settings,
        platform: Box<dyn Platform>,
        families: &[&'static Family],
        modules: &[&'static Module],
    ) -> Self {
        let commands =
            CommandTable::new(FAMILIES.iter().chain(families).copied()).with_modules(modules);
        let server = Server::new(commands, SharedState::new(settings), platform);
        Self {
            shards: vec![Shard::new(0, &server)],
            server,
            effects: Effects::default(),
            now: 1_000_000,
        }
    }

    /// Runs an inline command, and gives its reply with a space for each line break.
    pub fn run(&mut self, line: &str) -> String {
        let words = split_words(line.as_bytes()).expect("the quotes are balanced");
        let args: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
        String::from_utf8_lossy(&self.call(&args, Protocol::Resp2)).trim_end().replace("\r\n", " ")
    }

    /// Runs a command, and gives its reply as it would be sent.
    pub fn call(&mut self, args: Args, protocol: Protocol) -> Vec<u8> {
        let mut reply = Reply::new(protocol);
        match self.server.commands().resolve(args) {
            Ok(command) => self.with_context(|ctx| ctx.call(command, args, &mut reply)),
            Err(unresolved) => reply.error(unresolved.error(args)),
        }
        reply.into_bytes()
    }

    /// Runs a line of [`take_log`](Self::take_log) as a replica or a loading server would.
    #[track_caller]
    pub fn replay(&mut self, line: &str) {
        let args: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        let mut reply = Reply::default();
        self.with_context(|ctx| {
            let ctx = &mut **ctx;
            ctx.set_caller(crate::Caller { user: crate::UserId::SERVER, ..ctx.caller() });
            ctx.call(ctx.server().commands().resolve(&args).ok().unwrap(), &args, &mut reply);
        });
        assert!(!reply.as_bytes().starts_with(b"-"), "{line}: {}", reply.as_bytes().escape_ascii());
    }

    /// Does all background work that is due.
    pub fn cron(&mut self) {
        self.with_context(|ctx| while ctx.cron(0) {});
    }

    /// The writes logged since the last call, each as words with spaces between.
    pub fn take_log(&mut self) -> Vec<String> {
        let effects = std::mem::take(&mut self.effects);
        let writes = effects.list.into_vec().into_iter().filter_map(|effect| {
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

    pub fn with_context(&mut self, work: impl FnOnce(&mut DispatchContext)) {
        self.with_scheduler(None, work);
    }

    pub fn with_scheduler(
        &mut self,
        scheduler: Option<&dyn Scheduler>,
        work: impl FnOnce(&mut DispatchContext),
    ) {
        work(&mut DispatchContext::new(ContextInit {
            server: &self.server,
            shards: &mut self.shards,
            shared: &self.server.shared(),
            micros: self.now * 1000,
            seed: self.now,
            effects: &mut self.effects,
            logs_writes: true,
            scheduler,
        }));
    }
}
