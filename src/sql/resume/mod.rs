//! Whether an edited script resumes from the checkpoint of the old one.
//!
//! Invariant: whatever the model is not sure of gives `Unknown`, never `Compatible` or `Stale`.

mod foreign_records;
mod ids;
pub mod job;
pub mod rehearsal;
mod shape;
mod state;
pub mod topic_use;
pub mod vendor;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::job::{JobScript, PlannedJob};
use self::rehearsal::Unrehearsed;
use self::vendor::VendorOpinion;
use super::stream::choices::{ChoiceMade, Grounds};
use super::stream::graph::{Graph, Kind, Operator};
use super::{StateTtl, stack};
use crate::base::source::Span;

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It resumes, and goes on correctly.
    Compatible,
    /// It resumes with state that the old logic built.
    Stale,
    /// Beyond the model.
    Unknown,
    Incompatible,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Compatible => "compatible",
            Self::Stale => "stale",
            Self::Incompatible => "incompatible",
            Self::Unknown => "unknown",
        }
    }

    pub fn resumes(self) -> bool {
        matches!(self, Self::Compatible | Self::Stale)
    }
}

/// Who says whether an edit resumes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Judge {
    #[default]
    Model,
    Flink,
}

impl Judge {
    pub fn is_model(&self) -> bool {
        *self == Self::Model
    }
}

/// What the model leaves open about an edit that it would block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenQuestion {
    ResumeAndRightState,
    /// If it does, its state is right.
    Resume,
    /// No rehearsal can answer that.
    TtlOfPlatform,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    pub judged_by: Judge,
    /// Another way to write the edit, which keeps the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    pub vendor: VendorOpinion,
    /// Why the verdict is the model's, though Flink was to be asked.
    #[serde(skip)]
    pub unrehearsed: Option<Unrehearsed>,
    #[serde(skip)]
    pub open_question: OpenQuestion,
    /// The place in the new script.
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Judgement {
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            reason: reason.into(),
            judged_by: Judge::Model,
            suggestion: None,
            vendor: VendorOpinion::unknown("the scripts cannot be compared"),
            unrehearsed: None,
            open_question: OpenQuestion::ResumeAndRightState,
            span: None,
        }
    }
}

/// `place` words a span of the new script, as in `job.sql:12`.
pub fn judge(old: JobScript, new: JobScript, state_ttl: StateTtl, place: &dyn Fn(Span) -> String) -> Judgement {
    stack::with_room_for_both(old.sql, new.sql, || judge_scripts(old, new, state_ttl, place))
}

fn judge_scripts(old: JobScript, new: JobScript, state_ttl: StateTtl, place: &dyn Fn(Span) -> String) -> Judgement {
    if old.is_same_as(new) {
        let reason = "the script is the same";
        return Judgement { vendor: VendorOpinion::full(reason), ..Judgement::new(Verdict::Compatible, reason) };
    }
    let [before, after] = [old, new].map(|script| script.plan(state_ttl));
    let mut judgement = judge_jobs(&before, &after, place);
    if judgement.verdict == Verdict::Unknown && before.outline() == after.outline() {
        let reason = "only options change that have no part in the operators or their state";
        return Judgement { vendor: VendorOpinion::full(reason), ..Judgement::new(Verdict::Compatible, reason) };
    }
    if state_ttl == StateTtl::NotStated && (before.has_ttl_hint() || after.has_ttl_hint()) {
        let [before, after] = [old, new].map(|script| script.plan(StateTtl::OF_SOME_PRODUCTS));
        judgement = under_either_ttl(judgement, judge_jobs(&before, &after, place));
    }
    Judgement { vendor: vendor::opinion(&before, &after, place), ..judgement }
}

/// A hint that starts or ends the expiry of state changes its layout. Whether it does depends on the platform.
fn under_either_ttl(if_state_stays: Judgement, if_state_expires: Judgement) -> Judgement {
    match (if_state_stays.verdict, if_state_expires.verdict) {
        (Verdict::Incompatible, Verdict::Compatible | Verdict::Stale) => {
            let suggestion =
                "if the platform lets state expire by itself, this resumes; state that in the environment's `stateTtl`";
            Judgement { suggestion: if_state_stays.suggestion.or(Some(suggestion.to_owned())), ..if_state_stays }
        }
        (Verdict::Compatible | Verdict::Stale, Verdict::Incompatible) => Judgement {
            verdict: Verdict::Unknown,
            reason: format!("if the platform lets state expire by itself, {}", if_state_expires.reason),
            suggestion: Some("if it does not, write `stateTtl: never` in the environment".to_owned()),
            open_question: OpenQuestion::TtlOfPlatform,
            ..if_state_expires
        },
        _ => if_state_stays,
    }
}

