//! The plan against the platform.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::changes::Changes;
use super::{Restrictions, Scripts, Workspace, check_apps, check_environments, impact, repeats, topics};
use crate::base::diagnostic::{self, Diagnostic, Rejected, Rule};
use crate::platform::{self, Client, ErrorKind, Operation};
use crate::project::{self, Commit, DesiredApp, DesiredDeployment, KnownTopics, Project, Selection};
use crate::reconcile::observe::topics::{ObservedTopics, TopicPlace};
use crate::reconcile::observe::{
    self, Depth, Detail, DroppedJobs, Grants, Inventory, Observed, Reading, Site, Surroundings,
};
use crate::reconcile::plan::saved::Request;
use crate::reconcile::plan::{self, Command, Draft, GitHistory, Inputs, Overrides, Plan};

const WITH_RECEIPTS: Reading = Reading { depth: Depth::Changes, detail_needed: |_, _, _, _| Detail::Receipt };

/// The repository and the platform, side by side.
pub struct Survey {
    pub project: Arc<Project>,
    pub desired: Vec<DesiredApp>,
    pub observed: Observed,
    pub known_topics: BTreeMap<String, KnownTopics>,
    pub commit: Option<Commit>,
    history: GitHistory,
    folder: String,
}

/// What a survey is about.
struct Scope<'a> {
    selection: &'a Selection,
    dropped_jobs: DroppedJobs,
    /// Besides those of the selection.
    further_topics: BTreeSet<TopicPlace>,
}

impl Survey {
    pub fn inputs(&self, overrides: Overrides) -> Inputs<'_> {
        Inputs {
            project: &self.project,
            commit: self.commit.as_ref(),
            desired: &self.desired,
            observed: &self.observed,
            history: &self.history,
            folder: &self.folder,
            overrides,
            rehearsals: None,
        }
    }
}

impl Workspace {
    /// `now` is in seconds since 1970.
    pub async fn plan(&self, client: &Client, request: &Request, now: u64) -> anyhow::Result<Plan> {
        self.restricted_plan(client, request, Restrictions::default(), now).await
    }

    pub async fn restricted_plan(
        &self,
        client: &Client,
        request: &Request,
        restrictions: Restrictions<'_>,
        now: u64,
    ) -> anyhow::Result<Plan> {
        let mut draft = self.draft(client, request, now).await?;
        draft.command = Command::Apply(request.clone());
        restrictions.apply_to(&mut draft).await?;
        Ok(draft.finish())
    }

    async fn draft(&self, client: &Client, request: &Request, now: u64) -> anyhow::Result<Draft> {
        let project = self.load()?;
        check_environments(&project, &request.selection)?;
        let changes =
            request.base.as_ref().map(|base| self.changes_since(base, &project, &request.selection)).transpose()?;
        let selection = match &changes {
            Some(changes) => Selection { apps: changes.apps(), ..request.selection.clone() },
            None => request.selection.clone(),
        };
        let doubts = changes.iter().flat_map(|changes| &changes.doubts).cloned();
        if let Some(changes) = changes.as_ref().filter(|_| selection.apps.is_empty()) {
            check_apps(&project, &request.selection, |_| false)?;
            return self.draft_without_jobs(client, &project, changes, request, now).await;
        }

        let dropped_jobs = if request.overrides.prune { DroppedJobs::ByReceiptToo } else { DroppedJobs::ByStamp };
        let further_topics = changes.as_ref().map(|changes| changes.topics.clone()).unwrap_or_default();
        let scope = Scope { selection: &selection, dropped_jobs, further_topics };
        let survey = self.read_platform(project, reading(Depth::Changes), scope, client, now).await?;
        if changes.is_none() {
            survey.check_apps(&selection)?;
        }
        let narrow = |draft: &mut Draft| {
            if let Some(changes) = &changes {
                changes.narrow(draft);
            }
        };
        let mut plan = self.draft_judged_by(request.judge, survey.inputs(request.overrides), narrow).await;
        plan.diagnostics.extend(doubts);
        let once_declared = match &changes {
            Some(changes) => changes.once_declared.clone(),
            None if selection.apps.is_empty() => self.once_declared(client, &survey, &mut plan).await,
            None => Vec::new(),
        };
        topics::add_dropped(&mut plan, &survey.project, &request.selection, once_declared);
        diagnostic::tidy(&mut plan.diagnostics);
        self.add_earlier_environments(&mut plan, &survey, client).await;
        self.add_source_edits(&mut plan, &survey);
        self.add_setbacks_outside_selection(&mut plan, &survey.project, client, request, now).await?;
        impact::add(&mut plan, &survey.project, &selection, &survey.desired, &survey.known_topics);
        repeats::add_other_applications(&mut plan, &survey.observed, client).await;
        Ok(plan)
    }

