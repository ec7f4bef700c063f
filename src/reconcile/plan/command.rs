//! The command that made a plan. A hint to try again may narrow it, and never does more.

use super::saved::Request;
use crate::platform::Operation;
use crate::sql::Judge;

#[derive(Debug, Clone)]
pub enum Command {
    Apply(Request),
    Destroy,
    /// An action by hand.
    Operate(Operation),
}

impl Default for Command {
    fn default() -> Self {
        Self::Apply(Request::default())
    }
}

impl Command {
    /// Without an environment, it is for those that were selected.
    pub fn narrowed_to(&self, app: &str, environment: Option<&str>) -> String {
        self.line(Some(app), environment)
    }

    /// With the selection that it had.
    pub fn repeated(&self) -> String {
        self.line(None, None)
    }

    fn line(&self, app: Option<&str>, environment: Option<&str>) -> String {
        let (verb, request) = match self {
            Self::Apply(request) => ("apply", request),
            Self::Destroy => ("destroy", &Request::default()),
            Self::Operate(operation) => (operation.name(), &Request::default()),
        };
        let mut line = format!("flinkform {verb}");
        match app {
            Some(app) => line += &format!(" --app {app}"),
            None => line.extend(request.selection.apps.iter().map(|name| format!(" --app {name}"))),
        }
        match environment {
            Some(environment) => line += &format!(" --env {environment}"),
            None => line.extend(request.selection.environments.iter().map(|name| format!(" --env {name}"))),
        }
        if let Some(revision) = &request.revision {
            line += &format!(" --ref '{}'", revision.replace('\'', r"'\''"));
        }
        let overrides = request.overrides;
        for (is_set, flag) in [
            (overrides.prune, " --prune"),
            (overrides.overwrite_drift, " --overwrite-drift"),
            (overrides.take_over, " --take-over"),
            (overrides.request_again, " --request-again"),
            (overrides.allow_older, " --allow-older"),
            (request.judge == Judge::Flink, " --flink"),
        ] {
            if is_set {
                line += flag;
            }
        }
        line
    }
}
