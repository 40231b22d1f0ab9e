//! The arguments of FT.CREATE and FT.ALTER.
//!
//! A field's options come in Redis's order. Any word out of place begins the next field, so that a
//! field may be called `weight`.

use slotwise_engine::{Args, Error, Outcome, keyword};
use slotwise_json::read::Selection;
use slotwise_search_query::schema::{Field, Kind, Language};
use slotwise_search_query::words;

use super::{
    Definition, KeyType, MAX_FIELDS, MAX_NARROW_TEXT_FIELDS, MAX_TEXT_FIELDS, is_indexed_text,
    vectors,
};
use crate::arguments::{Arguments, invalid};

const PHONETIC_MATCHERS: [&[u8]; 4] = [b"dm:en", b"dm:fr", b"dm:pt", b"dm:es"];

impl Definition {
    /// `args` follow the index's name.
    pub(crate) fn parse(name: &[u8], args: Args) -> Outcome<Self> {
        let (mut definition, mut arguments) = (Self::new(name), Arguments::new(args));
        while !arguments.accept("SCHEMA") {
            definition.read_option(&mut arguments)?;
        }
        if definition.is_wide && !definition.schema.keeps_fields {
            return Err(Error::new("SEARCH_QUERY_BAD MAXTEXTFIELDS cannot be used with NOFIELDS"));
        }
        if arguments.is_empty() {
            return Err(invalid("Fields arguments are missing"));
        }
        definition.read_fields(arguments)?;
        definition.is_wide |= definition.needs_to_be_wide();
        Ok(definition)
    }

    /// This definition, with the further fields that `args` declare.
    pub(crate) fn with_fields(&self, args: Args) -> Outcome<Self> {
        let mut definition = self.clone();
        definition.read_fields(Arguments::new(args))?;
        if definition.needs_to_be_wide() && !definition.is_wide {
            return Err(Error::new(
                "SEARCH_LIMIT_OVER Cannot add more fields. Declare index with wide fields to allow adding unlimited fields",
            ));
        }
        Ok(definition)
    }

    fn needs_to_be_wide(&self) -> bool {
        self.schema.keeps_fields && self.text_field_count() > MAX_NARROW_TEXT_FIELDS
    }

    pub(super) fn text_field_count(&self) -> usize {
        self.schema.fields.iter().filter(|field| is_indexed_text(field)).count()
    }

