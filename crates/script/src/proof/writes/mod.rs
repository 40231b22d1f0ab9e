//! Can a call of a library's function change a table that the top level has made?
//!
//! This is a points-to analysis that ignores the order of statements. Each [`Place`] has the set of
//! tables and functions that it may ever hold, and the code that can be reached is run on those sets
//! until none grows. Tables and variables exist once for each [`Phase`], so a helper may fill a
//! constant table during the load and a private one during a call.
//!
//! Every table that a library can change must be an [`Object`], or a shared table could be stored
//! in it and fetched again unseen. So [`calls`] describes each built-in that makes, changes or hands
//! on a table or function. Metatables would defeat that, and naming `setmetatable` counts as a write.

mod calls;
mod objects;
#[cfg(test)]
mod tests;

use std::{mem, ptr};

use ahash::{HashMap, HashSet};
use objects::{Builtin, List, Object, Objects, Origin, Phase, Place, Table};

use super::syntax::{Expression, Form, FunctionId, Program, Statement, VariableId};

/// Sets can be as large as the program, and may grow by only one object in each round.
const MAX_STEPS: usize = 5_000_000;
const MAX_DEPTH: usize = 100;

/// Ends with the line of a write to a shared table, or of whatever could not be followed.
type Search<T = ()> = Result<T, u32>;

/// A line at which a call may change a table of the top level, if there is one.
pub(super) fn first_shared(program: &Program) -> Option<u32> {
    let mut writes = Writes {
        program,
        places: HashMap::default(),
        origins: HashMap::default(),
        reached: Vec::new(),
        is_reached: HashSet::default(),
        has_grown: true,
        function: None,
        phase: Phase::Loading,
        line: 1,
        relay_line: 1,
        steps: 0,
        depth: 0,
    };
    writes.run_until_settled().err()
}

struct Writes<'a> {
    program: &'a Program<'a>,
    places: HashMap<Place<'a>, Objects>,
    /// A number for each origin, in order of appearance.
    origins: HashMap<Origin, usize>,
    /// The functions that may be called, in order of appearance.
    reached: Vec<(FunctionId, Phase)>,
    is_reached: HashSet<(FunctionId, Phase)>,
    /// Whether this round has added to a place or reached a function.
    has_grown: bool,
    /// The function at hand, or `None` at the top level.
    function: Option<FunctionId>,
    phase: Phase,
    line: u32,
    /// The line to blame for what happens to values in transit.
    relay_line: u32,
    steps: usize,
    depth: usize,
}

