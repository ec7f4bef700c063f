//! Flink 1.20 cannot plan an outer join with UNNEST if elements that are NOT NULL reach the sink as they are.

use crate::base::diagnostic::Rule;
use crate::sql::Finding;
use crate::sql::logical::{Node, Op};
use crate::sql::scalar::{ColumnId, Scalar};
use crate::sql::types::Kind;

/// `value` is a column of `query`, and goes into a column of type `wanted`.
pub fn check(query: &Node, value: &Scalar, wanted: &Kind) -> Option<Finding> {
    // A cast to another type avoids the fault.
    let is_hit = value.kind() == wanted && is_required_element(query, value.as_column()?);
    is_hit.then(|| {
        let message = "Flink 1.20 cannot plan a LEFT JOIN UNNEST that passes on NOT NULL elements";
        Finding::new(Rule::NotInStreaming, value.span, message)
            .hint("let the elements be NULL, as in UNNEST(CAST(tags AS ARRAY<STRING>)), or write CROSS JOIN UNNEST")
    })
}

fn is_required_element(mut node: &Node, mut id: ColumnId) -> bool {
    loop {
        match &*node.op {
            Op::Project { input, items } => {
                let item = items.iter().find(|(column, _)| column.id == id);
                let Some(below) = item.and_then(|(_, value)| passed_on(value)) else { return false };
                (node, id) = (input, below);
            }
            Op::Filter { input, .. } => node = input,
            Op::Unnest { array, columns, is_outer: true, .. } => {
                // The fields of a row that may be NULL may be NULL themselves.
                let has_nullable_elements = matches!(array.kind(), Kind::Array(element) if element.nullable);
                let is_required = columns.iter().any(|column| column.id == id && !column.data_type.nullable);
                return is_required && !has_nullable_elements;
            }
            _ => return false,
        }
    }
}

/// Flink drops a cast that changes nothing.
fn passed_on(value: &Scalar) -> Option<ColumnId> {
    let operand = value.without_casts();
    operand.as_column().filter(|_| operand.kind() == value.kind())
}
