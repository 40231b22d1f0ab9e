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
    /// How many functions enclose the declaration.
    pub(super) level: usize,
    pub(super) mentioned: bool,
    /// The variable is given a value somewhere other than at its declaration.
    pub(super) reassigned: bool,
    /// The variable is given a value by a function other than the one that declares it.
    pub(super) reassigned_as_upvalue: bool,
}

pub(super) struct Function<'a> {
    /// The [`Variable::level`] of the function's own variables.
    pub(super) level: usize,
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
    /// Targets and values.
    Assign(Vec<Expression<'a>>, Vec<Expression<'a>>),
    Return(Vec<Expression<'a>>),
    /// A call, a condition or a bound.
    Evaluate(Expression<'a>),
}

pub(super) struct Expression<'a> {
    pub(super) line: u32,
    pub(super) form: Form<'a>,
}

pub(super) enum Form<'a> {
    /// A string or an integer, as a command would receive it.
    Literal(&'a [u8]),
    /// Any other string or number, or `true`.
    Constant,
    /// `nil` or `false`.
    Nil,
    Varargs,
    Local(VariableId),
    Global(&'a [u8]),
    Function(FunctionId),
    /// Keys and values. Positional fields have a constant key.
    Table(Vec<(Expression<'a>, Expression<'a>)>),
    Index(Box<Expression<'a>>, Box<Expression<'a>>),
    Call(Box<Expression<'a>>, Vec<Expression<'a>>),
    /// `object:name(arguments)`
    Method(Box<Expression<'a>>, &'a [u8], Vec<Expression<'a>>),
    /// Parentheses, which cut a call's results to one.
    First(Box<Expression<'a>>),
    Length(Box<Expression<'a>>),
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
    /// The operands of any other operators.
    Operation(Vec<Expression<'a>>),
}
