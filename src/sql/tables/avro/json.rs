//! Writes out a schema that was derived from columns.

use serde_json::{Value, json};

use super::schema::{Decimal, FieldDefault, Schema, Type, Unit};

/// Its record gets `full_name`, and each record in it is named after its field. `None` if a type has no spelling.
pub fn as_json(schema: &Schema, full_name: &str) -> Option<Value> {
    let (namespace, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
    let record = any_type(schema, &schema.root, name)?;
    Some(json!({ "type": "record", "name": name, "namespace": namespace, "fields": record["fields"] }))
}

fn any_type(schema: &Schema, of: &Type, name: &str) -> Option<Value> {
    let logical = |base: &str, logical: &str| json!({ "type": base, "logicalType": logical });
    Some(match of {
        Type::Null => json!("null"),
        Type::Boolean => json!("boolean"),
        Type::Int => json!("int"),
        Type::Long => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::String => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Date => logical("int", "date"),
        Type::Time(Unit::Millis) => logical("int", "time-millis"),
        Type::Timestamp(Unit::Millis) => logical("long", "timestamp-millis"),
        Type::Decimal(Decimal { precision, scale }) => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        Type::Array(element) => json!({ "type": "array", "items": any_type(schema, element, name)? }),
        Type::Map(value) => json!({ "type": "map", "values": any_type(schema, value, name)? }),
        Type::Union(branches) => branches.iter().map(|branch| any_type(schema, branch, name)).collect::<Option<_>>()?,
        Type::Record(id) => {
            let mut fields = Vec::new();
            for field in &schema.records[*id].fields {
                let of = any_type(schema, &field.of, &format!("{name}_{}", field.name))?;
                let mut json = json!({ "name": field.name, "type": of });
                if field.default == FieldDefault::Null {
                    json["default"] = Value::Null;
                }
                fields.push(json);
            }
            json!({ "type": "record", "name": name, "fields": fields })
        }
        Type::Time(_)
        | Type::Timestamp(_)
        | Type::LocalTimestamp(_)
        | Type::Fixed(_)
        | Type::Enum(_)
        | Type::Unknown => {
            return None;
        }
    })
}
