//! The syntax tree: what a script says, before any name in it is looked up.

use crate::error::Span;

/// Statements, in the order written. There is at least one.
#[derive(Debug, Clone)]
pub struct Script {
    pub statements: Vec<Statement>,
}

#[derive(Debug, Clone)]
pub enum Statement {
    /// `let NAME = PIPELINE`
    Let { name: Name, pipeline: Pipeline },
    /// `fn NAME(a, b) = EXPR`
    Function { name: Name, parameters: Vec<Name>, body: Expr },
    /// `tag Graph is Box`, where `Box` is the parent.
    Tag { tag: Name, parent: Name },
    /// A pipeline to run. The span is its whole text.
    Run { pipeline: Pipeline, span: Span },
}

/// Without a source, it reads `input`, or the nested data under `within`.
#[derive(Debug, Clone, Default)]
pub struct Pipeline {
    pub source: Option<Source>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone)]
pub enum Source {
    /// `read PATH [options]`, or a bare `"path"`.
    Read(Endpoint),
    /// A `let` name or `input`.
    Named(Name),
    /// `{a: 1}` or `[{a: 1}, {a: 2}]`
    Literal(Expr),
    /// `(PIPELINE)`
    Nested { pipeline: Box<Pipeline>, span: Span },
}

impl Source {
    pub fn span(&self) -> Span {
        match self {
            Source::Read(Endpoint { path: expr, .. }) | Source::Literal(expr) => expr.span,
            Source::Named(Name { span, .. }) | Source::Nested { span, .. } => *span,
        }
    }
}

/// What follows `read`, `write` or `tee`.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// A text, an f-string or a `$param`.
    pub path: Expr,
    /// No name is there twice, and a `-` in one has become `_`. A bare word is a text, in a list too.
    pub options: Vec<(Name, Expr)>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub kind: StepKind,
    pub span: Span,
}

