//! What there is to know about indexes: FT._LIST, FT.INFO and FT.TAGVALS.

pub(super) mod cluster;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather};
use slotwise_resp::Reply;
use slotwise_search_index::{Statistics, Vocabulary};
use slotwise_search_query::schema::{Algorithm, Field, FieldId, Kind, Language, VectorOptions};

use crate::catalog::{self, Index};
use crate::definition::{Definition, vectors};
use crate::indexer::{Failure, Failures};
use crate::request;

pub(super) fn list(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let entries = catalog::entries(ctx.server());
    reply.set(entries.indexes.len());
    entries.indexes.keys().for_each(|name| reply.status(name));
    Ok(())
}

pub(super) struct TagValues;

impl PreparedGather for TagValues {
    type Plan = (Arc<Index>, FieldId);
    type Share = Vec<Vec<u8>>;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self::Plan> {
        let index = request::index(ctx, args)?;
        let id = match index.schema.field(args[2]) {
            Some((id, Field { kind: Kind::Tag { .. }, .. })) => id,
            Some(_) => return Err(Error::new("SEARCH_ATTR_BAD Not a tag field")),
            None => return Err(Error::new("SEARCH_ATTR_BAD No such field")),
        };
        Ok((index, id))
    }

    fn map(ctx: &mut Context, (index, field): &Self::Plan) -> Outcome<Self::Share> {
        index.catch_up(ctx);
        let mut tags = Vec::new();
        for part in index.parts(ctx) {
            tags.extend(part.partition.vocabulary().read().tags(*field).map(<[u8]>::to_vec));
        }
        Ok(tags)
    }

    fn reduce(
        _: &mut Context,
        _: &Self::Plan,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let tags: BTreeSet<_> = shares.into_iter().flatten().collect();
        reply.set(tags.len());
        tags.iter().for_each(|tag| reply.bulk(tag));
        Ok(())
    }
}

/// Adds search's section to INFO.
pub(super) fn report(ctx: &Context, info: &mut slotwise_engine::Info) {
    let entries = catalog::entries(ctx.server());
    info.field("Search", "search_number_of_indexes", entries.indexes.len());
    info.field("Search", "search_global_total_user", entries.cursors.count());
}

pub(super) struct Info;

/// One partition's state.
pub(super) struct Report {
    statistics: Statistics,
    failures: Failures,
    busy_time: Duration,
    progress: Option<f64>,
    /// In a cluster, how many different terms all nodes have between them.
    terms: Option<usize>,
}

impl PreparedGather for Info {
    type Plan = Arc<Index>;
    type Share = Vec<Report>;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self::Plan> {
        request::index(ctx, args)
    }

    fn map(ctx: &mut Context, index: &Self::Plan) -> Outcome<Self::Share> {
        index.catch_up(ctx);
        let reports = index.parts(ctx).map(|part| Report {
            statistics: part.partition.statistics(),
            failures: part.indexer.failures.clone(),
            busy_time: part.indexer.busy_time,
            progress: part.progress,
            terms: None,
        });
        Ok(reports.collect())
    }

    fn reduce(
        ctx: &mut Context,
        index: &Self::Plan,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let reports: Vec<_> = shares.into_iter().flatten().collect();
        let failures = || reports.iter().flat_map(|report| &report.failures);
        let schema = &index.schema;
        Pairs::write(reply, |pairs| {
            pairs.text("index_name", &index.name);
            write_options(index, pairs.name("index_options"));
            pairs.map("index_definition", |pairs| write_definition(index, pairs));
            pairs.name("attributes").array(schema.fields.len());
            schema.fields.iter().for_each(|field| write_field(field, pairs.reply));
            write_sizes(index, &reports, pairs);
            pairs.count("hash_indexing_failures", failures().map(|(_, it)| it.count).sum());
            write_progress(&reports, pairs);
            pairs.count("number_of_uses", index.usage.count.load(Relaxed) as usize);
            pairs.map("cursor_stats", |pairs| {
                let (all, own) = catalog::entries(ctx.server()).cursors.counts(index);
                // A cursor has its rows already, so it is never busy.
                pairs.count("global_idle", all);
                pairs.count("global_total", all);
                pairs.count("index_capacity", ctx.settings().search_index_cursor_limit);
                pairs.count("index_total", own);
            });
            if let Some(stop_words) = &schema.stop_words {
                pairs.name("stopwords_list").bulks(stop_words);
            }
            pairs.map("dialect_stats", |pairs| {
                let used = index.usage.dialects.load(Relaxed) as usize;
                (1..=4).for_each(|it| pairs.count(&format!("dialect_{it}"), used >> it & 1));
            });
            pairs.map("Index Errors", |pairs| {
                write_failures(failures().map(|(_, failure)| failure), pairs);
                let waits_for_room = reports.iter().any(|report| report.progress.is_some())
                    && ctx.server().excess_memory(ctx.shared()) > 0;
                pairs.text(
                    "background indexing status",
                    if waits_for_room { "OOM failure" } else { "OK" },
                );
            });
            pairs.name("field statistics").array(schema.fields.len());
            for (id, field) in (0..).zip(&schema.fields) {
                Pairs::write(pairs.reply, |pairs| {
                    pairs.text("identifier", &field.path);
                    pairs.text("attribute", &field.name);
                    let own = failures().filter(|(at, _)| **at == Some(id)).map(|(_, it)| it);
                    pairs.map("Index Errors", |pairs| write_failures(own, pairs));
                });
            }
        });
        Ok(())
    }
}

