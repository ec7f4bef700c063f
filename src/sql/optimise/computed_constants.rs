//! Keys and conditions on a value that is computed from a column which a filter fixes. Flink can work such a value
//! out, and whether it does so in time to matter depends on which of its rules fires first.

use std::collections::HashMap;

use itertools::Itertools;

use super::simplify::simplify_condition;
use crate::base::source::Span;
use crate::sql::limits::Budget;
use crate::sql::logical::{Column, Node, Op};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Fingerprint, Scalar, total_size};

pub struct ComputedConstant {
    pub span: Span,
    /// Stands for the computation, its use and the filter, with their literals.
    pub grounds: Fingerprint,
}

/// How a value comes from one column.
#[derive(Clone, Copy)]
struct Origin {
    column: ColumnId,
    /// `None` for a plain copy.
    computation: Option<Fingerprint>,
}

#[derive(Default)]
struct Search {
    origins: HashMap<ColumnId, Origin>,
    /// With the condition that fixes each.
    fixed: HashMap<ColumnId, Fingerprint>,
    uses: Vec<(Span, ColumnId, Fingerprint)>,
}

pub fn find(query: &Node, budget: &mut Budget) -> Vec<ComputedConstant> {
    let mut search = Search::default();
    search.visit(query, budget);
    let Search { fixed, uses, .. } = search;
    let of_use = |(span, column, computation): (Span, ColumnId, Fingerprint)| {
        Some(ComputedConstant { span, grounds: Fingerprint::of((computation, fixed.get(&column)?)) })
    };
    uses.into_iter().filter_map(of_use).collect()
}

impl Search {
    fn visit(&mut self, node: &Node, budget: &mut Budget) {
        for input in node.op.inputs() {
            self.visit(input, budget);
        }
        if !budget.affords(1 + total_size(node.op.values()), node.span) {
            return;
        }
        match &*node.op {
            Op::Project { items, .. } => self.define(items),
            Op::Aggregate(aggregate) => {
                self.define(&aggregate.keys);
                for (column, key) in &aggregate.keys {
                    self.note_use(&column.at(key.span));
                }
            }
            Op::Filter { conjuncts, .. } => {
                for condition in conjuncts.iter().flat_map(|conjunct| simplify_condition(conjunct).conjuncts()) {
                    self.note_use(&condition);
                    self.note_equality(&condition);
                }
            }
            _ => {}
        }
    }

    fn origin_of(&self, column: ColumnId) -> Origin {
        self.origins.get(&column).copied().unwrap_or(Origin { column, computation: None })
    }

    fn define(&mut self, items: &[(Column, Scalar)]) {
        for (column, value) in items {
            let Ok(operand) = value.columns().all_equal_value() else { continue };
            let mut origin = self.origin_of(operand);
            if value.as_column().is_none() {
                origin.computation = Some(Fingerprint::of((origin.computation, value.without_columns())));
            }
            self.origins.insert(column.id, origin);
        }
    }

    fn note_use(&mut self, value: &Scalar) {
        let usage = value.without_columns();
        for operand in value.columns().unique() {
            if let Origin { column, computation: Some(computation) } = self.origin_of(operand) {
                self.uses.push((value.span, column, Fingerprint::of((computation, usage))));
            }
        }
    }

    fn note_equality(&mut self, condition: &Scalar) {
        if let Some((Operation::Equal, [tested, constant])) = condition.as_operation()
            && constant.is_constant()
            && let Some(Origin { column, computation: None }) = tested.as_column().map(|id| self.origin_of(id))
        {
            self.fixed.insert(column, condition.without_columns());
        }
    }
}
