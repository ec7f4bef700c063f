//! Reads a schema as Java's Avro does, and goes on past a mistake.
//!
//! The `apache-avro` crate refuses schemas that registries hold, such as one with a wrong default, and their topics'
//! columns would go unchecked.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::schema::{Decimal, Enum, Field, FieldDefault, Fixed, Record, Schema, Type, TypeName, Unit, is_name};

pub struct Parsed {
    pub schema: Schema,
    /// The first one, or the first that is not about a default.
    pub flaw: Option<Flaw>,
}

/// Why Flink refuses a text as its `schema` option.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the type `{0}` is not defined")]
    UndefinedType(String),
    #[error("the type `{0}` is defined twice")]
    DefinedTwice(String),
    #[error("`{0}` is no name in Avro")]
    IllegalName(String),
    #[error("a type or a field has no proper `{0}`")]
    Lacks(&'static str),
    #[error("the record `{0}` has two fields of one name")]
    FieldTwice(String),
    #[error("the default of `{0}` is not of its type, or of its union's first")]
    WrongDefault(String),
}

/// The recursion is as deep as the JSON, which serde_json limits.
pub fn parse(json: &Value) -> Parsed {
    let mut parser = Parser::default();
    let root = parser.any_type(json, "");
    Parsed { schema: Schema { root, records: parser.records }, flaw: parser.flaw }
}

#[derive(Default)]
struct Parser {
    /// By full name.
    named: HashMap<String, Type>,
    records: Vec<Record>,
    flaw: Option<Flaw>,
}

impl Parser {
    fn note(&mut self, flaw: Flaw) {
        match (&self.flaw, &flaw) {
            (Some(_), Flaw::WrongDefault(_)) => {}
            (None | Some(Flaw::WrongDefault(_)), _) => self.flaw = Some(flaw),
            (Some(_), _) => {}
        }
    }

    fn lacks(&mut self, key: &'static str) -> Type {
        self.note(Flaw::Lacks(key));
        Type::Unknown
    }

