//! What can hold back changes that Git and the platform alone would allow.

use std::collections::{HashMap, HashSet};

use futures::future::LocalBoxFuture;

use crate::reconcile::plan::saved::SavedPlan;
use crate::reconcile::plan::{Draft, Review};

#[derive(Default, Clone, Copy)]
pub struct Restrictions<'a> {
    /// With the name of the platform that it is to be applied to.
    pub saved: Option<(&'a SavedPlan, &'a str)>,
    pub reviews: Option<&'a dyn ReviewSource>,
    /// By application and environment, the changes that this commit has already failed with.
    pub rolled_back: Option<&'a HashSet<(String, String)>>,
}

/// The merged pull requests.
pub trait ReviewSource {
    /// `commit` is the one being planned.
    fn latest<'a>(
        &'a self,
        commit: Option<&'a str>,
        needed: &'a [Review],
    ) -> LocalBoxFuture<'a, anyhow::Result<Reviews>>;
}

pub struct Reviews {
    /// The target that was last shown for each subject.
    pub latest: HashMap<String, String>,
    /// What to do where a review is missing.
    pub hint: Option<String>,
}

impl Restrictions<'_> {
    pub(super) async fn apply_to(self, draft: &mut Draft) -> anyhow::Result<()> {
        if let Some((saved, platform)) = self.saved {
            // It was saved as a final plan, without what has to wait.
            draft.put_in_order();
            saved.confine(draft, platform)?;
        }
        if let Some(source) = self.reviews
            && draft.has_work()
        {
            let commit = draft.commit.as_ref().map(|commit| commit.id.as_str());
            let reviews = source.latest(commit, &draft.needed_reviews()).await?;
            draft.keep_to_reviewed(&reviews.latest, reviews.hint.as_deref());
        }
        if let Some(rolled_back) = self.rolled_back {
            draft.hold_back(rolled_back);
        }
        Ok(())
    }
}
