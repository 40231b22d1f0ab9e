//! A module's types and values, as the engine sees them.
//!
//! The engine calls these methods with as little as one shard held, and in the middle of its own
//! work. So the callbacks run under the module lock, and only `aux_load` is given the engine.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use slotwise_engine::Context;
use slotwise_engine::module::c_module::{CModuleType, CModuleValue};
use slotwise_engine::module::{Input, Malformed, Moment, Output, Type};
use slotwise_resp::Reply;

use crate::api::io::{Io, Stream};
use crate::api::strings::Str;
use crate::ffi::{Opaque, Status, module_lock};
use crate::module::Module;

const REFUSED: Malformed = Malformed("a module has refused its data");

/// `RedisModuleTypeMethods`.
#[repr(C)]
pub(crate) struct Methods {
    pub(crate) version: u64,
    pub(crate) rdb_load: Option<extern "C" fn(*mut Io, c_int) -> Opaque>,
    rdb_save: Option<extern "C" fn(*mut Io, Opaque)>,
    aof_rewrite: Option<extern "C" fn(*mut Io, *const Str, Opaque)>,
    mem_usage: Option<extern "C" fn(Opaque) -> usize>,
    digest: Opaque,
    free: Option<extern "C" fn(Opaque)>,
    pub(crate) aux_load: Option<extern "C" fn(*mut Io, c_int, c_int) -> Status>,
    aux_save: Option<extern "C" fn(*mut Io, c_int)>,
    aux_save_triggers: c_int,
    pub(crate) free_effort: Opaque,
    unlink: Option<extern "C" fn(*const Str, Opaque)>,
    copy: Option<extern "C" fn(*const Str, *const Str, Opaque) -> Opaque>,
    defrag: Opaque,
    pub(crate) mem_usage2: Option<extern "C" fn(*const KeyNames, Opaque, usize) -> usize>,
    free_effort2: Opaque,
    unlink2: Option<extern "C" fn(*const KeyNames, Opaque)>,
    copy2: Option<extern "C" fn(*const KeyNames, Opaque) -> Opaque>,
    pub(crate) aux_save2: Option<extern "C" fn(*mut Io, c_int)>,
}

/// `RedisModuleKeyOptCtx`.
pub(crate) struct KeyNames {
    pub(crate) from: Arc<Str>,
    pub(crate) to: Option<Arc<Str>>,
}

/// A module's data type, which lasts for ever and keeps the module's shared object open for that
/// long.
pub(crate) struct DataType {
    module: Arc<Module>,
    methods: Methods,
    in_engine: OnceLock<Type>,
}

impl DataType {
    /// `None` if the name or the version is not valid.
    pub(crate) fn new(
        module: &Arc<Module>,
        name: &str,
        version: u16,
        methods: Methods,
    ) -> Option<&'static Self> {
        let new = Self { module: Arc::clone(module), methods, in_engine: OnceLock::new() };
        let new: &'static Self = Box::leak(Box::new(new));
        new.in_engine.set(Type::of_c_module(name, version, new)?).ok()?;
        Some(new)
    }

    pub(crate) fn in_engine(&self) -> &Type {
        self.in_engine.get().expect("it is set before anyone sees the type")
    }
}

impl CModuleType for DataType {
    fn load(
        &'static self,
        key: &[u8],
        input: &mut Input,
    ) -> Result<Box<dyn CModuleValue>, Malformed> {
        let (load, version) = (self.methods.rdb_load.ok_or(REFUSED)?, input.version());
        let mut io = Io::new(&self.module, Some(key), Stream::Loading(input));
        let pointer = module_lock::enter(None, || load(&raw mut io, version.into()));
        let value = pointer.non_null().map(|pointer| Value::new(self, pointer, key));
        io.failure.map_or(Ok(()), Err)?;
        Ok(value.ok_or(REFUSED)?)
    }

    fn save_state(&self, moment: Moment, out: &mut Output) -> bool {
        let Methods { aux_save, aux_save2, aux_save_triggers, .. } = self.methods;
        let moment = moment as c_int;
        aux_save2.or(aux_save).filter(|_| aux_save_triggers & moment != 0).is_some_and(|save| {
            let mut io = Io::new(&self.module, None, Stream::Saving(out));
            module_lock::enter(None, || save(&raw mut io, moment));
            io.has_saved || aux_save2.is_none()
        })
    }