    fn read_option(&mut self, arguments: &mut Arguments) -> Outcome {
        let refusal = |text: &[u8]| Error::join(&[b"SEARCH_ADD_ARGS ", text]);
        let option = arguments.next().ok_or_else(|| invalid("No schema found"))?;
        match &*keyword(option) {
            b"ON" => {
                let name = arguments.value("ON")?;
                let unknown = || refusal(&[b"Invalid rule type: ", name].concat());
                self.key_type = KeyType::named(name).ok_or_else(unknown)?;
            }
            b"PREFIX" => {
                self.prefixes = match arguments.list("PREFIX")? {
                    [] => vec![Vec::new()],
                    prefixes => prefixes.iter().map(|prefix| prefix.to_vec()).collect(),
                };
            }
            b"FILTER" => self.filter = Some(arguments.value("FILTER")?.into()),
            b"LANGUAGE" => {
                let language = Language::named(arguments.value("LANGUAGE")?);
                self.schema_mut().language =
                    language.ok_or_else(|| refusal(b"Invalid language"))?;
            }
            b"LANGUAGE_FIELD" => {
                self.language_field = Some(arguments.value("LANGUAGE_FIELD")?.into())
            }
            b"SCORE" => {
                let score = arguments.float("SCORE").ok().filter(|it| (0.0..=1.0).contains(it));
                self.score = score.ok_or_else(|| refusal(b"Invalid score"))?;
            }
            b"SCORE_FIELD" => self.score_field = Some(arguments.value("SCORE_FIELD")?.into()),
            b"PAYLOAD_FIELD" => self.payload_field = Some(arguments.value("PAYLOAD_FIELD")?.into()),
            b"INDEXALL" => {
                self.indexes_all = match &*keyword(arguments.value("INDEXALL")?) {
                    b"ENABLE" => true,
                    b"DISABLE" => false,
                    _ => {
                        return Err(refusal(
                            b"Invalid argument for `INDEXALL`, use ENABLE/DISABLE",
                        ));
                    }
                };
            }
            b"TEMPORARY" => {
                let seconds = arguments.integer("TEMPORARY", -1..=i64::MAX / 1000)?;
                self.lifetime = u64::try_from(seconds).ok().map(|seconds| seconds * 1000);
            }
            b"STOPWORDS" => {
                let listed = arguments.list("STOPWORDS")?.iter();
                let lowered =
                    listed.map(|word| String::from_utf8_lossy(&words::lower(word)).into());
                self.schema_mut().stop_words = Some(lowered.collect());
            }
            b"NOOFFSETS" => {
                let schema = self.schema_mut();
                (schema.keeps_positions, schema.can_highlight) = (false, false);
            }
            b"NOHL" => self.schema_mut().can_highlight = false,
            b"NOFIELDS" => self.schema_mut().keeps_fields = false,
            b"NOFREQS" => self.schema_mut().keeps_frequencies = false,
            b"MAXTEXTFIELDS" => self.is_wide = true,
            b"ASYNC" => self.is_async = true,
            b"SKIPINITIALSCAN" => self.skips_initial_scan = true,
            // Redis has retired this one, and passes over it.
            b"NOSCOREIDX" => {}
            _ => {
                return Err(Error::join(&[
                    b"SEARCH_ARG_UNRECOGNIZED Unknown argument `",
                    option,
                    b"`",
                ]));
            }
        }
        Ok(())
    }

    fn read_fields(&mut self, mut arguments: Arguments) -> Outcome {
        let limit = |most, what| format!("SEARCH_LIMIT_OVER Schema is limited to {most} {what}");
        while let Some(path) = arguments.next() {
            if self.schema.fields.len() == MAX_FIELDS {
                return Err(limit(MAX_FIELDS, "fields").into());
            }
            let name =
                if arguments.accept("AS") { argument_of("AS", &mut arguments)? } else { path };
            if self.schema.field(name).is_some() {
                return Err(Error::join(&[b"SEARCH_QUERY_BAD Duplicate field in schema - ", name]));
            }
            let field = self.read_field(path, name, &mut arguments)?;
            self.schema_mut().fields.push(field);
        }
        if self.text_field_count() > MAX_TEXT_FIELDS {
            return Err(limit(MAX_TEXT_FIELDS, "TEXT fields").into());
        }
        Ok(())
    }

