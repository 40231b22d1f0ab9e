//! Steps with their names resolved, divided between the shards and the merge.

use crate::error::{Error, Result, quoted};
use crate::groups::Grouping;
use crate::meter::Budget;
use crate::reducer::Reducer;
use crate::row::Slot;
use crate::scope::Scope;
use crate::steps::{Reduction, Step};
use crate::top::Arrangement;
use crate::{Columns, Expression, Source, Steps};

/// What the documents have to offer.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The names of what the query itself gives, such as distances and `__score`.
    pub given: &'a [&'a [u8]],
    /// Those of `given` that a reply shows only if LOAD names them.
    pub hidden: &'a [&'a [u8]],
    /// Whether a field is SORTABLE. `None` if the schema has none of that name.
    pub is_sortable: &'a dyn Fn(&[u8]) -> Option<bool>,
    /// `LOAD *` gives a hash's fields to later steps, but a JSON document only as a whole.
    pub is_json: bool,
    /// The most bytes of rows and groups that the runs may hold between them.
    pub max_memory: usize,
}

/// Serves one query, whose runs share its budget of memory.
#[derive(Debug)]
pub struct Pipeline {
    sources: Vec<Source>,
    /// The first runs on the shards, and the others after the merge.
    pub(crate) stages: Vec<Stage>,
    /// What is read only of the documents that the first stage's top admits.
    pub(crate) late_reads: Vec<(Slot, usize)>,
    pub(crate) columns: Columns,
    pub(crate) budget: Budget,
}

/// Steps that take one row at a time, and then one that needs all the rows.
#[derive(Debug)]
pub(crate) struct Stage {
    /// How many slots its rows have.
    pub(crate) width: usize,
    pub(crate) operations: Vec<Operation>,
    pub(crate) end: End,
}

#[derive(Debug)]
pub(crate) enum Operation {
    /// Fills the slot from one of the pipeline's sources.
    Read(Slot, usize),
    Apply(Slot, Expression),
    Filter(Expression),
}

#[derive(Debug)]
pub(crate) enum End {
    Group(Grouping),
    Arrange(Arrangement),
}

impl Pipeline {
    pub fn new(steps: Steps, inputs: &Inputs) -> Result<Self> {
        let pipeline = Self {
            sources: (0..inputs.given.len()).map(Source::Given).collect(),
            stages: Vec::new(),
            late_reads: Vec::new(),
            columns: Columns::default(),
            budget: Budget::new(inputs.max_memory),
        };
        let mut builder = Builder {
            pipeline,
            scope: Scope::of_documents(inputs)?,
            scope_start: 0,
            operations: Vec::new(),
            is_strict: steps.options.is_strict,
        };
        for step in steps.list {
            builder.add(step)?;
        }
        Ok(builder.finish())
    }

    /// What [`Document::read`](crate::Document::read) will be asked for.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }
}

struct Builder<'a> {
    pipeline: Pipeline,
    scope: Scope<'a>,
    /// The first stage whose rows are those of `scope`.
    scope_start: usize,
    /// Those of the stage that has not ended yet.
    operations: Vec<Operation>,
    is_strict: bool,
}

impl Builder<'_> {
    fn add(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Load(paths) => {
                paths.into_iter().try_for_each(|(path, name)| self.scope.load(path, name))?;
            }
            Step::LoadAll => self.scope.load_all()?,
            Step::Apply(mut expression, name) => {
                expression.bind(&mut self.scope)?;
                self.add_reads();
                self.operations.push(Operation::Apply(self.scope.define(name, None)?, expression));
            }
            Step::Filter(mut expression) => {
                expression.bind(&mut self.scope)?;
                self.add_reads();
                self.operations.push(Operation::Filter(expression));
            }
            Step::Group(keys, reductions) => self.group(&keys, &reductions)?,
            Step::Arrange(step) => {
                let arrangement = Arrangement::new(&step, &mut self.scope)?;
                self.end_stage(End::Arrange(arrangement));
            }
        }
        Ok(())
    }

    fn group(&mut self, names: &[&[u8]], reductions: &[Reduction]) -> Result<()> {
        let (mut next, mut grouping) = (Scope::default(), Grouping::default());
        for &name in names {
            grouping.keys.push(self.scope.find_or_load(name)?.ok_or_else(|| {
                Error::new("PROP_NOT_FOUND", format_args!("No such property `{}`", quoted(name)))
            })?);
            next.check_unused(name)?;
            next.define(name, None)?;
        }
        let shown = self.scope.columns();
        for reduction in reductions {
            grouping.reducers.push(Reducer::new(
                reduction,
                &mut self.scope,
                &shown,
                self.is_strict,
            )?);
            next.check_unused(&reduction.name)?;
            next.define(&reduction.name, None)?;
        }
        self.end_stage(End::Group(grouping));
        self.end_scope();
        self.scope = next;
        Ok(())
    }

    /// Has the documents read for the slots that the latest step needs.
    fn add_reads(&mut self) {
        let Pipeline { sources, stages, late_reads, .. } = &mut self.pipeline;
        for (slot, source) in self.scope.take_needs() {
            let source = sources.iter().position(|it| *it == source).unwrap_or_else(|| {
                sources.push(source);
                sources.len() - 1
            });
            match stages.is_empty() {
                true => self.operations.push(Operation::Read(slot, source)),
                false => late_reads.push((slot, source)),
            }
        }
    }

    fn end_stage(&mut self, end: End) {
        self.add_reads();
        let operations = std::mem::take(&mut self.operations);
        self.pipeline.stages.push(Stage { width: 0, operations, end });
    }

    fn end_scope(&mut self) {
        let stages = &mut self.pipeline.stages;
        stages[self.scope_start..].iter_mut().for_each(|stage| stage.width = self.scope.width());
        self.scope_start = stages.len();
    }

    fn finish(mut self) -> Pipeline {
        if self.pipeline.stages.is_empty() || !self.operations.is_empty() {
            self.end_stage(End::Arrange(Arrangement::ALL));
        }
        let columns = self.scope.columns();
        columns.slots().for_each(|slot| self.scope.need(slot));
        self.add_reads();
        self.end_scope();
        Pipeline { columns, ..self.pipeline }
    }
}
