//! What has changed in other teams' topics since their schemas were saved, and what that does to each job.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::base::diagnostic::Diagnostic;
use crate::base::source::Location;
use crate::project::topics::ContentType;
use crate::project::{DesiredDeployment, KnownTopics, Project, TopicName};
use crate::sql::evolution::{Breach, Direction, Evolution};
use crate::sql::{self, Catalog, ColumnFacts, Endpoint, Role, Subject, TopicSchema, Topics};

pub struct TopicChange {
    pub topic: String,
    pub environment: String,
    pub differences: Vec<Difference>,
    pub jobs: Vec<AffectedJob>,
}

pub struct Difference {
    /// As in `address.zip`. `None` for what is not about one field.
    pub field: Option<String>,
    pub message: String,
    /// Each application, with a place where it uses the field.
    pub uses: Vec<(String, Location)>,
}

pub struct AffectedJob {
    pub app: String,
    /// Empty for one that goes on as it is.
    pub effects: Vec<Effect>,
}

pub enum Effect {
    /// The topic is gone, or hidden from this account.
    LosesTopic,
    /// A generated table keeps the schema of its last save.
    Clashes(Role, Breach),
    /// Its generated table has this field, which new records lack.
    GetsDefault(String),
    /// Its generated table has the types and the connector of its last save.
    OutdatedTable,
    /// What checking its SQL against the changed topic newly finds.
    Finding(Diagnostic),
    /// Its script has `${schema:TOPIC}`.
    ScriptChanges,
}

impl Effect {
    pub fn breaks(&self) -> bool {
        match self {
            Self::LosesTopic | Self::Clashes(..) | Self::GetsDefault(_) | Self::OutdatedTable => true,
            Self::Finding(diagnostic) => diagnostic.is_error(),
            Self::ScriptChanges => false,
        }
    }
}

impl AffectedJob {
    pub fn breaks(&self) -> bool {
        self.effects.iter().any(Effect::breaks)
    }
}

/// `jobs` are those of one environment, checked against `known`. `present` is what the platform has of `saved`.
pub fn schema_changes(
    project: &Project,
    jobs: &[&DesiredDeployment],
    known: &KnownTopics,
    saved: &Topics,
    present: &Topics,
) -> Vec<TopicChange> {
    let mut users: HashMap<&str, Vec<&DesiredDeployment>> = HashMap::new();
    for job in jobs {
        for topic in job.topics_to_pull().filter_map(|name| name.in_catalog(&known.catalog)).unique() {
            users.entry(topic).or_default().push(job);
        }
    }
    let mut changes = Vec::new();
    for (topic, old) in saved {
        let Some(users @ [first, ..]) = users.get(topic.as_str()).map(Vec::as_slice) else { continue };
        let new = present.get(topic).map(|schema| &**schema);
        let comparison = Comparison { topic, old, new, evolution: new.and_then(|new| evolution(old, new)) };
        let mut differences = comparison.differences();
        if differences.is_empty() {
            continue;
        }
        let mut affected = Vec::new();
        for job in users {
            let app = job.app.short_name();
            let used = fields_used(job, &known.catalog, topic);
            for Difference { field, uses, .. } in &mut differences {
                let places = used.iter().filter(|(path, _)| field.as_ref().is_some_and(|field| overlap(path, field)));
                let places = places.map(|(_, place)| place).unique_by(ToString::to_string);
                uses.extend(places.map(|place| (app.to_owned(), place.clone())));
            }
            let mut effects = comparison.effects_on_running_job(job, &used);
            if let Some(new) = present.get(topic) {
                let mut topics = job.topics_in(&known.catalog);
                topics.insert(topic.clone(), new.clone());
                let changed = KnownTopics { pattern: known.pattern.clone(), catalog: Catalog::new(topics) };
                effects.extend(new_findings(job, job.checked_in(project, changed)));
            }
            affected.push(AffectedJob { app: app.to_owned(), effects });
        }
        changes.push(TopicChange {
            topic: topic.clone(),
            environment: first.environment.clone(),
            differences,
            jobs: affected,
        });
    }
    changes
}

struct Comparison<'a> {
    topic: &'a str,
    old: &'a TopicSchema,
    new: Option<&'a TopicSchema>,
    /// `None` if the schema is the same.
    evolution: Option<Evolution>,
}

fn evolution(old: &TopicSchema, new: &TopicSchema) -> Option<Evolution> {
    let [before, after] = [old, new].map(|schema| schema.avro.as_ref().map(|text| ContentType::Avro.essence_of(text)));
    if before == after {
        return None;
    }
    Some(
        old.avro
            .as_ref()
            .zip(new.avro.as_ref())
            .and_then(|(old, new)| Evolution::between(old, new))
            .unwrap_or_default(),
    )
}

