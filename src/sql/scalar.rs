//! Expressions whose names are resolved and whose types are known.
//!
//! Equal parts are shared, so a small graph can stand for a huge tree. Rewriting keeps them shared.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::ast::Literal;
use super::operation::Operation;
use super::types::{DataType, Kind};
use crate::base::source::Span;

/// Unique in a logical plan. In an operator, it is a position in the input row.
pub type ColumnId = usize;

/// Cheap to clone and to compare. Where it was written plays no part in equality.
#[derive(Debug, Clone)]
pub struct Scalar(Rc<ScalarNode>);

#[derive(Debug)]
pub struct ScalarNode {
    pub form: Form,
    pub data_type: DataType,
    pub span: Span,
    /// The number of terms when it is written out: shared parts count each time, and so does the operand of
    /// BETWEEN or IN for each comparison.
    pub size: usize,
    pub depth: usize,
    fingerprint: Fingerprint,
}

#[derive(Debug, Clone, Hash)]
pub enum Form {
    Column(ColumnId),
    Literal(Literal),
    /// A cast's target is its own type.
    Call(Callee, Vec<Scalar>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Callee {
    Operation(Operation),
    /// By its name in upper case.
    Function(Rc<str>),
    /// A word among a function's arguments, such as `HOUR`. It has no arguments itself.
    Keyword(Rc<str>),
    /// Of the row that is its argument.
    Field(Rc<str>),
    /// A column as one variable of a pattern sees it, or that variable's conditions.
    PatternVariable(Rc<str>),
    /// Marks a computed column that has a watermark.
    EventTime,
    /// The result of an aggregate that Flink puts together from a count and a sum.
    Assembled,
    /// Stands where an error was reported, or for what is not understood.
    Unknown,
}

/// A hash that stands for a value in comparisons within one run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// Stands for both, whatever the order and grouping in which several are added.
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Callee {
    pub fn named(name: &str) -> Self {
        match Operation::named(name) {
            Some(operation) => Self::Operation(operation),
            None => Self::Function(name.into()),
        }
    }

    /// Whether the script names the result's type, so that the arguments do not tell it.
    fn is_given_its_type(&self) -> bool {
        match self {
            Self::Operation(operation) => matches!(operation, Operation::Cast | Operation::TryCast),
            Self::Function(name) => matches!(&**name, "JSON_VALUE" | "JSON_QUERY"),
            _ => false,
        }
    }

    /// Whether equal arguments may give different results.
    fn is_volatile(&self) -> bool {
        const FUNCTIONS: [&str; 8] =
            ["NOW", "PROCTIME", "LOCALTIME", "LOCALTIMESTAMP", "UNIX_TIMESTAMP", "UUID", "RAND", "RAND_INTEGER"];
        match self {
            Self::Unknown => true,
            // In `{fn NOW()}`, the function's name is a keyword.
            Self::Function(name) | Self::Keyword(name) => name.starts_with("CURRENT_") || FUNCTIONS.contains(&&**name),
            _ => false,
        }
    }
}

impl From<Operation> for Callee {
    fn from(operation: Operation) -> Self {
        Self::Operation(operation)
    }
}

impl std::ops::Deref for Scalar {
    type Target = ScalarNode;

    fn deref(&self) -> &ScalarNode {
        &self.0
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl Scalar {
    pub fn new(form: Form, data_type: DataType, span: Span) -> Self {
        let node = match &form {
            Form::Call(callee, args) => ScalarNode {
                size: size_of_call(callee, args),
                depth: 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0),
                fingerprint: Fingerprint::of((&form, callee.is_given_its_type().then_some(&data_type.kind))),
                form,
                data_type,
                span,
            },
            leaf => ScalarNode { size: 1, depth: 1, fingerprint: Fingerprint::of(leaf), form, data_type, span },
        };
        Self(Rc::new(node))
    }

    pub fn call(callee: impl Into<Callee>, args: Vec<Self>, data_type: DataType, span: Span) -> Self {
        Self::new(Form::Call(callee.into(), args), data_type, span)
    }

    pub fn condition(callee: impl Into<Callee>, args: Vec<Self>) -> Self {
        let span = args.first().map(|arg| arg.span).unwrap_or_default();
        let nullable = args.iter().any(|arg| arg.data_type.nullable);
        Self::call(callee, args, Kind::Boolean.nullable_if(nullable), span)
    }

    pub fn boolean(value: bool) -> Self {
        Self::new(Form::Literal(Literal::Boolean(value)), Kind::Boolean.not_null(), Span::default())
    }

    pub fn null(data_type: DataType, span: Span) -> Self {
        Self::new(Form::Literal(Literal::Null), data_type, span)
    }

    pub fn unknown(span: Span) -> Self {
        Self::call(Callee::Unknown, Vec::new(), Kind::Unknown.nullable(), span)
    }

    pub fn cast(self, to: DataType) -> Self {
        let span = self.span;
        Self::call(Operation::Cast, vec![self], to, span)
    }

    pub fn kind(&self) -> &Kind {
        &self.data_type.kind
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Form::Column(id) = self.form { Some(id) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Literal> {
        if let Form::Literal(literal) = &self.form { Some(literal) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        if let Literal::Number(digits) = self.as_literal()? { digits.parse().ok() } else { None }
    }

    /// Only one with so few digits that a float tells it from any other such number.
    pub fn as_distinct_number(&self) -> Option<f64> {
        let Literal::Number(digits) = self.as_literal()? else { return None };
        let count = digits.bytes().filter(u8::is_ascii_digit).count();
        self.as_number().filter(|number| count <= f64::DIGITS as usize && number.is_finite())
    }

    pub fn as_operation(&self) -> Option<(Operation, &[Self])> {
        if let Form::Call(Callee::Operation(operation), args) = &self.form { Some((*operation, args)) } else { None }
    }

    pub fn as_function(&self) -> Option<(&str, &[Self])> {
        if let Form::Call(Callee::Function(name), args) = &self.form { Some((name, args)) } else { None }
    }

    pub fn callee(&self) -> Option<&Callee> {
        if let Form::Call(callee, _) = &self.form { Some(callee) } else { None }
    }

    /// None for what is no call.
    pub fn args(&self) -> &[Self] {
        if let Form::Call(_, args) = &self.form { args } else { &[] }
    }

    pub fn is(&self, operation: Operation) -> bool {
        self.callee() == Some(&Callee::Operation(operation))
    }

    pub fn is_unknown(&self) -> bool {
        self.callee() == Some(&Callee::Unknown)
    }

    pub fn is_null(&self) -> bool {
        self.as_literal() == Some(&Literal::Null)
    }

    pub fn without_casts(&self) -> &Self {
        let mut value = self;
        while let Some((Operation::Cast, [inner])) = value.as_operation() {
            value = inner;
        }
        value
    }

    /// Whether `cast` keeps every value that this can have.
    pub fn is_widened_by(&self, cast: &Self) -> bool {
        let (from, to) = (self.kind(), cast.kind());
        if let (Some((precision, scale)), Some((to_precision, to_scale))) = (from.digits(), to.digits()) {
            return to_scale >= scale && to_precision.saturating_sub(to_scale) >= precision.saturating_sub(scale);
        }
        if let (Some(length), Some(to_length)) = (from.length(), to.length()) {
            return from.family() == to.family() && length <= to_length;
        }
        from == to || *to == Kind::Double && (*from == Kind::Float || from.is_integer() && *from != Kind::BigInt)
    }

    /// A column takes the place where it is used. An expression keeps its own.
    pub fn written_at(&self, span: Span) -> Self {
        if self.as_column().is_some() {
            Self::new(self.form.clone(), self.data_type.clone(), span)
        } else {
            self.clone()
        }
    }

    /// Whether this is `value IS NOT NULL`.
    pub fn is_null_guard_of(&self, value: &Self) -> bool {
        matches!(self.as_operation(), Some((Operation::IsNotNull, [tested])) if tested == value)
    }

    /// Itself and everything in it, from left to right.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.args().iter().rev());
            Some(next)
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.walk().filter_map(Self::as_column)
    }

    pub fn is_volatile(&self) -> bool {
        self.walk().filter_map(Self::callee).any(Callee::is_volatile)
    }

    /// Whether it has the same value for every row.
    pub fn is_constant(&self) -> bool {
        self.columns().next().is_none() && !self.is_volatile()
    }

    /// Replaces the outermost parts for which `replacement` has something.
    pub fn replace(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        self.replace_with_memo(replacement, &mut Memo::default())
    }

    fn replace_with_memo(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>, memo: &mut Memo<Self>) -> Self {
        if let Some(replaced) = memo.get(self).or_else(|| replacement(self)) {
            return replaced;
        }
        let mut args = Vec::with_capacity(self.args().len());
        for arg in self.args() {
            args.push(arg.replace_with_memo(replacement, memo));
        }
        memo.keep(self, self.with_args(args))
    }

    /// The same call on other arguments. It stays shared if they are the very same.
    pub fn with_args(&self, args: Vec<Self>) -> Self {
        let are_the_same = self.args().iter().zip(&args).all(|(old, new)| Rc::ptr_eq(&old.0, &new.0));
        match self.callee() {
            Some(callee) if !are_the_same => Self::call(callee.clone(), args, self.data_type.clone(), self.span),
            _ => self.clone(),
        }
    }

    pub fn conjuncts(&self) -> Vec<Self> {
        match self.as_operation() {
            Some((Operation::And, terms)) => terms.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self.clone()],
        }
    }
}

fn size_of_call(callee: &Callee, args: &[Scalar]) -> usize {
    let written = total_size(args).saturating_add(1);
    match (callee, args) {
        (
            Callee::Operation(Operation::Between | Operation::BetweenSymmetric | Operation::In),
            [operand, _, further @ ..],
        ) => written.saturating_add(operand.size.saturating_mul(further.len())),
        _ => written,
    }
}

pub fn total_size<'a>(values: impl IntoIterator<Item = &'a Scalar>) -> usize {
    values.into_iter().fold(0, |total, value| total.saturating_add(value.size))
}

/// The results of one pass over an expression for its shared parts, so that each is worked out once.
pub struct Memo<T>(HashMap<*const ScalarNode, T>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Memo<T> {
    /// A part up to this size is quicker to work out again.
    const TRIVIAL_SIZE: usize = 16;

    pub fn get(&self, part: &Scalar) -> Option<T> {
        self.0.get(&Rc::as_ptr(&part.0)).cloned()
    }

    /// `part` has to outlive the memo, which knows it by its address.
    pub fn keep(&mut self, part: &Scalar, result: T) -> T {
        if part.size > Self::TRIVIAL_SIZE && Rc::strong_count(&part.0) > 1 {
            self.0.insert(Rc::as_ptr(&part.0), result.clone());
        }
        result
    }
}