    /// For `--base`, where Git has changed no application. Unless it has changed a topic, nothing is read.
    async fn draft_without_jobs(
        &self,
        client: &Client,
        project: &Project,
        changes: &Changes,
        request: &Request,
        now: u64,
    ) -> anyhow::Result<Draft> {
        let mut site = Site::default();
        if !changes.topics.is_empty() {
            site = Site::read(client, project, &request.selection).await?;
        }
        if !site.diagnostics.is_empty() {
            return Err(Rejected(site.diagnostics).into());
        }
        let topics = ObservedTopics::read(client, &site, topics::wishes_at(project, changes.topics.clone())).await;
        let observed = Observed::of_topics_alone(site, topics, request.selection.clone(), now);
        let mut draft = plan::plan(Inputs {
            project,
            commit: self.commit.as_ref(),
            desired: &[],
            observed: &observed,
            history: &self.git_history(project, &[], &observed, &project.known_topics),
            folder: &self.folder,
            overrides: Overrides { prune: false, ..request.overrides },
            rehearsals: None,
        });
        draft.diagnostics.extend(changes.doubts.iter().cloned());
        topics::add_dropped(&mut draft, project, &request.selection, changes.once_declared.clone());
        diagnostic::tidy(&mut draft.diagnostics);
        Ok(draft)
    }

    async fn once_declared(&self, client: &Client, survey: &Survey, draft: &mut Draft) -> Vec<TopicPlace> {
        let noted = topics::noted_places(client, &survey.project, &survey.observed).await.unwrap_or_else(|error| {
            let message = format!("it could not be read whether the repository has dropped a topic: {error}");
            draft
                .diagnostics
                .push(Diagnostic::new(Rule::DroppedTopic, message).hint("run again once the platform answers"));
            Vec::new()
        });
        [noted, self.places_before_last_change()].concat()
    }

    /// A discard waits for the earlier environments also where `--env` leaves them out, so those are planned too.
    async fn add_setbacks_outside_selection(
        &self,
        draft: &mut Draft,
        project: &Project,
        client: &Client,
        request: &Request,
        now: u64,
    ) -> anyhow::Result<()> {
        let mut unselected: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
        for plan in draft.deployments().filter(|plan| plan.discard_for_edit.is_some() && !plan.steps.is_empty()) {
            let declared = project.app(&plan.app).map(|app| &app.manifest.environments);
            for earlier in project.manifest.environments.keys().take_while(|name| **name != plan.environment) {
                if !request.selection.has_environment(earlier) && declared.is_some_and(|all| all.contains_key(earlier))
                {
                    unselected.entry(earlier).or_default().insert(plan.app.clone());
                }
            }
        }
        for (environment, apps) in unselected {
            let selection = Selection { apps, environments: [environment.clone()].into() };
            let survey = match self.survey(client, &selection, now).await {
                Ok(survey) => survey,
                // An account that is for one environment alone cannot be asked about the others.
                Err(error) if is_hidden_from_account(&error) => continue,
                Err(error) => return Err(error),
            };
            let of_environment = self.draft_judged_by(request.judge, survey.inputs(Overrides::default()), |_| {}).await;
            for earlier in of_environment.deployments() {
                if let Some(app) = draft.applications.iter_mut().find(|app| app.app == earlier.app) {
                    app.setbacks_elsewhere.extend(earlier.setbacks());
                }
            }
        }
        Ok(())
    }

    pub async fn destruction(
        &self,
        client: &Client,
        selection: &Selection,
        overrides: Overrides,
        now: u64,
    ) -> anyhow::Result<Plan> {
        // A receipt tells whether another project has adopted a job.
        let survey = self.survey_to(WITH_RECEIPTS, DroppedJobs::ByReceiptToo, client, selection, now).await?;
        let mut plan = plan::destruction(survey.inputs(overrides));
        impact::add(&mut plan, &survey.project, selection, &survey.desired, &survey.known_topics);
        Ok(plan.finish())
    }

    pub async fn operation(
        &self,
        client: &Client,
        selection: &Selection,
        operation: Operation,
        now: u64,
    ) -> anyhow::Result<Plan> {
        let depth = if matches!(operation, Operation::Stop | Operation::Resume) { Depth::Jobs } else { Depth::Schemas };
        let survey = self.survey_to(reading(depth), DroppedJobs::ByReceiptToo, client, selection, now).await?;
        let mut plan = plan::operation(survey.inputs(Overrides::default()), operation);
        if plan.deployments().next().is_none() && !plan.has_errors() {
            anyhow::bail!("nothing in the selection is deployed; `flinkform apply` deploys it");
        }
        impact::add(&mut plan, &survey.project, selection, &survey.desired, &survey.known_topics);
        repeats::add_other_applications(&mut plan, &survey.observed, client).await;
        Ok(plan.finish())
    }

