//! Lua 5.1's grammar and scopes, by recursive descent. Chains of operators become lists, and each
//! index or call counts as a level, so [`MAX_NESTING`] bounds the depth of the tree too.

mod expressions;

use std::mem;

use expressions::index;

use super::lexer::{self, Token};
use super::syntax::{Expression, Form, Function, Program, Statement, Variable, VariableId};
use super::{MAX_SOURCE, Proof, Unproven};

const MAX_NESTING: usize = 64;
/// Each name is searched for among all the variables in scope. Lua allows a function 200.
const MAX_IN_SCOPE: usize = 512;

pub(super) fn parse(source: &[u8]) -> Proof<Program<'_>> {
    if source.len() > MAX_SOURCE {
        return Err(Unproven::new(1, format!("the source is over {MAX_SOURCE} bytes long")));
    }
    let mut parser = Parser {
        tokens: lexer::tokens(source)?,
        at: 0,
        nesting: 0,
        level: 0,
        scope: Vec::new(),
        statements: Vec::new(),
        variables: Vec::new(),
        functions: Vec::new(),
    };
    parser.block()?;
    if parser.peek() != Token::End {
        return parser.unfamiliar();
    }
    Ok(Program {
        variables: parser.variables,
        functions: parser.functions,
        main: parser.statements,
    })
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, u32)>,
    at: usize,
    nesting: usize,
    /// How many functions enclose the token at hand.
    level: usize,
    /// The variables in scope, innermost last.
    scope: Vec<(&'a [u8], VariableId)>,
    /// The statements of the function being read.
    statements: Vec<Statement<'a>>,
    variables: Vec<Variable>,
    functions: Vec<Function<'a>>,
}

/// Tokens and scopes.
impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.at].0
    }

    fn line(&self) -> u32 {
        self.tokens[self.at].1
    }

    fn unfamiliar<T>(&self) -> Proof<T> {
        Err(Unproven::new(self.line(), "unfamiliar syntax"))
    }

    fn accept(&mut self, symbol: &'static str) -> bool {
        let found = self.peek() == Token::Symbol(symbol);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &'static str) -> Proof {
        if self.accept(symbol) { Ok(()) } else { self.unfamiliar() }
    }

    fn name(&mut self) -> Proof<&'a [u8]> {
        let Token::Name(name) = self.peek() else {
            return self.unfamiliar();
        };
        self.at += 1;
        Ok(name)
    }

    fn separated<T>(&mut self, by: &'static str, item: fn(&mut Self) -> Proof<T>) -> Proof<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(by) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn deepen(&mut self) -> Proof {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Unproven::new(self.line(), "the code is nested too deeply"));
        }
        if self.scope.len() > MAX_IN_SCOPE {
            return Err(Unproven::new(self.line(), "too many variables are in scope"));
        }
        Ok(())
    }

    /// Reads something one level down. The variables declared there go out of scope afterwards.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Proof<T>) -> Proof<T> {
        let (nesting, in_sight) = (self.nesting, self.scope.len());
        self.deepen()?;
        let result = read(self);
        self.nesting = nesting;
        self.scope.truncate(in_sight);
        result
    }

    fn declare(&mut self, name: &'a [u8]) -> VariableId {
        let variable = self.variables.len();
        self.variables.push(Variable { level: self.level, ..Variable::default() });
        self.scope.push((name, variable));
        variable
    }

    fn declare_all(&mut self, names: Vec<&'a [u8]>) -> Vec<VariableId> {
        names.into_iter().map(|name| self.declare(name)).collect()
    }
}

/// Statements.
impl<'a> Parser<'a> {
    fn block(&mut self) -> Proof {
        self.nested(Self::statements)
    }

    fn statements(&mut self) -> Proof {
        while !self.is_at_block_end() {
            self.statement()?;
            self.accept(";");
        }
        Ok(())
    }

    fn is_at_block_end(&self) -> bool {
        matches!(self.peek(), Token::End | Token::Symbol("end" | "else" | "elseif" | "until"))
    }

    fn statement(&mut self) -> Proof {
        if self.accept("local") {
            self.local()
        } else if self.accept("if") {
            self.separated("elseif", |parser| {
                parser.evaluate()?;
                parser.expect("then")?;
                parser.block()
            })?;
            if self.accept("else") {
                self.block()?;
            }
            self.expect("end")
        } else if self.accept("for") {
            self.nested(Self::for_loop)
        } else if self.accept("while") {
            self.evaluate()?;
            self.do_block()
        } else if self.accept("repeat") {
            // The condition sees the body's locals.
            self.nested(|parser| {
                parser.statements()?;
                parser.expect("until")?;
                parser.evaluate()
            })
        } else if self.accept("function") {
            self.nested(Self::function_statement)
        } else if self.accept("return") {
            let bare = self.is_at_block_end() || self.peek() == Token::Symbol(";");
            let values = if bare { Vec::new() } else { self.expressions()? };
            self.statements.push(Statement::Return(values));
            Ok(())
        } else if self.accept("break") {
            Ok(())
        } else if self.peek() == Token::Symbol("do") {
            self.do_block()
        } else {
            self.call_or_assignment()
        }
    }

