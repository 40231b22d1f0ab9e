//! What a query's meaning depends on, besides its text and the schema.

use crate::schema::FieldId;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ParseOptions<'a> {
    /// From 1 to 4. Those after the first have one grammar.
    pub dialect: u8,
    /// PARAMS: names and values.
    pub params: &'a [(&'a [u8], &'a [u8])],
    /// NOSTOPWORDS.
    pub keeps_stop_words: bool,
    /// VERBATIM.
    pub is_verbatim: bool,
    /// INFIELDS: the only text fields in which words are looked for.
    pub fields: Option<&'a [FieldId]>,
    /// SLOP.
    pub slop: Option<u32>,
    /// INORDER.
    pub is_ordered: bool,
    /// A prefix, suffix or infix with fewer bytes matches nothing.
    pub min_prefix: usize,
}

impl Default for ParseOptions<'_> {
    fn default() -> Self {
        Self {
            dialect: 1,
            params: &[],
            keeps_stop_words: false,
            is_verbatim: false,
            fields: None,
            slop: None,
            is_ordered: false,
            min_prefix: 2,
        }
    }
}