    fn read_field(&self, path: &[u8], name: &[u8], arguments: &mut Arguments) -> Outcome<Field> {
        let is_json = self.key_type == KeyType::Json;
        let mut field = Field {
            name: name.into(),
            path: path.into(),
            kind: Kind::Numeric,
            is_sortable: false,
            is_unnormalized: false,
            is_indexed: true,
            indexes_empty: false,
            indexes_missing: false,
            has_suffix_trie: false,
        };
        let untyped = || invalid([b"Field `", name, b"` does not have a type"].concat());
        field.kind = match &*keyword(arguments.next().ok_or_else(untyped)?) {
            b"TEXT" => {
                if is_json && name != path {
                    self.selection(&field)?;
                }
                read_text(&mut field, arguments)?
            }
            b"TAG" => read_tag(&mut field, (!is_json).then_some(b','), arguments)?,
            b"NUMERIC" => Kind::Numeric,
            b"GEO" => Kind::Geo,
            b"GEOSHAPE" => Kind::GeoShape {
                is_spherical: arguments.accept("SPHERICAL") || !arguments.accept("FLAT"),
            },
            b"VECTOR" => {
                let is_multi_valued = is_json && !self.selection(&field)?.is_single();
                Kind::Vector(vectors::parse(arguments, is_multi_valued)?)
            }
            _ => return Err(invalid([b"Invalid field type for field `", name, b"`"].concat())),
        };
        field.indexes_missing |= arguments.accept("INDEXMISSING");

        let is_never_normalized = is_json
            || matches!(field.kind, Kind::Numeric | Kind::Tag { is_case_sensitive: true, .. });
        while !matches!(field.kind, Kind::Vector(_)) {
            if arguments.accept("SORTABLE") {
                field.is_sortable = true;
                field.is_unnormalized |= arguments.accept("UNF") || is_never_normalized;
            } else if arguments.accept("NOINDEX") {
                field.is_indexed = false;
            } else {
                break;
            }
        }
        if field.indexes_missing && !field.is_indexed {
            let lead = b"'Field cannot be defined with both `NOINDEX` and `INDEXMISSING` `";
            return Err(invalid([lead, name, b"` '"].concat()));
        }
        Ok(field)
    }

    fn selection(&self, Field { path, name, .. }: &Field) -> Outcome<Selection> {
        Selection::new(path).ok_or_else(|| {
            let lead = b"SEARCH_PATH_BAD Invalid JSONPath '";
            Error::join(&[lead, path, b"' in attribute '", name, b"' in index '", &self.name, b"'"])
        })
    }
}

fn read_text(field: &mut Field, arguments: &mut Arguments) -> Outcome<Kind> {
    let (mut weight, mut is_stemmed, mut is_phonetic) = (1.0, true, false);
    loop {
        if arguments.accept("NOSTEM") {
            is_stemmed = false;
        } else if arguments.accept("WEIGHT") {
            weight = arguments.float("weight")?;
        } else if arguments.accept("PHONETIC") {
            if !PHONETIC_MATCHERS.contains(&argument_of("PHONETIC", arguments)?) {
                return Err(Error::new(
                    "SEARCH_QUERY_BAD Matcher Format: <2 chars algorithm>:<2 chars language>. The matchers are dm:en, dm:fr, dm:pt and dm:es",
                ));
            }
            is_phonetic = true;
        } else if !read_shared_option(field, arguments) {
            return Ok(Kind::Text { weight, is_stemmed, is_phonetic });
        }
    }
}

fn read_tag(
    field: &mut Field,
    mut separator: Option<u8>,
    arguments: &mut Arguments,
) -> Outcome<Kind> {
    let mut is_case_sensitive = false;
    loop {
        if arguments.accept("SEPARATOR") {
            separator = match argument_of("SEPARATOR", arguments)? {
                &[byte @ 1..=u8::MAX] => Some(byte),
                other => {
                    let lead = b"Tag separator must be a single character. Got `";
                    return Err(invalid([lead, other, b"`"].concat()));
                }
            };
        } else if arguments.accept("CASESENSITIVE") {
            is_case_sensitive = true;
        } else if !read_shared_option(field, arguments) {
            return Ok(Kind::Tag { separator, is_case_sensitive });
        }
    }
}

/// Takes an option that text and tags have in common, if one is next.
fn read_shared_option(field: &mut Field, arguments: &mut Arguments) -> bool {
    let options = [
        ("WITHSUFFIXTRIE", &mut field.has_suffix_trie),
        ("INDEXEMPTY", &mut field.indexes_empty),
        ("INDEXMISSING", &mut field.indexes_missing),
    ];
    let given = options.into_iter().find(|(option, _)| arguments.accept(option));
    given.map(|(_, is_set)| *is_set = true).is_some()
}

fn argument_of<'a>(option: &str, arguments: &mut Arguments<'a>) -> Outcome<&'a [u8]> {
    arguments.next().ok_or_else(|| invalid(format!("{option} requires an argument")))
}