impl Comparison<'_> {
    fn differences(&self) -> Vec<Difference> {
        let of_topic = |message: String| Difference { field: None, message, uses: Vec::new() };
        let Some(new) = self.new else {
            return vec![of_topic("it no longer exists here, or this account may no longer see it".to_owned())];
        };
        let settings = |schema: &TopicSchema| {
            [
                ("the type of its keys", Some(schema.key.to_string())),
                ("the type of its values", Some(schema.value.to_string())),
                ("`compacted`", Some(schema.compacted.to_string())),
                ("its retention", schema.retention.map(|retention| retention.to_string())),
                ("the number of its partitions", schema.partitions.map(|number| number.to_string())),
            ]
        };
        let mut differences = Vec::new();
        for ((setting, before), (_, after)) in settings(self.old).into_iter().zip(settings(new)) {
            if let Some((before, after)) = before.zip(after).filter(|(before, after)| before != after) {
                differences.push(of_topic(format!("{setting} changes from {before} to {after}")));
            }
        }
        match self.evolution.as_ref().map(|evolution| evolution.fields.as_slice()) {
            None => {}
            Some([]) => differences.push(of_topic("its schema differs, but in no field's name or type".to_owned())),
            Some(fields) => differences.extend(
                fields
                    .iter()
                    .map(|field| Difference { field: Some(field.path.clone()), ..of_topic(field.to_string()) }),
            ),
        }
        differences
    }

    /// A table that the script declares is the same at each save, so the check of its SQL says it all.
    fn effects_on_running_job(&self, job: &DesiredDeployment, used: &[(String, Location)]) -> Vec<Effect> {
        let Some(new) = self.new else { return vec![Effect::LosesTopic] };
        let table = Endpoint::UndeclaredTable(sql::naming::table_name(self.topic));
        let roles: BTreeSet<Role> =
            job.script.uses.iter().filter(|used| used.endpoint == table).map(|used| used.role).collect();
        let mut effects = Vec::new();
        if !roles.is_empty()
            && (self.old.key, self.old.value, self.old.compacted) != (new.key, new.value, new.compacted)
        {
            effects.push(Effect::OutdatedTable);
        }
        for breach in self.evolution.iter().flat_map(|evolution| &evolution.breaches) {
            let role = if breach.direction == Direction::OldReadsNew { Role::Consume } else { Role::Produce };
            if roles.contains(&role) {
                effects.push(Effect::Clashes(role, breach.clone()));
            }
        }
        for Evolution { fields, breaches } in self.evolution.iter().filter(|_| roles.contains(&Role::Consume)) {
            let removed = fields.iter().filter(|field| field.new.is_none()).map(|field| &field.path);
            let unnoticed = removed.filter(|path| breaches.iter().all(|breach| breach.path != **path));
            let missed = unnoticed.filter(|path| used.iter().any(|(own, _)| overlap(own, path)));
            effects.extend(missed.cloned().map(Effect::GetsDefault));
        }
        if self.evolution.is_some() && job.schema_topics.contains(&TopicName::Exact(self.topic.to_owned())) {
            effects.push(Effect::ScriptChanges);
        }
        effects
    }
}

fn new_findings(before: &DesiredDeployment, after: Option<DesiredDeployment>) -> Vec<Effect> {
    let known: HashSet<_> = before.diagnostics.iter().chain(&before.breaches).map(Diagnostic::identity).collect();
    let found = after.into_iter().flat_map(|after| after.diagnostics.into_iter().chain(after.breaches));
    let new = found.filter(|diagnostic| !known.contains(&diagnostic.identity()));
    new.unique_by(|diagnostic| diagnostic.message.clone()).map(Effect::Finding).collect()
}

/// The path of each field of `topic` that the job declares, reads or fills, with the place.
fn fields_used(job: &DesiredDeployment, catalog: &Catalog, topic: &str) -> Vec<(String, Location)> {
    let is_sink = |span| job.script.uses.iter().any(|used| used.role == Role::Produce && used.span == span);
    let mut used = Vec::new();
    for mention in sql::mentions(&job.script.text, job.setting(catalog)) {
        let columns: Vec<ColumnFacts> = match mention.subject {
            Subject::Column(column) => vec![column],
            Subject::Star(columns) => columns,
            Subject::Table(table) if is_sink(mention.span) => table.columns,
            Subject::Table(_) | Subject::Parent(_) | Subject::Unresolved(_) => continue,
        };
        let Some(place) = job.map.locate(mention.span) else { continue };
        let fields = columns.into_iter().filter_map(|column| column.lineage.field).filter(|field| field.topic == topic);
        used.extend(fields.map(|field| (field.path, place.clone())));
    }
    used.sort_by(|(_, one), (_, other)| (&one.file.path, one.span).cmp(&(&other.file.path, other.span)));
    used
}

/// Whether one path is the other, or leads into it.
fn overlap(one: &str, other: &str) -> bool {
    let rest = one.strip_prefix(other).or(other.strip_prefix(one));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
