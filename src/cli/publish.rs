//! Delivers a plan or a result: to stdout, to the CI run, and to the pull request.

use anyhow::Context as _;

use super::args::{OutputArgs, PlanFormat};
use super::console;
use super::context::{Context, variable};
use crate::apply::{Ending, Outcome};
use crate::diagnostic::Diagnostic;
use crate::forge::{self, Forge, Marker, Refusal, Runner};
use crate::git::Git;
use crate::plan::{Checkpoint, Plan};
use crate::project::Selection;
use crate::report::markdown::{self, COMMENT_BYTES, Medium};
use crate::report::page::{Page, defuse_commands};
use crate::report::{self, json, scanning};

/// How many commits back `--only-reviewed` looks for a review.
const REVIEW_DEPTH: usize = 100;

pub struct Publisher {
    git: Option<Git>,
    selection: Selection,
    output: OutputArgs,
    runner: Option<Runner>,
    run_url: Option<String>,
}

impl Publisher {
    pub fn new(context: &Context, selection: Selection, output: OutputArgs) -> Self {
        let runner = Runner::detect(&variable);
        let git = Git::discover(&context.folder).ok().flatten();
        Self { git, selection, output, runner, run_url: runner.and_then(|runner| runner.run_url(&variable)) }
    }

    /// The project's folder, from the repository's root.
    pub fn prefix(&self) -> &str {
        self.git.as_ref().map_or("", Git::prefix)
    }

