//! Whatever is made of a condition, the same rows pass. Else an edit could be called compatible that is not.

use itertools::Itertools;

use super::conditions::{conditions, conditions_of_clause};
use super::evaluate::evaluate;
use super::facts::{Facts, Knowledge};
use crate::base::source::Span;
use crate::sql::ast::Literal;
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, Form, Scalar};
use crate::sql::types::Kind;

type Row = [Option<i32>; 2];

fn number(value: i32) -> Scalar {
    Scalar::new(Form::Literal(Literal::Number(value.to_string())), Kind::Int.not_null(), Span::default())
}

fn text(value: &str) -> Scalar {
    Scalar::new(Form::Literal(Literal::String(value.to_owned())), Kind::STRING.not_null(), Span::default())
}

fn random_test(random: &mut fastrand::Rng, depth: usize) -> Scalar {
    use Operation as O;
    let column = Scalar::new(Form::Column(usize::from(random.u8(..4) == 0)), Kind::Int.nullable(), Span::default());
    let [first, second] = [(); 2].map(|()| number(2 * random.i32(1..4)));
    match random.u8(..if depth == 0 { 9 } else { 12 }) {
        0 => Scalar::condition(random.choice([O::IsNull, O::IsNotNull]).unwrap(), vec![column]),
        1 => Scalar::condition(O::In, vec![column, first, second]),
        2 => Scalar::condition(O::Between, vec![column, first, second]),
        3..9 => {
            let comparisons = [O::Equal, O::NotEqual, O::Less, O::LessOrEqual, O::Greater, O::GreaterOrEqual];
            Scalar::condition(random.choice(comparisons).unwrap(), vec![column, first])
        }
        9 => Scalar::condition(O::Not, vec![random_test(random, depth - 1)]),
        _ => {
            let terms = vec![random_test(random, depth - 1), random_test(random, depth - 1)];
            Scalar::condition(random.choice([O::Or, O::Or, O::And]).unwrap(), terms)
        }
    }
}

fn random_clause(random: &mut fastrand::Rng) -> Vec<Scalar> {
    (0..random.usize(1..4)).map(|_| random_test(random, 2)).collect()
}

/// By SQL's rules. TRUE is 1, and FALSE is 0.
fn value_of(value: &Scalar, row: Row) -> Option<i32> {
    use Operation as O;
    let Some((operation, args)) = value.as_operation() else {
        return match &value.form {
            Form::Column(id) => row[*id],
            Form::Literal(Literal::Boolean(truth)) => Some(i32::from(*truth)),
            _ => value.as_number().map(|number| number as i32),
        };
    };
    let operands = args.iter().map(|arg| value_of(arg, row)).collect_vec();
    let holds = match operation {
        O::Cast => return operands[0],
        O::IsNull => operands[0].is_none(),
        O::IsNotNull => operands[0].is_some(),
        O::And if operands.contains(&Some(0)) => false,
        O::Or if operands.contains(&Some(1)) => true,
        _ if operands.contains(&None) => return None,
        O::And => true,
        O::Or => false,
        O::Not => operands[0] == Some(0),
        O::In => operands[1..].contains(&operands[0]),
        O::Between => (operands[1]..=operands[2]).contains(&operands[0]),
        comparison => comparison.holds(operands[0].cmp(&operands[1])),
    };
    Some(i32::from(holds))
}

fn rows_that_pass(conjuncts: &[Scalar]) -> Vec<Row> {
    let values = (1..8).map(Some).chain([None]);
    let rows = itertools::iproduct!(values.clone(), values).map(Row::from);
    rows.filter(|row| conjuncts.iter().all(|conjunct| value_of(conjunct, *row) == Some(1))).collect()
}

#[test]
fn a_simplified_filter_passes_the_same_rows() {
    let mut emptied = 0;
    for seed in 0..3000 {
        let clause = random_clause(&mut fastrand::Rng::with_seed(seed));
        for left in [conditions_of_clause(&clause), conditions(&clause)] {
            emptied += usize::from(left.is_none());
            let passing = left.map(|left| rows_that_pass(&left)).unwrap_or_default();
            assert_eq!(passing, rows_that_pass(&clause), "seed {seed}");
        }
    }
    assert!(emptied > 300, "{emptied}");
}

#[test]
fn a_filter_that_draws_on_the_one_below_passes_the_same_rows() {
    let mut narrowed = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [Some(lower), Some(upper)] = [(); 2].map(|()| conditions_of_clause(&random_clause(&mut random))) else {
            continue;
        };
        let mut facts = Facts::default();
        facts.add_conditions(&lower);
        let left = Knowledge::from_facts([&facts]).narrow(&upper);
        narrowed += usize::from(left != upper);
        let [passing, expected] = [left, upper].map(|upper| rows_that_pass(&[lower.clone(), upper].concat()));
        assert_eq!(passing, expected, "seed {seed}");
    }
    assert!(narrowed > 300, "{narrowed}");
}

#[test]
fn a_constant_is_worked_out_only_where_that_is_certain() {
    let call = |name, args| evaluate(&Scalar::call(Callee::named(name), args, Kind::Int.not_null(), Span::default()));
    assert_eq!(call("UPPER", vec![text("a1")]), Some(Literal::String("A1".to_owned())));
    assert_eq!(call("SUBSTRING", vec![text("abc"), number(2), number(5)]), Some(Literal::String("bc".to_owned())));
    assert_eq!(call("LIKE", vec![text("a.\nc"), text("a._%")]), Some(Literal::Boolean(true)));
    assert_eq!(call("LIKE", vec![text("abc"), text("a.c")]), Some(Literal::Boolean(false)));
    assert_eq!(call("*", vec![number(3), number(2)]), Some(Literal::Number("6".to_owned())));

    assert_eq!(call("UPPER", vec![text("ß")]), None);
    assert_eq!(call("SUBSTRING", vec![text("abc"), number(0), number(2)]), None);
    assert_eq!(call("LIKE", vec![text("a_"), text("a\\_")]), None);
    assert_eq!(call("+", vec![number(i32::MAX), number(1)]), None);
}
