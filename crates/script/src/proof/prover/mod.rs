//! Runs a program on [`Value`]s in place of data.
//!
//! A value is followed through variables that are never reassigned, and into the local functions
//! that it is passed to, which are run anew for each call. Anywhere else it is **released**: the
//! proof loses sight of it. Releasing `KEYS`, `redis` or `redis.call` ends the proof. Releasing a
//! function runs it with unknown arguments, since anyone may now call it. So an unknown value is
//! always harmless, and every command that can run has been seen.
//!
//! A variable that is reassigned releases its values too, but is known to hold a key, or one of a
//! few literals, if it is never given anything else. That shows only once every assignment has been
//! seen, so the program is run again whenever a variable gains a value after it was read.
//!
//! In a library, a released function may run during a later call, so no key is valid in it.

mod calls;
mod commands;
mod value;

use std::mem;

use value::{Choices, Value, Values};

use super::syntax::{Expression, Form, FunctionId, Program, Statement, Variable, VariableId};
use super::{Facts, Proof, Unproven};

/// Running a function for each call can take exponential time, and any depth.
const MAX_STEPS: usize = 500_000;
const MAX_DEPTH: usize = 150;
/// The last run takes every reassigned variable for unknown, and so needs no successor.
const MAX_RUNS: usize = 4;

pub(super) fn prove_script(program: &Program, facts: Facts) -> Proof {
    Prover::new(program, facts, Phase::Script).run_program()
}

pub(super) fn prove_library(program: &Program, facts: Facts) -> Proof<Vec<(Vec<u8>, Proof)>> {
    let mut prover = Prover::new(program, facts, Phase::Loading);
    prover.run_program()?;
    Ok(prover.registrations)
}

/// When the code at hand runs.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Script,
    /// While a library is loaded.
    Loading,
    /// During the call of a library's function that supplied the keys in sight.
    Called,
    /// At any time in the life of a library.
    Released,
}

struct Prover<'a> {
    program: &'a Program<'a>,
    facts: Facts<'a>,
    /// One binding for each variable is enough, because no function is run inside itself.
    bindings: Vec<Value<'a>>,
    /// Which variables this run has read.
    is_read: Vec<bool>,
    /// A variable has gained a value after this run read it.
    is_outdated: bool,
    choices: Choices<'a>,
    running: Vec<(FunctionId, Phase)>,
    phase: Phase,
    /// Each name, with its verdict.
    registrations: Vec<(Vec<u8>, Proof)>,
    steps: usize,
    depth: usize,
}

impl<'a> Prover<'a> {
    fn new(program: &'a Program, facts: Facts<'a>, phase: Phase) -> Self {
        let initial = |variable: &Variable| {
            if variable.reassigned_as_upvalue { Value::Unknown } else { Value::Nil }
        };
        Self {
            program,
            facts,
            bindings: program.variables.iter().map(initial).collect(),
            is_read: vec![false; program.variables.len()],
            is_outdated: false,
            choices: Choices::default(),
            running: Vec::new(),
            phase,
            registrations: Vec::new(),
            steps: 0,
            depth: 0,
        }
    }

    fn run_program(&mut self) -> Proof {
        for run in 1..=MAX_RUNS {
            if run == MAX_RUNS {
                self.bindings.fill(Value::Unknown);
            }
            self.is_read.fill(false);
            self.registrations.clear();
            self.steps = 0;
            self.run(&self.program.main)?;
            if !mem::take(&mut self.is_outdated) {
                break;
            }
        }
        Ok(())
    }

