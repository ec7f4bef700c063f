//! The rewrites by which Flink's optimiser decides what each operator gets, in the order in which it makes them.
//!
//! The order matters: once a SELECT with OVER is split up, nothing moves past it any more. Dropping the columns that
//! nobody reads comes last, and is done by `stream` as it builds the operators.

pub mod computed_constants;
mod constants;
mod empty;
pub mod join_filters;
pub mod nulls;
pub mod operands;
mod over;
mod pushdown;
pub mod repeated_tests;
pub mod simplify;
pub mod uniqueness;
mod window_bounds;
mod window_properties;

use std::collections::HashSet;
use std::rc::Rc;

use self::constants::Reach;
use super::limits::Budget;
use super::logical::{Column, Node};
use super::scalar::{ColumnId, Scalar};

/// Nested projections can double an expression at each level. One past either of these is taken as unknown.
pub const MAX_SIZE: usize = 200_000;
pub const MAX_DEPTH: usize = 10_000;

/// A constant that gets into a join's condition makes a new filter, which may fix another column.
const MAX_ROUNDS: usize = 3;

pub struct Optimiser<'a> {
    budget: &'a mut Budget,
    /// The analyser counts up.
    last_column: ColumnId,
    has_changed_a_join: bool,
    /// The columns that have passed a test such as LIKE, on the way up from the sources.
    never_constant: HashSet<ColumnId>,
}

impl<'a> Optimiser<'a> {
    pub fn new(budget: &'a mut Budget) -> Self {
        Self { budget, last_column: ColumnId::MAX, has_changed_a_join: false, never_constant: HashSet::new() }
    }

    pub fn optimise(&mut self, query: &mut Node) {
        self.drop_casts_of_window_bounds(query, &mut HashSet::new());
        self.project_operands(query);
        self.find_selected_window_properties(query, None);
        self.put_in_constants(query, Reach::ThroughOver);
        self.split_overs(query);
        for _ in 0..MAX_ROUNDS {
            self.has_changed_a_join = false;
            self.push_down(query, Vec::new());
            self.put_in_constants(query, Reach::UpToOver);
            if !self.has_changed_a_join {
                break;
            }
        }
        empty::prune(query);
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
