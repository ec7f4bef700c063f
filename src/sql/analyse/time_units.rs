//! The units of time that each function takes, and for which types.

use crate::base::diagnostic::Rule;
use crate::sql::Finding;
use crate::sql::ast::Name;
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

/// Every function takes these.
const COMMON: [&str; 8] = ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"];
const ABOVE_A_YEAR: [&str; 4] = ["MILLENNIUM", "CENTURY", "DECADE", "ISOYEAR"];
const BELOW_A_MILLISECOND: [&str; 3] = ["MICROSECOND", "NANOSECOND", "FRAC_SECOND"];
/// Numbers that a date has, and that are no lengths of time.
const COUNTS: [&str; 4] = ["DOW", "DOY", "ISODOW", "EPOCH"];
const OF_A_CLOCK: [&str; 4] = ["HOUR", "MINUTE", "SECOND", "MILLISECOND"];

/// JDBC writes `SQL_TSI_DAY` for `DAY`.
pub fn plain(unit: &str) -> &str {
    unit.trim_start_matches("SQL_TSI_")
}

/// `written` is the first word among the arguments, which fit the function's signature.
pub fn check(name: &Name, written: Option<&str>, args: &[Scalar]) -> Result<(), Finding> {
    let function = name.text.as_str();
    let refuse = |message: String| Err(Finding::new(Rule::FunctionArguments, name.span, message));
    let unit = match (function, written) {
        ("YEAR" | "QUARTER" | "MONTH" | "WEEK" | "HOUR" | "MINUTE" | "SECOND", _) => function,
        ("DAYOFMONTH", _) => "DAY",
        ("DAYOFWEEK", _) => "DOW",
        ("DAYOFYEAR", _) => "DOY",
        ("EXTRACT" | "TIMESTAMPADD" | "TIMESTAMPDIFF" | "FLOOR" | "CEIL" | "CEILING", Some(word)) => plain(word),
        _ => return Ok(()),
    };
    if !takes_unit(function, unit) {
        let hint = match (function, unit) {
            ("TIMESTAMPADD", "MILLISECOND") => "add a multiple of INTERVAL '0.001' SECOND",
            ("EXTRACT", "DAYOFWEEK" | "DAYOFYEAR") => "write DOW for the day of the week, or DOY for that of the year",
            _ => "use a unit such as DAY, HOUR or SECOND, in the singular",
        };
        return refuse(format!("`{unit}` is no unit of time for {function}")).map_err(|finding| finding.hint(hint));
    }
    match args.iter().map(Scalar::kind).find(|kind| !applies_to(function, unit, kind)) {
        Some(kind) => refuse(format!("{function} cannot apply {unit} to {kind}"))
            .map_err(|finding| finding.hint("CAST it to a TIMESTAMP")),
        None => Ok(()),
    }
}

fn takes_unit(function: &str, unit: &str) -> bool {
    let further = match function {
        "TIMESTAMPADD" => false,
        "TIMESTAMPDIFF" => BELOW_A_MILLISECOND.contains(&unit),
        "FLOOR" | "CEIL" | "CEILING" => unit == "MILLISECOND" || ABOVE_A_YEAR.contains(&unit) || COUNTS.contains(&unit),
        _ => unit == "MILLISECOND" || [&ABOVE_A_YEAR[..], &COUNTS, &BELOW_A_MILLISECOND].concat().contains(&unit),
    };
    COMMON.contains(&unit) || further
}

fn applies_to(function: &str, unit: &str, kind: &Kind) -> bool {
    match (function, kind) {
        ("TIMESTAMPADD", _) => true,
        ("TIMESTAMPDIFF", Kind::Time(_)) => matches!(unit, "YEAR" | "QUARTER" | "MONTH"),
        ("TIMESTAMPDIFF", _) => true,
        ("FLOOR" | "CEIL" | "CEILING", Kind::Date | Kind::Unknown) => true,
        ("FLOOR" | "CEIL" | "CEILING", _) => !COUNTS.contains(&unit),
        // The rest extract a field.
        (_, Kind::Date) => !BELOW_A_MILLISECOND.contains(&unit),
        (_, Kind::Time(_)) => OF_A_CLOCK.contains(&unit),
        (_, Kind::DayInterval) => unit == "DAY" || OF_A_CLOCK.contains(&unit),
        (_, Kind::MonthInterval) => matches!(unit, "MILLENNIUM" | "CENTURY" | "YEAR" | "QUARTER" | "MONTH"),
        _ => true,
    }
}
