//! The numbers that the format assigns.

use super::fault::{Decoded, Fault};

/// The version that is written, and the newest of Redis's that is read.
pub(super) const VERSION: u16 = 14;
/// Valkey shared Redis's numbering up to 11, and then went on from here.
const VALKEY_VERSION: u16 = 80;

pub(super) mod opcode {
    /// Redis: a module's metadata for the next key. Valkey: a slot import in progress.
    pub(in crate::rdb) const EXTENSION: u8 = 243;
    pub(in crate::rdb) const SLOT_INFO: u8 = 244;
    pub(in crate::rdb) const LIBRARY: u8 = 245;
    pub(in crate::rdb) const PRERELEASE_FUNCTION: u8 = 246;
    pub(in crate::rdb) const MODULE_STATE: u8 = 247;
    pub(in crate::rdb) const IDLE: u8 = 248;
    pub(in crate::rdb) const FREQUENCY: u8 = 249;
    pub(in crate::rdb) const AUX: u8 = 250;
    pub(in crate::rdb) const TABLE_SIZES: u8 = 251;
    pub(in crate::rdb) const EXPIRY_MILLIS: u8 = 252;
    pub(in crate::rdb) const EXPIRY_SECONDS: u8 = 253;
    pub(in crate::rdb) const SELECT: u8 = 254;
    pub(in crate::rdb) const END: u8 = 255;
}

/// The first byte of a length, or of a string that is not a length followed by bytes.
pub(super) mod lead {
    /// The top bits of a length of 14 bits. Below this, the byte is the length.
    pub(in crate::rdb) const LENGTH_14: u8 = 0x40;
    pub(in crate::rdb) const LENGTH_32: u8 = 0x80;
    pub(in crate::rdb) const LENGTH_64: u8 = 0x81;
    pub(in crate::rdb) const INTEGER_8: u8 = 0xc0;
    pub(in crate::rdb) const INTEGER_16: u8 = 0xc1;
    pub(in crate::rdb) const INTEGER_32: u8 = 0xc2;
    pub(in crate::rdb) const COMPRESSED: u8 = 0xc3;
}

/// Whose numbering applies. The two give type 22 and opcode 243 different meanings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub(super) fn of_version(version: u16) -> Option<Self> {
        match version {
            0..=VERSION => Some(Self::Redis),
            VALKEY_VERSION => Some(Self::Valkey),
            _ => None,
        }
    }
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $byte:literal,)+) => {
        /// A type together with its layout. The discriminant is the type byte in Redis's numbering.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $name = $byte,)+
            /// Valkey's type 22.
            HashExpiringValkey = 0x80 + 22,
        }

        impl Kind {
            #[inline]
            pub(super) fn of(byte: u8, dialect: Dialect) -> Decoded<Self> {
                match (byte, dialect) {
                    (22, Dialect::Valkey) => Ok(Self::HashExpiringValkey),
                    (23.., Dialect::Valkey) => Err(unknown_type(byte)),
                    $(($byte, _) => Ok(Self::$name),)+
                    _ => Err(unknown_type(byte)),
                }
            }
        }
    };
}

kinds! {
    String = 0,
    List = 1,
    Set = 2,
    /// Scores are text.
    SortedSetText = 3,
    Hash = 4,
    SortedSet = 5,
    ModulePrerelease = 6,
    Module = 7,
    HashZipmap = 9,
    ListZiplist = 10,
    SetIntset = 11,
    SortedSetZiplist = 12,
    HashZiplist = 13,
    ListOfZiplists = 14,
    Stream1 = 15,
    HashListpack = 16,
    SortedSetListpack = 17,
    ListOfListpacks = 18,
    Stream2 = 19,
    SetListpack = 20,
    Stream3 = 21,
    HashExpiringPrerelease = 22,
    HashListpackExpiringPrerelease = 23,
    HashExpiring = 24,
    HashListpackExpiring = 25,
    Stream4 = 26,
    Stream5 = 27,
    Array = 28,
}

#[cold]
fn unknown_type(byte: u8) -> Fault {
    Fault::Unsupported(format!("value type {byte}").into())
}