    fn any_type(&mut self, json: &Value, namespace: &str) -> Type {
        match json {
            Value::String(name) => self.by_name(name, namespace),
            Value::Array(branches) => {
                Type::Union(branches.iter().map(|branch| self.any_type(branch, namespace)).collect())
            }
            Value::Object(_) => self.definition(json, namespace),
            Value::Null | Value::Bool(_) | Value::Number(_) => self.lacks("type"),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> Type {
        match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int,
            "long" => Type::Long,
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => Type::Bytes,
            _ => {
                // Java also looks among the names that have no namespace.
                if let Some(named) = self.named.get(&full_name(name, namespace)).or(self.named.get(name)) {
                    return named.clone();
                }
                self.note(Flaw::UndefinedType(name.to_owned()));
                Type::Unknown
            }
        }
    }

    fn definition(&mut self, json: &Value, namespace: &str) -> Type {
        let Some(type_name) = json["type"].as_str() else {
            self.note(Flaw::Lacks("type"));
            return self.any_type(&json["type"], namespace);
        };
        match (type_name, json["logicalType"].as_str().unwrap_or_default()) {
            ("record" | "error", _) => self.record(json, namespace),
            ("enum", _) => self.symbols(json, namespace),
            ("fixed", _) => self.fixed(json, namespace),
            ("array", _) if json["items"].is_null() => self.lacks("items"),
            ("array", _) => Type::Array(Arc::new(self.any_type(&json["items"], namespace))),
            ("map", _) if json["values"].is_null() => self.lacks("values"),
            ("map", _) => Type::Map(Arc::new(self.any_type(&json["values"], namespace))),
            ("bytes", _) => decimal(json).map_or(Type::Bytes, Type::Decimal),
            ("int", "date") => Type::Date,
            ("int", "time-millis") => Type::Time(Unit::Millis),
            ("long", "time-micros") => Type::Time(Unit::Micros),
            ("long", "timestamp-millis") => Type::Timestamp(Unit::Millis),
            ("long", "timestamp-micros") => Type::Timestamp(Unit::Micros),
            ("long", "timestamp-nanos") => Type::Timestamp(Unit::Nanos),
            ("long", "local-timestamp-millis") => Type::LocalTimestamp(Unit::Millis),
            ("long", "local-timestamp-micros") => Type::LocalTimestamp(Unit::Micros),
            ("long", "local-timestamp-nanos") => Type::LocalTimestamp(Unit::Nanos),
            (name, _) => self.by_name(name, namespace),
        }
    }

    fn record(&mut self, json: &Value, namespace: &str) -> Type {
        let Some(declared) = json["fields"].as_array() else { return self.lacks("fields") };
        let name = self.type_name(json, namespace);
        // It is known before its fields are, since they may refer to it.
        let id = self.records.len();
        self.records.push(Record::new(name.clone(), Vec::new()));
        self.define(&name, Type::Record(id));

        let fields = declared.iter().map(|field| self.field(field, namespace_of(&name.full))).collect();
        let record = Record::new(name, fields);
        if record.has_a_field_twice() {
            self.note(Flaw::FieldTwice(record.name.full.clone()));
        }
        self.records[id] = record;
        Type::Record(id)
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Field {
        let name = json["name"].as_str().unwrap_or_default().to_owned();
        self.check_name(&name);
        let of = self.any_type(&json["type"], namespace);
        let default = match json.get("default") {
            None => FieldDefault::Absent,
            Some(Value::Null) => FieldDefault::Null,
            Some(_) => FieldDefault::Value,
        };
        if json.get("default").is_some_and(|value| !can_be_default(value, &of)) {
            self.note(Flaw::WrongDefault(name.clone()));
        }
        let doc = json["doc"].as_str().map(str::to_owned);
        Field { name, aliases: strings(&json["aliases"]).map(str::to_owned).collect(), of, default, doc }
    }

    fn symbols(&mut self, json: &Value, namespace: &str) -> Type {
        if !json["symbols"].is_array() {
            return self.lacks("symbols");
        }
        let name = self.type_name(json, namespace);
        let symbols: IndexSet<String> = strings(&json["symbols"]).map(str::to_owned).collect();
        for symbol in &symbols {
            self.check_name(symbol);
        }
        let default = json["default"].as_str().map(str::to_owned);
        self.define(&name.clone(), Type::Enum(Arc::new(Enum { name, symbols, default })))
    }

    fn fixed(&mut self, json: &Value, namespace: &str) -> Type {
        let Some(size) = number(&json["size"]) else { return self.lacks("size") };
        let name = self.type_name(json, namespace);
        self.define(&name.clone(), Type::Fixed(Arc::new(Fixed { name, size, decimal: decimal(json) })))
    }

    fn type_name(&mut self, json: &Value, enclosing: &str) -> TypeName {
        let full =
            full_name(json["name"].as_str().unwrap_or_default(), json["namespace"].as_str().unwrap_or(enclosing));
        let aliases = strings(&json["aliases"]).map(|alias| full_name(alias, namespace_of(&full))).collect();
        let name = TypeName { full, aliases };
        self.check_name(name.simple());
        name
    }

    fn check_name(&mut self, name: &str) {
        if name.is_empty() {
            self.note(Flaw::Lacks("name"));
        } else if !is_name(name) {
            self.note(Flaw::IllegalName(name.to_owned()));
        }
    }

    fn define(&mut self, name: &TypeName, defined: Type) -> Type {
        if self.named.insert(name.full.clone(), defined.clone()).is_some() {
            self.note(Flaw::DefinedTwice(name.full.clone()));
        }
        defined
    }
}

/// Every name in a namespace repeats it, so a longer one is cut short.
const MAX_NAMESPACE_CHARACTERS: usize = 300;

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{}.{name}", crate::base::text::shorten(namespace, MAX_NAMESPACE_CHARACTERS))
    }
}

fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn number(json: &Value) -> Option<u32> {
    u32::try_from(json.as_u64()?).ok()
}

/// Avro ignores a logical type that is not valid.
fn decimal(json: &Value) -> Option<Decimal> {
    let (precision, scale) = (number(&json["precision"])?, number(&json["scale"]).unwrap_or(0));
    let is_valid = json["logicalType"] == "decimal" && precision > 0 && scale <= precision;
    if is_valid { Some(Decimal { precision, scale }) } else { None }
}

/// It does not look into an array or an object.
fn can_be_default(value: &Value, of: &Type) -> bool {
    match of {
        Type::Union(branches) => branches.first().is_some_and(|first| can_be_default(value, first)),
        Type::Null => value.is_null(),
        Type::Boolean => value.is_boolean(),
        Type::Int | Type::Long | Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::LocalTimestamp(_) => {
            value.is_i64()
        }
        // Java reads a text such as "NaN" as a number here.
        Type::Float | Type::Double => value.is_number() || value.is_string(),
        Type::String | Type::Bytes | Type::Decimal(_) | Type::Fixed(_) | Type::Enum(_) => value.is_string(),
        Type::Array(_) => value.is_array(),
        Type::Map(_) | Type::Record(_) => value.is_object(),
        Type::Unknown => true,
    }
}
