//! From what Git wants and what the platform holds to a plan, and from the plan to the platform.

pub mod apply;
pub mod observe;
pub mod pipeline;
pub mod plan;
pub mod receipt;
pub mod stamp;
pub mod topic_note;
