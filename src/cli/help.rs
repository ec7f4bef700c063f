//! The first page of `--help`, which groups the commands by task.

use clap::Subcommand;
use clap::builder::Styles;

use super::commands::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start", &["init", "import", "doctor", "pull-schemas"]),
    ("Write a job", &["describe", "validate", "run", "test", "watch", "render"]),
    ("Review and deploy", &["diff", "plan", "apply", "promote", "migrate", "destroy"]),
    ("Look at what runs", &["status", "logs", "metrics", "graph"]),
    ("Act on a job", &["start", "stop", "resume", "reset"]),
    ("Set up tools", &["sandbox", "lsp", "schema", "completions"]),
];
const NAME_WIDTH: usize = 14;
const PAGE_WIDTH: usize = 100;

pub fn template() -> String {
    let all = Command::augment_subcommands(clap::Command::new("flinkform"));
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (task, names) in GROUPS {
        template += &format!("{header}{task}:{header:#}\n");
        for name in names {
            let about = all
                .find_subcommand(name)
                .and_then(clap::Command::get_about)
                .map(ToString::to_string)
                .unwrap_or_default();
            let lines = textwrap::wrap(&about, PAGE_WIDTH - NAME_WIDTH - 2).join(&format!("\n  {:NAME_WIDTH$}", ""));
            template += &format!("  {literal}{name:NAME_WIDTH$}{literal:#}{lines}\n");
        }
        template.push('\n');
    }
    template + &format!("{header}Options:{header:#}\n{{options}}{{after-help}}")
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let all = Command::augment_subcommands(clap::Command::new("flinkform"));
        let grouped = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).sorted().collect_vec();
        assert_eq!(grouped, all.get_subcommands().map(clap::Command::get_name).sorted().collect_vec());
    }
}
