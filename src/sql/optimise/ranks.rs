//! A filter on numbered rows makes a Top-N of them.

use crate::sql::ast::Literal;
use crate::sql::logical::{Node, Op, Over};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Form, Scalar};

pub fn find(node: &mut Node) {
    for input in node.op.inputs_mut() {
        find(input);
    }
    if let Op::Filter { input, conjuncts } = &mut *node.op
        && let Op::Over(over) = &mut *input.op
    {
        over.ranks = ranks(over, conjuncts);
        if conjuncts.is_empty() {
            *node = input.take();
        }
    }
}

/// Takes the bounds on a lone ROW_NUMBER from `conditions`.
fn ranks(over: &Over, conditions: &mut Vec<Scalar>) -> Option<(i64, Scalar)> {
    let [(number, call)] = over.calls.as_slice() else { return None };
    if !call.is_ranking() {
        return None;
    }
    let bound = |condition: &Scalar| match condition.as_operation()? {
        (comparison, _) if !comparison.sets_a_bound() => None,
        (comparison, [a, b]) if a.as_column() == Some(number.id) => Some((comparison, b.clone())),
        (comparison, [a, b]) if b.as_column() == Some(number.id) => Some((comparison.mirrored(), a.clone())),
        _ => None,
    };
    let mut first = 1;
    let mut last = None;
    for (comparison, limit) in conditions.iter().filter_map(bound) {
        let Some(constant) = limit.as_number().map(|limit| limit as i64) else {
            if !matches!(comparison, Operation::Greater | Operation::GreaterOrEqual) {
                last = Some(limit);
            }
            continue;
        };
        let literal = |rank: i64| {
            Some(Scalar::new(Form::Literal(Literal::Number(rank.to_string())), limit.data_type.clone(), limit.span))
        };
        match comparison {
            Operation::Greater => first = constant.saturating_add(1),
            Operation::GreaterOrEqual => first = constant,
            Operation::Less => last = literal(constant.saturating_sub(1)),
            Operation::LessOrEqual => last = literal(constant),
            _ => {
                first = constant;
                last = literal(constant);
            }
        }
    }
    let last = match last {
        Some(last) => last,
        None if first > 1 => Scalar::null(number.data_type.clone(), Default::default()),
        None => return None,
    };
    conditions.retain(|condition| bound(condition).is_none());
    Some((first, last))
}
