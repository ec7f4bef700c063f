//! Checks a call against its signature, and works out its type.

use std::sync::Arc;

use super::signatures::{self, Gives, Nulls, Signature, describe};
use super::{Analyser, json, time_units};
use crate::base::diagnostic::Rule;
use crate::base::text::{count, nearest};
use crate::sql::Finding;
use crate::sql::ast::Name;
use crate::sql::coercion::{MAX_PRECISION, MIN_QUOTIENT_SCALE, common};
use crate::sql::family::{Families, Family};
use crate::sql::scalar::Scalar;
use crate::sql::types::{DataType, Field, Kind};

/// The words among a call's arguments.
#[derive(Default)]
pub struct Clauses<'a> {
    pub keywords: Vec<&'a str>,
    pub returning: Option<&'a DataType>,
}

/// These take a bare NULL in any place.
const TAKE_NULL: [&str; 4] = ["NULLIF", "JSON_STRING", "TYPEOF", "SPLIT"];

/// The elements that ARRAY_SORT and its kin can put in order.
const ORDERED: Families = Families::SCALAR.difference(Families::BOOLEAN);

impl Analyser<'_> {
    pub(super) fn unknown_function(&mut self, name: &Name) {
        let known = || itertools::sorted(signatures::SCALAR.keys().chain(signatures::AGGREGATE.keys()).copied());
        let hint = signatures::counterpart(&name.text).map(|form| format!("in Flink, write {form}"));
        let hint = hint.or_else(|| nearest(&name.text, known()).map(|known| format!("did you mean {known}?")));
        self.report(
            Finding::new(Rule::UnknownFunction, name.span, format!("Flink has no function `{}`", name.text))
                .maybe_hint(hint),
        );
    }

    pub(super) fn call_type(
        &mut self,
        name: &Name,
        signature: &Signature,
        args: &[Scalar],
        clauses: &Clauses,
    ) -> DataType {
        match result_type(name, signature, args, clauses) {
            Ok(data_type) => data_type,
            Err(finding) => {
                self.report(finding);
                Kind::Unknown.nullable()
            }
        }
    }
}

fn result_type(name: &Name, signature: &Signature, args: &[Scalar], clauses: &Clauses) -> Result<DataType, Finding> {
    check_arguments(name, signature, args)?;
    time_units::check(name, clauses.keywords.first().copied(), args)?;
    json::check(name, args, clauses)?;
    let kind = result_kind(&name.text, &signature.gives, args, clauses)
        .map_err(|problem| Finding::new(Rule::FunctionArguments, name.span, format!("{} {problem}", name.text)))?;
    Ok(kind.nullable_if(match signature.nulls {
        Nulls::IfAnyArgument => args.iter().any(|arg| arg.data_type.nullable),
        Nulls::IfAllArguments => args.iter().all(|arg| arg.data_type.nullable),
        Nulls::Always => true,
        Nulls::Never => false,
    }))
}

fn check_arguments(name: &Name, signature: &Signature, args: &[Scalar]) -> Result<(), Finding> {
    let function = name.text.as_str();
    let wrong = |span, message: String| {
        Err(Finding::new(Rule::FunctionArguments, span, message)
            .hint(format!("it is called as {}", signature.usage(function))))
    };
    let has_one_of_two_delimiters = function == "STR_TO_MAP" && args.len() == 2;
    if !signature.takes_count(args.len()) || has_one_of_two_delimiters {
        return wrong(name.span, format!("{function} does not take {}", count(args.len(), "argument")));
    }
    if let ("TYPEOF", [_, flag]) = (function, args)
        && flag.columns().next().is_some()
    {
        return wrong(flag.span, "TYPEOF wants TRUE or FALSE here".to_owned());
    }
    for (position, arg) in args.iter().enumerate() {
        if *arg.kind() == Kind::Null && !takes_bare_null(function, signature.families(position), args) {
            return Err(super::operators::bare_null(arg.span));
        }
        if let Some(families) = signature.families(position)
            && !arg.kind().is_of(families)
        {
            let wanted = describe(families);
            let article = if wanted.starts_with(['a', 'i', 'I']) { "an" } else { "a" };
            return wrong(arg.span, format!("{function} wants {article} {wanted} here, and gets {}", arg.kind()));
        }
    }
    Ok(())
}