fn judge_jobs(old: &PlannedJob, new: &PlannedJob, place: &dyn Fn(Span) -> String) -> Judgement {
    let has_errors = |script| {
        Judgement::new(Verdict::Unknown, format!("flinkform finds errors in {script}, so it cannot tell its operators"))
    };
    let (before, after) = match (&old.graph, &new.graph) {
        (Some(before), Some(after)) => (before, after),
        (None, _) => return has_errors("the deployed script"),
        (_, None) => return has_errors("the script"),
    };
    let judgement = uncertainty(before, after, place).unwrap_or_else(|| compare(before, after, place));
    if !judgement.verdict.resumes() {
        return judgement;
    }
    if let (Verdict::Stale, None, Some(span)) = (judgement.verdict, old.fatal_null, new.fatal_null) {
        let reason = format!("its old state may give a NULL at {}, for a column that takes none", place(span));
        return Judgement { span: Some(span), ..Judgement::new(Verdict::Unknown, reason) };
    }
    let has_same_structure = before.choices.len() == after.choices.len() && before.structure() == after.structure();
    let may_go_another_way = |made: &ChoiceMade, in_other: &Graph| match made.grounds {
        Grounds::Part(_) => in_other.choices.iter().all(|other| other.grounds != made.grounds),
        Grounds::AllOperators => !has_same_structure,
        Grounds::WholeScript => true,
    };
    let doubt = if let Some(made) = after.choices.iter().find(|made| may_go_another_way(made, before)) {
        not_covered(Some(made.span), &format!("{} at {}", made.choice, place(made.span)))
    } else if let Some(made) = before.choices.iter().find(|made| may_go_another_way(made, after)) {
        not_covered(None, &format!("{} in the deployed script", made.choice))
    } else {
        return judgement;
    };
    match judgement.verdict {
        Verdict::Compatible => Judgement { open_question: OpenQuestion::Resume, ..doubt },
        _ => doubt,
    }
}

fn not_covered(span: Option<Span>, what: &str) -> Judgement {
    Judgement { span, ..Judgement::new(Verdict::Unknown, format!("flinkform's model of Flink does not cover {what}")) }
}

fn uncertainty(old: &Graph, new: &Graph, place: &dyn Fn(Span) -> String) -> Option<Judgement> {
    let unshared = |these: &Graph, those: &Graph| {
        let shared: HashSet<_> = those.doubts.iter().map(|doubt| doubt.about).collect();
        these.doubts.iter().find(|doubt| !shared.contains(&doubt.about)).map(|doubt| (doubt.span, doubt.what.clone()))
    };
    let in_new = new
        .beyond
        .clone()
        .or_else(|| unshared(new, old))
        .map(|(span, what)| (Some(span), format!("{what} at {}", place(span))));
    let in_old = || {
        old.beyond
            .clone()
            .or_else(|| unshared(old, new))
            .map(|(_, what)| (None, format!("{what} in the deployed script")))
    };
    let (span, what) = in_new.or_else(in_old)?;
    Some(not_covered(span, &what))
}

fn compare(old: &Graph, new: &Graph, place: &dyn Fn(Span) -> String) -> Judgement {
    let by_id: HashMap<_, _> = ids::ids(new).into_iter().zip(&new.operators).collect();
    let stateful = ids::ids(old).into_iter().zip(&old.operators).filter(|(_, operator)| operator.state.is_some());
    let mut restored = Vec::new();
    let mut unclaimed = Vec::new();
    for (id, operator) in stateful {
        match by_id.get(&id) {
            Some(successor) => restored.push((operator, *successor)),
            None => unclaimed.push(operator.kind),
        }
    }
    let weightiest = unclaimed.iter().min_by_key(|kind| matches!(kind, Kind::Source | Kind::Writer | Kind::Committer));
    let Some(lost) = weightiest else { return compare_states(restored, new, place) };

    // Where the state would not fit even under the old ids, keeping the ids is no advice.
    let [before, after] = [old, new].map(|graph| graph.operators.iter().filter(|operator| operator.state.is_some()));
    if before.clone().map(|operator| operator.kind).eq(after.clone().map(|operator| operator.kind)) {
        let in_place = compare_states(before.zip(after).collect(), new, place);
        if in_place.verdict == Verdict::Incompatible {
            return in_place;
        }
    }
    let change = shape::explain(old, new, place);
    let reason =
        format!("{}; that changes operator ids, so the state of the {} is not found", change.what, lost.noun());
    Judgement {
        suggestion: change.suggestion.map(str::to_owned),
        span: change.span,
        ..Judgement::new(Verdict::Incompatible, reason)
    }
}

/// Each pair is an old operator, and the one in `job` that gets its state.
fn compare_states(restored: Vec<(&Operator, &Operator)>, job: &Graph, place: &dyn Fn(Span) -> String) -> Judgement {
    let mismatch = |old, new| foreign_records::risk(old, new, job).or_else(|| state::compare(old, new));
    let mismatches = restored.into_iter().filter_map(|(old, new)| Some((new, mismatch(old, new)?))).collect_vec();
    let Some(verdict) = mismatches.iter().map(|(_, mismatch)| mismatch.verdict).max() else {
        return Judgement::new(Verdict::Compatible, "every operator finds its state as it left it");
    };
    let worst = mismatches.iter().filter(|(_, mismatch)| mismatch.verdict == verdict).collect_vec();
    let told = worst.iter().take(if verdict == Verdict::Stale { 3 } else { 1 });
    let reason = told
        .map(|(operator, mismatch)| {
            format!("the {} at {} {}", operator.kind.noun(), place(operator.span), mismatch.problem)
        })
        .join("; ");
    Judgement {
        suggestion: worst[0].1.suggestion.map(str::to_owned),
        span: Some(worst[0].0.span),
        ..Judgement::new(verdict, reason)
    }
}

#[cfg(test)]
mod tests;
