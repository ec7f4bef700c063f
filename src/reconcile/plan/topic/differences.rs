//! Compares a desired topic with what the platform holds.

use std::time::Duration;

use super::model::{Reach, TopicPlan, TopicStep};
use crate::base::diagnostic::{Diagnostic, Rule};
use crate::base::source::Location;
use crate::platform::{CheckedSchema, TopicConfig, TopicDefinition, rank_of_label};
use crate::project::DesiredTopic;
use crate::project::topics::ContentType;
use crate::reconcile::observe::topics::{ObservedTopic, SchemaStanding};
use crate::reconcile::plan::FieldChange;
use crate::sql::evolution::Evolution;
use crate::sql::{Part, Retention};

/// The platform's own defaults.
pub const DEFAULT_PARTITIONS: u32 = 2;
pub const DEFAULT_RETENTION: Retention = Retention::For(Duration::from_secs(7 * 24 * 3600));

pub const COMPACTED: &str = "compacted";
pub const DESCRIPTION: &str = "description";

/// Adds to `plan` what differs, with its steps and its risks.
pub struct Comparison<'a> {
    pub desired: &'a DesiredTopic,
    pub observed: &'a ObservedTopic,
    pub plan: &'a mut TopicPlan,
    /// Why the platform cannot make the change.
    pub obstacles: Vec<Diagnostic>,
}

