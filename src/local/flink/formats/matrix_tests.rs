//! Measures `tests/corpus/avro-matrix.tsv` on Flink's real format. Its README has the commands.
//!
//! Every sample of a date, a time or an amount stands for the same one, so a value that comes out as another was misread.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{Reply, Request, Stage};
use crate::local::flink::Flink;
use crate::local::flink::install::{WhenMissing, locate};
use crate::local::flink::records::AvroSchema;
use crate::local::flink::records::schema::{Shape, Type};
use crate::local::flink::records::time::Unit;
use crate::local::flink::runner::Runner;
use crate::sql::types::{Field, Kind};
use crate::sql::{self, FormatName, Part, Role};
use crate::tests::avro_matrix::{Case, FILE, Outcome, SchemaOption, USES, read};

/// The sample of a number or a byte that has no logical type. The other side may take it for anything.
const PLAIN: i64 = 7;
const DAYS: i64 = 20_455;
const MILLIS_OF_DAY: i64 = 36_000_000;
const MILLIS: i64 = DAYS * 86_400_000 + MILLIS_OF_DAY;
/// How far the samples of a record that holds itself go.
const MAX_DEPTH: usize = 6;

#[tokio::test]
#[ignore = "needs Java and the jars of `flinkform test --install-flink`"]
async fn the_avro_matrix_is_as_recorded() {
    let installation = locate(WhenMissing::Report).await.unwrap();
    let flink = Flink { installation, deadline: Duration::from_secs(300) };
    let runner = flink.runner().unwrap();
    let (heading, mut cases) = read();
    let filter = std::env::var("FLINKFORM_LINES").unwrap_or_default();
    let mut chosen = cases.iter_mut().filter(|case| case.line().contains(&filter)).collect_vec();
    let measured = runner.finish(chosen.iter().map(|case| measure_case(&runner, case)).collect()).await.unwrap();

    let mut changed = Vec::new();
    for (case, outcomes) in chosen.iter_mut().zip(measured) {
        let outcomes = outcomes.unwrap();
        if case.outcomes != outcomes {
            changed.push(format!("now {outcomes:?}: {}", case.line()));
            case.outcomes = outcomes;
        }
    }
    if std::env::var_os("FLINKFORM_BLESS").is_some() {
        std::fs::write(FILE, format!("{heading}\n{}\n", cases.iter().map(Case::line).join("\n"))).unwrap();
    } else {
        assert!(changed.is_empty(), "{}", changed.join("\n"));
    }
}

async fn measure_case(runner: &Runner<'_>, case: &Case) -> anyhow::Result<[Outcome; 4]> {
    let mut outcomes = [Outcome::NotTried; 4];
    for (outcome, (role, option)) in outcomes.iter_mut().zip(USES) {
        let is_about_the_option = case.is_generated() || !case.own_schema.is_empty();
        if option == SchemaOption::With || !is_about_the_option {
            *outcome = measure(runner, case, role, option).await?;
        }
    }
    Ok(outcomes)
}

async fn measure(runner: &Runner<'_>, case: &Case, role: Role, option: SchemaOption) -> anyhow::Result<Outcome> {
    let job = case.with_script((role, option), |script, setting| {
        // A local job needs the columns of all its tables.
        let script = script.replace("INTO anything", "INTO t").replace("FROM anything", "FROM t");
        sql::local_job(&script, setting).unwrap()
    });
    let format = job.tables[0].formats.iter().find(|format| format.part == Part::Value).unwrap();
    let schema = &AvroSchema::parse(&case.topic_schema).map_err(anyhow::Error::msg)?;
    let (operation, samples) = match role {
        Role::Consume => ("read", avro_samples(schema, schema.root(), 0)),
        Role::Produce => ("write", row_samples(&format.columns, case.is_generated(), false)),
    };
    let request = Request {
        format: FormatName::AvroConfluent,
        options: &format.options,
        columns: format.column_list(),
        is_generated: case.is_generated(),
        topic: "t",
        topic_schema: Some(&case.topic_schema),
        has_own_subject: false,
        inputs: &samples.iter().map(Value::to_string).collect_vec(),
    };
    let reply: Reply = match runner.ask(operation, &request).await? {
        Ok(reply) => reply,
        // Flink follows a record that holds itself for ever.
        Err(failure) if failure.root_cause().contains("StackOverflowError") => return Ok(Outcome::Refused),
        Err(failure) => anyhow::bail!("{}: {}", case.line(), failure.root_cause()),
    };
    if let Some(refusal) = reply.refusal {
        println!("{role:?} {option:?} {} {}: {}", case.columns, case.topic_schema, refusal.failure.root_cause());
        return match refusal.stage {
            Stage::Setup => Ok(Outcome::Refused),
            Stage::Flink | Stage::Consumer => Ok(Outcome::Fails),
            Stage::Producer => anyhow::bail!("a sample does not fit {}", case.topic_schema),
        };
    }
    // The first sample has no null that its type can avoid.
    let output: Value = serde_json::from_str(reply.outputs[0].as_deref().unwrap())?;
    let is_right = match role {
        Role::Consume => {
            holds_no_value(&samples[0]) || is_right_in_flink(&Kind::Row(format.columns.as_slice().into()), &output)
        }
        Role::Produce => {
            is_right_in_avro(schema, schema.root(), &output) && names_in(&samples[0]).is_subset(&names_in(&output))
        }
    };
    Ok(if is_right { Outcome::Right } else { Outcome::Wrong })
}