    fn medium(&self, max_bytes: usize) -> Medium<'_> {
        Medium { max_bytes, run_url: self.run_url.as_deref() }
    }

    /// For people: on stdout, unless a program reads that.
    pub fn show(&self, page: &Page) {
        if self.output.format == PlanFormat::Text { console::out(page) } else { console::err(page) }
    }

    /// Annotations, the job summary and the step's outputs.
    pub fn to_runner(
        &self,
        diagnostics: &[Diagnostic],
        summary: impl FnOnce(Medium) -> String,
        outputs: &[(&str, String)],
    ) {
        let Some(runner) = self.runner else { return };
        match runner {
            Runner::GitHub => self.show(&scanning::github_annotations(diagnostics, self.prefix())),
            Runner::Azure => self.show(&scanning::azure_annotations(diagnostics, self.prefix())),
            Runner::GitLab => {}
        }
        if let Err(error) = runner.record(&variable, || summary(self.medium(Runner::SUMMARY_BYTES)), outputs) {
            console::warn(&format!("cannot write the job summary or the step's outputs: {error}"));
        }
    }

    pub async fn plan(&self, plan: &Plan) -> anyhow::Result<()> {
        let comment = || markdown::plan(plan, self.medium(COMMENT_BYTES));
        match self.output.format {
            _ if plan.project.is_empty() => console::err(&report::diagnostics::page(&plan.diagnostics)),
            PlanFormat::Text => console::out(&report::plan::page(plan)),
            PlanFormat::Json | PlanFormat::Markdown => {}
        }
        self.print_data(|| json::plan(plan), || comment().text);
        self.to_runner(
            &plan.all_diagnostics(),
            |medium| markdown::plan(plan, medium).text,
            &outputs(plan, plan.is_waiting()),
        );
        self.comment(async |forge, author| {
            let Some(current) = forge.current() else {
                console::note("No comment: this run is not for a pull request.");
                return Ok(());
            };
            // Were this check to fail, an outdated plan would still be better than none.
            if current.head.is_some()
                && forge.head(current.number).await.is_ok_and(|head| head.is_some() && head != current.head)
            {
                console::note("No comment: the pull request has a newer commit.");
                return Ok(());
            }
            let markdown::Markdown { text, shown } = comment();
            forge::post(forge, author, current.number, &self.marker("plan"), &text, &shown).await
        })
        .await
    }

    pub async fn result(&self, plan: &Plan, endings: &[Ending]) -> anyhow::Result<()> {
        if !endings.is_empty() {
            self.show(Page::of(Default::default(), "").append(&report::endings::page(endings)));
        }
        let comment = || markdown::result(plan, endings, self.medium(COMMENT_BYTES));
        self.print_data(|| json::result(plan, endings), comment);
        let is_waiting = endings.iter().any(|ending| ending.outcome == Outcome::Waiting);
        self.to_runner(
            &plan.all_diagnostics(),
            |medium| markdown::result(plan, endings, medium),
            &outputs(plan, is_waiting),
        );
        // A scheduled run that finds nothing to do leaves the last result standing.
        if endings.is_empty() && !plan.has_errors() {
            return Ok(());
        }
        self.comment(async |forge, author| {
            let pull = match (forge.current(), self.commits(plan, 1)?.0.first()) {
                (Some(current), _) => Some(current.number),
                (None, Some(commit)) => forge.merged(commit).await?.first().copied(),
                (None, None) => None,
            };
            let Some(pull) = pull else {
                console::note("No comment: no pull request brought in this commit.");
                return Ok(());
            };
            forge::post(forge, author, pull, &self.marker("apply"), &comment(), &[]).await
        })
        .await
    }

    /// Blocks every change that no merged pull request showed.
    pub async fn keep_to_reviewed(&self, plan: &mut Plan) -> anyhow::Result<()> {
        let (forge, author) =
            connect().await.context("`--only-reviewed` cannot read the pull requests, so nothing was changed")?;
        let (commits, is_cut) = self.commits(plan, REVIEW_DEPTH)?;
        let latest =
            forge::latest_reviews(&*forge, &author, &self.marker("plan"), &commits, &plan.needed_reviews()).await;
        let hint = is_cut.then_some(
            "this clone is shallow, so earlier pull requests were not read; check out with `fetch-depth: 0`",
        );
        plan.keep_to_reviewed(
            &latest.context("`--only-reviewed` cannot read the pull requests, so nothing was changed")?,
            hint,
        );
        Ok(())
    }

    fn commits(&self, plan: &Plan, limit: usize) -> anyhow::Result<(Vec<String>, bool)> {
        let git = self
            .git
            .as_ref()
            .context("the project is not in a Git repository, so its pull requests cannot be found")?;
        git.changes(&git.resolve(plan.commit.as_ref().map_or("HEAD", |commit| &commit.id))?, limit)
    }

    fn marker(&self, kind: &str) -> Marker {
        Marker::new(kind, self.prefix(), &self.selection)
    }

    fn print_data(&self, json: impl FnOnce() -> serde_json::Value, markdown: impl FnOnce() -> String) {
        match self.output.format {
            PlanFormat::Text => {}
            PlanFormat::Json => console::out(&json::page(json())),
            PlanFormat::Markdown => console::out(&Page::escaped(defuse_commands(&markdown()))),
        }
    }

    async fn comment(&self, post: impl AsyncFnOnce(&dyn Forge, &str) -> anyhow::Result<()>) -> anyhow::Result<()> {
        if !self.output.comment {
            return Ok(());
        }
        let posted = async { connect().await.map(async |(forge, author)| post(&*forge, &author).await)?.await };
        match posted.await {
            Err(error) if error.is::<Refusal>() => {
                console::warn(&format!("the comment was not posted: {error}"));
                Ok(())
            }
            outcome => outcome.context("the comment was not posted"),
        }
    }
}

/// The forge, and who our comments are by.
async fn connect() -> anyhow::Result<(Box<dyn Forge>, String)> {
    let forge = forge::connect(&variable)?;
    let author = match variable("FLINKFORM_COMMENT_AUTHOR") {
        Some(author) => author,
        None => forge.identity().await?,
    };
    Ok((forge, author))
}

fn outputs(plan: &Plan, is_waiting: bool) -> [(&'static str, String); 5] {
    let discards = plan.deployments().any(|plan| plan.checkpoint() == Checkpoint::Discarded);
    let flags = [
        ("changes", plan.has_work()),
        ("blocked", plan.has_errors()),
        ("waiting", is_waiting),
        ("discards", discards),
        ("live", !plan.offline),
    ];
    flags.map(|(name, is_set)| (name, is_set.to_string()))
}
