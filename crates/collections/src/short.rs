//! Comparing and copying strings that are mostly short, where a call would cost more than the work.

/// Whether two strings are equal. Their ends are compared first, since names tend to share a prefix.
#[inline(always)]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    match b.len() {
        len if len != a.len() => false,
        8..=16 => same_ends::<8>(a, b),
        17.. => same_ends::<16>(a, b) && (b.len() <= 32 || a == b),
        4.. => same_ends::<4>(a, b),
        2.. => same_ends::<2>(a, b),
        _ => a.first() == b.first(),
    }
}

/// Whether `a` sorts before `b`.
#[inline(always)]
pub fn is_before(a: &[u8], b: &[u8]) -> bool {
    let common = a.len().min(b.len());
    let ends = |text: &[u8]| {
        let [first, last] = [text.first_chunk()?, text[..common].last_chunk()?];
        Some(u128::from(u64::from_be_bytes(*first)) << 64 | u128::from(u64::from_be_bytes(*last)))
    };
    match (ends(a), ends(b)) {
        (Some(x), Some(y)) if common <= 16 => (x < y) | ((x == y) & (a.len() < b.len())),
        _ => a < b,
    }
}

/// The longest string for [`copy`].
pub const MAX_LEN: usize = 32;

/// Copies up to [`MAX_LEN`] bytes, as two pieces of a fixed size that may overlap.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        if let (Some(to), Some(from)) = (to.first_chunk_mut::<N>(), from.first_chunk()) {
            *to = *from;
        }
        if let (Some(to), Some(from)) = (to.last_chunk_mut::<N>(), from.last_chunk()) {
            *to = *from;
        }
    }
    assert!(to.len() == from.len() && from.len() <= MAX_LEN);
    match from.len() {
        16.. => copy_ends::<16>(to, from),
        8.. => copy_ends::<8>(to, from),
        4.. => copy_ends::<4>(to, from),
        2.. => copy_ends::<2>(to, from),
        _ => copy_ends::<1>(to, from),
    }
}

/// Appends a string of any length between a `prefix` and a `suffix` of a few bytes.
#[inline(always)]
pub fn append<const P: usize, const S: usize>(
    out: &mut Vec<u8>,
    prefix: [u8; P],
    bytes: &[u8],
    suffix: [u8; S],
) {
    const ROOM: usize = MAX_LEN + 8;
    let (start, len) = (out.len(), bytes.len());
    if len > MAX_LEN || out.capacity() - start < ROOM {
        out.reserve(P + len + S);
        out.extend_from_slice(&prefix);
        out.extend_from_slice(bytes);
        return out.extend_from_slice(&suffix);
    }
    out.extend_from_slice(&[0; ROOM]);
    let room = &mut out[start..][..ROOM];
    room[..P].copy_from_slice(&prefix);
    copy(&mut room[P..][..len], bytes);
    room[P + len..][..S].copy_from_slice(&suffix);
    out.truncate(start + P + len + S);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_is_appended_whatever_room_there_is() {
        let text = Vec::from_iter(1..=40);
        for (len, capacity) in (0..=40).flat_map(|len| [(len, 0), (len, 100)]) {
            let mut out = Vec::with_capacity(capacity);
            append(&mut out, *b"<", &text[..len], *b">>");
            assert_eq!(out, [b"<", &text[..len], b">>"].concat());
        }
    }

    #[test]
    fn strings_sort_as_slices_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| {
                let byte = |_| if rng.u8(..12) == 0 { rng.u8(..) } else { 0 };
                let mut text = Vec::from_iter((0..20).map(byte));
                text.truncate(rng.usize(..=20));
                text
            });
            assert_eq!(is_before(&a, &b), a < b, "{a:?} {b:?}");
        }
    }

    #[test]
    fn every_byte_and_the_length_count() {
        for len in 0..40 {
            let text = vec![b'a'; len];
            assert!(same_bytes(&text, &text) && !same_bytes(&text, &vec![b'a'; len + 1]));
            for at in 0..len {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!same_bytes(&text, &other), "{at} of {len}");
            }
        }
    }
}