/// A wider type gets a larger amount, which a narrower one cannot hold.
fn amount(precision: i64, scale: i64) -> f64 {
    match precision - scale {
        ..4 => 12.5,
        4..10 => 1234.5,
        10.. => 12_345_678.5,
    }
}

fn in_unit(millis: i64, unit: Unit) -> i64 {
    millis * unit.per_millisecond() as i64
}

/// Bytes as Avro's JSON encoding spells them, padded to `size`.
fn avro_bytes(number: i64, size: Option<usize>) -> Value {
    let bytes = i128::from(number).to_be_bytes();
    let shortest = (72 - number.leading_zeros() as usize) / 8;
    Value::String(bytes[bytes.len() - size.unwrap_or(shortest)..].iter().map(|byte| char::from(*byte)).collect())
}

/// A record of each field's first sample, and then one for each further sample of a field.
fn records(fields: Vec<(&String, Vec<Value>)>) -> Vec<Value> {
    let first: Map<String, Value> =
        fields.iter().map(|(name, samples)| ((*name).clone(), samples[0].clone())).collect();
    let mut records = vec![Value::Object(first.clone())];
    for (name, samples) in fields {
        for sample in &samples[1..] {
            let mut record = first.clone();
            record.insert(name.clone(), sample.clone());
            records.push(Value::Object(record));
        }
    }
    records
}

/// In Avro's JSON encoding, with every branch and every symbol.
fn avro_samples(schema: &AvroSchema, of: &Type, depth: usize) -> Vec<Value> {
    let inner = |of| avro_samples(schema, of, depth + 1);
    let sample = match &of.shape {
        Shape::Null => Value::Null,
        Shape::Boolean => json!(true),
        Shape::Int | Shape::Long | Shape::Float | Shape::Double => json!(PLAIN),
        Shape::String => json!("A"),
        Shape::Bytes => avro_bytes(PLAIN, None),
        Shape::Fixed(size) => avro_bytes(PLAIN, Some(*size)),
        Shape::Uuid => avro_bytes(PLAIN, Some(16)),
        Shape::Decimal(decimal) => {
            let amount = amount(decimal.precision as i64, decimal.scale.into());
            avro_bytes((amount * 10_f64.powi(decimal.scale.into())) as i64, decimal.size)
        }
        Shape::Date => json!(DAYS),
        Shape::Time(unit) => json!(in_unit(MILLIS_OF_DAY, *unit)),
        Shape::Timestamp(unit) => json!(in_unit(MILLIS, *unit)),
        Shape::Enum(symbols) => return symbols.iter().map(|symbol| json!(symbol)).collect(),
        Shape::Array(element) => return inner(element).into_iter().map(|sample| json!([sample])).collect(),
        Shape::Map(value) => return inner(value).into_iter().map(|sample| json!({"k": sample})).collect(),
        Shape::Record => {
            return records(schema.fields(of).iter().map(|field| (&field.name, inner(&field.of))).collect());
        }
        Shape::Union(branches) => {
            let mut samples = Vec::new();
            for branch in branches.iter().filter(|branch| !branch.is_null() && depth < MAX_DEPTH) {
                samples.extend(inner(branch).into_iter().map(|sample| json!({ &branch.name: sample })));
            }
            // A null in place of the whole record is sent as a tombstone.
            samples.extend((of.takes_null() && depth > 0).then_some(Value::Null));
            return samples;
        }
    };
    vec![sample]
}

