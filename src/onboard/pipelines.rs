//! The ready pipelines, fitted to a repository's default branch and to the project's folder.

use crate::project::git::Git;

const USUAL_BRANCH: &str = "main";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
    Azure,
}

pub struct Pipelines {
    /// Each path from the repository's root, with its text.
    pub files: Vec<(String, String)>,
    /// What the user has to know or to do.
    pub remarks: Vec<String>,
}

impl Ci {
    fn templates(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Github => &[
                (".github/workflows/flinkform.yml", include_str!("../../examples/ci/github/flinkform.yml")),
                (".github/workflows/flinkform-drift.yml", include_str!("../../examples/ci/github/drift.yml")),
            ],
            Self::Gitlab => &[(".gitlab-ci.yml", include_str!("../../examples/ci/gitlab-ci.yml"))],
            Self::Azure => &[("azure-pipelines.yml", include_str!("../../examples/ci/azure-pipelines.yml"))],
        }
    }

    /// What only the pipeline of a project in a subfolder has.
    fn folder_option(self) -> &'static str {
        match self {
            Self::Github => "working-directory: ",
            Self::Gitlab | Self::Azure => "flinkform -C ",
        }
    }

    fn in_folder(self, template: &str, folder: &str) -> String {
        let option = self.folder_option();
        match self {
            _ if folder.is_empty() => template.to_owned(),
            Self::Github => template.replace("command:", &format!("{option}'{folder}'\n          command:")),
            Self::Gitlab | Self::Azure => {
                let with_folder = |text: String, command| {
                    text.replace(&format!("flinkform {command} -"), &format!("{option}'{folder}' {command} -"))
                };
                ["validate", "test", "plan", "diff", "apply", "pull-schemas"]
                    .into_iter()
                    .fold(template.to_owned(), with_folder)
            }
        }
    }

    fn is_for(self, pipeline: &str, folder: &str) -> bool {
        match folder {
            "" => pipeline.contains("flinkform") && !pipeline.contains(self.folder_option()),
            _ => pipeline.contains(&format!("{}'{folder}'", self.folder_option())),
        }
    }

    /// With names of its own, so that one project's run neither cancels nor replaces another's.
    fn renamed(self, path: &str, text: &str, name: &str) -> (String, String) {
        let own = format!("flinkform-{name}");
        match self {
            Self::Github => (
                path.replace("flinkform", &own),
                text.replace("name: flinkform", &format!("name: {own}"))
                    .replace("group: flinkform", &format!("group: {own}")),
            ),
            Self::Gitlab => (
                format!(".gitlab/{own}.yml"),
                text.replace("\nflinkform ", &format!("\n{own} "))
                    .replace(".flinkform", &format!(".{own}"))
                    .replace("group: flinkform", &format!("group: {own}")),
            ),
            Self::Azure => (format!("azure-pipelines-{name}.yml"), text.to_owned()),
        }
    }
}

/// `existing` reads a file by its path from the repository's root.
pub fn pipelines(ci: Ci, git: Option<&Git>, existing: impl Fn(&str) -> Option<String>) -> anyhow::Result<Pipelines> {
    let folder = git.map_or("", Git::prefix);
    let branch = git.and_then(Git::default_branch).unwrap_or_else(|| USUAL_BRANCH.to_owned());
    // They go into YAML, a shell and the CI's expressions.
    let is_plain = |c: char| c.is_alphanumeric() || " ._-/".contains(c);
    if let Some(odd) = [folder, &branch].into_iter().find(|name| !name.chars().all(is_plain)) {
        anyhow::bail!("nothing was written, because a pipeline cannot name `{odd}`; use letters, digits and `._-/`");
    }

    let fitted = |(path, template): &(&str, &str)| {
        let on_branch = template
            .replace(&format!("[{USUAL_BRANCH}]"), &format!("[{}]", json_unless_word(&branch)))
            .replace(&format!("refs/heads/{USUAL_BRANCH}"), &format!("refs/heads/{branch}"));
        ((*path).to_owned(), ci.in_folder(&on_branch, folder))
    };
    let mut files: Vec<_> = ci.templates().iter().map(fitted).collect();
    let mut remarks = vec!["In the pipeline, replace OWNER with the account that hosts flinkform.".to_owned()];
    if ci != Ci::Gitlab {
        remarks.push(format!("It applies what is merged into the branch `{branch}`."));
    }
    let (usual_path, _) = ci.templates()[0];
    if existing(usual_path).is_some_and(|pipeline| !ci.is_for(&pipeline, folder)) {
        let name = super::scaffold::name_from(folder);
        files = files.iter().map(|(path, text)| ci.renamed(path, text, &name)).collect();
        match ci {
            Ci::Github => {}
            Ci::Gitlab => remarks.push(format!("Add `{}` under `include` in {usual_path}.", files[0].0)),
            Ci::Azure => remarks.push(format!("Make a pipeline of `{}` in Azure DevOps.", files[0].0)),
        }
    }
    Ok(Pipelines { files, remarks })
}

/// A branch such as `1.0` is a number to YAML.
fn json_unless_word(name: &str) -> String {
    if name.starts_with(char::is_alphabetic) { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}
