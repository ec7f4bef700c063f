//! Checks, by reading only, that the platform is ready for flinkform and behaves as it assumes.

mod topics;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::platform::{self, Application, Client, Cluster, Deployment, ErrorKind, Health, Phase, Status};
use crate::project::Project;
use crate::reconcile::receipt::{self, KeyHandling};

/// Enough applications, or topics, to see how the platform answers.
const SAMPLE: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub check: String,
    pub level: Level,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Examination {
    pub checks: Vec<Check>,
    /// Where replies differ from what is assumed. They hold no name, host or script, so they can go into a bug report.
    pub differences: BTreeSet<String>,
}

impl Examination {
    pub fn note(&mut self, check: &str, level: Level, message: impl Into<String>) {
        self.checks.push(Check { check: check.to_owned(), level, message: message.into() });
    }

    /// The value of `result`, or a note that the check has failed.
    fn or_note_failure<T>(&mut self, check: &str, result: platform::Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if error.kind == ErrorKind::Garbled {
            // The rest of a check's title is a name, which a bug report must not hold.
            let first_word = check.split(' ').next().unwrap_or(check);
            self.note_difference(format!("the reply for the check `{first_word}` has an unexpected shape"));
        }
        let advice = if error.kind == ErrorKind::Forbidden {
            "; the account needs to be in the owning group, or APPLICATION_ADMIN"
        } else {
            ""
        };
        self.note(check, Level::Failed, format!("{error}{advice}"));
        None
    }

    fn note_difference(&mut self, what: impl Into<String>) {
        self.differences.insert(what.into());
    }

    pub async fn examine(&mut self, client: &Client, project: Option<&Project>) {
        if self.or_note_failure("login", client.log_in().await).is_none() {
            return;
        }
        self.note("login", Level::Ok, "the token endpoint is reachable, and accepts the login");
        let Some(version) = self.or_note_failure("platform", client.check_version().await) else { return };
        self.note("platform", Level::Ok, format!("Platform Manager {version}"));
        if !version.starts_with("16.") && !version.starts_with("17.") {
            self.note_difference("its version is neither 16 nor 17");
        }
        let Some(mut applications) = self.or_note_failure("applications", client.applications().await) else { return };
        self.note("applications", Level::Ok, format!("this account sees {} of the Flink SQL kind", applications.len()));

        if let Some(project) = project {
            let is_in_project = |found: &Application| project.app(&found.fields.short_name).is_some();
            // Grants and clusters are asked for on behalf of an application, at best one of the project's.
            let example = applications.iter().find(|found| is_in_project(found)).or(applications.first());
            for name in project.manifest.environments.keys() {
                self.environment(client, project, name, example).await;
            }
            self.groups(client, project).await;
            self.topics(client, project).await;
            applications.retain(is_in_project);
        }
        applications.sort_by(|left, right| left.fields.short_name.cmp(&right.fields.short_name));
        let mut sample = Vec::new();
        for listed in applications.iter().take(SAMPLE) {
            let check = &format!("rights on {}", listed.fields.short_name);
            if let Some(Some(application)) = self.or_note_failure(check, client.application(&listed.uid).await) {
                self.application(client, check, &application).await;
                sample.push(application);
            }
        }
        self.receipts(project, &sample);
    }

    /// Only a write shows what the platform does with properties, so this goes by what apply has found.
    fn receipts(&mut self, project: Option<&Project>, sample: &[Application]) {
        let shows_none = !sample.is_empty() && sample.iter().all(|found| found.fields.properties.is_none());
        let (level, message) = match sample.iter().find_map(receipt::key_handling_of) {
            _ if project.is_some_and(|project| !project.manifest.receipts) => {
                (Level::Ok, "flinkform.yaml turns them off")
            }
            Some(KeyHandling::Merged) => (Level::Ok, "the platform keeps them, and merges an update's properties"),
            Some(KeyHandling::Replaced) => {
                (Level::Ok, "the platform keeps them, and replaces all properties at an update")
            }
            None if shows_none => (
                Level::Warning,
                "the platform shows no application properties, so apply may have to do without; `receipts: false` turns them off",
            ),
            None => (Level::Ok, "there are none yet; the next change finds out whether the platform keeps them"),
        };
        self.note("receipts", level, message);
    }