/// In Flink's JSON format. A CREATE TABLE makes every field of a nullable ROW nullable.
fn row_samples(fields: &[Field], is_generated: bool, is_in_nullable_row: bool) -> Vec<Value> {
    let samples = |field: &Field| {
        let is_nullable = field.data_type.nullable || (is_in_nullable_row && !is_generated);
        column_samples(&field.data_type.kind, is_nullable, is_generated)
    };
    records(fields.iter().map(|field| (&field.name, samples(field))).collect())
}

fn column_samples(kind: &Kind, is_nullable: bool, is_generated: bool) -> Vec<Value> {
    let inner = |of: &sql::types::DataType| column_samples(&of.kind, of.nullable, is_generated).into_iter();
    let mut samples = match kind {
        Kind::Boolean => vec![json!(true)],
        Kind::Char(_) | Kind::VarChar(_) => vec![json!("A")],
        Kind::Binary(_) | Kind::VarBinary(_) => vec![json!("Bw==")],
        Kind::Decimal(precision, scale) => vec![json!(amount((*precision).into(), (*scale).into()))],
        Kind::Date => vec![json!("2026-01-02")],
        Kind::Time(_) => vec![json!("10:00:00")],
        Kind::Timestamp(_) => vec![json!("2026-01-02 10:00:00")],
        Kind::TimestampLtz(_) => vec![json!("2026-01-02 10:00:00Z")],
        Kind::Array(element) => inner(element).map(|sample| json!([sample])).collect(),
        Kind::Map(_, value) => inner(value).map(|sample| json!({"k": sample})).collect(),
        Kind::Multiset(_) => vec![json!({"k": PLAIN})],
        Kind::Row(fields) => row_samples(fields, is_generated, is_nullable),
        _ => vec![json!(PLAIN)],
    };
    samples.extend(is_nullable.then_some(Value::Null));
    samples
}

fn holds_no_value(record: &Value) -> bool {
    record.as_object().is_some_and(|fields| fields.values().all(Value::is_null))
}

fn is_right_in_flink(kind: &Kind, read: &Value) -> bool {
    let is_among = |texts: &[&str]| read.as_str().is_some_and(|text| texts.contains(&text));
    match kind {
        _ if read.is_null() => false,
        Kind::Char(_) | Kind::VarChar(_) => read.as_str().is_some_and(|text| text == "A" || text.ends_with('\u{7}')),
        Kind::Decimal(_, scale) => {
            let plain = PLAIN as f64 / 10_f64.powi(*scale as i32);
            read.as_f64().is_some_and(|number| [1234.5, 12.5, plain].contains(&number))
        }
        Kind::Date => is_among(&["2026-01-02", "1970-01-08"]),
        Kind::Time(_) => is_among(&["10:00:00", "00:00:00", "00:00:00.007"]),
        Kind::Timestamp(_) => is_among(&["2026-01-02 10:00:00", "1970-01-01 00:00:00.007"]),
        Kind::Array(element) => is_right_in_flink(&element.kind, &read[0]),
        Kind::Map(_, value) => is_right_in_flink(&value.kind, &read["k"]),
        Kind::Row(fields) => fields.iter().all(|field| is_right_in_flink(&field.data_type.kind, &read[&field.name])),
        _ => true,
    }
}

fn is_right_in_avro(schema: &AvroSchema, of: &Type, read: &Value) -> bool {
    let is_its_sample = || avro_samples(schema, of, 0).contains(read);
    match &of.shape {
        Shape::Date | Shape::Time(_) | Shape::Timestamp(_) => is_its_sample() || *read == json!(PLAIN),
        Shape::String => is_its_sample() || *read == avro_bytes(PLAIN, None),
        Shape::Decimal(decimal) => {
            let smaller = avro_bytes((12.5 * 10_f64.powi(decimal.scale.into())) as i64, decimal.size);
            is_its_sample() || *read == smaller || *read == avro_bytes(PLAIN, None)
        }
        Shape::Array(element) => is_right_in_avro(schema, element, &read[0]),
        Shape::Map(value) => is_right_in_avro(schema, value, &read["k"]),
        Shape::Record => schema.fields(of).iter().all(|field| is_right_in_avro(schema, &field.of, &read[&field.name])),
        Shape::Union(branches) => branches
            .iter()
            .all(|branch| read.get(&branch.name).is_none_or(|value| is_right_in_avro(schema, branch, value))),
        _ => true,
    }
}

/// Of the members at any depth.
fn names_in(json: &Value) -> HashSet<&String> {
    match json {
        Value::Array(elements) => elements.iter().flat_map(names_in).collect(),
        Value::Object(members) => members.keys().chain(members.values().flat_map(names_in)).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => HashSet::new(),
    }
}