    fn do_block(&mut self) -> Proof {
        self.expect("do")?;
        self.block()?;
        self.expect("end")
    }

    fn evaluate(&mut self) -> Proof {
        let values = self.expressions()?;
        self.statements.extend(values.into_iter().map(Statement::Evaluate));
        Ok(())
    }

    fn assign(&mut self, targets: Vec<Expression<'a>>, values: Vec<Expression<'a>>) {
        for target in &targets {
            if let Form::Local(variable) = target.form {
                let variable = &mut self.variables[variable];
                variable.reassigned = true;
                variable.reassigned_as_upvalue |= variable.level != self.level;
            }
        }
        self.statements.push(Statement::Assign(targets, values));
    }

    fn local(&mut self) -> Proof {
        let statement = if self.accept("function") {
            let name = self.name()?;
            let variable = self.declare(name);
            let function = self.function(Vec::new(), Some(variable))?;
            Statement::Declare(vec![variable], vec![function])
        } else {
            let names = self.separated(",", Self::name)?;
            let values = if self.accept("=") { self.expressions()? } else { Vec::new() };
            Statement::Declare(self.declare_all(names), values)
        };
        self.statements.push(statement);
        Ok(())
    }

    fn for_loop(&mut self) -> Proof {
        let names = self.separated(",", Self::name)?;
        let head = if self.accept("=") {
            self.evaluate()?;
            let counter = Expression { line: self.line(), form: Form::Constant };
            Statement::Declare(self.declare_all(names), vec![counter])
        } else {
            self.expect("in")?;
            let values = self.expressions()?;
            Statement::Iterate(self.declare_all(names), values)
        };
        self.statements.push(head);
        self.do_block()
    }

    fn function_statement(&mut self) -> Proof {
        let mut target = self.variable()?;
        while self.accept(".") {
            self.deepen()?;
            target = index(target, self.field_name()?);
        }
        let mut parameters = Vec::new();
        if self.accept(":") {
            target = index(target, self.field_name()?);
            parameters.push(&b"self"[..]);
        }
        let function = self.function(parameters, None)?;
        self.assign(vec![target], vec![function]);
        Ok(())
    }

    fn call_or_assignment(&mut self) -> Proof {
        let mut targets = self.separated(",", |parser| parser.nested(Self::suffixed))?;
        let is_call =
            |last: &mut Expression| matches!(last.form, Form::Call(..) | Form::Method(..));
        if let Some(call) = targets.pop_if(is_call) {
            self.statements.push(Statement::Evaluate(call));
            return Ok(());
        }
        self.expect("=")?;
        let values = self.expressions()?;
        self.assign(targets, values);
        Ok(())
    }

    /// Reads from the parameter list on. `names` are parameters that come before that list.
    fn function(
        &mut self,
        mut names: Vec<&'a [u8]>,
        own_name: Option<VariableId>,
    ) -> Proof<Expression<'a>> {
        let line = self.line();
        self.expect("(")?;
        while !self.accept(")") {
            names.push(if self.accept("...") { b"..." } else { self.name()? });
            self.accept(",");
        }
        let has_varargs = names.pop_if(|last| *last == b"...").is_some();
        let outer = mem::take(&mut self.statements);
        let level = self.level + 1;
        self.level = level;
        let parameters = self.nested(|parser| {
            let parameters = parser.declare_all(names);
            if has_varargs {
                // In Lua 5.1, `...` also declares a local named `arg`, a table of the values.
                let at_line = |form| Expression { line, form };
                let table = Form::Table(vec![(at_line(Form::Constant), at_line(Form::Varargs))]);
                let arg = parser.declare(b"arg");
                parser.statements.push(Statement::Declare(vec![arg], vec![at_line(table)]));
            }
            parser.statements()?;
            Ok(parameters)
        })?;
        self.expect("end")?;
        self.level = level - 1;
        let body = mem::replace(&mut self.statements, outer);
        let recursive = own_name.is_some_and(|variable| self.variables[variable].mentioned);
        self.functions.push(Function { level, parameters, has_varargs, body, recursive });
        Ok(Expression { line, form: Form::Function(self.functions.len() - 1) })
    }
}
