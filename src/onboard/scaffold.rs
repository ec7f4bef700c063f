//! The files of a new project, and of a new application.

use anyhow::bail;

use crate::local::flink::case;
use crate::project::manifest::{APP_FILE, APP_FORMAT, Defaults, PROJECT_FILE, PROJECT_FORMAT};
use crate::project::topics::manifest::TOPIC_FORMAT;
use crate::project::{TEST_SUFFIX, Tree};

const SCHEMAS: &str = ".schemas";

pub type Files = Vec<(String, String)>;

pub fn project(name: &str) -> Files {
    let manifest = hinted("", "flinkform", &include_str!("../../templates/flinkform.yaml").replace("PROJECT", name));
    std::iter::once((PROJECT_FILE.to_owned(), manifest)).chain(schemas()).collect()
}

/// For editors, which cannot ask flinkform.
fn schemas() -> Files {
    let all = [
        ("flinkform", PROJECT_FORMAT.schema()),
        ("app", APP_FORMAT.schema()),
        ("test", case::FORMAT.schema()),
        ("topic", TOPIC_FORMAT.schema()),
    ];
    all.map(|(name, schema)| (format!("{SCHEMAS}/{name}.schema.json"), format!("{schema:#}\n"))).into()
}

/// Those that the project lacks.
pub fn missing_schemas(tree: &dyn Tree) -> Files {
    schemas().into_iter().filter(|(path, _)| tree.bytes(path).is_err()).collect()
}

/// `yaml` with the line that points an editor to its schema.
pub fn hinted(folder: &str, schema: &str, yaml: &str) -> String {
    let up = "../".repeat(folder.split('/').filter(|part| !part.is_empty()).count());
    format!("# yaml-language-server: $schema={up}{SCHEMAS}/{schema}.schema.json\n{yaml}")
}

#[derive(Clone, Copy)]
pub struct NewApp<'a> {
    /// The folder that holds the applications.
    pub root: &'a str,
    pub short_name: &'a str,
    /// What comes before the short name in its id.
    pub namespace: &'a str,
    pub owner: &'a str,
    pub defaults: &'a Defaults,
    pub environments: &'a [&'a str],
}

impl NewApp<'_> {
    pub fn id(&self) -> String {
        format!("{}.{}", self.namespace, self.short_name)
    }

    pub fn folder(&self) -> anyhow::Result<String> {
        let short_name = self.short_name;
        let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        // It becomes the display name too, whose limit is the lower.
        if !(3..=50).contains(&short_name.len()) || !short_name.chars().all(is_valid) || short_name.starts_with('_') {
            bail!("`{short_name}` cannot be a short name: use 3 to 50 lower-case letters, digits and `_`");
        }
        Ok(crate::project::tree::join(self.root, short_name)?)
    }

    /// Its path and text. `more_keys` are whole lines.
    pub fn manifest(&self, more_keys: &str) -> anyhow::Result<(String, String)> {
        let (folder, short_name) = (self.folder()?, self.short_name);
        let mut text = format!("id: {}\nname: \"{short_name}\"\n", self.id());
        text += &format!("shortName: \"{short_name}\" # the application's identity; it cannot change later\n");
        if self.defaults.owner.as_deref() != Some(self.owner) {
            text += &format!("owner: {} # a group on the platform\n", serde_json::Value::from(self.owner));
        }
        text += "sql: job.sql\n";
        if self.defaults.size.is_none() {
            text += "size: S\n";
        }
        text += &format!("{more_keys}environments:\n");
        text.extend(self.environments.iter().map(|name| format!("  {name}: {{}}\n")));
        Ok((format!("{folder}/{APP_FILE}"), hinted(&folder, "app", &text)))
    }

    /// A filter on topics of JSON, which needs no schema.
    pub fn example(&self) -> anyhow::Result<Files> {
        let folder = self.folder()?;
        let script = include_str!("../../templates/job.sql").replace("TOPIC", &self.short_name.replace('_', "-"));
        Ok(vec![
            self.manifest("vars: {min_amount: 100}\n")?,
            (format!("{folder}/job.sql"), script),
            (
                format!("{folder}/job{TEST_SUFFIX}"),
                hinted(&folder, "test", include_str!("../../templates/job.test.yaml")),
            ),
        ])
    }
}

/// A project's name, made from its folder's.
pub fn name_of(folder: &std::path::Path) -> String {
    let folder = std::path::absolute(folder).ok().and_then(|path| path.canonicalize().ok().or(Some(path)));
    name_from(&folder.as_ref().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy())
}

/// The words of `name`, as a project's name.
pub fn name_from(name: &str) -> String {
    let name = itertools::join(
        name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()),
        "-",
    );
    match name.trim_start_matches(['_', '-']) {
        "" => "flink".to_owned(),
        name => name.chars().take(100).collect(),
    }
}
