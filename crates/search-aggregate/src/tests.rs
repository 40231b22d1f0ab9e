//! Whole pipelines, on documents that are divided in several ways.
