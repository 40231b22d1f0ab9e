//! Keys that hold a module's own types.

use std::any::Any;
use std::ffi::c_int;
use std::sync::Arc;

use super::commands;
use super::keys::Key;
use super::strings::Str;
use crate::context::Ctx;
use crate::ffi::{Handle, Opaque, Out, Status, Text, Versioned};
use crate::value::{DataType, KeyNames, Methods, Value, View};

exports! {
    CreateDataType = create,
    ModuleTypeSetValue = set,
    ModuleTypeReplaceValue = replace,
    ModuleTypeGetType = data_type,
    ModuleTypeGetValue = value,
    GetKeyNameFromOptCtx = source_name,
    GetToKeyNameFromOptCtx = destination_name,
}

extern "C" fn create(
    ctx: Handle<Ctx>,
    name: Text,
    version: c_int,
    methods: Versioned<Methods>,
) -> Option<&'static DataType> {
    let (module, name) = (commands::declaring(&ctx)?, str::from_utf8(name.bytes()).ok()?);
    let methods = Some(methods.read()).filter(|methods| methods.version > 0)?;
    let mut declared = module.declared.lock();
    if crate::server().has_type(name)
        || declared.types.iter().any(|own| own.in_engine().is_named(name))
    {
        return None;
    }
    let new = DataType::new(module, name, version.try_into().ok()?, methods)?;
    declared.types.push(new);
    Some(new)
}

fn with_view<T>(key: &Key, work: impl FnOnce(&mut View) -> Option<T>) -> Option<T> {
    key.with(|engine, name| {
        let value: &mut dyn Any = engine.c_module_value(name)?;
        work(&mut value.downcast_mut::<Value>()?.0)
    })
}

extern "C" fn set(key: Handle<Key>, data_type: &'static DataType, pointer: Opaque) -> Status {
    Status::of(|| {
        key.writable()?.with(|engine, name| {
            engine.set_c_module_value(name, Value::new(data_type, pointer, name));
            Some(())
        })
    })
}

extern "C" fn replace(
    key: Handle<Key>,
    data_type: &DataType,
    new: Opaque,
    old: Out<Opaque>,
) -> Status {
    Status::of(|| {
        with_view(key.writable()?, |view| {
            let is_same_type = std::ptr::eq(view.data_type, data_type);
            is_same_type.then(|| old.set(std::mem::replace(&mut view.pointer, new)))
        })
    })
}

extern "C" fn data_type(key: Option<Handle<Key>>) -> Option<&'static DataType> {
    with_view(&*key?, |view| Some(view.data_type))
}

extern "C" fn value(key: Option<Handle<Key>>) -> Opaque {
    key.and_then(|key| with_view(&key, |view| Some(view.pointer))).unwrap_or(Opaque::NULL)
}

extern "C" fn source_name(names: &KeyNames) -> *const Str {
    Arc::as_ptr(&names.from)
}

extern "C" fn destination_name(names: &KeyNames) -> *const Str {
    names.destination()
}
