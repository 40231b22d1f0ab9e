//! The set, as a value.

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::{MapLimits, Set, SetForm, SetLimits};

use crate::Context;
use crate::keyspace::{SizeBin, SizedType, Value};

impl Value for Set {
    fn prefetch(&self) {
        Self::prefetch(self);
    }

    fn type_name(&self) -> &'static str {
        "set"
    }

    fn encoding(&self) -> &'static str {
        match self.form() {
            SetForm::Integers => "intset",
            SetForm::Packed => "listpack",
            SetForm::Table => "hashtable",
        }
    }

    fn size_bin(&self) -> Option<SizeBin> {
        Some(SizedType::Set.bin(self.len()))
    }

    fn duplicate(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.heap_size(samples)
    }

    fn free_effort(&self) -> usize {
        if self.form() == SetForm::Table { self.len() } else { 1 }
    }

    fn is_often_replaced(&self) -> bool {
        true
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        Self::defrag(self, defrag)
    }
}

pub fn limits(ctx: &Context) -> SetLimits {
    let settings = ctx.settings();
    SetLimits {
        integers: settings.set_max_intset_entries,
        packed: MapLimits {
            fields: settings.set_max_listpack_entries,
            bytes: settings.set_max_listpack_value,
        },
    }
}
