//! The names that a step can use, and the slots that they stand for.
//!
//! LOAD only gives a name to a source. A document is read at the first step that needs the value,
//! so the rows that a filter or a top drops are never loaded whole.

use indexmap::IndexMap;

use crate::error::{Error, Result, quoted};
use crate::row::Slot;
use crate::{Columns, Inputs, Source, Text};

const MAX_SLOTS: usize = 4096;

/// Lasts from the start or a GROUPBY to the next GROUPBY.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    /// `None` after a GROUPBY, when the rows are no longer documents.
    inputs: Option<&'a Inputs<'a>>,
    names: IndexMap<Text, Name, ahash::RandomState>,
    /// For each slot, the source that fills it, if that is not yet among the `needs`.
    unread: Vec<Option<Source>>,
    /// The slots that the latest step needs to have read.
    needs: Vec<(Slot, Source)>,
    everything: Option<Slot>,
}

#[derive(Clone, Copy)]
struct Name {
    slot: Slot,
    is_shown: bool,
    /// Whether the value is the index's form of a field, which LOAD replaces.
    is_sortable: bool,
}

impl<'a> Scope<'a> {
    pub(crate) fn of_documents(inputs: &'a Inputs<'a>) -> Result<Self> {
        let mut scope = Self { inputs: Some(inputs), ..Self::default() };
        for (index, &name) in inputs.given.iter().enumerate() {
            scope.check_unused(name)?;
            scope.define(name, Some(Source::Given(index)))?;
            scope.names[index].is_shown = !inputs.hidden.contains(&name);
        }
        Ok(scope)
    }

    pub(crate) fn width(&self) -> usize {
        self.unread.len()
    }

    fn add_slot(&mut self, source: Option<Source>) -> Result<Slot> {
        if self.width() == MAX_SLOTS {
            return Err(Error::limit(format_args!("A row has at most {MAX_SLOTS} properties")));
        }
        self.unread.push(source);
        Ok(self.width() - 1)
    }

    /// Gives `name` a new slot, which a step fills unless it has a `source`.
    pub(crate) fn define(&mut self, name: &[u8], source: Option<Source>) -> Result<Slot> {
        let is_sortable = matches!(source, Some(Source::Sortable(_)));
        let slot = self.add_slot(source)?;
        self.names.insert(Text::new(name), Name { slot, is_shown: true, is_sortable });
        Ok(slot)
    }

    pub(crate) fn check_unused(&self, name: &[u8]) -> Result<()> {
        if self.names.contains_key(name) {
            let name = quoted(name);
            return Err(Error::new(
                "FIELD_DUP",
                format_args!("Property `{name}` specified more than once"),
            ));
        }
        Ok(())
    }

    fn inputs_for_load(&self) -> Result<&'a Inputs<'a>> {
        self.inputs.ok_or_else(|| {
            Error::new("QUERY_BAD", "LOAD cannot be applied after projectors or reducers")
        })
    }

    /// What the query or a step has given that name stays.
    pub(crate) fn load(&mut self, path: &[u8], name: &[u8]) -> Result<()> {
        self.inputs_for_load()?;
        match self.names.get_mut(name) {
            Some(known) if !known.is_sortable => known.is_shown = true,
            _ => _ = self.define(name, Some(Source::Stored(Text::new(path))))?,
        }
        Ok(())
    }

    pub(crate) fn load_all(&mut self) -> Result<()> {
        if !self.inputs_for_load()?.is_json {
            let sortable = self.names.iter().filter(|(_, it)| it.is_sortable);
            for name in sortable.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                self.load(&name, &name)?;
            }
        }
        self.everything = Some(self.add_slot(Some(Source::Everything))?);
        Ok(())
    }

    /// What an expression means by `name`. Of the fields that are not loaded, it sees the SORTABLE ones.
    pub(crate) fn find(&mut self, name: &[u8]) -> Result<Option<Slot>> {
        self.resolve(name, false)
    }

    /// What SORTBY, GROUPBY and the reducers mean by `name`. They see all fields of the schema.
    pub(crate) fn find_or_load(&mut self, name: &[u8]) -> Result<Option<Slot>> {
        self.resolve(name, true)
    }

    fn resolve(&mut self, name: &[u8], may_load: bool) -> Result<Option<Slot>> {
        let slot = match (self.names.get(name), self.inputs) {
            (Some(known), _) => known.slot,
            (None, None) => return Ok(None),
            (None, Some(inputs)) => {
                let is_loaded = self.everything.is_some() && !inputs.is_json;
                let source = match (inputs.is_sortable)(name) {
                    Some(true) if !is_loaded => Source::Sortable,
                    Some(_) if is_loaded || may_load => Source::Stored,
                    _ => return Ok(None),
                };
                self.define(name, Some(source(Text::new(name))))?
            }
        };
        self.need(slot);
        Ok(Some(slot))
    }

    pub(crate) fn matched_terms(&mut self) -> Result<Option<Slot>> {
        if self.inputs.is_none() {
            return Ok(None);
        }
        let slot = self.add_slot(Some(Source::MatchedTerms))?;
        self.need(slot);
        Ok(Some(slot))
    }

    pub(crate) fn need(&mut self, slot: Slot) {
        self.needs.extend(self.unread[slot].take().map(|source| (slot, source)));
    }

    pub(crate) fn take_needs(&mut self) -> Vec<(Slot, Source)> {
        std::mem::take(&mut self.needs)
    }

    pub(crate) fn columns(&self) -> Columns {
        let shown = self.names.iter().filter(|(_, it)| it.is_shown);
        let named = shown.map(|(name, it)| (name.clone(), it.slot)).collect();
        Columns { named, everything: self.everything }
    }
}

pub(crate) fn not_in_pipeline(name: &[u8]) -> Error {
    let name = quoted(name);
    Error::new("PROP_NOT_FOUND", format_args!("Property not loaded nor in pipeline: `{name}`"))
}
