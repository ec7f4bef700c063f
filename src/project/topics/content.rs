//! What a declared topic's keys or values are: a type, and for some types a schema.

use std::sync::Arc;

use strum::VariantNames;

use super::manifest::{ContentManifest, ContentType};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::SourceFile;
use crate::base::text::suggest;
use crate::project::tree::{Tree, folder_of, join};
use crate::project::yaml::Document;
use crate::sql::{Part, evolution};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Content {
    pub content_type: ContentType,
    pub schema: Option<Arc<SourceFile>>,
}

/// One of a kind for a topic's keys, and one for its values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyAndValue<T> {
    pub key: T,
    pub value: T,
}

impl<T> KeyAndValue<T> {
    pub fn of(&self, part: Part) -> &T {
        match part {
            Part::Key => &self.key,
            Part::Value => &self.value,
        }
    }

    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> KeyAndValue<U> {
        KeyAndValue { key: convert(&self.key), value: convert(&self.value) }
    }

    pub fn of_mut(&mut self, part: Part) -> &mut T {
        match part {
            Part::Key => &mut self.key,
            Part::Value => &mut self.value,
        }
    }
}

impl Content {
    pub(super) const DEFAULT_KEY: Self = Self { content_type: ContentType::String, schema: None };

    pub(super) fn read(
        manifest: &ContentManifest,
        part: Part,
        document: &Document,
        tree: &dyn Tree,
    ) -> Result<Self, Diagnostic> {
        let key = &part.to_string();
        let (type_name, path) = match manifest {
            ContentManifest::TypeAlone(type_name) => (type_name, None),
            ContentManifest::InFull { r#type, schema } => (r#type, schema.as_ref()),
        };
        let Ok(content_type) = type_name.parse::<ContentType>() else {
            let unknown = Diagnostic::new(Rule::InvalidValue, format!("`{key}` cannot be `{type_name}`"));
            let hint = suggest(type_name, ContentType::VARIANTS.iter().copied());
            return Err(unknown.at(document.value(&[key])).maybe_hint(hint));
        };
        let path = match (content_type.schema_extension(), path) {
            (None, None) => return Ok(Self { content_type, schema: None }),
            (Some(_), Some(path)) => path,
            (Some(extension), None) => {
                let missing = Diagnostic::new(Rule::MissingKey, format!("`{content_type}` needs a schema"));
                let hint = format!("write `{key}: {{type: {content_type}, schema: FILE.{extension}}}`");
                return Err(missing.at(document.value(&[key])).hint(hint));
            }
            (None, Some(_)) => {
                let needless = Diagnostic::new(Rule::InvalidValue, format!("`{content_type}` has no schema"));
                return Err(needless.at(document.key(&[key, "schema"])).hint("remove `schema`, or change `type`"));
            }
        };
        let file = join(folder_of(&document.file.path), path).and_then(|path| tree.read(&path));
        let file = file.map_err(|error| error.diagnostic(path).at(document.value(&[key, "schema"])))?;
        if content_type == ContentType::Avro {
            check_avro(&file)?;
        }
        Ok(Self { content_type, schema: Some(file) })
    }

    pub fn schema_text(&self) -> Option<&str> {
        self.schema.as_deref().map(|file| file.text.as_str())
    }

    /// Of its schema. Empty for a type that has none.
    pub fn essence(&self) -> String {
        self.schema_text().map(|text| self.content_type.essence_of(text)).unwrap_or_default()
    }
}

impl ContentType {
    /// Equal for schemas that differ only in what the platform does not keep: layout, and the order of JSON's keys.
    pub fn essence_of(self, schema: &str) -> String {
        match serde_json::from_str::<serde_json::Value>(schema) {
            Ok(mut json) if self != Self::Protobuf => {
                json.sort_all_objects();
                json.to_string()
            }
            Ok(_) | Err(_) => crate::base::source::unix_lines(schema).trim().to_owned(),
        }
    }
}

fn check_avro(file: &Arc<SourceFile>) -> Result<(), Diagnostic> {
    let json = serde_json::from_str(&file.text).map_err(|error| {
        let malformed = Diagnostic::new(Rule::InvalidValue, format!("this Avro schema is not valid JSON: {error}"));
        malformed.at(file.at_line(error.line())).hint("correct the JSON")
    })?;
    // The first words a mistake better, and the second knows the whole of the specification.
    let of_specification = || apache_avro::Schema::parse_str(&file.text).err().map(|error| error.to_string());
    let Some(flaw) =
        evolution::flaw_of(&json).or_else(|| evolution::ignored_decimal(&json, "")).or_else(of_specification)
    else {
        return Ok(());
    };
    // JSON keeps no positions, so the line is that of the name which the message quotes.
    let culprit = flaw.split('`').nth(1).map(|name| format!("\"{name}\""));
    let line = culprit.and_then(|name| file.text.lines().position(|line| line.contains(&name))).unwrap_or(0);
    let invalid = Diagnostic::new(Rule::InvalidValue, format!("this is no valid Avro schema: {flaw}"));
    Err(invalid.at(file.at_line(line + 1)).hint("correct it; a schema must define every type that it names"))
}
