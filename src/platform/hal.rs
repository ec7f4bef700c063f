//! Reads the platform's replies in all the shapes that they come in.

use std::collections::HashSet;

use futures::future::try_join_all;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{Error, ErrorKind, Result, explanation, is_html};
use super::session::{Call, Session};

const PAGE_SIZE: &str = "200";
const MAX_PAGES: u64 = 5_000;
/// How often a list is read when rows moved between its pages meanwhile.
const MAX_PASSES: usize = 4;

impl Session {
    pub async fn get<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        decode(&call, self.json(&call).await?)
    }

    /// Every row of every page, each once.
    pub async fn list<T: DeserializeOwned>(&self, call: Call) -> Result<Vec<T>> {
        let page = async |number: u64| {
            self.json(&call.clone().query("page", &number.to_string()).query("size", PAGE_SIZE)).await
        };
        let (mut rows, mut seen) = (Vec::new(), HashSet::new());
        for _ in 0..MAX_PASSES {
            let first = page(0).await?;
            let total = |key: &str| first["page"][key].as_u64().unwrap_or_default();
            let (pages, expected) = (total("totalPages"), total("totalElements"));
            if pages > MAX_PAGES {
                return Err(garbled(&call, &format!("{pages} pages, which is past the limit of {MAX_PAGES}")));
            }
            let further = try_join_all((1..pages).map(async |number| rows_of(&call, page(number).await?))).await?;
            let fetched = std::iter::once(rows_of::<T>(&call, first)?).chain(further).flatten();
            rows.extend(fetched.filter(|(uid, _)| uid.is_none() || seen.insert(uid.clone())).map(|(_, row)| row));
            if pages <= 1 || rows.len() as u64 >= expected {
                break;
            }
        }
        Ok(rows)
    }

    async fn json(&self, call: &Call) -> Result<Value> {
        let reply = self.send(call).await?;
        let what = || if is_html(&reply) { explanation(&reply) } else { "something that is not JSON".to_owned() };
        serde_json::from_slice(&reply.body).map_err(|_| garbled(call, &what()))
    }
}

fn rows_of<T: DeserializeOwned>(call: &Call, mut page: Value) -> Result<Vec<(Option<String>, T)>> {
    let rows = match page.get_mut("_embedded").map(Value::take) {
        Some(Value::Object(embedded)) => embedded.into_values().find(Value::is_array).unwrap_or_default(),
        _ if page.is_array() => page,
        _ if page.as_object().is_some_and(|members| {
            members.keys().all(|key| matches!(key.as_str(), "page" | "_links" | "_embedded"))
        }) =>
        {
            Value::Null
        }
        _ if page["page"].is_object() => Value::Null,
        _ => return Err(garbled(call, "something that is not a list")),
    };
    let Value::Array(rows) = rows else { return Ok(Vec::new()) };
    let row = |row: Value| Ok((row["uid"].as_str().or(row["id"].as_str()).map(str::to_owned), decode(call, row)?));
    rows.into_iter().map(row).collect()
}

fn decode<T: DeserializeOwned>(call: &Call, mut value: Value) -> Result<T> {
    flatten(&mut value);
    serde_json::from_value(value).map_err(|error| garbled(call, &format!("JSON of an unexpected shape ({error})")))
}

/// Moves `_embedded` members up beside the others, calls every id `uid`, and drops nulls.
fn flatten(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(flatten),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            if let Some(Value::Object(embedded)) = members.remove("_embedded") {
                members.extend(embedded.into_iter().filter(|(_, member)| !member.is_null()));
            }
            if let Some(id) = members.get("id").cloned() {
                members.entry("uid").or_insert(id);
            }
            // Properties are the user's own keys.
            members.iter_mut().filter(|(key, _)| *key != "properties").for_each(|(_, member)| flatten(member));
        }
        _ => {}
    }
}

fn garbled(call: &Call, what: &str) -> Error {
    Error::new(ErrorKind::Garbled, format!("{} answered with {what}", call.label()))
}

/// Only the platform's own word that something is gone makes it absent.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::Gone => Ok(None),
        result => result.map(Some),
    }
}
