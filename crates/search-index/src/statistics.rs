//! How much a partition holds.

use std::ops::AddAssign;

/// Figures for FT.INFO, which add up over partitions. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Statistics {
    pub documents: usize,
    /// How many document numbers have been handed out.
    pub max_doc_id: usize,
    /// Entries in the postings of terms, tags and numbers.
    pub records: usize,
    pub blocks: usize,
    /// Positions of words.
    pub offsets: usize,
    /// What they take of `inverted_size`.
    pub offsets_size: usize,
    pub inverted_size: usize,
    pub text_overhead_size: usize,
    pub tag_overhead_size: usize,
    pub document_table_size: usize,
    pub key_table_size: usize,
    pub sortable_size: usize,
    pub vector_size: usize,
    pub shape_size: usize,
}

impl Statistics {
    /// The largest of the figures.
    pub fn largest(&self) -> usize {
        let counts = [self.documents, self.max_doc_id, self.records, self.blocks, self.offsets];
        let words = [self.offsets_size, self.inverted_size, self.text_overhead_size];
        let tables = [self.tag_overhead_size, self.document_table_size, self.key_table_size];
        let values = [self.sortable_size, self.vector_size, self.shape_size];
        counts.into_iter().chain(words).chain(tables).chain(values).fold(0, usize::max)
    }

    pub fn total_size(&self) -> usize {
        self.inverted_size
            + self.text_overhead_size
            + self.tag_overhead_size
            + self.document_table_size
            + self.key_table_size
            + self.sortable_size
            + self.vector_size
            + self.shape_size
    }
}

impl AddAssign for Statistics {
    fn add_assign(&mut self, other: Self) {
        self.documents += other.documents;
        self.max_doc_id += other.max_doc_id;
        self.records += other.records;
        self.blocks += other.blocks;
        self.offsets += other.offsets;
        self.offsets_size += other.offsets_size;
        self.inverted_size += other.inverted_size;
        self.text_overhead_size += other.text_overhead_size;
        self.tag_overhead_size += other.tag_overhead_size;
        self.document_table_size += other.document_table_size;
        self.key_table_size += other.key_table_size;
        self.sortable_size += other.sortable_size;
        self.vector_size += other.vector_size;
        self.shape_size += other.shape_size;
    }
}
