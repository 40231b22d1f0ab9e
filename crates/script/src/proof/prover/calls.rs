//! Calls of local functions, of built-ins, and of `redis.register_function`.

use super::value::{Value, Values};
use super::{Phase, Prover};
use crate::proof::syntax::{Expression, Form, FunctionId};
use crate::proof::{Proof, Unproven};

impl<'a> Prover<'a> {
    pub(super) fn call(
        &mut self,
        callee: &'a Expression,
        arguments: &'a [Expression],
    ) -> Proof<Value<'a>> {
        let line = callee.line;
        match (self.evaluate(callee)?, arguments) {
            (Value::RegisterFunction, [Expression { form: Form::Table(fields), .. }]) => {
                self.register_by_fields(fields, line).map(|()| Value::Unknown)
            }
            (callee, _) => {
                self.with_values(arguments, |prover, values| prover.apply(callee, values, line))
            }
        }
    }

    fn apply(
        &mut self,
        callee: Value<'a>,
        arguments: Values<'a, '_>,
        line: u32,
    ) -> Proof<Value<'a>> {
        let (first, rest) = (arguments.first(line).0, arguments.skip(1));
        match (callee, first) {
            (Value::Pairs, Value::Keys) => {
                return self.release_all(rest).map(|()| Value::KeysIterator);
            }
            (Value::Unpack, Value::Keys) => return self.release_all(rest).map(|()| Value::Key),
            (Value::TableLength, Value::Keys) => self.release_all(rest)?,
            (Value::ProtectedCall, _) => {
                let result = self.step(line, |prover| prover.apply(first, rest, line))?;
                self.release(result, line)?;
            }
            (Value::RedisCall, _) => self.command(arguments, line)?,
            (Value::RegisterFunction, _) => self.register(first, rest.first(line).0, line)?,
            (Value::Function(function), _) if !self.program.functions[function].recursive => {
                self.enter_with(function, arguments, line)?;
            }
            (Value::Function(function), _) => {
                self.release_all(arguments)?;
                self.enter(function, Value::Unknown, line)?;
            }
            _ => {
                self.release(callee, line)?;
                self.release_all(arguments)?;
            }
        }
        Ok(Value::Unknown)
    }

    /// Runs a function whose arguments after the `first` are unknown.
    pub(super) fn enter(&mut self, function: FunctionId, first: Value<'a>, line: u32) -> Proof {
        // One run with unknown arguments covers every level of a recursion.
        if self.program.functions[function].recursive {
            self.release(first, line)?;
            if self.running.contains(&(function, self.phase)) {
                return Ok(());
            }
        }
        let list = &[(first, line), (Value::Unknown, line)];
        self.enter_with(function, Values { list, open_ended: true }, line)
    }

    fn enter_with(&mut self, function: FunctionId, arguments: Values<'a, '_>, line: u32) -> Proof {
        if self.running.iter().any(|&(running, _)| running == function) {
            return Err(Unproven::new(line, "a recursion cannot be followed"));
        }
        self.running.push((function, self.phase));
        let function = &self.program.functions[function];
        let result = self.step(line, |prover| {
            prover.bind_all(&function.parameters, arguments)?;
            if function.has_varargs {
                prover.release_all(arguments.skip(function.parameters.len()))?;
            }
            prover.run(&function.body)
        });
        self.running.pop();
        result
    }

    /// `redis.register_function{function_name = ..., callback = ...}`
    fn register_by_fields(&mut self, fields: &'a [(Expression, Expression)], line: u32) -> Proof {
        let (mut name, mut callback) = (None, None);
        for (key, value) in fields {
            match key.form {
                Form::Literal(b"function_name") if name.is_none() => {
                    name = Some(self.consume(value)?)
                }
                Form::Literal(b"callback") if callback.is_none() => {
                    callback = Some(self.evaluate(value)?)
                }
                Form::Literal(b"flags" | b"description") => _ = self.consume(value)?,
                _ => {
                    return Err(Unproven::new(key.line, "a registration has an unfamiliar field"));
                }
            }
        }
        self.register(name.unwrap_or(Value::Inert), callback.unwrap_or(Value::Inert), line)
    }

    fn register(&mut self, name: Value<'a>, callback: Value<'a>, line: u32) -> Proof {
        let (Value::Literal(name), Phase::Loading) = (name, self.phase) else {
            return Err(Unproven::new(line, "a registration is computed"));
        };
        let verdict = match callback {
            Value::Function(function) => {
                self.in_phase(Phase::Called, |prover| prover.enter(function, Value::Keys, line))
            }
            _ => Err(Unproven::new(line, "the callback is computed")),
        };
        self.registrations.push((name.to_vec(), verdict));
        Ok(())
    }
}
