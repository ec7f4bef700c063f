//! The user's repository: from files to the deployments that they describe.

mod desired;
mod desired_topics;
mod discover;
mod flow;
pub mod git;
mod history;
mod ingredients;
mod known_topics;
mod lints;
mod load;
mod loose;
pub mod manifest;
mod overlay;
mod policy;
mod probe;
pub mod pulled;
mod render;
mod revisions;
mod saved_schema;
pub mod saves;
mod script;
mod secrets;
mod selection;
mod source;
mod source_reader;
mod start;
#[cfg(test)]
mod tests;
pub mod topics;
pub mod tree;
mod unchecked;
mod unknown_tables;
mod views;
pub mod yaml;

pub use self::desired::{DesiredApp, DesiredDeployment, Need, TopicName, resolve, resolve_app};
pub use self::desired_topics::{DesiredTopic, TopicWish};
pub use self::discover::TEST_SUFFIX;
pub use self::flow::Flow;
#[cfg(test)]
pub use self::history::RevisionError;
pub use self::history::{Commit, Fork, History, NoHistory, Relation};
pub use self::ingredients::Ingredients;
pub use self::known_topics::KnownTopics;
pub use self::lints::lint_flows;
pub use self::load::{App, Project, load, load_one, load_topics};
pub use self::loose::check_loose;
pub use self::overlay::Overlay;
pub use self::policy::Policy;
pub use self::probe::Mentions;
pub use self::saved_schema::saved_schema;
pub use self::secrets::remember_secrets_at;
pub use self::selection::Selection;
pub use self::source::{Origin, Source, unpinned_path};
pub use self::source_reader::SourceReader;
pub use self::tree::Tree;
pub use self::unknown_tables::unchecked_columns;
