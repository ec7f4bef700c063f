//! Keeps the generated parts of the manual, and the schemas, true.
//!
//! `FLINKFORM_BLESS=1 cargo test manual` writes them anew.

pub mod pairs;
mod rules;

use std::path::Path;

use clap::CommandFactory;
use itertools::Itertools;

use crate::project::manifest::{ADOPTED_FORMAT, APP_FORMAT, PROJECT_FORMAT};

/// For a page that is written by hand, apart from the table that starts with `header`.
pub fn assert_table_is_current(path: &str, header: &str, rows: &str) {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    let page = crate::base::source::unix_lines(&page);
    let (before, rest) = page.split_once(header).expect("the page has the table");
    let (_, after) = rest.split_once("\n\n").unwrap();
    assert_current(path, &format!("{before}{header}{rows}\n\n{after}"));
}

fn assert_current(path: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("FLINKFORM_BLESS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let stored = crate::base::source::unix_lines(&std::fs::read_to_string(&path).unwrap_or_default());
    assert!(stored == expected, "{} is stale; run `FLINKFORM_BLESS=1 cargo test manual`", path.display());
}

#[test]
fn schemas_are_current() {
    for (name, schema) in [
        ("flinkform", PROJECT_FORMAT.schema()),
        ("app", APP_FORMAT.schema()),
        ("adopted", ADOPTED_FORMAT.schema()),
        ("sandbox", crate::local::sandbox::config::FORMAT.schema()),
        ("topics", crate::project::pulled::FORMAT.schema()),
        ("topic", crate::project::topics::manifest::TOPIC_FORMAT.schema()),
        ("test", crate::local::flink::case::FORMAT.schema()),
    ] {
        assert_current(&format!("schemas/{name}.schema.json"), &format!("{schema:#}\n"));
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut root = crate::cli::Cli::command().disable_help_subcommand(true).term_width(110);
    let help =
        |command: &mut clap::Command| command.render_long_help().to_string().lines().map(str::trim_end).join("\n");
    let sections = root.get_subcommands().map(|command| {
        let mut alone = command
            .clone()
            .bin_name(format!("flinkform {}", command.get_name()))
            .disable_help_flag(true)
            .disable_help_subcommand(true)
            .term_width(110);
        format!(
            "\n## {}\n\n```text\n{}\n```\n",
            command.get_name(),
            alone.render_help().to_string().lines().map(str::trim_end).join("\n")
        )
    });
    let sections: String = sections.collect();
    assert_current(
        "docs/commands.md",
        &format!("# Commands\n\nGenerated from `--help`.\n\n```text\n{}\n```\n{sections}", help(&mut root)),
    );
}

/// Every `flinkform …` line in a shell block or in `--help` is a valid command line.
#[test]
fn the_commands_in_the_manual_parse() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let text = pages.map(|page| std::fs::read_to_string(page).unwrap()).join("\n");
    let in_blocks = text
        .split("```")
        .skip(1)
        .step_by(2)
        .flat_map(str::lines)
        .map(str::trim)
        .filter(|line| line.starts_with("flinkform "));
    let lines = in_blocks.filter_map(|line| line.split(['#', '>', '|']).next()).collect_vec();
    assert!(lines.len() > 30);
    for line in lines {
        let outside_and_inside_quotes = line.split('\'').enumerate();
        let words = outside_and_inside_quotes
            .flat_map(|(at, text)| if at % 2 == 0 { text.split_whitespace().collect() } else { vec![text] });
        crate::cli::Cli::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}
