//! What Flink's estimates of cost make of an expression.

use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, Scalar};

/// As for LIKE, or a column that is a condition by itself. Equal plans then get unequal estimates.
pub fn has_guessed_selectivity(condition: &Scalar) -> bool {
    match condition.as_operation() {
        Some((Operation::And | Operation::Or, terms)) => terms.iter().any(has_guessed_selectivity),
        Some((Operation::IsNotNull, _)) => false,
        Some((operation, _)) => !operation.is_comparison(),
        None => true,
    }
}

/// Flink takes a cast to be free, whatever is inside.
pub fn costs_work(value: &Scalar) -> bool {
    !value.is_constant()
        && !matches!(value.callee(), None | Some(Callee::Operation(Operation::Cast) | Callee::EventTime))
}
