//! `GROUP BY TUMBLE(…)` gives all properties of its window, or none. Flink decides that early, when it has merged
//! neighbouring projections and has not yet moved a filter out from between them.

use std::collections::HashSet;

use super::Optimiser;
use crate::sql::logical::{Aggregate, Node, Op};
use crate::sql::scalar::{ColumnId, total_size};

impl Optimiser<'_> {
    /// `selected` is what the projections right above read of `node`, if there are any.
    pub(super) fn find_selected_window_properties(&mut self, node: &mut Node, selected: Option<HashSet<ColumnId>>) {
        if !self.budget.affords(1 + total_size(node.op.values()), node.span) {
            return;
        }
        let is_selected = |id: &ColumnId| selected.as_ref().is_none_or(|selected| selected.contains(id));
        match &mut *node.op {
            Op::Project { input, items } => {
                let kept = items.iter().filter(|(column, _)| is_selected(&column.id));
                let read = kept.flat_map(|(_, value)| value.columns()).collect();
                self.find_selected_window_properties(input, Some(read));
            }
            // HAVING.
            Op::Filter { input, .. } if matches!(*input.op, Op::Aggregate(_)) => {
                self.find_selected_window_properties(input, selected);
            }
            Op::Aggregate(Aggregate { input, window: Some(grouped), .. }) => {
                grouped.is_any_property_selected = grouped.properties.iter().any(|column| is_selected(&column.id));
                self.find_selected_window_properties(input, None);
            }
            other => {
                for input in other.inputs_mut() {
                    self.find_selected_window_properties(input, None);
                }
            }
        }
    }
}
