//! Commands that may need stream entries which are on disk.
//!
//! Such a command declares which pages a call needs. Dispatch tries that first, and if a page is
//! missing, postpones the call until another thread has read the page.

use slotwise_collections::stream::Pins;

use crate::{Args, Command, Context, Flags, Server};

/// Pins every page that a call will read or change. It gives up on arguments that the handler refuses.
pub type Pinner = fn(&Context, Args, &Pins) -> Option<()>;

impl Command {
    pub const fn pins(self, pinner: Pinner) -> Self {
        Self { pinner: Some(pinner), ..self }
    }

    /// Spares planning the calls that next to never need a page.
    pub const fn pins_only_if(self, needs_pins: fn(Args) -> bool) -> Self {
        Self { needs_pins, ..self }
    }

    #[inline]
    pub fn has_pinner(&self) -> bool {
        self.pinner.is_some()
    }

    /// Whether a call should be planned so that it can be [postponed](crate::DispatchContext::try_pinning).
    #[inline]
    pub fn may_wait_for_disk(&self, server: &Server, args: Args) -> bool {
        self.has_pinner()
            && ((server.spill().has_cold_pages() && (self.needs_pins)(args))
                || self.waits_for_writes(server))
    }

    /// Whether the command adds entries, and the disk is not keeping up with them.
    #[inline]
    pub(crate) fn waits_for_writes(&self, server: &Server) -> bool {
        self.flags.contains(Flags::DENYOOM) && server.spill().is_behind()
    }
}