fn takes_bare_null(function: &str, wanted: Option<Families>, args: &[Scalar]) -> bool {
    let has_any = |test: fn(&Kind) -> bool| args.iter().map(Scalar::kind).any(test);
    match function {
        "COALESCE" | "IFNULL" => has_any(|kind| *kind != Kind::Null),
        "GREATEST" | "LEAST" => has_any(|kind| *kind != Kind::Null && kind.family() != Family::Number),
        "ARRAY_AGG" => false,
        _ if function.starts_with("ARRAY_") => wanted != Some(Families::ARRAY),
        _ => TAKE_NULL.contains(&function),
    }
}

/// The arguments fit the signature. The error goes after the function's name.
fn result_kind(function: &str, gives: &Gives, args: &[Scalar], clauses: &Clauses) -> Result<Kind, String> {
    let first = args.first().map_or(&Kind::Unknown, Scalar::kind);
    let second = args.get(1).map_or(&Kind::Unknown, Scalar::kind);
    let are_both_known = || first.is_known() && second.is_known();
    let unit = clauses.keywords.first().copied().map(time_units::plain);
    let returning = clauses.returning.map_or(&Kind::STRING, |returning| &returning.kind);
    Ok(match gives {
        Gives::Fixed(kind) => kind.clone(),
        Gives::First => first.clone(),
        Gives::FirstIfComparable if first.equates_with(second) => first.clone(),
        Gives::FirstIfComparable => return Err(format!("cannot compare {first} with {second}")),
        Gives::VaryingAsFirst => first.length().map_or(Kind::STRING, Kind::VarChar),
        Gives::VaryingAsLast => args.last().and_then(|text| text.kind().length()).map_or(Kind::STRING, Kind::VarChar),
        Gives::Common => common_kind(args)?,
        Gives::CommonIfFirstIsNullable => {
            let both = common_kind(args)?;
            if args[0].data_type.nullable { both } else { first.clone() }
        }
        Gives::CommonOfBranches => match common(&args[1].data_type, &args[2].data_type) {
            Some(both) => both.kind,
            None => return Err(format!("cannot choose between {second} and {}", args[2].kind())),
        },
        Gives::Returning => returning.clone(),
        Gives::ReturningScalar => match returning {
            Kind::Char(_) | Kind::VarChar(_) | Kind::Boolean | Kind::Int | Kind::Double => returning.clone(),
            other => return Err(format!("returns only STRING, BOOLEAN, INT or DOUBLE, not {other}")),
        },
        Gives::Floored if first.is_known() && first.is_of(Families::NUMBER | Families::INTERVAL) == unit.is_some() => {
            return Err(format!("takes a number alone, or a time with a unit as in {function}(time TO HOUR)"));
        }
        Gives::Floored => match first {
            Kind::Decimal(precision, _) => Kind::Decimal(*precision, 0),
            other => other.clone(),
        },
        Gives::Rounded => rounded(first, args.get(1)),
        Gives::Remainder if are_both_known() && (first.digits().is_none() || second.digits().is_none()) => {
            return Err("takes only exact numbers".to_owned());
        }
        Gives::Remainder if first.is_integer() && second.is_integer() => second.clone(),
        Gives::Remainder => Kind::Unknown,
        Gives::ShiftedTime => match (second, unit) {
            (Kind::Date, Some("HOUR" | "MINUTE" | "SECOND")) => Kind::Timestamp(6),
            (time, _) => time.clone(),
        },
        Gives::TimeDifference
            if are_both_known() && first.is_of(Families::TIMESTAMP_LTZ) != second.is_of(Families::TIMESTAMP_LTZ) =>
        {
            return Err(format!("cannot mix {first} and {second}; cast one to the other"));
        }
        Gives::TimeDifference if unit == Some("NANOSECOND") => Kind::BigInt,
        Gives::TimeDifference => Kind::Int,
        Gives::Sum => match first {
            Kind::Decimal(_, scale) => Kind::Decimal(MAX_PRECISION, *scale),
            other => other.clone(),
        },
        Gives::Average => match first {
            Kind::Decimal(_, scale) => Kind::Decimal(MAX_PRECISION, MIN_QUOTIENT_SCALE.max(*scale)),
            other => other.clone(),
        },
        Gives::ArrayOfFirst => Kind::Array(Arc::new(args[0].data_type.clone())),
        Gives::MultisetOfFirst => Kind::Multiset(Arc::new(args[0].data_type.clone())),
        Gives::Element => match first {
            Kind::Array(element) => element.kind.clone(),
            untyped => untyped.clone(),
        },
        Gives::ExtremeElement => require_elements(first, ORDERED)?.clone(),
        Gives::SortedArray => {
            require_elements(first, ORDERED)?;
            first.clone()
        }
        Gives::JoinedStrings => {
            require_elements(first, Families::STRING)?;
            Kind::STRING
        }
        Gives::Searched(kind) => {
            array_with_value(first, &args[1].data_type)?;
            kind.clone()
        }
        Gives::ArrayWithValue => array_with_value(first, &args[1].data_type)?,
        Gives::ArrayWithoutValue => {
            array_with_value(first, &args[1].data_type)?;
            first.clone()
        }
        Gives::MapKeys => match first {
            Kind::Map(key, _) => Kind::Array(Arc::clone(key)),
            untyped => untyped.clone(),
        },
        Gives::MapValues => match first {
            Kind::Map(_, value) => Kind::Array(Arc::clone(value)),
            untyped => untyped.clone(),
        },
        Gives::MapEntries => match first {
            Kind::Map(key, value) => map_entries(key, value),
            untyped => untyped.clone(),
        },
        Gives::MapOfArrays => match (first, second) {
            (Kind::Array(key), Kind::Array(value)) => Kind::Map(Arc::clone(key), Arc::clone(value)),
            _ => Kind::Unknown,
        },
    })
}