/// The parser lets `a -> b` stand only in KEYS and in the selections whose comment shows it.
#[derive(Debug, Clone)]
pub enum StepKind {
    /// `retain a -> b, c`
    Retain(Selection),
    /// `remove SEL`
    Remove(Selection),
    /// `reorder SEL [to end]`
    Reorder { fields: Selection, to_end: bool },
    /// `rename a -> b, p.f -> g`. Every item has its new name.
    Rename(Selection),
    /// `rename SEL using EXPR`
    RenameUsing { fields: Selection, using: Expr },
    /// `set a = EXPR, p.b = EXPR [by KEYS]`
    Set { assignments: Vec<(Path, Expr)>, by: Option<Keys> },
    /// `transform a -> b using EXPR [by KEYS]`
    Transform { fields: Selection, using: Expr, by: Option<Keys> },
    /// `fuse SEL -> c using EXPR`
    Fuse { fields: Selection, into: Name, using: Expr },
    /// `fission a -> x, y using EXPR`
    Fission { field: Path, into: Vec<Name>, using: Expr },
    /// `convert a -> b to TYPE`
    Convert { fields: Selection, to: Conversion },
    /// `translate a -> b using {"x": "y"} [strict]`
    Translate { fields: Selection, mapping: Vec<(Name, Expr)>, strict: bool },
    /// `default SEL = EXPR`
    Default { fields: Selection, value: Expr },
    /// `clear SEL if EXPR`
    Clear { fields: Selection, condition: Expr },
    /// `nest a -> x under p`
    Nest { fields: Selection, under: Path },
    /// `unnest p`
    Unnest(Path),
    /// `renest [SEL] by "_"`
    Renest { fields: Option<Selection>, by: Expr },
    /// `flatten by "_"`
    Flatten { by: Expr },
    /// `split a -> b by "," [then ";"] [pairs "="] [into x, y]`. Without `into`, that list is empty.
    Split { fields: Selection, by: Separator, then: Option<Separator>, pairs: Option<Separator>, into: Vec<Name> },
    /// `zip a -> x, b -> y [by ";"] under p`
    Zip { fields: Selection, by: Option<Separator>, under: Path },
    /// `explode p`
    Explode(Path),
    /// `unpivot SEL into key, value`
    Unpivot { fields: Selection, key: Name, value: Name },
    /// `within p (PIPELINE)`. The pipeline has no source.
    Within { field: Path, pipeline: Pipeline },
    /// `filter EXPR`
    Filter(Expr),
    /// `head N [by KEYS]`
    Head { count: Expr, by: Option<Keys> },
    /// `head while EXPR`
    HeadWhile(Expr),
    /// `skip N`
    Skip(Expr),
    /// `skip while EXPR`
    SkipWhile(Expr),
    /// `tail N`
    Tail(Expr),
    /// `first`
    First,
    /// `stream`
    Stream,
    /// `index as n [by KEYS]`
    Index { name: Name, by: Option<Keys> },
    /// `sample 0.01 [seed 7]`
    Sample { fraction: Expr, seed: Option<Expr> },
    /// `assert EXPR [else write PATH]`
    Assert { condition: Expr, divert: Option<Endpoint> },
    /// `assert unique KEYS`
    AssertUnique(Keys),
    /// `assert sorted KEYS`, with the keys of `sort`.
    AssertSorted(Vec<SortKey>),
    /// `tag SEL as Gene`
    Tag { fields: Selection, tag: Name },
    /// `union SOURCE`
    Union(Source),
    /// `write PATH [options]`
    Write(Endpoint),
    /// `tee PATH [options]`
    Tee(Endpoint),
    /// `sort a, b desc, len(c)`
    Sort(Vec<SortKey>),
    /// `distinct [by KEYS]`
    Distinct { by: Option<Keys> },
    /// `group [a -> b] [by KEYS] [as name]`
    Group { fields: Option<Selection>, by: Option<Keys>, name: Option<Name> },
    /// `aggregate n = count(), mean(age) [by KEYS]`
    Aggregate { outputs: Vec<(Option<Name>, Expr)>, by: Option<Keys> },
    /// `aggregate a -> b using mean(_) [by KEYS]`
    AggregateUsing { fields: Selection, using: Expr, by: Option<Keys> },
    /// `count [by KEYS]`
    Count { by: Option<Keys> },
    /// `pivot mean(age) [rows KEYS] column gender [keys male, female]`
    Pivot { value: Expr, rows: Option<Keys>, column: Expr, keys: Option<Vec<Name>> },
    /// `join [KIND] SOURCE [as alias] [on KEYS] [where EXPR] [prefix]`
    Join(Join),
    /// `bring a -> b from SOURCE on KEYS`
    Bring { fields: Selection, source: Source, on: JoinKeys },
    /// `cogroup SOURCE on KEYS`
    Cogroup { source: Source, on: JoinKeys },
    /// `paste SOURCE`
    Paste(Source),
    /// `label Movie if has director, Person at Movie.director`
    Label(Vec<LabelRule>),
    /// `deduplicate Person by KEYS`
    Deduplicate { name: Name, by: Keys },
    /// `identify Person in SOURCE on KEYS using EXPR`
    Identify { name: Name, source: Source, on: JoinKeys, using: Expr },
    /// `pull Person`
    Pull(Name),
}

#[derive(Debug, Clone)]
pub struct LabelRule {
    pub name: Name,
    pub place: LabelPlace,
}

#[derive(Debug, Clone)]
pub enum LabelPlace {
    /// `if has a and has b`
    Having(Vec<Path>),
    /// `at Movie.director`, or `at director` from the row.
    At(Path),
}

/// What follows `to` in `convert`.
#[derive(Debug, Clone)]
pub enum Conversion {
    Type(TypeExpr),
    Required,
    Optional,
    List,
    Single,
}

#[derive(Debug, Clone)]
pub enum Separator {
    /// A text, an f-string or a `$param`.
    Text(Expr),
    Regex(Regex),
}

#[derive(Debug, Clone)]
pub struct SortKey {
    pub by: SortBy,
    pub descending: bool,
    pub collation: Collation,
    pub missing_first: bool,
}

#[derive(Debug, Clone)]
pub enum SortBy {
    /// One key: a path, a position or anything computed.
    Value(Expr),
    /// A pattern or a range. Each field that it selects is a key.
    Fields(Selection),
}

#[derive(Debug, Clone, Default)]
pub enum Collation {
    #[default]
    Standard,
    Natural,
    Bytes,
    /// `in "ref.fa.fai"`: a text, an f-string or a `$param`.
    File(Expr),
}

#[derive(Debug, Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub source: Source,
    pub alias: Option<Name>,
    pub on: Option<JoinKeys>,
    /// What follows `where`.
    pub condition: Option<Expr>,
    pub prefix: bool,
}

