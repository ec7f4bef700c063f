//! A query on the tables of a script, as a job for a local Flink.

use std::collections::HashSet;

use itertools::Itertools;

use super::analyse::{Setting, analyse};
use super::family::Family;
use super::local::{LocalJob, LocalTable, local_insert, local_table, require_known_columns};
use super::local_formats::saved_topic;
use super::logical::Column;
use super::types::{Field, Kind};
use super::{Finding, Role, parse, quote_name, stack};
use crate::base::diagnostic::{Rule, Severity};
use crate::base::source::Span;

/// The table that takes the rows of the query.
pub const QUERY_RESULT: &str = "the query";

/// `sql` ends with an INSERT into [`QUERY_RESULT`]. Its other INSERTs are left out, whatever their state.
pub fn local_query(sql: &str, setting: Setting) -> Result<LocalJob, Finding> {
    stack::with_room_for(sql, || {
        let mut syntax = parse::parse(sql);
        let start = sql.rfind(&format!("INSERT INTO {}", quote_name(QUERY_RESULT))).unwrap_or(0);
        let is_error = |finding: &&Finding| finding.rule.severity() == Severity::Error;
        if let [_, second, ..] = syntax.statements[syntax.statements.partition_point(|span| span.start < start)..] {
            return Err(Finding::new(Rule::Syntax, second, "`--query` takes one SELECT").hint("remove this statement"));
        }
        syntax.inserts.retain(|insert| insert.table.name.span.start > start);
        if syntax.inserts.is_empty() {
            let no_query = Finding::new(Rule::Syntax, Span::new(sql.len(), sql.len()), "`--query` takes one SELECT");
            let mut causes = syntax.findings.iter().filter(|finding| finding.rule == Rule::Syntax);
            return Err(causes.rfind(|finding| finding.span.start >= start).cloned().unwrap_or(no_query));
        }
        // First for its mistakes, with a sink that raises none, and then for its types, with a sink that takes any.
        syntax.unreadable_tables.insert(QUERY_RESULT.to_owned());
        let mistakes = analyse(&syntax, setting).findings;
        if let Some(mistake) = mistakes.iter().filter(is_error).find(|finding| finding.span.start >= start) {
            return Err(mistake.clone());
        }
        syntax.unreadable_tables.remove(QUERY_RESULT);
        let mut analysis = analyse(&syntax, Setting { generate_tables: true, ..setting });
        analysis.used.retain(|(role, _), _| *role == Role::Consume);
        require_known_columns(&analysis, setting)?;
        let Some(insert) = analysis.inserts.first() else {
            let unchecked = Finding::new(Rule::Syntax, syntax.inserts[0].query_span, "the query cannot be followed");
            return Err(syntax.findings.iter().chain(&mistakes).find(is_error).cloned().unwrap_or(unchecked));
        };

        let sources = analysis.used.iter();
        let mut tables = sources
            .map(|((role, name), table)| local_table(sql, table, *role, name, saved_topic(table, setting)))
            .collect_vec();
        tables.push(result_table(&insert.query.columns(), syntax.inserts[0].query_span)?);
        let inserts = vec![local_insert(sql, &syntax.inserts[0], &syntax.statements, &HashSet::new())];
        Ok(LocalJob { tables, inserts })
    })
}

fn result_table(columns: &[Column], span: Span) -> Result<LocalTable, Finding> {
    let mut fields: Vec<Field> = Vec::new();
    for Column { name, data_type, .. } in columns {
        let kind = match &data_type.kind {
            // A sink takes only one time attribute, and another precision makes a plain timestamp of it.
            Kind::Timestamp(digits) => Kind::Timestamp(6.max(*digits)),
            Kind::TimestampLtz(digits) => Kind::TimestampLtz(6.max(*digits)),
            kind if kind.family() == Family::String => Kind::STRING,
            kind if kind.is_known() && !matches!(kind, Kind::Null | Kind::DayInterval | Kind::MonthInterval) => {
                kind.clone()
            }
            _ => {
                let message = format!("`{name}` has no type that can be shown");
                return Err(Finding::new(Rule::ColumnType, span, message).hint("write CAST(… AS STRING) around it"));
            }
        };
        let mut name = name.to_string();
        while fields.iter().any(|field| field.name == name) {
            name.push('_');
        }
        fields.push(Field { name, data_type: kind.nullable() });
    }
    let elements = fields.iter().map(|field| format!("{} {}", quote_name(&field.name), field.data_type));
    Ok(LocalTable {
        definition: format!("CREATE TEMPORARY TABLE {} ({})", quote_name(QUERY_RESULT), elements.format(", ")),
        name: QUERY_RESULT.to_owned(),
        role: Role::Produce,
        span,
        fields,
        key: Vec::new(),
        takes_updates: true,
        is_generated: false,
        topic: None,
        formats: Vec::new(),
        timestamp_columns: Vec::new(),
    })
}