fn common_kind(args: &[Scalar]) -> Result<Kind, String> {
    let Some((first, others)) = args.split_first() else { return Ok(Kind::Unknown) };
    let mut so_far = first.data_type.clone();
    for next in others {
        so_far = match common(&so_far, &next.data_type) {
            Some(both) => both,
            None if so_far.kind.is_of(Families::DATE_OR_TIME) && next.kind().is_of(Families::DATE_OR_TIME) => {
                Kind::Unknown.nullable()
            }
            None => return Err(format!("cannot choose between {} and {}", so_far.kind, next.kind())),
        };
    }
    Ok(if so_far.kind == Kind::Null { Kind::Unknown } else { so_far.kind })
}

/// Only a DECIMAL that is rounded to a constant number of places changes its type.
fn rounded(number: &Kind, places: Option<&Scalar>) -> Kind {
    let places = places.map_or(Some(0.0), Scalar::as_number).map(|places| places.max(0.0) as u32);
    match (number, places) {
        (Kind::Decimal(precision, scale), Some(places)) if places < *scale => {
            let whole_digits = precision.saturating_sub(*scale) + 1;
            Kind::Decimal((whole_digits + places).min(MAX_PRECISION), places)
        }
        _ => number.clone(),
    }
}

/// The type of the elements, which must be of the `allowed` families.
fn require_elements(array: &Kind, allowed: Families) -> Result<&Kind, String> {
    match array {
        Kind::Array(element) if element.kind.is_of(allowed) => Ok(&element.kind),
        Kind::Array(element) => Err(format!("takes no array of {}", element.kind)),
        untyped => Ok(untyped),
    }
}

/// The type of an array that holds `value` too. Flink converts the value as for a sink, and never widens the array.
fn array_with_value(array: &Kind, value: &DataType) -> Result<Kind, String> {
    let Kind::Array(element) = array else { return Ok(array.clone()) };
    if !value.kind.fits(&element.kind) {
        return Err(format!("cannot use {} with an array of {}", value.kind, element.kind));
    }
    Ok(Kind::Array(Arc::new(element.kind.clone().nullable_if(element.nullable || value.nullable))))
}

fn map_entries(key: &DataType, value: &DataType) -> Kind {
    let fields = [
        Field { name: "key".to_owned(), data_type: key.clone() },
        Field { name: "value".to_owned(), data_type: value.clone() },
    ];
    Kind::Array(Arc::new(Kind::Row(fields.into()).nullable()))
}
