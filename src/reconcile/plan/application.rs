//! Plans one application: its own fields, and the errors that block all of it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::lifecycle::trials::trials;
use super::{Action, AppPlan, DeploymentPlan, FieldChange, Inputs, SetbackKind, deployment, policy, renames};
use crate::base::diagnostic::{Class, Diagnostic, Rule};
use crate::base::text::suggest;
use crate::platform::{ApplicationFields, Group};
use crate::project::manifest::Visibility;
use crate::project::{App, DesiredApp};
use crate::reconcile::observe::ObservedApp;

pub fn plan(inputs: Inputs, desired: &DesiredApp) -> (AppPlan, Vec<Diagnostic>) {
    let app = &*desired.app;
    let mut plan = AppPlan { app: app.short_name().to_owned(), ..AppPlan::default() };
    let absent = ObservedApp::default();
    let observed = match inputs.observed.applications.get(app.short_name()).map_or(Ok(&absent), Result::as_ref) {
        Ok(observed) => observed,
        Err(error) => {
            let reason = Diagnostic::new(Rule::Unreadable, format!("`{}` could not be read: {error}", plan.app));
            let blocked = |wanted: &crate::project::DesiredDeployment| DeploymentPlan {
                app: plan.app.clone(),
                environment: wanted.environment.clone(),
                blocked: Some(reason.clone()),
                declared_topics: deployment::declared_topics(inputs, wanted),
                trials: trials(inputs.project, wanted, |_| Some(SetbackKind::Unreadable)),
                ..DeploymentPlan::default()
            };
            plan.deployments = desired.deployments.iter().map(blocked).collect();
            return (AppPlan { blocked: Some(reason), ..plan }, desired.diagnostics().cloned().collect());
        }
    };

    let mut diagnostics = app.diagnostics.clone();
    let mut breaches = Vec::new();
    for wanted in &desired.deployments {
        // The platform has accepted this very script, which outweighs anything inferred about it.
        let is_proven = observed.deployments.get(&wanted.environment).is_some_and(|live| {
            live.hash == wanted.script.hash && live.config().generate_tables == wanted.generate_tables()
        });
        let soften = |found: &Diagnostic| {
            if is_proven && found.rule.class() == Class::Inferred {
                found.clone().into_warning()
            } else {
                found.clone()
            }
        };
        diagnostics.extend(wanted.diagnostics.iter().map(soften));
        let mut notices = Vec::new();
        let mut own = deployment::plan(inputs, wanted, observed, &mut notices);
        breaches.extend(policy::block_breaches(wanted, &mut notices, &mut own));
        diagnostics.extend(notices);
        plan.deployments.push(own);
    }

    plan.uid = observed.application.as_ref().map(|found| found.uid.clone());
    plan.wanted = wanted_fields(inputs, app, &mut diagnostics);
    if let Some(wanted) = &plan.wanted {
        plan.fields = changes(observed.application.as_ref().map(|found| found.fields_beside(wanted)).as_ref(), wanted);
    }
    let shows_no_properties = observed.application.as_ref().is_some_and(|found| found.fields.properties.is_none());
    if shows_no_properties && app.manifest.properties.as_ref().is_some_and(|wanted| !wanted.is_empty()) {
        let message = format!("the platform shows no `properties` for `{}`, so they are not compared", plan.app);
        let hint = "they are sent with the next change to another field; or set them in the UI";
        diagnostics.push(Diagnostic::new(Rule::Unconfirmed, message).at(app.document.key(&["properties"])).hint(hint));
    }
    plan.action = match (&plan.uid, plan.fields.is_empty()) {
        (None, _) if desired.deployments.is_empty() && !app.manifest.environments.is_empty() => Action::None,
        (None, _) => Action::Create,
        (Some(_), false) => Action::Update,
        (Some(_), true) => Action::None,
    };

    if let Some(conflict) = conflict(inputs, app, observed, plan.action) {
        plan.block(&conflict);
    } else if let Some(error) = diagnostics.iter().find(|found| found.is_error()) {
        // The error comes before any other reason.
        for deployment in &mut plan.deployments {
            deployment.blocked = None;
        }
        plan.block(error);
    }
    diagnostics.extend(breaches);
    (plan, diagnostics)
}

/// A new application whose every deployment is blocked or on hold is not registered either.
pub fn withhold_if_pointless(plan: &mut AppPlan) {
    if plan.action == Action::Create
        && !plan.deployments.is_empty()
        && plan.deployments.iter().all(|deployment| deployment.steps.is_empty())
    {
        match plan.deployments.iter().find_map(|deployment| deployment.blocked.clone()) {
            Some(reason) => plan.block(&reason),
            None => plan.leave_itself_out(),
        }
    }
}

