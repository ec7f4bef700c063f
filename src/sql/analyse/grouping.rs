//! GROUP BY, and what may be selected beside it.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use itertools::{Itertools, iproduct};

use super::Analyser;
use super::expr::{Clause, Place};
use super::scope::Scope;
use super::windows::WindowSyntax;
use crate::base::diagnostic::Rule;
use crate::sql::ast::{Expr, ExprKind};
use crate::sql::logical::{Column, GroupWindow, WindowKind};
use crate::sql::operation::Operation;
use crate::sql::scalar::{Callee, ColumnId, Scalar};
use crate::sql::types::Kind;

#[derive(Default)]
pub struct Grouping {
    pub keys: IndexMap<Scalar, Column>,
    /// With the arguments that its `…_START` and kin have to repeat.
    pub window: Option<(GroupWindow, Vec<Scalar>)>,
    pub sets: Option<Vec<Set>>,
}

const PROPERTIES: [&str; 4] = ["START", "END", "ROWTIME", "PROCTIME"];

/// For `TUMBLE_START` and its kin: the window's kind and the property's place.
pub fn window_property(call: &Scalar) -> Option<(WindowKind, usize)> {
    let (function, _) = call.as_function()?;
    let (window, property) = function.split_once('_')?;
    Some((WindowKind::named(window)?, PROPERTIES.iter().position(|known| *known == property)?))
}

/// Places among the keys.
type Set = BTreeSet<usize>;

/// Further ones are not listed. Their keys still are.
const MAX_SETS: usize = 1 << 12;

impl<'a> Analyser<'a> {
    pub(super) fn grouping(&mut self, keys: &'a [Expr], scope: &Scope) -> Grouping {
        let mut grouping = Grouping::default();
        let mut place = Place::in_clause(scope, Clause::GroupBy);
        let sets = self.product_of(keys, &mut grouping, &mut place);
        if sets.len() > 1 {
            for (position, column) in grouping.keys.values_mut().enumerate() {
                column.data_type.nullable |= sets.iter().any(|set| !set.contains(&position));
            }
            if let Some((grouped, _)) = &grouping.window {
                let hint = "use FROM TABLE(TUMBLE(…)), and group by window_start, window_end and the sets";
                self.error_with_hint(
                    Rule::NotInStreaming,
                    grouped.window.time.span,
                    "a window in GROUP BY does not go with grouping sets",
                    hint,
                );
            }
            if sets.iter().filter(|set| set.is_empty()).count() > 1 {
                let message = "Flink cannot have the empty grouping set twice";
                self.error_with_hint(Rule::NotInStreaming, keys[0].span, message, "remove one `()`");
            }
            grouping.sets = Some(sets.into_iter().sorted().collect());
        }
        grouping
    }

    /// Each way to take one set of each key.
    fn product_of(&mut self, keys: &'a [Expr], grouping: &mut Grouping, place: &mut Place<'a, '_>) -> Vec<Set> {
        let mut product = vec![Set::new()];
        for key in keys {
            match self.sets_of(key, grouping, place).as_slice() {
                [only] => product.iter_mut().for_each(|set| set.extend(only)),
                sets => product = iproduct!(&product, sets).map(|(a, b)| a | b).take(MAX_SETS).collect(),
            }
            self.budget.spend(product.len());
        }
        product
    }

