//! The types of literals, and whether Flink can read them.

use std::sync::LazyLock;

use regex::Regex;

use crate::sql::ast::{Interval, IntervalUnit, Literal};
use crate::sql::operation::Operation;
use crate::sql::scalar::Scalar;
use crate::sql::types::Kind;

static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(\d{1,4})-(\d{1,2})-(\d{1,2}))? ?(?:(\d{1,2}):(\d{1,2}):(\d{1,2})(?:\.(\d*))?)?$")
        .expect("the pattern is constant")
});

/// The error is a message and a hint.
pub fn kind(literal: &Literal) -> Result<Kind, (String, String)> {
    let unreadable = |text: &str, name: &str, example: &str| {
        (format!("'{text}' is no {name}"), format!("write it as in {name} '{example}'"))
    };
    Ok(match literal {
        Literal::Null => Kind::Null,
        Literal::Boolean(_) => Kind::Boolean,
        Literal::Number(digits) if is_out_of_range(digits) => {
            return Err((format!("{digits} is too long for a literal"), format!("write CAST('{digits}' AS type)")));
        }
        Literal::Number(digits) => number(digits),
        Literal::String(text) => Kind::Char(text.encode_utf16().count() as u32),
        Literal::Bytes(digits) if digits.len() % 2 == 1 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
            return Err((format!("'{digits}' are no bytes"), "write two hexadecimal digits for each".to_owned()));
        }
        Literal::Bytes(digits) => Kind::Binary(digits.len() as u32 / 2),
        Literal::Date(text) => moment(text)
            .filter(|found| found.has_date && !found.has_time)
            .map(|_| Kind::Date)
            .ok_or_else(|| unreadable(text, "DATE", "2024-01-31"))?,
        Literal::Time(text) => moment(text)
            .filter(|found| !found.has_date)
            .map(|found| Kind::Time(found.precision))
            .ok_or_else(|| unreadable(text, "TIME", "23:59:00"))?,
        Literal::Timestamp(text) => {
            let found = moment(text).filter(|found| found.has_date);
            Kind::Timestamp(found.ok_or_else(|| unreadable(text, "TIMESTAMP", "2024-01-31 23:59:00"))?.precision)
        }
        Literal::Interval(interval) => self::interval(interval)?,
    })
}

/// Without its point, an exact number must fit a BIGINT.
fn is_out_of_range(digits: &str) -> bool {
    if digits.contains(['e', 'E']) {
        digits.parse::<f64>().is_ok_and(f64::is_infinite)
    } else {
        digits.replace('.', "").parse::<i64>().is_err()
    }
}

fn number(digits: &str) -> Kind {
    match digits.trim_start_matches('-').split_once('.') {
        _ if digits.contains(['e', 'E']) => Kind::Double,
        None if digits.parse::<i32>().is_ok() => Kind::Int,
        None if digits.parse::<i64>().is_ok() => Kind::BigInt,
        Some((whole, fraction)) if !fraction.is_empty() && digits.len() < 38 => {
            Kind::Decimal((whole.trim_start_matches('0').len().max(1) + fraction.len()) as u32, fraction.len() as u32)
        }
        _ => Kind::Unknown,
    }
}

struct Moment {
    has_date: bool,
    has_time: bool,
    precision: u32,
}

