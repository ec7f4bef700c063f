//! Reduces sqlparser's tree to [`crate::sql::ast`], refusing what only other dialects have.
//!
//! Queries hold expressions and expressions hold queries, so these files share one [`Lowering`].

mod expr;
mod match_recognize;
mod query;
mod statements;

use std::collections::BTreeMap;

use sqlparser::tokenizer::TokenWithSpan;

use super::brackets::Brackets;
use super::dialect::FlinkDialect;
use super::lift::Lifted;
use super::notes::Notes;

/// `a + b + …` nests one level per term, unlike `AND` and `OR`, which are flattened.
pub const LONGEST_CHAIN: usize = 5_000;

/// The lowering of one statement.
pub struct Lowering<'a> {
    dialect: &'a FlinkDialect,
    notes: &'a Notes,
    hints: &'a BTreeMap<usize, Vec<TokenWithSpan>>,
    lifted: Lifted,
    brackets: Brackets,
    /// How deep inside an expression the lowering is.
    depth: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(
        dialect: &'a FlinkDialect,
        hints: &'a BTreeMap<usize, Vec<TokenWithSpan>>,
        lifted: Lifted,
        brackets: Brackets,
    ) -> Self {
        Self { dialect, notes: &dialect.notes, hints, lifted, brackets, depth: 0 }
    }
}