    pub async fn survey(&self, client: &Client, selection: &Selection, now: u64) -> anyhow::Result<Survey> {
        self.survey_to(reading(Depth::Changes), DroppedJobs::ByStamp, client, selection, now).await
    }

    pub async fn survey_with_receipts(
        &self,
        client: &Client,
        selection: &Selection,
        now: u64,
    ) -> anyhow::Result<Survey> {
        self.survey_to(WITH_RECEIPTS, DroppedJobs::ByStamp, client, selection, now).await
    }

    async fn survey_to(
        &self,
        reading: Reading,
        dropped_jobs: DroppedJobs,
        client: &Client,
        selection: &Selection,
        now: u64,
    ) -> anyhow::Result<Survey> {
        let project = self.load()?;
        check_environments(&project, selection)?;
        let scope = Scope { selection, dropped_jobs, further_topics: BTreeSet::new() };
        let survey = self.read_platform(project, reading, scope, client, now).await?;
        survey.check_apps(selection)?;
        Ok(survey)
    }

    async fn read_platform(
        &self,
        project: Project,
        reading: Reading,
        Scope { selection, dropped_jobs, mut further_topics }: Scope<'_>,
        client: &Client,
        now: u64,
    ) -> anyhow::Result<Survey> {
        let project = Arc::new(project);
        let scripts_and_grants = async {
            let site = Site::read(client, &project, selection).await?;
            let grants = Grants::read(client, &site, selection, reading.depth);
            let (scripts, grants) = tokio::join!(Scripts::at(&site, &project, selection), grants);
            let (scripts, grants) = (scripts?, grants?);
            // An action by hand goes by the topics as they are.
            if reading.depth == Depth::Changes {
                further_topics.extend(topics::selected(&project, selection, &scripts.desired, &scripts.known_topics));
            }
            let topics = ObservedTopics::read(client, &site, topics::wishes_at(&project, further_topics)).await;
            anyhow::Ok((scripts, Surroundings { site, topics, grants }))
        };
        // A wrong URL or environment is the better message, so the inventory's error waits its turn.
        let inventory = async { Ok(Inventory::read(client, &project, selection, dropped_jobs, now).await) };
        let ((Scripts { known_topics, desired: rendered }, surroundings), inventory) =
            tokio::try_join!(biased; scripts_and_grants, inventory)?;
        let observed = observe::observe(client, &project, &rendered, reading, surroundings, inventory?).await?;
        let desired = checked_against_platform(rendered, &project, &observed, &known_topics);
        let history = self.git_history(&project, &desired, &observed, &known_topics);
        let (commit, folder) = (self.commit.clone(), self.folder.clone());
        Ok(Survey { project, desired, observed, known_topics, commit, history, folder })
    }
}

fn reading(depth: Depth) -> Reading {
    Reading { depth, detail_needed: plan::detail_needed }
}

/// The scripts are rendered before the platform is read, and only then are its schemas known.
fn checked_against_platform(
    rendered: Vec<DesiredApp>,
    project: &Project,
    observed: &Observed,
    known_topics: &BTreeMap<String, KnownTopics>,
) -> Vec<DesiredApp> {
    let check = |wanted: DesiredDeployment| {
        let app = observed.applications.get(wanted.app.short_name()).and_then(|app| app.as_ref().ok());
        let Some(catalog) = app.and_then(|app| app.readiness.get(&wanted.environment)?.catalog.clone()) else {
            return wanted;
        };
        let pattern = known_topics.get(&wanted.environment).and_then(|known| known.pattern.clone());
        wanted.checked_in(project, KnownTopics { pattern, catalog }).unwrap_or(wanted)
    };
    let check_app =
        |DesiredApp { app, deployments }| DesiredApp { app, deployments: deployments.into_iter().map(check).collect() };
    let mut desired: Vec<DesiredApp> = rendered.into_par_iter().map(check_app).collect();
    project::lint_flows(project, &mut desired, known_topics);
    desired
}

fn is_hidden_from_account(error: &anyhow::Error) -> bool {
    let is_unknown = |Rejected(all): &Rejected| {
        all.iter().any(|found| matches!(found.rule, Rule::UnknownEnvironment | Rule::MissingKey))
    };
    error.downcast_ref().is_some_and(is_unknown)
        || error.downcast_ref().is_some_and(|error: &platform::Error| error.kind == ErrorKind::Forbidden)
}

impl Survey {
    /// An application that the repository has dropped can be selected while it is still deployed.
    fn check_apps(&self, selection: &Selection) -> Result<(), Rejected> {
        let is_deployed = |name: &str| {
            self.observed
                .applications
                .get(name)
                .is_some_and(|app| app.as_ref().map_or(true, |app| !app.deployments.is_empty()))
        };
        check_apps(&self.project, selection, is_deployed)
    }
}
