//! What the JSON functions ask beyond their signatures.

use super::functions::Clauses;
use crate::base::diagnostic::Rule;
use crate::sql::Finding;
use crate::sql::ast::Name;
use crate::sql::family::Families;
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

pub fn check(name: &Name, args: &[Scalar], clauses: &Clauses) -> Result<(), Finding> {
    match name.text.as_str() {
        "JSON_OBJECT" | "JSON_OBJECTAGG" => args.chunks(2).try_for_each(|pair| check_pair(name, pair)),
        "JSON_ARRAY" | "JSON_ARRAYAGG" | "JSON_STRING" => args.iter().try_for_each(require_convertible),
        "JSON_VALUE" => match args.iter().skip(2).find(|default| default.columns().next().is_some()) {
            Some(default) => Err(Finding::new(Rule::FunctionArguments, default.span, "a DEFAULT must be a constant")
                .hint("put COALESCE around the call instead")),
            None => Ok(()),
        },
        "JSON_QUERY" => check_query(name, clauses),
        _ => Ok(()),
    }
}

fn check_pair(name: &Name, pair: &[Scalar]) -> Result<(), Finding> {
    match pair {
        [key, _] if !key.kind().is_of(Families::STRING) => {
            let message = format!("a key in JSON is a string, and this is {}", key.kind());
            Err(Finding::new(Rule::FunctionArguments, key.span, message).hint("write CAST(… AS STRING)"))
        }
        [_, value] => require_convertible(value),
        _ => {
            Err(Finding::new(Rule::FunctionArguments, name.span, format!("{} needs a value for every key", name.text))
                .hint("write 'key' VALUE value"))
        }
    }
}

fn require_convertible(value: &Scalar) -> Result<(), Finding> {
    let Some(part) = part_without_json_form(value.kind()) else { return Ok(()) };
    Err(Finding::new(Rule::FunctionArguments, value.span, format!("Flink cannot turn {part} into JSON"))
        .hint("cast dates, times and the keys of maps to STRING"))
}

fn part_without_json_form(kind: &Kind) -> Option<&Kind> {
    match kind {
        Kind::Date | Kind::Time(_) | Kind::DayInterval | Kind::MonthInterval => Some(kind),
        Kind::Map(key, _) | Kind::Multiset(key) if !key.kind.is_of(Families::STRING) => Some(kind),
        Kind::Array(inner) | Kind::Map(_, inner) => part_without_json_form(&inner.kind),
        Kind::Row(fields) => fields.iter().find_map(|field| part_without_json_form(&field.data_type.kind)),
        _ => None,
    }
}

fn check_query(name: &Name, clauses: &Clauses) -> Result<(), Finding> {
    let problem = match clauses.returning.map(|returning| &returning.kind) {
        Some(Kind::Array(_)) if clauses.keywords.contains(&"EMPTY OBJECT") => {
            "cannot give an EMPTY OBJECT as an ARRAY".to_owned()
        }
        Some(Kind::Array(element)) if element.kind.is_of(Families::STRING) => return Ok(()),
        Some(other) if !other.is_of(Families::STRING) => format!("returns only STRING or ARRAY<STRING>, not {other}"),
        _ => return Ok(()),
    };
    Err(Finding::new(Rule::FunctionArguments, name.span, format!("JSON_QUERY {problem}")))
}
