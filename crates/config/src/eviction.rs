//! The values of `maxmemory-policy` and `maxmemory-clients`.

use Criterion::{Chance, Expiry, Frequency, LastChange, LastUse};
use Policy::{AllKeys, NoEviction, Volatile};

use super::syntax::{Choice, Syntax, parse_bytes};

/// Under a lower limit, a client could not even send the command that raises it.
const MIN_CLIENTS_LIMIT: usize = 128 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    NoEviction,
    AllKeys(Criterion),
    /// Only keys with an expiry.
    Volatile(Criterion),
}

/// What victims are chosen by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    LastUse,
    LastChange,
    Frequency,
    Expiry,
    Chance,
}

pub(super) const POLICIES: Choice<Policy> = Choice(&[
    ("volatile-lru", Volatile(LastUse)),
    ("volatile-lfu", Volatile(Frequency)),
    ("volatile-random", Volatile(Chance)),
    ("volatile-ttl", Volatile(Expiry)),
    ("volatile-lrm", Volatile(LastChange)),
    ("allkeys-lru", AllKeys(LastUse)),
    ("allkeys-lfu", AllKeys(Frequency)),
    ("allkeys-random", AllKeys(Chance)),
    ("allkeys-lrm", AllKeys(LastChange)),
    ("noeviction", NoEviction),
]);

impl Policy {
    #[inline]
    pub fn criterion(self) -> Option<Criterion> {
        match self {
            NoEviction => None,
            AllKeys(criterion) | Volatile(criterion) => Some(criterion),
        }
    }

    pub fn name(self) -> String {
        POLICIES.show(&self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ClientsLimit {
    Bytes(usize),
    /// Of `maxmemory`.
    Percent(usize),
}

pub(super) struct BytesOrPercent;

impl Syntax<ClientsLimit> for BytesOrPercent {
    fn parse(&self, text: &str, value: &mut ClientsLimit) -> Result<(), String> {
        const INVALID: &str = "argument must be a memory or percent value";
        let percent =
            text.strip_suffix('%').and_then(|it| slotwise_resp::parse_integer(it.as_bytes()));
        *value = match percent {
            Some(0) => ClientsLimit::Bytes(0),
            Some(percent @ 1..=100) => ClientsLimit::Percent(percent as usize),
            Some(101..) => return Err("percentage argument must be less or equal to 100".into()),
            _ => ClientsLimit::Bytes(parse_bytes(text).ok_or(INVALID)? as usize),
        };
        Ok(())
    }

    fn show(&self, value: &ClientsLimit) -> String {
        match value {
            ClientsLimit::Bytes(bytes) => bytes.to_string(),
            ClientsLimit::Percent(percent) => format!("{percent}%"),
        }
    }
}

impl super::Settings {
    /// `maxmemory-clients` in bytes, if there is such a limit.
    #[inline]
    pub fn clients_limit(&self) -> Option<usize> {
        let bytes = match self.maxmemory_clients {
            ClientsLimit::Bytes(bytes) => bytes,
            ClientsLimit::Percent(percent) => self.maxmemory.div_ceil(100) * percent,
        };
        (bytes > 0).then(|| bytes.max(MIN_CLIENTS_LIMIT))
    }

    pub fn may_evict(&self) -> bool {
        self.maxmemory_policy != NoEviction
    }
}
