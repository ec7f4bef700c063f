//! What Flink knows of a node's rows from the filters and constants below it.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use itertools::Itertools;

use super::conditions::without_searches;
use super::join_filters::rejects_null;
use super::simplify::{junction, simplify_condition};
use super::values::{is_not_null, narrowed, subject};
use crate::sql::ast::{JoinKind, Literal};
use crate::sql::logical::{Column, Join};
use crate::sql::operation::Operation;
use crate::sql::scalar::{ColumnId, Form, Scalar};

/// Past this many conditions, or this size of one, all that is kept of it is which columns it tests, unless it fixes one.
const MAX_FACTS: usize = 32;

/// Conditions that hold for every row.
#[derive(Default)]
pub struct Facts(IndexSet<Scalar>);

/// What follows from facts.
#[derive(Default)]
pub struct Knowledge {
    constants: HashMap<ColumnId, Scalar>,
    /// By subject.
    comparisons: HashMap<Scalar, Vec<Scalar>>,
}

impl Facts {
    pub fn add_conditions(&mut self, conjuncts: &[Scalar]) {
        let plain: HashSet<Scalar> = without_searches(conjuncts).into_iter().collect();
        for conjunct in conjuncts.iter().filter(|conjunct| !conjunct.is_volatile()) {
            let has_room = self.0.len() < MAX_FACTS && conjunct.size <= MAX_FACTS;
            let fixes_a_column = conjunct.is(Operation::Equal) && conjunct.size <= 4;
            if plain.contains(conjunct) && (has_room || fixes_a_column) {
                self.0.insert(conjunct.clone());
            } else if has_room {
                self.0.insert(some_test_of([conjunct]));
            } else {
                self.0.extend(columns_in(conjunct).map(|column| some_test_of([column])));
            }
        }
    }

    pub fn above_projection(self, items: &[(Column, Scalar)]) -> Self {
        let mut above = Self::default();
        for (column, value) in items.iter().filter(|(_, value)| value.is_constant()) {
            let column = column.at(value.span);
            above.0.insert(if value.without_casts().is_null() {
                Scalar::condition(Operation::IsNull, vec![column])
            } else if value.data_type.nullable {
                // It is wrapped in a cast, behind which Flink does not look.
                some_test_of([&column])
            } else {
                Scalar::condition(Operation::Equal, vec![column, value.clone()])
            });
        }
        if self.0.is_empty() {
            return above;
        }
        let copies: HashMap<ColumnId, Scalar> =
            items.iter().filter_map(|(column, value)| Some((value.as_column()?, column.at(value.span)))).collect();
        for fact in self.0 {
            if let Some(copy) = renamed(&fact, &copies) {
                above.0.insert(copy);
                continue;
            }
            let never_null = fact.columns().filter(|id| rejects_null(&fact, &|other| other == *id));
            let never_null = never_null.filter_map(|id| copies.get(&id)).filter(|copy| copy.data_type.nullable);
            above.0.extend(never_null.map(is_not_null));
        }
        above
    }

    pub fn above_join(join: &Join, [left, right]: [Self; 2]) -> Self {
        let mut partners = HashMap::new();
        for conjunct in &join.conjuncts {
            if let Some((Operation::Equal, [a, b])) = conjunct.as_operation()
                && let (Some(a_id), Some(b_id), None) = (a.as_column(), b.as_column(), &join.as_of)
            {
                partners.extend([(a_id, b.clone()), (b_id, a.clone())]);
            }
        }
        let of_partners = |facts: &Self| facts.0.iter().filter_map(|fact| renamed(fact, &partners)).collect_vec();
        match join.kind {
            JoinKind::Inner if join.as_of.is_none() => {
                let inferred = [of_partners(&left), of_partners(&right)].concat();
                let mut all = Self(left.0.into_iter().chain(right.0).chain(inferred).collect());
                all.add_conditions(&join.conjuncts);
                all
            }
            JoinKind::Semi => Self(left.0.into_iter().chain(of_partners(&right)).collect()),
            JoinKind::Inner | JoinKind::Left => left,
            JoinKind::Right => right,
            JoinKind::Full | JoinKind::Anti => Self::default(),
        }
    }

    /// What all inputs share, and that the rest holds for one of them.
    pub fn above_union(inputs: Vec<Self>) -> Self {
        let is_shared = |fact: &Scalar| inputs.iter().all(|input| input.0.contains(fact));
        let mut above =
            Self(inputs.iter().take(1).flat_map(|first| &first.0).filter(|fact| is_shared(fact)).cloned().collect());
        let rests = inputs.iter().map(|input| input.0.difference(&above.0).collect_vec()).collect_vec();
        if rests.iter().all(|rest| !rest.is_empty()) {
            let one_of_them = some_test_of(rests.into_iter().flatten());
            above.0.insert(one_of_them);
        }
        above
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }
}