fn moment(text: &str) -> Option<Moment> {
    let found = MOMENT.captures(text.trim()).filter(|found| !found[0].is_empty())?;
    let [year, month, day, hour, minute, second] =
        [1, 2, 3, 4, 5, 6].map(|group| found.get(group).and_then(|digits| digits.as_str().parse::<u32>().ok()));
    let is_leap = year.is_some_and(|year| year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    let days = match month {
        Some(2) => 28 + u32::from(is_leap),
        Some(4 | 6 | 9 | 11) => 30,
        _ => 31,
    };
    let limits =
        [(year, 1..=9999), (month, 1..=12), (day, 1..=days), (hour, 0..=23), (minute, 0..=59), (second, 0..=59)];
    let precision = found.get(7).map_or(0, |fraction| fraction.len().min(9) as u32);
    limits.iter().all(|(part, range)| part.is_none_or(|part| range.contains(&part))).then_some(Moment {
        has_date: year.is_some(),
        has_time: hour.is_some(),
        precision,
    })
}

/// A date, alone or with a time that has its seconds.
pub fn is_timestamp_text(text: &str) -> bool {
    moment(text).is_some_and(|found| found.has_date)
}

/// Whether a string could be compared with a date or a time. Flink's reading is lenient, so this is too.
pub fn may_be_temporal(text: &str) -> bool {
    text.trim().starts_with(|c: char| c.is_ascii_digit())
}

fn interval(Interval { value, unit, precision, to_unit }: &Interval) -> Result<Kind, (String, String)> {
    if matches!(unit, IntervalUnit::Week | IntervalUnit::Quarter) {
        return Err((format!("Flink 1.20 has no interval in {unit}S"), "count in DAY or MONTH".to_owned()));
    }
    let unsigned = value.trim().trim_start_matches(['-', '+']);
    let (leading, rest) = split_after_digits(unsigned);
    if leading.is_empty() || !are_further_fields_right(rest, *unit, to_unit.unwrap_or(*unit)) {
        return Err(match to_unit {
            None => (format!("'{value}' is no number of {unit}S"), format!("write it as in INTERVAL '5' {unit}")),
            Some(last) => (
                format!("'{value}' is no interval from {unit} to {last}"),
                "write it as in '1-11' YEAR TO MONTH, or '1 23:59:59' DAY TO SECOND".to_owned(),
            ),
        });
    }
    let digits = leading.trim_start_matches('0').len() as u64;
    if digits > precision.unwrap_or(2) {
        let message = format!("'{value}' has more than the {} digits that {unit} allows here", precision.unwrap_or(2));
        return Err((message, format!("write INTERVAL '{value}' {unit}({digits})")));
    }
    Ok(if unit.counts_months() { Kind::MonthInterval } else { Kind::DayInterval })
}

/// `rest` follows the number for `first`, and must have one for each smaller unit down to `last`.
fn are_further_fields_right(mut rest: &str, first: IntervalUnit, last: IntervalUnit) -> bool {
    const MAX_FRACTION_DIGITS: usize = 9;
    let mut unit = first;
    while unit != last {
        let (separator, next, highest) = match unit {
            IntervalUnit::Year => ('-', IntervalUnit::Month, 11),
            IntervalUnit::Day => (' ', IntervalUnit::Hour, 23),
            IntervalUnit::Hour => (':', IntervalUnit::Minute, 59),
            IntervalUnit::Minute => (':', IntervalUnit::Second, 59),
            _ => return false,
        };
        let Some((digits, after)) = rest.strip_prefix(separator).map(split_after_digits) else { return false };
        if !digits.parse::<u32>().is_ok_and(|number| number <= highest) {
            return false;
        }
        (unit, rest) = (next, after);
    }
    match rest.strip_prefix('.').map(split_after_digits) {
        Some((fraction, "")) => last == IntervalUnit::Second && (1..=MAX_FRACTION_DIGITS).contains(&fraction.len()),
        _ => rest.is_empty(),
    }
}

fn split_after_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()))
}

/// Flink has no type for such an interval. It takes one only as the size of a window.
pub fn is_too_wide_to_compute_with(value: &Scalar) -> bool {
    matches!(value.as_literal(), Some(Literal::Interval(Interval { unit, precision: Some(4..), .. })) if !unit.counts_months())
}

/// The length of a constant interval of days or less.
pub fn milliseconds(value: &Scalar) -> Option<i64> {
    const UNITS: [IntervalUnit; 4] =
        [IntervalUnit::Day, IntervalUnit::Hour, IntervalUnit::Minute, IntervalUnit::Second];
    if !matches!(value.kind(), Kind::DayInterval | Kind::Unknown) {
        return None;
    }
    match (value.as_literal(), value.as_operation()) {
        (Some(Literal::Interval(Interval { value, unit, .. })), _) => {
            let units = &UNITS[UNITS.iter().position(|listed| listed == unit)?..];
            let parts = value.trim().trim_start_matches(['-', '+']).split([' ', ':']).zip(units);
            let length =
                parts.map(|(part, unit)| Some(part.parse::<f64>().ok()? * unit.milliseconds())).sum::<Option<f64>>()?;
            Some((if value.trim().starts_with('-') { -length } else { length }).round() as i64)
        }
        (_, Some((Operation::Interval | Operation::Multiply, [a, b]))) => {
            let (times, length) = match a.as_number() {
                Some(times) => (times, b),
                None => (b.as_number()?, a),
            };
            Some((times * milliseconds(length)? as f64) as i64)
        }
        (_, Some((Operation::Negate, [length]))) => milliseconds(length).map(i64::saturating_neg),
        _ => None,
    }
}
