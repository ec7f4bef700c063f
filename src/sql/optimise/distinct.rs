//! An aggregate without calls does nothing to rows that its keys tell apart, and Flink drops it before any rewrite.

use super::Optimiser;
use super::uniqueness::has_one_row_per_group;
use crate::sql::logical::{Node, Op};

impl Optimiser<'_> {
    pub(super) fn drop_needless_distinct(&mut self, node: &mut Node) {
        if !self.budget.affords(1, node.span) {
            return;
        }
        for input in node.op.inputs_mut() {
            self.drop_needless_distinct(input);
        }
        if let Op::Aggregate(aggregate) = &mut *node.op
            && aggregate.calls.is_empty()
            && has_one_row_per_group(aggregate, self.budget)
        {
            let items = std::mem::take(&mut aggregate.keys);
            *node.op = Op::Project { input: aggregate.input.take(), items };
        }
    }
}
