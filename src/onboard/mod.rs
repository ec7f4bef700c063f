//! What writes a project's files: a new project, an import, a migration, a promotion. Also the check of the connection.

pub mod doctor;
pub mod from_topics;
pub mod import;
pub mod migrate;
pub mod pipelines;
pub mod promote;
pub mod scaffold;
pub mod topic_files;
mod yaml_edit;
