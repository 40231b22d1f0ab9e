//! A program as the proof sees it: names are resolved, and control flow is gone. Every statement
//! is taken to run, any number of times, so a function is a flat list of them.

/// An index into [`Program::variables`].
pub(super) type VariableId = usize;
/// An index into [`Program::functions`].
pub(super) type FunctionId = usize;

pub(super) struct Program<'a> {
    pub(super) variables: Vec<Variable>,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) main: Vec<Statement<'a>>,
}

/// A local, a parameter or a loop variable.
#[derive(Default)]
pub(super) struct Variable {
    pub(super) mentioned: bool,
    /// The variable is given a value somewhere other than at its declaration.
    pub(super) reassigned: bool,
}

pub(super) struct Function<'a> {
    pub(super) parameters: Vec<VariableId>,
    pub(super) has_varargs: bool,
    pub(super) body: Vec<Statement<'a>>,
    /// The function is a `local function` that mentions its own name.
    pub(super) recursive: bool,
}

pub(super) enum Statement<'a> {
    Declare(Vec<VariableId>, Vec<Expression<'a>>),
    /// The head of a `for ... in` loop.
    Iterate(Vec<VariableId>, Vec<Expression<'a>>),
    /// The target of an assignment. Its value is a [`Statement::Evaluate`].
    Store(Expression<'a>),
    /// A call, a condition, a bound, or a value that is assigned or returned.
    Evaluate(Expression<'a>),
}

pub(super) struct Expression<'a> {
    pub(super) line: u32,
    pub(super) form: Form<'a>,
}

pub(super) enum Form<'a> {
    /// A string or an integer, as a command would receive it.
    Literal(&'a [u8]),
    /// Any other string or number, a boolean or `nil`.
    Constant,
    Varargs,
    Local(VariableId),
    Global(&'a [u8]),
    Function(FunctionId),
    /// Keys and values. Positional fields have a constant key.
    Table(Vec<(Expression<'a>, Expression<'a>)>),
    Index(Box<Expression<'a>>, Box<Expression<'a>>),
    Call(Box<Expression<'a>>, Vec<Expression<'a>>),
    /// Parentheses, which cut a call's results to one.
    First(Box<Expression<'a>>),
    Length(Box<Expression<'a>>),
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
    /// The operands of any other operators, or the object whose method is looked up.
    Operation(Vec<Expression<'a>>),
}
