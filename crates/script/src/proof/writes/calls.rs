//! What a call does with the tables and functions that it is given, and which it returns.

use std::mem;

use super::objects::{Builtin, List, Object, Objects, Origin, Phase, Place};
use super::{Search, Writes, builtins};
use crate::proof::syntax::FunctionId;

impl Writes<'_> {
    /// Calls each of `callees`. The tables that built-ins make come from `origin`.
    pub(super) fn call(
        &mut self,
        callees: &Objects,
        arguments: &List,
        origin: Origin,
    ) -> Search<List> {
        let mut results = List::default();
        for &callee in callees {
            self.spend(arguments.size())?;
            let returned = match callee {
                Object::Function(function) => self.call_function(function, arguments)?,
                Object::Builtin(builtin) => {
                    self.nested(|writes| writes.call_builtin(builtin, arguments, origin))?
                }
                Object::Table(_) => continue,
            };
            results.merge(&returned);
            self.spend(results.size())?;
        }
        Ok(results)
    }

    /// The function's body is run later in the round, and its results show in the next.
    fn call_function(&mut self, function: FunctionId, arguments: &List) -> Search<List> {
        let (parameters, phase) = (&self.program.functions[function].parameters, self.phase);
        if self.is_reached.insert((function, phase)) {
            self.reached.push((function, phase));
            self.has_grown = true;
        }
        self.bind(parameters, arguments)?;
        self.add(Place::Varargs(function, phase), &arguments.all_from(parameters.len()))?;
        Ok(List {
            leading: vec![self.read(Place::FirstResult(function, phase))?],
            rest: self.read(Place::OtherResults(function, phase))?,
        })
    }

    fn call_builtin(&mut self, builtin: Builtin, arguments: &List, origin: Origin) -> Search<List> {
        let (first, nothing) = (arguments.at(0), &Objects::new());
        match builtin {
            Builtin::Redis | Builtin::TablePackage => {}
            Builtin::Unfamiliar => return Err(self.line),
            Builtin::Register => self.register(arguments, origin)?,
            Builtin::Decoder => return self.decoded(origin).map(List::any_of),
            Builtin::Insert => self.change(first, None, nothing, &arguments.all_from(1))?,
            Builtin::Remove => {
                self.change(first, None, nothing, nothing)?;
                return Ok(List::of([self.fetch(first, None)?]));
            }
            Builtin::Sort => {
                self.change(first, None, nothing, nothing)?;
                let elements = List::any_of(self.fetch(first, None)?);
                self.call(arguments.at(1), &elements, origin)?;
            }
            Builtin::Assert => return Ok(arguments.clone()),
            Builtin::Select => return Ok(List::any_of(arguments.all_from(1))),
            Builtin::Unpack => return self.fetch(first, None).map(List::any_of),
            Builtin::Pairs => return Ok(List::of([builtins(&[Builtin::Next]), first.clone()])),
            Builtin::Next => return Ok(List::of([self.keys(first)?, self.fetch(first, None)?])),
            Builtin::ProtectedCall => {
                let mut results = self.call(first, &arguments.without_first(), origin)?;
                results.merge(&List::of([self.read(Place::Transit(self.phase))?]));
                results.leading.insert(0, Objects::new());
                return Ok(results);
            }
            Builtin::Relay => {
                self.relay_line = self.line;
                self.add(Place::Transit(self.phase), &arguments.all_from(0))?;
                let mut results = self.read(Place::Transit(self.phase))?;
                // `coroutine.wrap` returns a function that resumes.
                results.insert(Object::Builtin(Builtin::Relay));
                return Ok(List::any_of(results));
            }
            Builtin::Substitute => _ = self.call(arguments.at(2), &List::default(), origin)?,
        }
        Ok(List::default())
    }

    /// The callback is the second argument, or a field of the first.
    fn register(&mut self, arguments: &List, origin: Origin) -> Search {
        let callbacks = &self.fetch(arguments.at(0), None)? | arguments.at(1);
        let outer = mem::replace(&mut self.phase, Phase::Called);
        let inputs = [0, 1].map(|input| [Object::Table(self.table(Origin::Input(input)))].into());
        self.call(&callbacks, &List::of(inputs), origin)?;
        self.phase = outer;
        Ok(())
    }

    /// A new table, which also stands for those inside it. That of `cjson.new` holds functions.
    fn decoded(&mut self, origin: Origin) -> Search<Objects> {
        let table = self.table(origin);
        let itself = Objects::from([Object::Table(table)]);
        self.store(table, None, &itself, &(&itself | &builtins(&[Builtin::Decoder])))?;
        Ok(itself)
    }

    fn keys(&mut self, tables: &Objects) -> Search<Objects> {
        let mut keys = Objects::new();
        for &object in tables {
            if let Object::Table(table) = object {
                keys.extend(self.read(Place::Keys(table))?);
            }
        }
        Ok(keys)
    }

    /// A function in transit is an error handler or a coroutine, so it may be called with any value
    /// in transit, and its results join those. So do the errors that `redis.call` raises.
    pub(super) fn call_functions_in_transit(&mut self) -> Search {
        let place = Place::Transit(self.phase);
        self.line = self.relay_line;
        let errors = self.decoded(Origin::Transit)?;
        self.add(place, &errors)?;
        let values = List::any_of(self.read(place)?);
        let results = self.call(&values.rest, &values, Origin::Transit)?;
        self.add(place, &results.all_from(0))
    }
}
