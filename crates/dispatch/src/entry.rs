//! An entry of the effect log.

use slotwise_buffers::{Buffer, Rope};
use slotwise_engine::{Marker, Position, PropagationTargets};

use crate::message::{Delivery, Mail, StreamPosition};
use crate::writes::{Write, Writes};

/// One group's effects, in their serial order.
pub struct Entry {
    for_aof: Writes,
    /// `None` if replicas get the same writes as the AOF.
    for_replicas: Option<Writes>,
    /// On a replica, how much of its primary's stream has taken effect with this entry.
    pub applied: Option<StreamPosition>,
    /// Whether a command of that stream has failed, so that the data no longer follows the stream.
    pub has_diverged: bool,
    pub markers: Vec<Marker>,
    pub mail: Vec<Delivery>,
}

impl Entry {
    /// `mail` comes with its position and the worker that it goes to.
    pub(crate) fn new(
        mut writes: Buffer<Write>,
        mut mail: Vec<(Position, usize, Mail)>,
        markers: Vec<Marker>,
        applied: Option<StreamPosition>,
    ) -> Self {
        writes.sort_by_key(|write| write.position);
        mail.sort_by_key(|(position, ..)| *position);
        let for_replicas =
            writes.iter().any(|write| write.targets != PropagationTargets::all()).then(|| {
                let for_replicas = Writes::new(
                    writes
                        .iter()
                        .filter(|write| write.targets.contains(PropagationTargets::REPLICAS)),
                );
                writes.retain(|write| write.targets.contains(PropagationTargets::AOF));
                for_replicas
            });
        let for_aof = Writes::new(writes.iter());
        let mail = deliveries(mail, &writes);
        Self { for_aof, for_replicas, applied, has_diverged: false, markers, mail }
    }

    pub fn for_replicas(&self) -> &Writes {
        self.for_replicas.as_ref().unwrap_or(&self.for_aof)
    }

    /// Whether the entry has writes for the AOF.
    pub fn has_writes(&self) -> bool {
        !self.for_aof.is_empty()
    }

    /// The bytes of the writes for the AOF.
    pub fn len_of_writes(&self) -> usize {
        self.for_aof.size()
    }

    /// [Appends](Writes::append_to) the writes for the AOF.
    pub fn append_writes(&self, out: &mut Rope, selected: &mut Option<u16>) {
        self.for_aof.append_to(out, selected);
    }
}

/// Works out which mail acknowledges a write. Both lists are sorted.
/// A run's writes are those from its position up to the next run's.
fn deliveries(mail: Vec<(Position, usize, Mail)>, writes: &[Write]) -> Vec<Delivery> {
    let any_asked_for = |writes: &[Write]| writes.iter().any(|write| !write.is_expiry);
    let (wakes_acknowledge, mut earlier) = (any_asked_for(writes), writes);
    let backwards = mail.into_iter().rev().map(|(position, worker, mail)| Delivery {
        acknowledges: match mail {
            Mail::Released { .. } => {
                let own;
                (earlier, own) =
                    earlier.split_at(earlier.partition_point(|write| write.position < position));
                any_asked_for(own)
            }
            Mail::Wake { .. } => wakes_acknowledge,
            _ => false,
        },
        worker,
        mail,
    });
    let mut deliveries: Vec<_> = backwards.collect();
    deliveries.reverse();
    deliveries
}
