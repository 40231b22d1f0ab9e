//! REDUCE's matrix, which maps a client's vectors to fewer dimensions.

use std::array;

#[derive(Clone)]
pub(crate) struct Projection {
    pub(crate) input_dimension: usize,
    /// A row of `input_dimension` weights for each dimension of the output.
    pub(crate) matrix: Box<[f32]>,
}

impl Projection {
    /// 512 MB of weights, like the longest string.
    pub(crate) const MAX_WEIGHTS: usize = 1 << 27;

    /// The first rows of a Walsh-Hadamard matrix, as in Redis. No chance is involved, so a replica
    /// that runs the same VADD gets the same matrix.
    pub(crate) fn new(input_dimension: usize, output_dimension: usize) -> Self {
        let magnitude = (1.0 / (input_dimension as f64).sqrt()) as f32;
        let weight = |at: usize| {
            let shared_bits = (at / input_dimension) & (at % input_dimension);
            if shared_bits.count_ones().is_multiple_of(2) { magnitude } else { -magnitude }
        };
        let matrix = (0..input_dimension * output_dimension).map(weight).collect();
        Self { input_dimension, matrix }
    }

    pub(crate) fn apply(&self, input: &[f32]) -> Vec<f32> {
        // To round as Redis does, a row is summed from left to right. Several rows are summed side
        // by side, so that no addition waits for the one before.
        const GROUP: usize = 8;
        let rows = Vec::from_iter(self.matrix.chunks(self.input_dimension));
        let mut output = Vec::with_capacity(rows.len());
        for group in rows.chunks(GROUP) {
            let rows: [_; GROUP] = array::from_fn(|at| &group[at % group.len()][..input.len()]);
            let mut sums = [0.0; GROUP];
            for (column, value) in input.iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum += row[column] * value;
                }
            }
            output.extend(&sums[..group.len()]);
        }
        output
    }
}