fn wanted_fields(inputs: Inputs, app: &App, diagnostics: &mut Vec<Diagnostic>) -> Option<ApplicationFields> {
    let manifest = &app.manifest;
    let mut group = |name: &String, path: &[&str]| -> Option<Group> {
        match inputs.observed.groups.get(name)? {
            Ok(group) => Some(group.clone()),
            Err(known) => {
                let diagnostic = Diagnostic::new(Rule::UnknownGroup, format!("the platform has no group `{name}`"));
                let hint = suggest(name, known.iter().map(String::as_str));
                diagnostics.push(diagnostic.at(inputs.project.place_of(app, path)).maybe_hint(hint));
                None
            }
        }
    };
    let owner = group(&manifest.owner, &["owner"]);
    let viewers = match &manifest.viewers {
        Some(names) => {
            let groups = names
                .iter()
                .enumerate()
                .map(|(index, name)| group(name, &["viewers", &index.to_string()]))
                .collect_vec();
            let groups = groups.into_iter().collect::<Option<Vec<_>>>()?;
            Some(groups.into_iter().sorted_by(|a, b| a.name.cmp(&b.name)).dedup().collect())
        }
        None => None,
    };
    Some(ApplicationFields {
        id: manifest.id.clone(),
        name: manifest.name.clone(),
        short_name: manifest.short_name.clone(),
        description: manifest.description.trim().to_owned(),
        public: manifest.is_public(),
        owner: owner?,
        viewers,
        properties: manifest
            .properties
            .as_ref()
            .map(|all| all.iter().map(|(key, value)| (key.clone(), value.0.clone())).collect()),
    })
}

fn changes(live: Option<&ApplicationFields>, wanted: &ApplicationFields) -> Vec<FieldChange> {
    // A platform that returns no properties at all may not have them, and must not show a change forever.
    let compares_properties = wanted.properties.is_some() && live.is_none_or(|live| live.properties.is_some());
    let flatten = |fields: &ApplicationFields| {
        let visibility = if fields.public { Visibility::Public } else { Visibility::Private };
        let viewers = match (&fields.viewers, &wanted.viewers) {
            (Some(viewers), Some(_)) => viewers.iter().map(|group| &group.name).sorted().join(", "),
            _ => String::new(),
        };
        let scalars = [
            ("id", fields.id.as_str()),
            ("name", &fields.name),
            ("owner", &fields.owner.name),
            ("visibility", visibility.name()),
            ("description", fields.description.trim()),
            ("viewers", &viewers),
        ];
        let scalars = scalars
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let properties =
            if compares_properties { fields.properties.clone().unwrap_or_default() } else { BTreeMap::new() };
        scalars
            .chain(properties.into_iter().map(|(key, value)| (format!("properties.{key}"), value)))
            .collect::<BTreeMap<_, _>>()
    };
    let (from, to) = (live.map(flatten).unwrap_or_default(), flatten(wanted));
    let fields: BTreeSet<&String> = from.keys().chain(to.keys()).collect();
    let changes = fields.into_iter().map(|field| FieldChange {
        field: field.clone(),
        from: from.get(field).cloned(),
        to: to.get(field).cloned(),
    });
    let masked = |change: FieldChange| match crate::base::secrets::is_named_so(&change.field) {
        true => FieldChange { from: change.from.map(|_| "***".into()), to: change.to.map(|_| "***".into()), ..change },
        false => change,
    };
    changes.filter(|change| change.from != change.to).map(masked).collect()
}

/// Why this manifest may not mean the application that it seems to.
fn conflict(inputs: Inputs, app: &App, observed: &ObservedApp, action: Action) -> Option<Diagnostic> {
    let (manifest, name) = (&app.manifest, app.short_name());
    let Some(found) = &observed.application else { return renames::of_namesake(inputs, app).map(|(_, why)| why) };
    if !found.is_flink {
        let message = format!("`{name}` exists on the platform, and is not a Flink SQL application");
        return Some(Diagnostic::new(Rule::WrongApplicationType, message).at(app.document.value(&["shortName"])));
    }
    if found.fields.id != manifest.id && (observed.other_deployments > 0 || !observed.deployments.is_empty()) {
        let message = format!(
            "the id of `{name}` is `{}` on the platform: this looks like a rename, and the id of a deployed application names its consumer groups",
            found.fields.id
        );
        let hint = format!(
            "put `id: {}` back; to replace the application and lose its state, first run `flinkform destroy --app {name}`",
            found.fields.id
        );
        return Some(Diagnostic::new(Rule::LikelyRename, message).at(app.document.value(&["id"])).hint(hint));
    }
    let is_shared = observed.deployments.values().any(|live| live.belongs_to(inputs.project_name()));
    if action != Action::Update || is_shared || inputs.overrides.take_over {
        return None;
    }
    let owner = observed.other_project.as_ref()?;
    Some(
        Diagnostic::new(Rule::OtherProject, format!("`{name}` is deployed by the project `{owner}`"))
            .at(app.document.value(&["shortName"])),
    )
}