impl Knowledge {
    /// Flink takes no column for a constant that is also tested in another way than by `=`.
    pub fn from_facts<'f>(facts: impl IntoIterator<Item = &'f Facts>) -> Self {
        let mut known = Self::default();
        let mut tested_otherwise = HashSet::new();
        for fact in facts.into_iter().flat_map(|facts| &facts.0) {
            if let Some(subject) = subject(fact) {
                known.comparisons.entry(subject.clone()).or_default().push(fact.clone());
            }
            if fact.is(Operation::Equal) || fact.is(Operation::IsNull) {
                known.constants.extend(fixed_by(fact));
            } else {
                tested_otherwise.extend(fact.columns());
            }
        }
        known.constants.retain(|id, _| !tested_otherwise.contains(id));
        known
    }

    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// Each constant keeps the type of what it replaces.
    pub fn with_constants(&self, value: &Scalar) -> Scalar {
        value.replace(&mut |part| {
            let constant = self.constants.get(&part.as_column()?)?;
            Some(match constant.as_literal() {
                Some(literal) if !part.data_type.nullable || *literal == Literal::Null => {
                    Scalar::new(Form::Literal(literal.clone()), part.data_type.clone(), part.span)
                }
                _ => constant.clone().cast(part.data_type.clone()),
            })
        })
    }

    /// What is still to be tested of `conjuncts`.
    pub fn narrow(&self, conjuncts: &[Scalar]) -> Vec<Scalar> {
        let with_constants = |conjunct| simplify_condition(&self.with_constants(conjunct)).conjuncts();
        let conjuncts = conjuncts.iter().flat_map(with_constants).collect_vec();
        let plain: HashSet<Scalar> = without_searches(&conjuncts).into_iter().collect();
        let narrow = |conjunct: &Scalar| match conjunct.as_operation() {
            Some((Operation::Or, choices)) if subject(conjunct).is_none() => {
                junction(Operation::Or, choices.iter().map(|choice| self.narrow_comparison(choice)).collect())
            }
            _ if plain.contains(conjunct) => self.narrow_comparison(conjunct),
            _ => conjunct.clone(),
        };
        conjuncts.iter().flat_map(|conjunct| narrow(conjunct).conjuncts()).collect()
    }

    fn narrow_comparison(&self, test: &Scalar) -> Scalar {
        match subject(test).and_then(|tested| self.comparisons.get(tested)) {
            Some(known) => narrowed(test, known),
            None => test.clone(),
        }
    }
}

fn columns_in(value: &Scalar) -> impl Iterator<Item = &Scalar> {
    value.walk().filter(|part| part.as_column().is_some())
}

/// Stands for a condition on the columns in `values`, from which nothing follows.
fn some_test_of<'v>(values: impl IntoIterator<Item = &'v Scalar>) -> Scalar {
    Scalar::condition(Operation::In, values.into_iter().flat_map(columns_in).unique().cloned().collect())
}

/// `None` unless all columns of `fact` have `copies`.
fn renamed(fact: &Scalar, copies: &HashMap<ColumnId, Scalar>) -> Option<Scalar> {
    let is_copied = fact.columns().all(|id| copies.contains_key(&id));
    is_copied.then(|| fact.replace(&mut |part| copies.get(&part.as_column()?).cloned()))
}

/// The column that `condition` allows one value for, and that value.
fn fixed_by(condition: &Scalar) -> Option<(ColumnId, Scalar)> {
    let (fixed, constant) = match condition.as_operation()? {
        (Operation::IsNull, [value]) => {
            return Some((value.as_column()?, Scalar::null(value.data_type.clone(), value.span)));
        }
        (Operation::Equal, [value, constant]) if constant.is_constant() => (value, constant),
        _ => return None,
    };
    if constant.is_null() || constant.kind().family() != fixed.kind().family() {
        return None;
    }
    let column = match (fixed.as_operation(), fixed.as_function()) {
        (Some((Operation::Cast, [cast])), _)
            if cast.is_widened_by(fixed) && (!cast.data_type.nullable || cast.kind().digits().is_some()) =>
        {
            cast
        }
        (_, Some(("NULLIF", [tested, _]))) => tested,
        _ => fixed,
    };
    Some((column.as_column()?, constant.clone()))
}