    fn sets_of(&mut self, key: &'a Expr, grouping: &mut Grouping, place: &mut Place<'a, '_>) -> Vec<Set> {
        let call = if let ExprKind::Call(call) = &key.kind { Some(call) } else { None };
        let Some(call) = call else { return self.plain_key(key, grouping, place) };
        let mut parts = |analyser: &mut Self| {
            call.args.iter().flat_map(|part| analyser.sets_of(part, grouping, place)).take(MAX_SETS).collect_vec()
        };
        let union = |parts: &[&Set]| parts.iter().copied().flatten().copied().collect::<Set>();
        match (Operation::named(&call.name.text), WindowKind::named(&call.name.text)) {
            (Some(Operation::Row), _) => self.product_of(&call.args, grouping, place),
            (Some(Operation::GroupingSets), _) => parts(self),
            (Some(Operation::Rollup), _) => {
                let parts = parts(self);
                (0..=parts.len()).map(|length| union(&parts[..length].iter().collect_vec())).collect()
            }
            (Some(Operation::Cube), _) => {
                parts(self).iter().powerset().take(MAX_SETS).map(|chosen| union(&chosen)).collect()
            }
            (_, Some(kind @ (WindowKind::Tumble | WindowKind::Hop | WindowKind::Session))) => {
                let args = self.exprs(&call.args, place);
                if let Some(window) = self.window(kind, &call.name, &args, WindowSyntax::GroupBy) {
                    let time = window.time.data_type.clone();
                    let properties = [Kind::Timestamp(3).not_null(), Kind::Timestamp(3).not_null(), time.clone(), time]
                        .map(|data_type| self.column("", data_type));
                    let position = grouping.keys.len();
                    grouping.window =
                        Some((GroupWindow { window, position, properties, is_any_property_selected: false }, args));
                }
                vec![Set::new()]
            }
            _ => self.plain_key(key, grouping, place),
        }
    }

    fn plain_key(&mut self, key: &'a Expr, grouping: &mut Grouping, place: &mut Place<'a, '_>) -> Vec<Set> {
        let value = self.expr(key, place);
        let data_type = value.data_type.clone();
        let entry = grouping.keys.entry(value);
        let position = entry.index();
        entry.or_insert_with(|| self.column("", data_type));
        vec![Set::from([position])]
    }

    /// `value` in terms of the aggregate's output. `ungrouped` are the columns of its input.
    pub(super) fn regroup(
        &mut self,
        value: &Scalar,
        grouping: &Grouping,
        ungrouped: &HashSet<ColumnId>,
        scope: &Scope,
    ) -> Scalar {
        value.replace(&mut |part| {
            if let Some(key) = grouping.keys.get(part)
                && !part.is_constant()
            {
                return Some(key.at(part.span));
            }

            if let Some((kind, property)) = window_property(part) {
                let grouped = grouping
                    .window
                    .as_ref()
                    .filter(|(grouped, written)| grouped.window.kind == kind && written == part.args());
                let Some((grouped, _)) = grouped else { return Some(self.stray_property(part)) };
                let bound = grouped.properties[property].at(part.span);
                return Some(Scalar::call(part.callee()?.clone(), vec![bound], part.data_type.clone(), part.span));
            }
            // Grouping by a row does not group by its fields.
            let whole = match (part.callee(), part.args()) {
                (Some(Callee::Field(_)), [row]) => row,
                _ => part,
            };
            // An unknown value may be the very key.
            let id = whole
                .as_column()
                .filter(|id| ungrouped.contains(id) && !grouping.keys.keys().any(Scalar::is_unknown))?;
            let name = scope
                .columns()
                .find(|column| column.id == id && !column.stands_for_all())
                .map_or("this column".to_owned(), |column| format!("`{}`", column.name));
            self.error_with_hint(
                Rule::GroupBy,
                part.span,
                format!("{name} is neither grouped nor aggregated"),
                "add it to GROUP BY, or put it inside an aggregate such as MAX",
            );
            Some(Scalar::unknown(part.span))
        })
    }

    pub(super) fn stray_property(&mut self, call: &Scalar) -> Scalar {
        let name = call.as_function().map_or("", |(name, _)| name);
        let hint =
            format!("GROUP BY needs {}(…) with exactly the same arguments", name.split('_').next().unwrap_or(name));
        self.error_with_hint(Rule::GroupBy, call.span, format!("this {name} matches no window in GROUP BY"), hint);
        Scalar::unknown(call.span)
    }
}
