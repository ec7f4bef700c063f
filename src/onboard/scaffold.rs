//! The files of a new project, and of a new application.

use anyhow::bail;

use crate::local::flink::case;
use crate::project::manifest::{APP_FILE, APP_FORMAT, PROJECT_FILE, PROJECT_FORMAT};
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

pub fn application(root: &str, short_name: &str, owner: &str, environments: &[&str]) -> anyhow::Result<Files> {
    let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    // It becomes the display name too, whose limit is the lower.
    if !(3..=50).contains(&short_name.len()) || !short_name.chars().all(is_valid) || short_name.starts_with('_') {
        bail!("`{short_name}` cannot be a short name: use 3 to 50 lower-case letters, digits and `_`");
    }
    let folder = crate::project::tree::join(root, short_name)?;
    let environments: String = environments.iter().map(|name| format!("  {name}: {{}}\n")).collect();
    let fill = |template: &str| {
        let named = template
            .replace("SHORT_NAME", short_name)
            .replace("TOPIC", &short_name.replace('_', "-"))
            .replace("ENVIRONMENTS\n", &environments);
        named.replace("OWNER", &serde_json::Value::from(owner).to_string())
    };
    Ok(vec![
        (format!("{folder}/{APP_FILE}"), hinted(&folder, "app", &fill(include_str!("../../templates/app.yaml")))),
        (format!("{folder}/job.sql"), fill(include_str!("../../templates/job.sql"))),
        (format!("{folder}/job{TEST_SUFFIX}"), hinted(&folder, "test", include_str!("../../templates/job.test.yaml"))),
    ])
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