impl<'a> Writes<'a> {
    fn run_until_settled(&mut self) -> Search {
        while mem::take(&mut self.has_grown) {
            (self.function, self.phase) = (None, Phase::Loading);
            self.run(&self.program.main)?;
            let mut next = 0;
            while let Some(&(function, phase)) = self.reached.get(next) {
                (self.function, self.phase) = (Some(function), phase);
                self.run(&self.program.functions[function].body)?;
                next += 1;
            }
            for phase in [Phase::Loading, Phase::Called] {
                self.phase = phase;
                self.call_functions_in_transit()?;
            }
        }
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Search {
        self.steps += 1 + steps;
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH { Err(self.line) } else { Ok(()) }
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Search<T>) -> Search<T> {
        self.depth += 1;
        self.spend(0)?;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn read(&mut self, place: Place<'a>) -> Search<Objects> {
        let objects = self.places.get(&place).cloned().unwrap_or_default();
        self.spend(objects.len()).map(|()| objects)
    }

    fn add(&mut self, place: Place<'a>, objects: &Objects) -> Search {
        if !objects.is_empty() {
            let held = self.places.entry(place).or_default();
            let before = held.len();
            held.extend(objects);
            self.has_grown |= held.len() > before;
        }
        self.spend(objects.len())
    }

    fn table(&mut self, origin: Origin) -> Table {
        let next = self.origins.len();
        Table { origin: *self.origins.entry(origin).or_insert(next), phase: self.phase }
    }

    fn run(&mut self, statements: &'a [Statement]) -> Search {
        for statement in statements {
            self.spend(0)?;
            match statement {
                Statement::Declare(variables, values) => {
                    let values = self.evaluate_list(values)?;
                    self.bind(variables, &values)?;
                }
                Statement::Iterate(variables, values) => self.iterate(variables, values)?,
                Statement::Assign(targets, values) => {
                    let values = self.evaluate_list(values)?;
                    for (position, target) in targets.iter().enumerate() {
                        self.assign(target, values.at(position))?;
                    }
                }
                Statement::Return(values) => {
                    let values = self.evaluate_list(values)?;
                    if let Some(function) = self.function {
                        self.add(Place::FirstResult(function, self.phase), values.at(0))?;
                        self.add(Place::OtherResults(function, self.phase), &values.all_from(1))?;
                    }
                }
                Statement::Evaluate(expression) => _ = self.evaluate(expression)?,
            }
        }
        Ok(())
    }

    fn bind(&mut self, variables: &[VariableId], values: &List) -> Search {
        variables.iter().enumerate().try_for_each(|(position, &variable)| {
            self.add(Place::Variable(variable, self.phase), values.at(position))
        })
    }

    /// The iterator is called with the state, and with the initial value or its own first result.
    fn iterate(&mut self, variables: &[VariableId], head: &'a [Expression]) -> Search {
        let values = self.evaluate_list(head)?;
        let first_result = Place::Control(variables[0], self.phase);
        let control = &self.read(first_result)? | values.at(2);
        let arguments = List::of([values.at(1).clone(), control]);
        let results = self.call(values.at(0), &arguments, origin_of(&head[0]))?;
        self.add(first_result, results.at(0))?;
        self.bind(variables, &results)
    }

    fn assign(&mut self, target: &'a Expression, values: &Objects) -> Search {
        match &target.form {
            Form::Local(variable) => self.add(Place::Variable(*variable, self.phase), values),
            Form::Index(tables, key) => {
                let (tables, keys) = (self.evaluate(tables)?, self.evaluate(key)?);
                self.line = target.line;
                self.change(&tables, name_of(key), &keys, values)
            }
            // Globals are read-only.
            _ => Ok(()),
        }
    }

    /// A write to any of `tables`. Built-in packages are read-only.
    fn change(
        &mut self,
        tables: &Objects,
        name: Option<&'a [u8]>,
        keys: &Objects,
        values: &Objects,
    ) -> Search {
        tables.iter().try_for_each(|&object| match object {
            Object::Table(table) if table.phase < self.phase => Err(self.line),
            Object::Table(table) => self.store(table, name, keys, values),
            Object::Function(_) | Object::Builtin(_) => self.spend(0),
        })
    }

    fn store(
        &mut self,
        table: Table,
        name: Option<&'a [u8]>,
        keys: &Objects,
        values: &Objects,
    ) -> Search {
        self.add(Place::Keys(table), keys)?;
        self.add(Place::Field(table, name), values)?;
        self.add(Place::AllFields(table), values)
    }

    /// What any of `tables` has under `name`, or under any key.
    fn fetch(&mut self, tables: &Objects, name: Option<&'a [u8]>) -> Search<Objects> {
        let mut found = Objects::new();
        // Strings are no objects, so anything that is indexed may be one.
        if matches!(name, None | Some(b"gsub")) {
            found.insert(Object::Builtin(Builtin::Substitute));
        }
        self.spend(tables.len())?;
        for &object in tables {
            match object {
                Object::Table(table) if name.is_some() => {
                    found.extend(self.read(Place::Field(table, name))?);
                    found.extend(self.read(Place::Field(table, None))?);
                }
                Object::Table(table) => found.extend(self.read(Place::AllFields(table))?),
                Object::Builtin(package) => found.extend(builtins(package.members(name))),
                Object::Function(_) => {}
            }
        }
        Ok(found)
    }

    fn evaluate_list(&mut self, expressions: &'a [Expression]) -> Search<List> {
        let Some((last, others)) = expressions.split_last() else {
            return Ok(List::default());
        };
        let mut leading =
            others.iter().map(|other| self.evaluate(other)).collect::<Search<Vec<_>>>()?;
        let last = self.evaluate_all(last)?;
        leading.extend(last.leading);
        Ok(List { leading, rest: last.rest })
    }

    /// The values of an expression at the end of a list.
    fn evaluate_all(&mut self, expression: &'a Expression) -> Search<List> {
        let (callees, arguments) = match (&expression.form, self.function) {
            (Form::Call(callee, arguments), _) => {
                (self.evaluate(callee)?, self.nested(|writes| writes.evaluate_list(arguments))?)
            }
            (Form::Method(object, name, arguments), _) => {
                let objects = self.evaluate(object)?;
                let callees = self.fetch(&objects, Some(name))?;
                let mut arguments = self.nested(|writes| writes.evaluate_list(arguments))?;
                arguments.leading.insert(0, objects);
                (callees, arguments)
            }
            (Form::Varargs, Some(function)) => {
                return self.read(Place::Varargs(function, self.phase)).map(List::any_of);
            }
            (Form::Varargs, None) => return Ok(List::default()),
            _ => return Ok(List::of([self.evaluate(expression)?])),
        };
        self.line = expression.line;
        self.call(&callees, &arguments, origin_of(expression))
    }

    fn evaluate(&mut self, expression: &'a Expression) -> Search<Objects> {
        self.line = expression.line;
        self.nested(|writes| match &expression.form {
            Form::Literal(_) | Form::Constant | Form::Nil => Ok(Objects::new()),
            Form::Function(function) => Ok([Object::Function(*function)].into()),
            Form::Local(variable) => writes.variable(*variable),
            Form::Global(name) => Builtin::of_global(name).map(builtins).ok_or(expression.line),
            Form::Table(fields) => writes.construct(origin_of(expression), fields),
            Form::Index(tables, key) => {
                let tables = writes.evaluate(tables)?;
                writes.evaluate(key)?;
                writes.fetch(&tables, name_of(key))
            }
            Form::Call(..) | Form::Method(..) | Form::Varargs => {
                Ok(writes.evaluate_all(expression)?.at(0).clone())
            }
            Form::First(inner) => writes.evaluate(inner),
            Form::Length(operand) => writes.evaluate(operand).map(|_| Objects::new()),
            // The result is the last operand, or else `nil` or `false`.
            Form::And(operands) => {
                operands.iter().try_fold(Objects::new(), |_, operand| writes.evaluate(operand))
            }
            Form::Or(operands) => operands.iter().try_fold(Objects::new(), |mut all, operand| {
                all.extend(writes.evaluate(operand)?);
                Ok(all)
            }),
            Form::Operation(operands) => {
                operands.iter().try_for_each(|operand| writes.evaluate(operand).map(drop))?;
                Ok(Objects::new())
            }
        })
    }

    /// A function's own variables are made when it is called, but an upvalue may date from the load.
    fn variable(&mut self, variable: VariableId) -> Search<Objects> {
        let Program { variables, functions, .. } = self.program;
        let mut objects = self.read(Place::Variable(variable, self.phase))?;
        if self.function.is_some_and(|id| functions[id].level != variables[variable].level) {
            objects.extend(self.read(Place::Variable(variable, Phase::Loading))?);
        }
        Ok(objects)
    }

    fn construct(
        &mut self,
        origin: Origin,
        fields: &'a [(Expression, Expression)],
    ) -> Search<Objects> {
        let table = self.table(origin);
        for (key, value) in fields {
            let keys = self.evaluate(key)?;
            let values = match (&key.form, &value.form) {
                (_, Form::Table(fields)) if self.phase == Phase::Loading => {
                    self.nested(|writes| writes.construct(Origin::Inside(table), fields))?
                }
                (Form::Constant, _) => self.evaluate_all(value)?.all_from(0),
                _ => self.evaluate(value)?,
            };
            self.store(table, name_of(key), &keys, &values)?;
        }
        Ok([Object::Table(table)].into())
    }
}

fn origin_of(expression: &Expression) -> Origin {
    Origin::Expression(ptr::from_ref(expression).addr())
}

/// The field that a key names. A number names none, since `table`'s functions move elements.
fn name_of<'a>(key: &Expression<'a>) -> Option<&'a [u8]> {
    match key.form {
        Form::Literal(name) if !name.iter().all(u8::is_ascii_digit) => Some(name),
        _ => None,
    }
}

fn builtins(all: &[Builtin]) -> Objects {
    all.iter().copied().map(Object::Builtin).collect()
}