    /// Counts a step, and a level of depth while it lasts.
    fn step<T>(&mut self, line: u32, work: impl FnOnce(&mut Self) -> Proof<T>) -> Proof<T> {
        if self.steps >= MAX_STEPS || self.depth >= MAX_DEPTH {
            return Err(Unproven::new(line, "the code is too intricate to follow"));
        }
        self.steps += 1;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn in_phase(&mut self, phase: Phase, work: impl FnOnce(&mut Self) -> Proof) -> Proof {
        let outer = mem::replace(&mut self.phase, phase);
        let result = work(self);
        self.phase = outer;
        result
    }

    fn run(&mut self, statements: &'a [Statement]) -> Proof {
        statements.iter().try_for_each(|statement| match statement {
            Statement::Declare(variables, values) => {
                self.with_values(values, |prover, values| prover.bind_all(variables, values))
            }
            Statement::Iterate(variables, values) => {
                self.with_values(values, |prover, values| prover.iterate(variables, values))
            }
            Statement::Assign(targets, values) => {
                targets.iter().try_for_each(|target| self.check_target(target))?;
                self.with_values(values, |prover, values| prover.assign_all(targets, values))
            }
            Statement::Return(values) => self.consume_all(values),
            Statement::Evaluate(expression) => self.consume(expression).map(drop),
        })
    }

    fn bind_all(&mut self, variables: &[VariableId], values: Values<'a, '_>) -> Proof {
        self.steps += 1 + variables.len();
        for (position, &variable) in variables.iter().enumerate() {
            let (value, line) = values.skip(position).first(0);
            if self.program.variables[variable].reassigned {
                self.release(value, line)?;
                self.widen(variable, value);
            } else {
                self.bindings[variable] = value;
            }
        }
        Ok(())
    }

    fn assign_all(&mut self, targets: &[Expression], values: Values<'a, '_>) -> Proof {
        self.steps += targets.len();
        for (position, target) in targets.iter().enumerate() {
            if let Form::Local(variable) = target.form {
                self.widen(variable, values.skip(position).first(0).0);
            }
        }
        self.release_all(values)
    }

    /// Adds to the values that a reassigned variable may hold.
    fn widen(&mut self, variable: VariableId, value: Value<'a>) {
        let before = self.bindings[variable];
        self.bindings[variable] = self.choices.either(before, value);
        self.is_outdated |= self.is_read[variable] && self.bindings[variable] != before;
    }

    fn iterate(&mut self, variables: &[VariableId], values: Values<'a, '_>) -> Proof {
        let list: &[_] = if let [(Value::KeysIterator, line)] = *values.list {
            &[(Value::Unknown, line), (Value::Key, line), (Value::Unknown, line)]
        } else {
            self.release_all(values)?;
            &[(Value::Unknown, 0)]
        };
        self.bind_all(variables, Values { list, open_ended: true })
    }

    fn check_target(&mut self, target: &'a Expression) -> Proof {
        match &target.form {
            Form::Local(_) => Ok(()),
            Form::Index(table, key) => match self.evaluate(table)? {
                Value::Keys => Err(Unproven::new(target.line, "KEYS is changed")),
                table => {
                    self.release(table, target.line).and_then(|()| self.consume(key).map(drop))
                }
            },
            _ => Err(Unproven::new(target.line, "a global is assigned")),
        }
    }

    fn release(&mut self, value: Value<'a>, line: u32) -> Proof {
        let name = match value {
            Value::Keys | Value::KeysIterator => "KEYS",
            Value::Redis => "redis",
            Value::RedisCall => "redis.call",
            Value::RegisterFunction => "redis.register_function",
            Value::Function(function) => {
                let phase =
                    if self.phase == Phase::Script { Phase::Script } else { Phase::Released };
                return self.in_phase(phase, |prover| prover.enter(function, Value::Unknown, line));
            }
            _ => return Ok(()),
        };
        Err(Unproven::new(line, format!("{name} goes where it cannot be followed")))
    }

    fn release_all(&mut self, values: Values<'a, '_>) -> Proof {
        values.list.iter().try_for_each(|&(value, line)| self.release(value, line))
    }

    /// Evaluates and releases.
    fn consume(&mut self, expression: &'a Expression) -> Proof<Value<'a>> {
        let value = self.evaluate(expression)?;
        self.release(value, expression.line)?;
        Ok(value)
    }

    fn consume_all(&mut self, expressions: &'a [Expression]) -> Proof {
        expressions.iter().try_for_each(|expression| self.consume(expression).map(drop))
    }

    fn with_values<T>(
        &mut self,
        expressions: &'a [Expression],
        then: impl FnOnce(&mut Self, Values<'a, '_>) -> Proof<T>,
    ) -> Proof<T> {
        let mut list = Vec::with_capacity(expressions.len());
        for expression in expressions {
            list.push((self.evaluate(expression)?, expression.line));
        }
        let open_ended = expressions.last().is_some_and(may_be_several);
        then(self, Values { list: &list, open_ended })
    }

    /// For a call, the value stands for each of its results.
    fn evaluate(&mut self, expression: &'a Expression) -> Proof<Value<'a>> {
        let line = expression.line;
        self.step(line, |prover| match &expression.form {
            Form::Literal(text) => Ok(Value::Literal(text)),
            Form::Constant => Ok(Value::Inert),
            Form::Nil => Ok(Value::Nil),
            Form::Varargs => Ok(Value::Unknown),
            Form::Function(function) => Ok(Value::Function(*function)),
            Form::Local(variable) => {
                prover.is_read[*variable] = true;
                Ok(prover.bindings[*variable])
            }
            Form::Global(name) => prover.global(name, line),
            Form::Index(table, key) => prover.index(table, key),
            Form::Call(callee, arguments) => prover.call(callee, arguments),
            Form::Method(object, _, arguments) => {
                prover.consume(object)?;
                prover.consume_all(arguments).map(|()| Value::Unknown)
            }
            Form::First(inner) => prover.evaluate(inner),
            Form::Table(fields) => {
                for (key, value) in fields {
                    prover.consume(key)?;
                    prover.consume(value)?;
                }
                Ok(Value::Unknown)
            }
            Form::Length(operand) => match prover.evaluate(operand)? {
                Value::Keys => Ok(Value::Inert),
                other => prover.release(other, line).map(|()| Value::Inert),
            },
            // The result is the last operand, or else `nil` or `false`.
            Form::And(operands) => operands.iter().try_fold(Value::Nil, |_, operand| {
                let value = prover.consume(operand)?;
                Ok(prover.choices.either(Value::Nil, value))
            }),
            Form::Or(operands) => operands.iter().try_fold(Value::Nil, |earlier, operand| {
                let value = prover.consume(operand)?;
                Ok(prover.choices.either(earlier, value))
            }),
            Form::Operation(operands) => prover.consume_all(operands).map(|()| Value::Inert),
        })
    }

    fn global(&self, name: &[u8], line: u32) -> Proof<Value<'a>> {
        Value::of_global(name)
            .filter(|&value| value != Value::Keys || self.phase == Phase::Script)
            .ok_or_else(|| Unproven::new(line, format!("the global {} is used", quoted(name))))
    }

    fn index(&mut self, table: &'a Expression, key: &'a Expression) -> Proof<Value<'a>> {
        Ok(match (self.evaluate(table)?, self.consume(key)?) {
            (Value::Keys, _) => Value::Key,
            (Value::Redis, Value::Literal(b"call" | b"pcall")) => Value::RedisCall,
            (Value::Redis, Value::Literal(b"register_function")) => Value::RegisterFunction,
            (Value::TablePackage, Value::Literal(b"getn")) => Value::TableLength,
            (Value::Redis, Value::Literal(_)) | (Value::TablePackage | Value::Inert, _) => {
                Value::Inert
            }
            (other, _) => self.release(other, table.line).map(|()| Value::Unknown)?,
        })
    }
}

/// Whether an expression that ends a list may give another number of values than one.
fn may_be_several(expression: &Expression) -> bool {
    let Form::Call(callee, _) = &expression.form else {
        return matches!(expression.form, Form::Method(..) | Form::Varargs);
    };
    let gives_one = match &callee.form {
        Form::Global(name) => matches!(*name, b"tonumber" | b"tostring"),
        Form::Index(package, name) => matches!(
            (&package.form, &name.form),
            (Form::Global(b"cjson"), Form::Literal(b"encode"))
                | (Form::Global(b"cmsgpack"), Form::Literal(b"pack"))
                | (Form::Global(b"math"), Form::Literal(b"ceil" | b"floor" | b"max" | b"min"))
                | (Form::Global(b"string"), Form::Literal(b"format" | b"sub"))
                | (Form::Global(b"table"), Form::Literal(b"concat"))
        ),
        _ => false,
    };
    !gives_one
}

/// A name from the source, fit for a one-line reason.
fn quoted(name: &[u8]) -> String {
    const MAX_SHOWN: usize = 40;
    format!("'{}'", name[..name.len().min(MAX_SHOWN)].escape_ascii())
}