impl Comparison<'_> {
    pub fn compare(&mut self) {
        for part in Part::BOTH {
            if matches!(self.observed.desired_schemas.of(part), Some(SchemaStanding::New(..))) {
                self.plan.steps.push(TopicStep::SchemaVersion(part));
            }
        }
        match &self.observed.definition {
            Some(definition) => self.existing_topic(definition),
            None => self.new_topic(),
        }
        match &self.observed.config {
            Some(config) => self.existing_config(config),
            None => self.new_config(),
        }
        for part in Part::BOTH {
            self.schema(part);
        }
    }

    fn field(&mut self, field: &str, from: Option<String>, to: impl ToString) {
        self.plan.fields.push(FieldChange { field: field.to_owned(), from, to: Some(to.to_string()) });
    }

    fn step(&mut self, step: TopicStep) {
        if !self.plan.steps.contains(&step) {
            self.plan.steps.push(step);
        }
    }

    fn changes_tables(&mut self) {
        if self.plan.reach == Reach::Settings {
            self.plan.reach = Reach::Tables;
        }
    }

    fn impossible(&mut self, reason: String, place: Location) {
        self.obstacles.push(Diagnostic::new(Rule::ImpossibleTopicChange, reason).at(place));
    }

    fn place_of(&self, key: &str) -> Location {
        self.desired.declared.location_of(&self.desired.environment, key)
    }

    fn new_topic(&mut self) {
        let manifest = &self.desired.declared.manifest;
        self.step(TopicStep::Topic);
        self.field("owner", None, &manifest.owner);
        if let Some(description) = manifest.description.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
            self.field(DESCRIPTION, None, description);
        }
        if manifest.compacted {
            self.field(COMPACTED, None, true);
        }
    }

    fn existing_topic(&mut self, definition: &TopicDefinition) {
        let manifest = &self.desired.declared.manifest;
        for part in Part::BOTH {
            let wanted = self.desired.contents.of(part).content_type;
            let stored = &definition.contents.of(part).content_type;
            if stored.as_ref() != Ok(&wanted) {
                let stored = stored.as_ref().map_or_else(String::clone, ContentType::to_string);
                let reason = format!("its {part}s are `{stored}`, and the platform cannot make them `{wanted}`");
                self.field(&part.to_string(), Some(stored), wanted);
                self.changes_tables();
                self.impossible(reason, self.place_of(&part.to_string()));
            }
        }
        if let Some(description) = manifest.description.as_deref().map(str::trim)
            && description != definition.description.trim()
        {
            self.field(DESCRIPTION, Some(definition.description.clone()), description);
            self.step(TopicStep::Topic);
        }
        if manifest.compacted != definition.cleanup.is_compacted() {
            self.field(COMPACTED, Some((!manifest.compacted).to_string()), manifest.compacted);
            self.step(TopicStep::Topic);
            self.changes_tables();
            if !self.observed.configured_in.is_empty() {
                let loss = if manifest.compacted {
                    "all but the last record of each key, and refuses records without a key"
                } else {
                    "the last record of a key too, once it is older than the retention"
                };
                let everywhere = itertools::join(itertools::sorted(&self.observed.configured_in), ", ");
                self.plan.risks.push(format!("in every environment at once ({everywhere}), Kafka then deletes {loss}"));
            }
        }
    }

    fn new_config(&mut self) {
        self.step(TopicStep::Config);
        self.plan.reach = Reach::Existence;
        for part in Part::BOTH {
            self.field(&part.to_string(), None, self.desired.contents.of(part).content_type);
        }
        self.field("partitions", None, self.desired.partitions().unwrap_or(DEFAULT_PARTITIONS));
        self.field("retention", None, self.desired.retention().unwrap_or(DEFAULT_RETENTION));
        let value_type = self.desired.contents.value.content_type;
        if value_type.schema_extension().is_none() {
            self.plan.cautions.push(format!("its values are `{value_type}`, so what they hold goes unchecked"));
        }
    }

    fn existing_config(&mut self, config: &TopicConfig) {
        if let Some((wanted, present)) = self.desired.partitions().zip(config.partitions)
            && wanted != present
        {
            self.field("partitions", Some(present.to_string()), wanted);
            let reason = format!("its partitions cannot go from {present} to {wanted} without losing its records");
            self.impossible(reason, self.place_of("partitions"));
        }
        if let Some(wanted) = self.desired.retention()
            && Some(wanted) != config.retention
        {
            self.field("retention", config.retention.map(|present| present.to_string()), wanted);
            self.step(TopicStep::Config);
            if wanted < config.retention.unwrap_or(Retention::Forever) {
                self.plan.risks.push(format!("Kafka deletes its records that are older than {wanted}"));
            }
        }
    }

    fn schema(&mut self, part: Part) {
        let content = self.desired.contents.of(part);
        let (Some(file), Some(standing)) = (&content.schema, self.observed.desired_schemas.of(part)) else { return };
        let (checked, stored) = match standing {
            SchemaStanding::Pinned => return,
            SchemaStanding::Refused(words) => {
                self.changes_tables();
                let refused = Diagnostic::new(
                    Rule::ImpossibleTopicChange,
                    format!("the platform refuses `{}`: {words}", file.path),
                );
                return self.obstacles.push(refused.at(file.at_line(1)).hint("correct the schema"));
            }
            SchemaStanding::Stored(checked, version) => (checked, Some(version)),
            SchemaStanding::New(checked, _) => (checked, None),
        };
        let pinned = self.observed.pinned.of(part).as_ref();
        let version = |label: &str| if label.is_empty() { "the last version".to_owned() } else { label.to_owned() };
        let wanted = stored.map_or_else(|| "a new version".to_owned(), |stored| version(&stored.label));
        match pinned {
            Some(pinned) => self.field(&format!("{part} schema"), Some(version(&pinned.label)), wanted),
            None => self.field(&format!("{part} schema"), None, format!("{}, {wanted}", checked.full_name)),
        }
        self.step(TopicStep::Config);
        self.changes_tables();
        self.check_schema_name(part, checked);

        if content.content_type != ContentType::Avro {
            let kind = content.content_type;
            self.plan.cautions.push(format!("its {part} schema is `{kind}`, which flinkform passes on unchecked"));
        } else if let Some(pinned) = pinned {
            self.evolution(part, &pinned.body, &file.text);
        }
        if let Some((stored, pinned)) = stored.zip(pinned)
            && rank_of_label(&stored.label) < rank_of_label(&pinned.label)
        {
            self.plan.cautions.push(format!(
                "its {part} schema goes back to an earlier version; if {} was pinned on purpose, put it in {}",
                pinned.label, file.path
            ));
        }
    }

    fn check_schema_name(&mut self, part: Part, checked: &CheckedSchema) {
        let stored = self.observed.definition.as_ref().and_then(|topic| topic.contents.of(part).schema.as_ref());
        if let Some(stored) = stored.filter(|stored| stored.full_name != checked.full_name) {
            let (from, to) = (&stored.full_name, &checked.full_name);
            let reason = format!("its {part} schema is named `{from}`, and the platform cannot give it `{to}` instead");
            self.impossible(reason, self.place_of(&part.to_string()));
        }
    }

    fn evolution(&mut self, part: Part, pinned: &str, desired: &str) {
        let of_part = if part == Part::Key { "in the key, " } else { "" };
        match Evolution::between(pinned, desired) {
            Some(Evolution { fields, breaches }) => {
                self.plan.schema_changes.extend(fields.iter().map(|field| format!("{of_part}{field}")));
                self.plan.replaces_fields |=
                    fields.iter().any(|field| field.new.is_none()) && fields.iter().any(|field| field.old.is_none());
                let is_breach = |path: &String| breaches.iter().any(|breach| breach.path == *path);
                let removed = fields.iter().filter(|field| field.new.is_none() && !is_breach(&field.path));
                self.plan.cautions.extend(removed.map(|field| {
                    format!(
                        "{of_part}a reader with the old schema gets the default of `{}` from each new record",
                        field.path
                    )
                }));
                self.plan.risks.extend(breaches.iter().map(|breach| format!("{of_part}{breach}")));
            }
            None => {
                self.plan.risks.push(format!("its pinned {part} schema cannot be read, so it may not be compatible"))
            }
        }
    }
}