/// Which rows a join gives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JoinKind {
    /// The pairs that match.
    #[default]
    Inner,
    /// Those, and the left rows without a match.
    Left,
    /// Those, and the right rows without a match.
    Right,
    /// Those, and the rows of both sides without a match.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Every pair.
    Cross,
}

/// A key, a source, a function or a tag, without its backticks.
#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// `a.b.c`, which may also be a flat key with dots in it. There is at least one name.
#[derive(Debug, Clone)]
pub struct Path {
    pub names: Vec<Name>,
    pub span: Span,
}

/// The text between the slashes, with `\/` made `/`. It has not been compiled.
#[derive(Debug, Clone)]
pub struct Regex {
    pub text: String,
    pub span: Span,
}

/// `ITEM, ITEM [of TYPE] [except SEL]`
#[derive(Debug, Clone)]
pub struct Selection<Item = SelectionItem> {
    pub items: Vec<Item>,
    pub of: Option<TypeExpr>,
    pub except: Option<Box<Selection>>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct SelectionItem {
    pub selector: Selector,
    /// `-> name`. The parser allows it after a path or a position only.
    pub rename: Option<Name>,
    /// The selector alone.
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Selector {
    Field(FieldRef),
    /// `a..d`, `@2..@-1`
    Range(FieldRef, FieldRef),
    /// `*` and `/regex/`, or if `deep`, `**` and `**./regex/`. `under` is the `p` of `p.*`.
    Pattern {
        under: Option<Path>,
        deep: bool,
        regex: Option<Regex>,
    },
}

#[derive(Debug, Clone)]
pub enum FieldRef {
    Path(Path),
    /// `@1` is the first field and `@-1` the last. It is never 0.
    Position(i64),
}

pub type Keys = Selection<KeyItem>;

#[derive(Debug, Clone)]
pub enum KeyItem {
    Selected(SelectionItem),
    /// `name = EXPR`
    Computed {
        name: Name,
        value: Expr,
    },
}

/// What follows `on`.
pub type JoinKeys = Selection<JoinKey>;

#[derive(Debug, Clone)]
pub enum JoinKey {
    /// Fields that both sides have, never renamed.
    Shared(SelectionItem),
    /// `b = c`
    Pair { left: Expr, right: Expr },
}

#[derive(Debug, Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum ExprKind {
    Missing,
    Bool(bool),
    /// As spelled, with its minus sign, so that `1e-400` survives. `.5` has become `0.5`.
    Number(String),
    Text(String),
    /// `f"{a}:{b}"`, whose literal parts are `Text`.
    Format(Vec<Expr>),
    List(Vec<Expr>),
    /// No key is there twice.
    Entity(Vec<(Name, Expr)>),
    /// A field, `_`, or the parameter of a function or a lambda. `up` counts the leading `^.`.
    Path {
        up: usize,
        path: Path,
    },
    /// `@3`, `@-1`. It is never 0.
    Position(i64),
    /// `[SEL]`, where SEL holds a pattern, a range, `of` or `except`.
    Selected(Box<Selection>),
    /// `$name`
    Parameter(Name),
    /// `xs[0]`
    Index {
        list: Box<Expr>,
        index: Box<Expr>,
    },
    /// `f(x).key`
    Field {
        entity: Box<Expr>,
        name: Name,
    },
    Call {
        name: Name,
        args: Vec<Expr>,
    },
    /// `x => …`. The parser allows it as an argument only.
    Lambda {
        parameter: Name,
        body: Box<Expr>,
    },
    Unary {
        operator: UnaryOperator,
        operand: Box<Expr>,
    },
    Binary {
        operator: BinaryOperator,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnaryOperator {
    Negate,
    Not,
    IsMissing,
    IsPresent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BinaryOperator {
    Power,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Add,
    Subtract,
    /// `??`
    Coalesce,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
    And,
    Or,
}

#[derive(Debug, Clone)]
pub struct TypeExpr {
    pub kind: TypeKind,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum TypeKind {
    Text,
    Int,
    Float,
    Bool,
    Date,
    Time,
    Datetime,
    Bytes,
    /// `enum("a", "b")`
    Enum(Vec<String>),
    /// `{a: int}`. No key is there twice.
    Entity(Vec<(Name, TypeExpr)>),
    /// `[text]`
    List(Box<TypeExpr>),
    /// `int?`
    Optional(Box<TypeExpr>),
    /// `(int|text)`
    Union(Vec<TypeExpr>),
    /// `text@Gene`
    Tagged(Box<TypeExpr>, Name),
}
