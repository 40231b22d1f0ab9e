//! A pointer of six bytes, so that a cache line holds nine or ten in place of seven or eight.

use std::num::NonZeroU32;

/// An even address below 2⁴⁸. Systems give out no higher ones, unless a program asks for them.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub(crate) struct ShortPointer {
    /// One more than the low half of the address, so that an `Option` takes no further room.
    low: NonZeroU32,
    high: u16,
}

impl ShortPointer {
    #[inline(always)]
    pub(crate) fn new<T>(pointer: *mut T) -> Self {
        let address = pointer.expose_provenance() as u64;
        assert!(address >> 48 == 0 && address.is_multiple_of(2), "the address does not fit");
        Self { low: NonZeroU32::MIN | address as u32, high: (address >> u32::BITS) as u16 }
    }

    #[inline(always)]
    pub(crate) fn get<T>(self) -> *mut T {
        let Self { low, high } = self;
        let address = (u64::from(high) << u32::BITS | u64::from(low.get())) - 1;
        std::ptr::with_exposed_provenance_mut(address as usize)
    }
}

#[test]
fn keeps_any_address() {
    for address in [2, 0xffff_fffe, 1 << 32, 0x7fff_0000_0008, (1 << 48) - 2] {
        assert_eq!(ShortPointer::new(address as *mut u8).get::<u8>().addr(), address);
    }
}
