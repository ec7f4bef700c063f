//! The rewrites by which Flink's optimiser decides what each operator gets, in the order in which it makes them.
//!
//! The order matters: a constant that is put in a select list hides what was known of its column, and once a SELECT
//! with OVER is split up, nothing moves past it any more. Dropping the columns that nobody reads comes last, and is
//! done by `stream` as it builds the operators.

pub mod conditions;
mod distinct;
mod empty;
mod evaluate;
mod facts;
pub mod join_filters;
pub mod nulls;
pub mod operands;
mod over;
mod pushdown;
mod ranks;
mod reduce;
pub mod simplify;
pub mod uniqueness;
mod values;
mod window_bounds;
mod window_properties;

use std::collections::HashSet;
use std::rc::Rc;

use self::pushdown::Clauses;
use self::reduce::Pass;
use super::limits::Budget;
use super::logical::{Column, Node};
use super::scalar::{ColumnId, Scalar};

/// Nested projections can double an expression at each level. One past either of these is taken as unknown.
pub const MAX_SIZE: usize = 200_000;
pub const MAX_DEPTH: usize = 10_000;

/// A condition that has become simpler may move further, and then fix another column.
const MAX_ROUNDS: usize = 3;

pub struct Optimiser<'a> {
    budget: &'a mut Budget,
    /// The analyser counts up.
    last_column: ColumnId,
    has_changed_a_condition: bool,
}

impl<'a> Optimiser<'a> {
    pub fn new(budget: &'a mut Budget) -> Self {
        Self { budget, last_column: ColumnId::MAX, has_changed_a_condition: false }
    }

    pub fn optimise(&mut self, query: &mut Node) {
        self.drop_casts_of_window_bounds(query, &mut HashSet::new());
        self.project_operands(query);
        self.drop_needless_distinct(query);
        for pass in [Pass::Filters, Pass::SelectLists, Pass::Joins, Pass::Keys] {
            self.reduce(query, pass);
        }
        self.find_selected_window_properties(query, None);
        self.split_overs(query);
        for _ in 0..MAX_ROUNDS {
            self.has_changed_a_condition = false;
            self.push_down(query, Clauses::new());
            self.reduce(query, Pass::AfterPushdown);
            if !self.has_changed_a_condition {
                break;
            }
        }
        self.reduce(query, Pass::KeysAfterPushdown);
        empty::prune(query);
        ranks::find(query);
    }

    pub fn column_for(&mut self, name: &Rc<str>, value: &Scalar) -> Column {
        self.last_column -= 1;
        Column { id: self.last_column, name: Rc::clone(name), data_type: value.data_type.clone() }
    }

    /// Counts as work, since each link of a chain lists the columns of all before it.
    fn columns_of(&mut self, node: &Node) -> Vec<Column> {
        let columns = node.columns();
        self.budget.spend(columns.len());
        columns
    }
}

#[cfg(test)]
mod tests;
