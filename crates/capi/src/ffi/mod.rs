//! The boundary with C.
//!
//! Loading a shared object is the one act of trust: from then on, the module is taken to keep the
//! API's rules. The types here stand for the module's arguments, and Rust cannot make any of them.
//! So code that has such a value has the module's word that the value is valid, and the functions
//! of the API are safe code. What goes the other way is a raw pointer, which safe code cannot
//! misuse either.
#![allow(unsafe_code)]

pub(crate) mod memory;
pub(crate) mod module_lock;
mod shared_object;
pub(crate) mod variadic;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

pub(crate) use shared_object::SharedObject;

/// What most functions return.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Status(c_int);

impl Status {
    pub(crate) const OK: Self = Self(0);
    pub(crate) const ERR: Self = Self(1);

    /// For a function whose body gives up with `?`.
    pub(crate) fn of(work: impl FnOnce() -> Option<()>) -> Self {
        work().map_or(Self::ERR, |()| Self::OK)
    }
}

/// An object of the server's, which the module got as the pointer of an `Arc`, and has not yet
/// freed.
#[repr(transparent)]
pub(crate) struct Handle<T>(NonNull<T>);

impl<T> Handle<T> {
    /// A further reference.
    pub(crate) fn share(&self) -> Arc<T> {
        // SAFETY: the pointer is that of a live `Arc`, and the count that is taken is added first.
        unsafe {
            Arc::increment_strong_count(self.0.as_ptr());
            Arc::from_raw(self.0.as_ptr())
        }
    }

    /// The module's own reference, for the functions with which it gives that reference up.
    pub(crate) fn take_back(self) -> Arc<T> {
        // SAFETY: a module frees only what it got from `Arc::into_raw`, and only once.
        unsafe { Arc::from_raw(self.0.as_ptr()) }
    }

    pub(crate) fn address(&self) -> usize {
        self.0.addr().get()
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the module uses no object after it is freed.
        unsafe { self.0.as_ref() }
    }
}

/// A string that ends with a zero byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text<'a>(*const c_char, std::marker::PhantomData<&'a [u8]>);

impl<'a> Text<'a> {
    /// Empty for a null pointer.
    pub(crate) fn bytes(self) -> &'a [u8] {
        // SAFETY: the module passes a terminated string, which lasts for the call.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }
}

/// The first of the items that the argument after it counts.
#[repr(transparent)]
pub(crate) struct Start<'a, T>(*mut T, std::marker::PhantomData<&'a T>);

#[repr(transparent)]
pub(crate) struct Len(usize);

impl<'a, T> Start<'a, T> {
    pub(crate) fn with(self, Len(len): Len) -> &'a [T] {
        // SAFETY: the module passes that many items, which last for the call.
        if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, len) } }
    }

    /// For room that the function is to fill.
    pub(crate) fn room(self, Len(len): Len) -> &'a mut [MaybeUninit<T>] {
        if len == 0 {
            return &mut [];
        }
        // SAFETY: the module passes room for that many items, and waits for the call.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast(), len) }
    }
}

/// Where the module wants a result, if it does.
#[repr(transparent)]
pub(crate) struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    pub(crate) fn set(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }
}

/// A pointer that means something only to the module.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Opaque(*mut c_void);

// SAFETY: the pointer is never followed here, and the module gets it back only under the module
// lock.
unsafe impl Send for Opaque {}
// SAFETY: as for `Send`.
unsafe impl Sync for Opaque {}

impl Opaque {
    pub(crate) const NULL: Self = Self(std::ptr::null_mut());

    pub(crate) fn non_null(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }
}

/// A table of callbacks that starts with its version, and grew at its end with each version.
#[repr(transparent)]
pub(crate) struct Versioned<T>(NonNull<T>);

/// # Safety
/// The type must be `repr(C)`, start with a `u64`, and be valid when all zero. `size` must be no
/// more than the size of that version's table in C, nor than that of the type.
pub(crate) unsafe trait Growing {
    fn size(version: u64) -> usize;
}

impl<T: Growing> Versioned<T> {
    /// Fields of later versions than the module's are zero.
    pub(crate) fn read(self) -> T {
        let mut table = MaybeUninit::<T>::zeroed();
        // SAFETY: the module passes a table of the version that it states. `Growing` gives the rest.
        unsafe {
            let size = T::size(self.0.cast::<u64>().read());
            table.as_mut_ptr().cast::<u8>().copy_from(self.0.as_ptr().cast(), size);
            table.assume_init()
        }
    }
}

// SAFETY: `Methods` has C's layout, and its fields are numbers and optional function pointers.
unsafe impl Growing for crate::value::Methods {
    fn size(version: u64) -> usize {
        use std::mem::offset_of;
        match version {
            0 => offset_of!(Self, rdb_load),
            1 => offset_of!(Self, aux_load),
            2 => offset_of!(Self, free_effort),
            3 => offset_of!(Self, mem_usage2),
            4 => offset_of!(Self, aux_save2),
            _ => size_of::<Self>(),
        }
    }
}