/// A map that counts its own pairs.
struct Pairs<'r> {
    reply: &'r mut Reply,
    len: usize,
}

impl Pairs<'_> {
    fn write(reply: &mut Reply, fill: impl FnOnce(&mut Pairs)) {
        let (mark, mut pairs) = (reply.mark(), Pairs { reply, len: 0 });
        fill(&mut pairs);
        let len = pairs.len;
        reply.insert(mark, |reply| reply.map(len));
    }

    /// Begins a pair, whose value the caller writes.
    fn name(&mut self, name: &str) -> &mut Reply {
        self.len += 1;
        self.reply.status(name);
        self.reply
    }

    fn text(&mut self, name: &str, text: impl AsRef<[u8]>) {
        self.name(name).status(text);
    }

    fn count(&mut self, name: &str, count: usize) {
        self.name(name).count(count);
    }

    fn number(&mut self, name: &str, number: f64) {
        self.name(name).double(number);
    }

    fn map(&mut self, name: &str, fill: impl FnOnce(&mut Pairs)) {
        Pairs::write(self.name(name), fill);
    }
}

fn set_flags<const N: usize>(flags: [(&'static str, bool); N]) -> Vec<&'static str> {
    flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).collect()
}

fn write_statuses(texts: &[impl AsRef<[u8]>], reply: &mut Reply) {
    reply.array(texts.len());
    texts.iter().for_each(|text| reply.status(text));
}

fn write_options(definition: &Definition, reply: &mut Reply) {
    let schema = &definition.schema;
    let options = set_flags([
        ("NOFREQS", !schema.keeps_frequencies),
        ("NOFIELDS", !schema.keeps_fields),
        ("NOOFFSETS", !schema.keeps_positions),
        ("NOHL", !schema.can_highlight),
        ("MAXTEXTFIELDS", definition.is_wide),
    ]);
    write_statuses(&options, reply);
}

/// Clients find the first two by their positions.
fn write_definition(definition: &Definition, pairs: &mut Pairs) {
    let optional = |pairs: &mut Pairs, name, text: &Option<Vec<u8>>| {
        text.iter().for_each(|text| pairs.text(name, text));
    };
    pairs.text("key_type", definition.key_type.name());
    write_statuses(&definition.prefixes, pairs.name("prefixes"));
    optional(pairs, "filter", &definition.filter);
    if definition.schema.language != Language::default() {
        pairs.text("default_language", definition.schema.language.name());
    }
    optional(pairs, "language_field", &definition.language_field);
    if definition.score != 0.0 {
        pairs.number("default_score", definition.score);
    }
    optional(pairs, "score_field", &definition.score_field);
    optional(pairs, "payload_field", &definition.payload_field);
    pairs.text("indexes_all", definition.indexes_all.to_string());
}

/// In RESP2 the flags follow the pairs, in the same array.
fn write_field(field: &Field, reply: &mut Reply) {
    let (mark, mut pairs) = (reply.mark(), Pairs { reply, len: 0 });
    pairs.text("identifier", &field.path);
    pairs.text("attribute", &field.name);
    write_kind(&field.kind, &mut pairs);
    let flags = set_flags([
        ("CASESENSITIVE", matches!(field.kind, Kind::Tag { is_case_sensitive: true, .. })),
        ("SORTABLE", field.is_sortable),
        ("UNF", field.is_unnormalized),
        ("NOSTEM", matches!(field.kind, Kind::Text { is_stemmed: false, .. })),
        ("NOINDEX", !field.is_indexed),
        ("WITHSUFFIXTRIE", field.has_suffix_trie),
        ("INDEXEMPTY", field.indexes_empty),
        ("INDEXMISSING", field.indexes_missing),
    ]);
    let len = pairs.len;
    if reply.is_resp3() {
        reply.status("flags");
        write_statuses(&flags, reply);
        reply.insert(mark, |reply| reply.map(len + 1));
    } else {
        flags.iter().for_each(|flag| reply.status(flag));
        reply.insert(mark, |reply| reply.array(2 * len + flags.len()));
    }
}

fn write_kind(kind: &Kind, pairs: &mut Pairs) {
    match kind {
        Kind::Text { weight, .. } => {
            pairs.text("type", "TEXT");
            pairs.number("WEIGHT", *weight);
        }
        Kind::Tag { separator, .. } => {
            pairs.text("type", "TAG");
            pairs.text("SEPARATOR", separator.as_slice());
        }
        Kind::Numeric => pairs.text("type", "NUMERIC"),
        Kind::Geo => pairs.text("type", "GEO"),
        Kind::GeoShape { is_spherical } => {
            pairs.text("type", "GEOSHAPE");
            pairs.text("coord_system", if *is_spherical { "SPHERICAL" } else { "FLAT" });
        }
        Kind::Vector(options) => {
            pairs.text("type", "VECTOR");
            write_vector(options, pairs);
        }
    }
}

fn write_vector(options: &VectorOptions, pairs: &mut Pairs) {
    pairs.text("algorithm", vectors::algorithm_name(&options.algorithm));
    pairs.text("data_type", vectors::element_name(options.element));
    pairs.count("dim", options.dimension);
    pairs.text("distance_metric", vectors::metric_name(options.metric));
    match options.algorithm {
        Algorithm::Flat => {}
        Algorithm::Hnsw { m, ef_construction, .. } => {
            pairs.count("M", m);
            pairs.count("ef_construction", ef_construction);
        }
        Algorithm::Vamana {
            compression,
            training_threshold,
            graph_degree,
            construction_window,
            reduced_dimension,
            ..
        } => {
            pairs.count("graph_max_degree", graph_degree);
            pairs.count("construction_window_size", construction_window);
            pairs.text(
                "compression",
                vectors::compression_name(compression).unwrap_or("NO_COMPRESSION"),
            );
            if compression != 0 {
                pairs.count("training_threshold", training_threshold as usize);
            }
            if compression & vectors::LEAN != 0 {
                pairs.count("reduced_dim", reduced_dimension);
            }
        }
    }
}

fn write_sizes(index: &Index, reports: &[Report], pairs: &mut Pairs) {
    let mut total = Statistics::default();
    reports.iter().for_each(|report| total += report.statistics);
    let megabytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
    let ratio =
        |part: usize, whole: usize| if whole == 0 { f64::NAN } else { part as f64 / whole as f64 };
    pairs.count("num_docs", total.documents);
    pairs.count("max_doc_id", total.max_doc_id);
    let terms = reports.first().and_then(|report| report.terms);
    pairs.count(
        "num_terms",
        terms.unwrap_or_else(|| Vocabulary::distinct_terms(&index.vocabularies)),
    );
    pairs.count("num_records", total.records);
    pairs.number("inverted_sz_mb", megabytes(total.inverted_size));
    pairs.number("vector_index_sz_mb", megabytes(total.vector_size));
    pairs.count("total_inverted_index_blocks", total.blocks);
    for (name, bytes) in [
        ("offset_vectors_sz_mb", total.offsets_size),
        ("doc_table_size_mb", total.document_table_size),
        ("sortable_values_size_mb", total.sortable_size),
        ("key_table_size_mb", total.key_table_size),
        ("tag_overhead_sz_mb", total.tag_overhead_size),
        ("text_overhead_sz_mb", total.text_overhead_size),
        ("total_index_memory_sz_mb", total.total_size()),
        ("geoshapes_sz_mb", total.shape_size),
    ] {
        pairs.number(name, megabytes(bytes));
    }
    pairs.number("records_per_doc_avg", ratio(total.records, total.documents));
    pairs.number("bytes_per_record_avg", ratio(total.inverted_size, total.records));
    pairs.number("offsets_per_term_avg", ratio(total.offsets, total.records));
    pairs.number("offset_bits_per_record_avg", 8.0 * ratio(total.offsets_size, total.offsets));
}

fn write_progress(reports: &[Report], pairs: &mut Pairs) {
    let busy_time: Duration = reports.iter().map(|report| report.busy_time).sum();
    let done: f64 = reports.iter().map(|report| report.progress.unwrap_or(1.0)).sum();
    pairs.number("total_indexing_time", busy_time.as_secs_f64() * 1000.0);
    pairs.count("indexing", reports.iter().any(|report| report.progress.is_some()).into());
    pairs.number("percent_indexed", done / reports.len() as f64);
}

fn write_failures<'f>(failures: impl Iterator<Item = &'f Failure> + Clone, pairs: &mut Pairs) {
    let latest = failures.clone().max_by_key(|failure| failure.time);
    pairs.count("indexing failures", failures.map(|failure| failure.count).sum());
    pairs.text("last indexing error", latest.map_or("N/A", |failure| &failure.reason));
    pairs.name("last indexing error key").bulk(latest.map_or(&b"N/A"[..], |failure| &failure.key));
}
