//! Reads the YAML files that users type, and validates them against their generated JSON Schemas.

mod conform;
mod document;
mod events;
mod fields;
mod locate;
mod tree;
mod violations;

use std::marker::PhantomData;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use self::conform::{Conformer, RepeatedKey};
pub use self::document::Document;
use self::events::Position;
pub use self::fields::{OneOrMany, Scalar};
use self::locate::Part;
use self::violations::MAX_REPORTED;
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::{SourceFile, Span};

/// The schema of `T`, and the reader that enforces it.
pub struct Format<T> {
    schema: Value,
    validator: jsonschema::Validator,
    parsed: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned> Format<T> {
    pub fn new() -> Self {
        Self::requiring(&[])
    }

    /// `keys` are required besides those that `T` always needs.
    pub fn requiring(keys: &[&str]) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let generator = settings.with_transform(RecursiveTransform(leave_out_null)).into_generator();
        let mut schema = generator.into_root_schema_for::<T>().to_value();
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.extend(keys.iter().map(|key| json!(key)));
        }
        let validator = jsonschema::validator_for(&schema).expect("schemars writes valid schemas");
        Self { schema, validator, parsed: PhantomData }
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// Adds every mistake to `diagnostics`, and returns what could be made of the rest.
    pub fn read(&self, document: &Document, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
        let mut mistakes = Vec::new();
        let parsed = self.check(document, &mut mistakes);
        match mistakes.first().and_then(|first| self.false_space_behind(first, &document.file)) {
            Some(cause) => diagnostics.push(cause),
            None => diagnostics.extend(mistakes),
        }
        parsed
    }

    /// Text pasted from a web page brings spaces that YAML takes for letters, and that no editor shows.
    fn false_space_behind(&self, mistake: &Diagnostic, file: &Arc<SourceFile>) -> Option<Diagnostic> {
        let is_false_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let near = mistake.location.as_ref()?.span.start;
        let (at, space) = file.text.match_indices(is_false_space).min_by_key(|(at, _)| at.abs_diff(near))?;
        let with_ordinary_spaces = SourceFile::new(&file.path, &file.text.replace(is_false_space, " "));
        let mut remaining = Vec::new();
        self.check(&Document::new(with_ordinary_spaces), &mut remaining);
        if !remaining.is_empty() {
            return None;
        }
        let message = format!("this is a non-breaking or other special space ({})", space.escape_unicode());
        let location = file.at(Span::new(at, at + space.len()));
        Some(Diagnostic::new(Rule::InvalidYaml, message).at(location).hint("type an ordinary space in its place"))
    }

    fn check(&self, document: &Document, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
        let tree = match tree::parse(&document.file.text) {
            Ok(tree) => tree,
            Err(error) => {
                diagnostics.push(malformed(document, &error));
                return None;
            }
        };
        let mut conformer = Conformer::default();
        let mut data = conformer.value(tree, &self.schema);
        diagnostics.extend(conformer.repeated.iter().take(MAX_REPORTED).map(|key| duplicate_key(document, key)));
        if !self.validator.is_valid(&data) {
            self.report_and_repair(&mut data, document, diagnostics);
        }
        let parsed = serde_json::from_value(data);
        if let Err(error) = &parsed
            && diagnostics.is_empty()
        {
            diagnostics.push(Diagnostic::new(Rule::InvalidValue, error.to_string()).at(document.key(&[])));
        }
        parsed.ok()
    }

    /// Takes each violation out of `data`, so that the rest of the file can still be checked.
    fn report_and_repair(&self, data: &mut Value, document: &Document, diagnostics: &mut Vec<Diagnostic>) {
        let as_typed = data.clone();
        for error in self.validator.iter_errors(&as_typed).take(MAX_REPORTED) {
            diagnostics.extend(violations::explain(&error, &self.schema, document));
            let path = violations::segments(&error);
            match error.kind() {
                ValidationErrorKind::Required { property: Value::String(key) } => {
                    let empty = if self.schema["properties"][key]["type"] == "object" { json!({}) } else { json!("") };
                    if let Some(object) = object_at(data, &path) {
                        object.insert(key.clone(), empty);
                    }
                }
                ValidationErrorKind::Type { .. } | ValidationErrorKind::Enum { .. } => {
                    if let Some((key, parents)) = path.split_last()
                        && let Some(object) = object_at(data, parents)
                    {
                        object.shift_remove(key);
                    }
                }
                _ => {}
            }
        }
    }

    /// For files that are of no use with a mistake in them.
    pub fn read_strictly(&self, document: &Document) -> Result<T, Vec<Diagnostic>> {
        let mut diagnostics = Vec::new();
        match self.read(document, &mut diagnostics) {
            Some(parsed) if diagnostics.is_empty() => Ok(parsed),
            _ => Err(diagnostics),
        }
    }
}

fn object_at<'a>(data: &'a mut Value, path: &[String]) -> Option<&'a mut Map<String, Value>> {
    let mut value = data;
    for segment in path {
        value = match value {
            Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?)?,
            other => other.get_mut(segment)?,
        };
    }
    value.as_object_mut()
}

fn duplicate_key(document: &Document, repeated: &RepeatedKey) -> Diagnostic {
    let path: Vec<&str> = repeated.path.iter().map(String::as_str).collect();
    Diagnostic::new(Rule::DuplicateKey, format!("`{}` appears twice", path.last().unwrap_or(&"")))
        .at(document.repeated_key(&path, repeated.earlier))
        .related(document.key(&path))
}

/// An optional field is left out, never null.
fn leave_out_null(schema: &mut schemars::Schema) {
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some(types) = schema.get_mut("type")
        && let Some([only]) = types.as_array().map(Vec::as_slice)
    {
        *types = only.clone();
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
}

fn malformed(document: &Document, error: &serde_yaml::Error) -> Diagnostic {
    let text = &document.file.text;
    let span = match error.location() {
        Some(at) => {
            let start = Position { line: at.line().saturating_sub(1), column: at.column().saturating_sub(1) };
            locate::span_at(text, start, Part::Value)
        }
        None => Span::default(),
    };
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let diagnostic = match cause.rsplit(": ").next() {
        Some(limit)
            if limit.contains(tree::PAST_LIMIT) || limit.contains("limit exceeded") || limit.contains("nesting") =>
        {
            Diagnostic::new(Rule::LimitExceeded, limit).hint("write the file with less nesting and fewer aliases")
        }
        _ if text[span.start..].starts_with('\t') => {
            Diagnostic::new(Rule::InvalidYaml, "YAML cannot be indented with tabs").hint("indent with spaces")
        }
        _ if text[span.start..].starts_with("```") => {
            Diagnostic::new(Rule::InvalidYaml, "this is a Markdown fence, not YAML").hint("remove the fence's lines")
        }
        _ => Diagnostic::new(Rule::InvalidYaml, format!("this is not valid YAML: {cause}")),
    };
    diagnostic.at(document.file.at(span))
}