    fn load_state(
        &self,
        engine: &mut Context,
        moment: Moment,
        input: &mut Input,
    ) -> Result<(), Malformed> {
        let (load, version) = (self.methods.aux_load.ok_or(REFUSED)?, input.version());
        let mut io = Io::new(&self.module, None, Stream::Loading(input));
        let status =
            module_lock::enter(Some(engine), || load(&raw mut io, version.into(), moment as c_int));
        io.failure.or((status != Status::OK).then_some(REFUSED)).map_or(Ok(()), Err)
    }
}

/// All that there is to know of a value, without owning it.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) data_type: &'static DataType,
    pub(crate) pointer: Opaque,
    key: Box<[u8]>,
}

impl View {
    fn save(&self, out: &mut Output) {
        if let Some(save) = self.data_type.methods.rdb_save {
            let mut io = Io::new(&self.data_type.module, Some(&self.key), Stream::Saving(out));
            module_lock::enter(None, || save(&raw mut io, self.pointer));
        }
    }

    fn dump(&self) -> Vec<u8> {
        self.data_type.in_engine().dump(|out| self.save(out))
    }

    fn names(&self, to: Option<&[u8]>) -> KeyNames {
        KeyNames { from: Str::new(&self.key), to: to.map(Str::new) }
    }
}

thread_local! {
    static BEING_REWRITTEN: RefCell<Option<View>> = const { RefCell::new(None) };
}

/// What DUMP would give, if this thread is in the `aof_rewrite` of `key`. Many modules get their
/// commands that way, since in Redis that callback has a forked keyspace to itself.
pub(crate) fn dump_for_rewrite(key: &[u8]) -> Option<Vec<u8>> {
    let view = BEING_REWRITTEN.with_borrow(Clone::clone);
    view.filter(|view| *view.key == *key).map(|view| view.dump())
}

pub(crate) struct Value(pub(crate) View);

impl Value {
    pub(crate) fn new(data_type: &'static DataType, pointer: Opaque, key: &[u8]) -> Box<Self> {
        Box::new(Self(View { data_type, pointer, key: key.into() }))
    }
}

impl CModuleValue for Value {
    fn value_type(&self) -> &'static Type {
        self.0.data_type.in_engine()
    }

    fn save(&self, out: &mut Output) {
        self.0.save(out);
    }

    fn rewrite(&self, out: &mut Reply) {
        let View { data_type, pointer, ref key } = self.0;
        let Some(rewrite) = data_type.methods.aof_rewrite else {
            return out.bulks([b"RESTORE", &key[..], b"0", &self.0.dump()]);
        };
        let mut io = Io::new(&data_type.module, Some(key), Stream::Rewriting(out));
        let key = Str::new(key);
        BEING_REWRITTEN.set(Some(self.0.clone()));
        module_lock::enter(None, || rewrite(&raw mut io, Arc::as_ptr(&key), pointer));
        BEING_REWRITTEN.set(None);
    }

    fn memory_usage(&self, samples: usize) -> usize {
        let View { data_type: DataType { methods, .. }, pointer, .. } = self.0;
        module_lock::enter(None, || match (methods.mem_usage2, methods.mem_usage) {
            (Some(measure), _) => measure(&self.0.names(None), pointer, samples),
            (None, measure) => measure.map_or(0, |measure| measure(pointer)),
        })
    }

    fn copy(&self, key: &[u8]) -> Result<Box<dyn CModuleValue>, &'static str> {
        let View { data_type, pointer, .. } = self.0;
        let names = self.0.names(Some(key));
        let copy =
            module_lock::enter(None, || match (data_type.methods.copy2, data_type.methods.copy) {
                (Some(copy), _) => Ok(copy(&names, pointer)),
                (None, Some(copy)) => {
                    Ok(copy(Arc::as_ptr(&names.from), names.destination(), pointer))
                }
                (None, None) => Err("ERR not supported for this module key"),
            })?;
        Ok(Value::new(data_type, copy.non_null().ok_or("ERR module key failed to copy")?, key))
    }

    fn move_to(&mut self, key: &[u8]) {
        self.0.key = key.into();
    }
}

impl KeyNames {
    pub(crate) fn destination(&self) -> *const Str {
        self.to.as_ref().map_or(std::ptr::null(), Arc::as_ptr)
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        let View { data_type: DataType { methods, .. }, pointer, ref key } = self.0;
        module_lock::enter(None, || {
            match (methods.unlink2, methods.unlink) {
                (Some(unlink), _) => unlink(&self.0.names(None), pointer),
                (None, Some(unlink)) => unlink(Arc::as_ptr(&Str::new(key)), pointer),
                (None, None) => {}
            }
            if let Some(free) = methods.free {
                free(pointer);
            }
        });
    }
}
