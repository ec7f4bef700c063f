//! How Flink expects a column to move when its row is updated. An extreme of what moves only towards it needs no
//! retractions, and neither does a Top-N, so this decides the layout of their state.

use super::graph::{Kind, Operator, Slot, WindowForm};
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::ast::Direction;
use crate::sql::operation::Operation;
use crate::sql::optimise::join_filters::rejects_null;
use crate::sql::scalar::Scalar;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trend {
    Steady,
    Rising,
    Falling,
    Erratic,
    /// Flink has lost track, which holds for the whole row and for all that is made of it.
    Untracked,
}

impl Trend {
    /// Whether an update can never move a row down in a ranking by this column.
    pub fn only_improves(self, direction: Direction) -> bool {
        self == Self::Steady || self == Self::towards_the_top(direction)
    }

    fn towards_the_top(direction: Direction) -> Self {
        if direction.descending { Self::Rising } else { Self::Falling }
    }
}

/// For the operators whose input plays no part in it.
pub fn of_all_columns(operator: &Operator) -> Option<Trend> {
    let is_older_window = operator.state.as_ref().is_some_and(|state| state.window_form == Some(WindowForm::GroupBy));
    match operator.kind {
        Kind::Over | Kind::IntervalJoin => Some(Trend::Steady),
        Kind::WindowAggregate if is_older_window => None,
        Kind::WindowAggregate | Kind::WindowFunction | Kind::Match | Kind::Sort | Kind::Nothing | Kind::Opaque => {
            Some(Trend::Untracked)
        }
        _ => None,
    }
}

pub fn set_all(row: &mut [Slot], trend: Trend) {
    for slot in row {
        slot.trend = trend;
    }
}

/// For an operator that keeps the rows of one `key` in one place.
pub fn set_steady_key(row: &mut [Slot], key: &[usize]) {
    for (position, slot) in row.iter_mut().enumerate() {
        slot.trend = if key.contains(&position) { Trend::Steady } else { Trend::Erratic };
    }
}

pub fn are_steady<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> bool {
    slots.into_iter().all(|slot| slot.trend == Trend::Steady)
}

fn is_untracked(row: &[Slot]) -> bool {
    row.iter().any(|slot| slot.trend == Trend::Untracked)
}

/// For a value that Flink does not look into.
pub fn of_anything_from(row: &[Slot]) -> Trend {
    if is_untracked(row) {
        Trend::Untracked
    } else if are_steady(row) {
        Trend::Steady
    } else {
        Trend::Erratic
    }
}

pub fn set_after_calc(output: &mut [Slot], values: &[Scalar], filter: &[Scalar], input: &[Slot]) {
    let of_computed = of_anything_from(input);
    if of_computed != Trend::Erratic || filter.iter().any(|condition| may_cease_to_hold(condition, input)) {
        return set_all(output, of_computed);
    }
    for (slot, value) in output.iter_mut().zip(values) {
        slot.trend = of_column(value, input).unwrap_or(Trend::Erratic);
    }
}

pub fn of_value(value: &Scalar, row: &[Slot]) -> Trend {
    of_column(value, row).unwrap_or_else(|| of_anything_from(row))
}

fn of_column(value: &Scalar, row: &[Slot]) -> Option<Trend> {
    Some(row.get(value.without_casts().as_column()?)?.trend)
}

/// Flink looks only at tests of plain columns.
fn may_cease_to_hold(condition: &Scalar, row: &[Slot]) -> bool {
    use Operation as O;
    let moving = |value: &Scalar| of_column(value, row).filter(|trend| *trend != Trend::Steady);
    let Some((operation, operands)) = condition.as_operation() else { return moving(condition).is_some() };
    match (operation, operands.iter().find_map(moving)) {
        (O::IsNotNull, _) => rejects_null(condition, &|position| !are_steady(row.get(position))),
        (O::And | O::Or | O::Not | O::IsTrue | O::IsNull, _) => {
            operands.iter().any(|operand| may_cease_to_hold(operand, row))
        }
        (O::Greater | O::GreaterOrEqual, Some(trend)) => trend != Trend::Rising,
        (O::Less | O::LessOrEqual, Some(trend)) => trend != Trend::Falling,
        (O::Equal | O::NotEqual, Some(_)) => true,
        _ => false,
    }
}

/// `row` is that of one input of a union, and `other` that of the next.
pub fn set_after_union(row: &mut [Slot], other: &[Slot]) {
    if is_untracked(row) || is_untracked(other) {
        set_all(row, Trend::Untracked);
    } else if row.iter().zip(other).any(|(slot, other)| slot.trend != other.trend) {
        set_all(row, Trend::Erratic);
    }
}

/// Whether Flink keeps track through an operator that files the rows of `input` under `key`.
pub fn survives(input: &[Slot], key: &[usize]) -> bool {
    !is_untracked(input) && are_steady(key.iter().map(|position| &input[*position]))
}

/// The sign of the terms of a sum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Terms {
    NeverNegative,
    OfAnySign,
}

pub fn of_aggregate(function: &AggregateFunction, args: &[Slot], terms: Terms, input: &[Slot]) -> Trend {
    let own = match function {
        AggregateFunction::Count => return Trend::Rising,
        AggregateFunction::Max => Trend::Rising,
        AggregateFunction::Min => Trend::Falling,
        AggregateFunction::Sum if terms == Terms::NeverNegative => Trend::Rising,
        _ => Trend::Erratic,
    };
    if are_steady(input) || args.iter().all(|arg| arg.trend == own) { own } else { Trend::Erratic }
}

/// `output` is the input's row, and perhaps the row number. `first_key` is the column that is ranked by first.
pub fn set_after_top_n(
    output: &mut [Slot],
    input: &[Slot],
    partition: &[usize],
    first_key: Option<(usize, Direction)>,
) {
    if !survives(input, partition) {
        return set_all(output, Trend::Untracked);
    }
    set_steady_key(output, partition);
    set_all(&mut output[input.len()..], Trend::Steady);
    if let Some((position, direction)) = first_key {
        let improves = input[position].trend.only_improves(direction);
        output[position].trend = if improves { Trend::towards_the_top(direction) } else { Trend::Erratic };
    }
}
