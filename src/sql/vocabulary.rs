//! The words that an editor can offer, from the same lists that scripts are checked against.

use itertools::Itertools;
use strum::VariantNames;

use super::analyse::signatures::{AGGREGATE, SCALAR};
use super::tables::formats::Format;
use super::tables::kafka::{Connector, SHARED, is_injected};
use super::tables::options::{self, Value};

/// Those whose grammar is their own, and so have no signature.
const WORDED_FUNCTIONS: [(&str, &str); 7] = [
    ("CAST", "CAST(value AS type)"),
    ("TRY_CAST", "TRY_CAST(value AS type)"),
    ("DESCRIPTOR", "DESCRIPTOR(time column)"),
    ("TUMBLE", "TUMBLE(TABLE t, DESCRIPTOR(time column), size)"),
    ("HOP", "HOP(TABLE t, DESCRIPTOR(time column), slide, size)"),
    ("CUMULATE", "CUMULATE(TABLE t, DESCRIPTOR(time column), step, size)"),
    ("SESSION", "SESSION(TABLE t PARTITION BY key, DESCRIPTOR(time column), gap)"),
];
const FORMAT_PREFIXES: [&str; 3] = ["key.", "value.", ""];

/// Each name with how it is called, sorted.
pub fn functions() -> Vec<(&'static str, String)> {
    let worded = WORDED_FUNCTIONS.iter().map(|(name, usage)| (*name, (*usage).to_owned()));
    let plain = SCALAR.iter().chain(&*AGGREGATE).map(|(name, signature)| (*name, signature.usage(name)));
    // The planner makes the `AGG_` ones for itself.
    worded.chain(plain).filter(|(name, _)| !name.starts_with("AGG_")).unique_by(|(name, _)| *name).sorted().collect()
}

/// Those that a table with the `written` options can still get.
pub fn option_keys(written: &[(String, String)]) -> Vec<String> {
    let option = |key: &str| written.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
    let connectors = match option("connector").and_then(|name| name.parse().ok()) {
        Some(connector) => vec![connector],
        None => vec![Connector::Kafka, Connector::UpsertKafka],
    };
    let of_connectors = SHARED.iter().chain(connectors.into_iter().flat_map(Connector::own_options));
    let mut keys = of_connectors.map(|(key, _)| (*key).to_owned()).collect_vec();
    for prefix in FORMAT_PREFIXES {
        if let Some(format) = option(&format!("{prefix}format")).map(Format::named) {
            keys.extend(format.option_names().map(|name| format!("{prefix}{format}.{name}")));
        }
    }
    keys.retain(|key| option(key).is_none() && !is_injected(key));
    keys
}

/// Empty where it takes any text.
pub fn option_values(key: &str) -> Vec<&'static str> {
    let unprefixed = FORMAT_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(key);
    let of_format = || {
        let (format, option) = unprefixed.split_once('.')?;
        Format::named(format).value_of_option(option)
    };
    let lists = [SHARED, Connector::Kafka.own_options(), Connector::UpsertKafka.own_options()];
    match (unprefixed, options::find(&lists, key).or_else(of_format)) {
        ("connector", _) => Connector::VARIANTS.to_vec(),
        ("format", _) => Format::KNOWN.into_iter().map(Format::name).collect(),
        (_, Some(Value::OneOf(choices) | Value::Exactly(choices))) => choices.to_vec(),
        (_, Some(Value::Flag)) => vec!["true", "false"],
        _ => Vec::new(),
    }
}