    async fn environment(&mut self, client: &Client, project: &Project, name: &str, application: Option<&Application>) {
        let check = &format!("environment {name}");
        let Some(found) = self.or_note_failure(check, client.environment(name).await) else { return };
        let Some(environment) = found else {
            self.note(
                check,
                Level::Failed,
                "the platform has no environment with this short name; correct flinkform.yaml",
            );
            return;
        };
        if environment.flink_enabled == Some(false) {
            self.note(check, Level::Failed, "Flink is not enabled for it; ask a tenant administrator");
            return;
        }
        if environment.flink_enabled.is_none() {
            self.note_difference("neither the tenant nor the instance says whether Flink is enabled");
        }
        let manifest = &project.manifest.environments[name];
        if environment.topic_pattern.is_none() {
            self.note_difference("the instance, or its topic pattern, cannot be read");
        }
        if environment.topic_pattern.is_none() && manifest.topic_pattern.is_none() {
            self.note(
                check,
                Level::Warning,
                "its topic pattern cannot be read; hand-written tables need `topicPattern` in flinkform.yaml",
            );
        }
        let grants = client.grants(&environment.uid, application.map(|found| found.uid.as_str())).await;
        if self.or_note_failure(check, grants).is_none() {
            return;
        }
        let approval =
            if environment.auto_approves { "grants are approved at once" } else { "grants wait for the topic's owner" };
        let Some(application) = application else {
            self.note(check, Level::Ok, format!("{approval}; its clusters can be listed once an application exists"));
            return;
        };
        let clusters = client.clusters(&application.uid, &environment.uid).await;
        let Some(clusters) = self.or_note_failure(check, clusters) else { return };
        let is_left_open = manifest.flink_cluster.is_none() && clusters.iter().any(|found| found.ineligible.is_none());
        match Cluster::choose(&clusters, manifest.flink_cluster.as_deref()) {
            Ok(cluster) => self.note(check, Level::Ok, format!("new jobs go to `{}`; {approval}", cluster.name)),
            Err(problem) if is_left_open => {
                self.note(check, Level::Warning, format!("{problem}; a new deployment needs it"))
            }
            Err(problem) => self.note(
                check,
                Level::Failed,
                format!("{problem}; set `flinkCluster`, or have the owning group authorised on a cluster"),
            ),
        }
    }

    async fn groups(&mut self, client: &Client, project: &Project) {
        let of_topics = project.topics.valid().map(|topic| &topic.manifest.owner);
        for name in project.apps.iter().map(|app| &app.manifest.owner).chain(of_topics).collect::<BTreeSet<_>>() {
            let Some(group) = self.or_note_failure("groups", client.group(name).await) else { continue };
            let check = &format!("group {name}");
            match group {
                Some(_) => self.note(check, Level::Ok, "it exists"),
                None => self.note(check, Level::Failed, "the platform has no such group; correct `owner`"),
            }
        }
    }

    async fn application(&mut self, client: &Client, check: &str, application: &Application) {
        if application.fields.properties.is_none() {
            self.note_difference("an application has no `properties` member");
        }
        let Some(deployments) = self.or_note_failure(check, client.deployments(&application.uid).await) else { return };
        let mut may_change_jobs = true;
        for deployment in deployments {
            let Some(health) = self.or_note_failure(check, client.health(&deployment.uid).await) else { return };
            // In these states nobody is offered an action, so the lack of one says nothing about rights.
            let may_offer_nothing = health.status == Status::Stopping || health.status.phase() == Phase::Unknown;
            if !health.offers_actions() && !may_offer_nothing {
                may_change_jobs = false;
            }
            self.deployment_shape(&deployment);
            self.status_shape(client, &health).await;
        }
        if may_change_jobs {
            self.note(check, Level::Ok, "this account may change its jobs");
        } else {
            let message = "this account may plan and not apply; for that, put it in the owning group";
            self.note(check, Level::Warning, message);
        }
    }

    fn deployment_shape(&mut self, deployment: &Deployment) {
        if deployment.cluster_id.is_none() {
            self.note_difference("a deployment has no `targetId`");
        }
        if deployment.config.has_sql() && deployment.config.size.is_none() {
            self.note_difference("a deployment has no `flink_task_size`");
        }
    }

    async fn status_shape(&mut self, client: &Client, health: &Health) {
        if health.status.phase() == Phase::Unknown {
            let word: String = health.status.to_string().chars().filter(char::is_ascii_alphabetic).take(20).collect();
            self.note_difference(format!("a job has the unknown status `{word}`"));
        }
        if health.status == Status::Running {
            if health.restarts.is_none() {
                self.note_difference("a Running job has no count of `restarts`");
            }
            if health.job_status.is_none() {
                self.note_difference("a Running job has no `observedFlinkJobStatus`");
            }
            if !matches!(client.log(health).await, Ok(Some(_))) {
                self.note_difference("the `logs` link is missing, or gives no log");
            }
        }
        if health.status == Status::Stopped {
            let offers = |link: &str| health.links.contains_key(link);
            if offers("start") {
                self.note_difference("a Stopped job offers `start`");
            }
            if offers("resume") && !offers("reset") {
                self.note_difference("a Stopped job offers no `reset`");
            }
        }
    }
}
