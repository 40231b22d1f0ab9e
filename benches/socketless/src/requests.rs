//! Requests that are made in advance, so that making them is not measured.

use anyhow::Result;
use fastrand::Rng;
use memmap2::MmapMut;
use slotwise_bench::template::Template;

/// Encoded operations, which are handed out in batches, over and over.
pub(crate) struct Requests {
    /// Outside the heap, where the requests would count towards `maxmemory`.
    bytes: MmapMut,
    position: usize,
    operation_size: usize,
    commands_per_operation: usize,
    pipeline: usize,
}

pub(crate) struct Batch<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) operations: usize,
    pub(crate) commands: usize,
}

impl Requests {
    pub(crate) fn new(template: &Template, operations: u64, pipeline: usize) -> Result<Self> {
        let operation_size = template.bytes.len();
        let mut bytes = MmapMut::map_anon(operation_size * operations as usize)?;
        let mut rng = Rng::new();
        for (copy, sequence) in bytes.chunks_exact_mut(operation_size).zip(0..) {
            copy.copy_from_slice(&template.bytes);
            template.fill(copy, sequence, &mut rng);
        }
        let commands_per_operation = template.commands;
        Ok(Self { bytes, position: 0, operation_size, commands_per_operation, pipeline })
    }

    /// Whether the latest batch was the last before the requests repeat.
    pub(crate) fn is_at_end(&self) -> bool {
        self.position == self.bytes.len()
    }

    pub(crate) fn next_batch(&mut self) -> Batch<'_> {
        let start = if self.is_at_end() { 0 } else { self.position };
        self.position = self.bytes.len().min(start + self.pipeline * self.operation_size);
        let bytes = &self.bytes[start..self.position];
        let operations = bytes.len() / self.operation_size;
        Batch { bytes, operations, commands: operations * self.commands_per_operation }
    }
}
