//! Which slot a key is in.

use crate::SLOTS;

/// A key's slot in Redis Cluster.
#[inline]
pub fn slot_of(key: &[u8]) -> usize {
    usize::from(crc16(hash_tag(key).unwrap_or(key))) % SLOTS
}

/// The slot of every key that a glob pattern can match, if they are sure to share one.
pub fn slot_of_pattern(pattern: &[u8]) -> Option<usize> {
    match pattern.iter().position(|byte| b"*?[\\".contains(byte)) {
        None => Some(slot_of(pattern)),
        Some(special) => hash_tag(&pattern[..special]).map(|_| slot_of(pattern)),
    }
}

#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    // Most keys are short and have none, which their two ends show sooner than a search can start.
    if let (Some(head), Some(tail), ..=16) =
        (key.first_chunk::<8>(), key.last_chunk::<8>(), key.len())
        && !head.iter().chain(tail).fold(false, |found, &byte| found | (byte == b'{'))
    {
        return None;
    }
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

/// `CRC_TABLES[n][byte]` is the checksum of `byte` followed by `n` zeros.
static CRC_TABLES: [[u16; 256]; 4] = {
    let mut tables = [[0; 256]; 4];
    let mut byte = 0;
    while byte < 256 {
        let (mut crc, mut bit) = ((byte as u16) << 8, 0);
        while bit < 32 {
            crc = if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

/// CRC-16/XMODEM, four bytes a step: keys are too short for the wide tables of general crates,
/// and a byte a step is a chain of dependent loads on every command.
#[inline]
fn crc16(bytes: &[u8]) -> u16 {
    let table = |zeros: usize, byte: u8| CRC_TABLES[zeros][usize::from(byte)];
    let (steps, tail) = bytes.as_chunks();
    let crc = steps.iter().fold(0_u16, |crc, &[a, b, c, d]| {
        let [high, low] = crc.to_be_bytes();
        table(3, a ^ high) ^ table(2, b ^ low) ^ table(1, c) ^ table(0, d)
    });
    tail.iter().fold(crc, |crc, &byte| (crc << 8) ^ table(0, byte ^ (crc >> 8) as u8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_agree_with_a_cluster_client() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let key: Vec<u8> =
                (0..rng.usize(..20)).map(|_| b"{}abcdefg0123456"[rng.usize(..16)]).collect();
            assert_eq!(
                slot_of(&key),
                usize::from(redis_protocol::redis_keyslot(&key)),
                "{}",
                key.escape_ascii()
            );
        }
    }

    #[test]
    fn a_pattern_has_a_slot_only_if_its_tag_comes_before_any_wildcard() {
        for pattern in ["a", "{a}*", "x{a}[bc]"] {
            assert_eq!(slot_of_pattern(pattern.as_bytes()), Some(slot_of(b"a")), "{pattern}");
        }
        for pattern in ["a*", "*{a}", "{a*}", "{}{a}*", "\\{a}"] {
            assert_eq!(slot_of_pattern(pattern.as_bytes()), None, "{pattern}");
        }
    }
}
