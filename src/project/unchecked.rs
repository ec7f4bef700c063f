//! Says once for each cause that some generated tables have unknown columns.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::text::quoted_list;
use crate::sql::UnknownColumns;

pub(super) fn by_cause<'a>(tables: impl IntoIterator<Item = (&'a String, &'a UnknownColumns)>) -> Vec<Diagnostic> {
    let mut tables_by_cause: BTreeMap<&UnknownColumns, BTreeSet<&String>> = BTreeMap::new();
    for (table, cause) in tables {
        tables_by_cause.entry(cause).or_default().insert(table);
    }
    tables_by_cause.into_iter().map(|(cause, tables)| unchecked_because(cause, &quoted_list(tables))).collect()
}

pub(super) fn unchecked_because(cause: &UnknownColumns, tables: &str) -> Diagnostic {
    let no_schema = format!("no schema is known for {tables}, so columns went unchecked");
    match cause {
        UnknownColumns::NoSchema => Diagnostic::new(Rule::UncheckedColumns, no_schema),
        UnknownColumns::TopicWithoutSchema => Diagnostic::new(Rule::UncheckedColumns, no_schema).hint(cause.remedy()),
        _ => Diagnostic::new(
            Rule::UncheckedColumns,
            format!("the columns of {tables} went unchecked: {}", cause.reason()),
        )
        .hint(cause.remedy()),
    }
}
