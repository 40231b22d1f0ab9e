//! The four ways in which commands spell a point in time.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    pub(crate) fn of_option(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// The Unix time in milliseconds that `time` stands for, unless that overflows.
    pub(crate) fn to_unix_millis(self, time: i64, now: u64) -> Option<i64> {
        let (scale, origin) = self.scale_and_origin(now);
        time.checked_mul(scale.cast_signed())?.checked_add_unsigned(origin)
    }

    /// Spells a Unix time in milliseconds that is still to come, rounding up.
    pub(crate) fn spell(self, at: u64, now: u64) -> i64 {
        let (scale, origin) = self.scale_and_origin(now);
        (at - origin).div_ceil(scale).cast_signed()
    }

    /// As [`spell`](Self::spell), rounding to the nearest.
    pub(crate) fn spell_nearest(self, at: u64, now: u64) -> i64 {
        let (scale, origin) = self.scale_and_origin(now);
        ((at.saturating_sub(origin) + scale / 2) / scale).cast_signed()
    }

    fn scale_and_origin(self, now: u64) -> (u64, u64) {
        match self {
            Self::Seconds => (1000, now),
            Self::Millis => (1, now),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMillis => (1, 0),
        }
    }
}
