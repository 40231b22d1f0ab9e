//! The commands that would make a definition again.

use std::collections::BTreeMap;

use slotwise_resp::Reply;
use slotwise_search_query::schema::{Algorithm, Field, Kind, VectorOptions};

use super::{Definition, vectors};

#[derive(Default)]
struct Words(Vec<Vec<u8>>);

impl Words {
    fn add(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        self.0.push(word.as_ref().into());
        self
    }

    fn flags<const N: usize>(&mut self, flags: [(&str, bool); N]) -> &mut Self {
        self.0.extend(
            flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.as_bytes().into()),
        );
        self
    }

    fn option(&mut self, option: &str, value: impl ToString) -> &mut Self {
        self.add(option).add(value.to_string())
    }

    fn list(&mut self, option: &str, items: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_vec()).collect();
        self.option(option, items.len()).0.extend(items);
        self
    }
}

impl Definition {
    /// Each field has a command of its own, since its name could be read as an option of the one before.
    pub(crate) fn recreate(&self, out: &mut Reply) {
        for (position, field) in self.schema.fields.iter().enumerate() {
            let mut words = Words::default();
            if position == 0 {
                self.add_options(words.add("FT.CREATE").add(&self.name));
                words.add("SCHEMA");
            } else {
                words.add("FT.ALTER").add(&self.name).add("SCHEMA").add("ADD");
            }
            add_field(field, &mut words);
            out.bulks(words.0);
        }
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (term, groups) in &self.schema.synonyms {
            groups.iter().for_each(|group| members.entry(group).or_default().push(term.as_bytes()));
        }
        for (group, terms) in members {
            let head = [&b"FT.SYNUPDATE"[..], &self.name, group.as_bytes(), b"SKIPINITIALSCAN"];
            out.bulks([&head[..], &terms].concat());
        }
    }

    fn add_options(&self, words: &mut Words) {
        let schema = &self.schema;
        words.option("ON", self.key_type.name()).list("PREFIX", &self.prefixes);
        words.option("LANGUAGE", schema.language.name()).option("SCORE", self.score);
        for (option, value) in [
            ("FILTER", &self.filter),
            ("LANGUAGE_FIELD", &self.language_field),
            ("SCORE_FIELD", &self.score_field),
            ("PAYLOAD_FIELD", &self.payload_field),
        ] {
            if let Some(value) = value {
                words.add(option).add(value);
            }
        }
        if let Some(millis) = self.lifetime {
            words.option("TEMPORARY", millis / 1000);
        }
        if let Some(stop_words) = &schema.stop_words {
            words.list("STOPWORDS", stop_words);
        }
        if self.indexes_all {
            words.option("INDEXALL", "ENABLE");
        }
        words.flags([
            ("NOOFFSETS", !schema.keeps_positions),
            ("NOHL", !schema.can_highlight),
            ("NOFIELDS", !schema.keeps_fields),
            ("NOFREQS", !schema.keeps_frequencies),
            ("MAXTEXTFIELDS", self.is_wide),
            ("ASYNC", self.is_async),
            ("SKIPINITIALSCAN", self.skips_initial_scan),
        ]);
    }
}

fn add_field(field: &Field, words: &mut Words) {
    words.add(&field.path);
    if field.name != field.path {
        words.add("AS").add(&field.name);
    }
    match field.kind {
        Kind::Text { weight, is_stemmed, is_phonetic } => {
            words.add("TEXT").option("WEIGHT", weight).flags([("NOSTEM", !is_stemmed)]);
            if is_phonetic {
                // All matchers give the same codes.
                words.option("PHONETIC", "dm:en");
            }
        }
        Kind::Tag { separator, is_case_sensitive } => {
            words.add("TAG").flags([("CASESENSITIVE", is_case_sensitive)]);
            if let Some(separator) = separator {
                words.add("SEPARATOR").add([separator]);
            }
        }
        Kind::Numeric => _ = words.add("NUMERIC"),
        Kind::Geo => _ = words.add("GEO"),
        Kind::GeoShape { is_spherical } => {
            words.option("GEOSHAPE", if is_spherical { "SPHERICAL" } else { "FLAT" });
        }
        Kind::Vector(ref options) => {
            let algorithm = vectors::algorithm_name(&options.algorithm);
            words.add("VECTOR").list(algorithm, vector_options(options).0);
        }
    }
    words.flags([
        ("WITHSUFFIXTRIE", field.has_suffix_trie),
        ("INDEXEMPTY", field.indexes_empty),
        ("INDEXMISSING", field.indexes_missing),
        ("SORTABLE", field.is_sortable),
        ("UNF", field.is_sortable && field.is_unnormalized),
        ("NOINDEX", !field.is_indexed),
    ]);
}

fn vector_options(options: &VectorOptions) -> Words {
    let mut words = Words::default();
    words.option("TYPE", vectors::element_name(options.element)).option("DIM", options.dimension);
    words.option("DISTANCE_METRIC", vectors::metric_name(options.metric));
    match options.algorithm {
        Algorithm::Flat => {}
        Algorithm::Hnsw { m, ef_construction, ef_runtime, epsilon } => {
            words.option("M", m).option("EF_CONSTRUCTION", ef_construction);
            words.option("EF_RUNTIME", ef_runtime).option("EPSILON", epsilon);
        }
        Algorithm::Vamana {
            compression,
            training_threshold,
            graph_degree,
            construction_window,
            reduced_dimension,
            search_window,
            epsilon,
        } => {
            words.option("GRAPH_MAX_DEGREE", graph_degree).option("EPSILON", epsilon);
            words.option("CONSTRUCTION_WINDOW_SIZE", construction_window);
            words.option("SEARCH_WINDOW_SIZE", search_window);
            if let Some(name) = vectors::compression_name(compression) {
                words.option("COMPRESSION", name).option("TRAINING_THRESHOLD", training_threshold);
            }
            if compression & vectors::LEAN != 0 && reduced_dimension > 0 {
                words.option("REDUCE", reduced_dimension);
            }
        }
    }
    words
}
