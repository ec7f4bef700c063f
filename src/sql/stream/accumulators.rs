//! What an aggregate function keeps between rows.

use std::sync::Arc;

use itertools::Itertools;

use super::graph::{Call, Content, Meaning, Slot, SlotName, Store};
use super::trend::Trend;
use crate::sql::aggregate_function::AggregateFunction;
use crate::sql::family::Family;
use crate::sql::logical::AggregateCall;

use crate::sql::types::{DataType, Field, Kind};

/// A call, with the input columns that it reads.
pub struct Accumulating<'a> {
    pub call: &'a AggregateCall,
    pub args: Vec<Slot>,
    pub filter: Option<Meaning>,
    pub result: Trend,
}

#[derive(Clone, Copy)]
pub struct Mode {
    /// Rows are also taken out again.
    pub retracts: bool,
    /// The operator has to know when a group is empty.
    pub counts_rows: bool,
    pub is_over: bool,
    pub sums: Sums,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sums {
    /// NULL until there is a term, so one from which terms are taken out again has to count them.
    AsWritten,
    FromZero,
}

impl Accumulating<'_> {
    pub fn meaning(&self) -> Meaning {
        Meaning::of((
            &self.call.function,
            self.call.distinct,
            self.args.iter().map(|arg| arg.meaning).collect_vec(),
            self.filter,
            &self.call.keywords,
        ))
    }

    pub fn as_call(&self) -> Call {
        let argument_types = self.args.iter().map(|arg| arg.data_type.clone()).collect();
        Call { meaning: self.meaning(), argument_types, is_distinct: self.call.distinct }
    }

    fn label(&self) -> String {
        let arg = self.args.first().map_or("*", |arg| if arg.name.text().is_empty() { "…" } else { arg.name.text() });
        format!("{}({}{arg})", self.call.function, if self.call.distinct { "DISTINCT " } else { "" })
    }

    /// The fields that it adds to the accumulator row.
    fn fields(&self, mode: Mode) -> Vec<Kind> {
        let function = &self.call.function;
        let arg = self.args.first().map_or(Kind::BigInt.not_null(), |arg| arg.data_type.clone());
        let sum = if let Kind::Decimal(_, scale) = arg.kind { Kind::Decimal(38, scale) } else { arg.kind.clone() };
        let is_monotonic = matches!(self.result, Trend::Rising | Trend::Falling);
        match function {
            AggregateFunction::Count => vec![Kind::BigInt],
            AggregateFunction::Sum if mode.is_over && !mode.retracts && !arg.nullable => vec![sum],
            AggregateFunction::Sum | AggregateFunction::Avg if mode.is_over => vec![Kind::BigInt, sum],
            AggregateFunction::Sum if mode.retracts && mode.sums == Sums::AsWritten => vec![sum, Kind::BigInt],
            AggregateFunction::Sum => vec![sum],
            AggregateFunction::Avg if arg.kind.is_integer() => vec![Kind::BigInt, Kind::BigInt],
            AggregateFunction::Avg => vec![if arg.kind == Kind::Float { Kind::Double } else { sum }, Kind::BigInt],
            AggregateFunction::Min | AggregateFunction::Max if !mode.retracts || is_monotonic => {
                vec![if arg.kind.family() == Family::String { Kind::STRING } else { arg.kind }]
            }
            AggregateFunction::Listagg if !mode.retracts => vec![Kind::STRING, Kind::STRING],
            AggregateFunction::RowNumber => vec![Kind::BigInt],
            AggregateFunction::FirstValue | AggregateFunction::LastValue => {
                vec![structure(&function.to_string(), mode.retracts, arg.kind.nullable())]
            }
            _ => vec![structure(&function.to_string(), mode.retracts, arg)],
        }
    }
}

/// A type that only this function has.
fn structure(function: &str, retracts: bool, data_type: DataType) -> Kind {
    Kind::Row(Arc::from([Field {
        name: format!("{function}{}", if retracts { " with retraction" } else { "" }),
        data_type,
    }]))
}

pub fn store(name: &'static str, calls: &[Accumulating], mode: Mode) -> Store {
    let mut fields = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for call in calls {
        for (position, kind) in call.fields(mode).into_iter().enumerate() {
            // In OVER, a sum is rewritten as a count and a sum, which other calls then share.
            let is_count = call.call.function == AggregateFunction::Count
                || mode.is_over
                    && position == 0
                    && call.fields(mode).len() == 2
                    && call.call.function != AggregateFunction::Listagg;
            // Outside OVER, Flink counts what is never NULL as it counts rows.
            let is_counted_apart = |arg: &&Slot| arg.data_type.nullable || call.call.distinct || mode.is_over;
            let counted = call.args.first().filter(is_counted_apart).map(|arg| arg.meaning);
            let meaning = match call.call.function {
                _ if is_count => Meaning::of((counted, call.call.distinct, call.filter)),
                AggregateFunction::Sum | AggregateFunction::Avg if mode.is_over => {
                    Meaning::of((call.args.first().map(|arg| arg.meaning), call.call.distinct, call.filter, "sum"))
                }
                _ => Meaning::of((call.meaning(), position)),
            };
            if !mode.is_over || seen.insert(meaning) {
                fields.push(Slot::new(call.label(), kind.nullable(), meaning));
            }
        }
    }
    let row_count = Meaning::of((None::<Meaning>, false, None::<Meaning>));
    if mode.counts_rows && fields.iter().all(|field| field.meaning != row_count) {
        fields.push(Slot::new(SlotName::Described("a count of rows".into()), Kind::BigInt.nullable(), row_count));
    }
    for arg in
        calls.iter().filter(|call| call.call.distinct).filter_map(|call| call.args.first()).unique_by(|arg| arg.meaning)
    {
        let kind =
            if arg.data_type.kind.family() == Family::String { Kind::STRING } else { arg.data_type.kind.clone() };
        fields.push(Slot::new(
            SlotName::Described("the values seen by DISTINCT".into()),
            structure("DISTINCT", mode.retracts, kind.nullable()).nullable(),
            arg.meaning,
        ));
    }
    Store::new(name, Content::Totals, fields)
}
