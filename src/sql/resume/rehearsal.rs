//! What Apache Flink did with an edit, and how that stands to the model's verdict.

use std::collections::HashMap;

use super::{JobScript, Judge, Judgement, OpenQuestion, Verdict};
use crate::base::text::quoted_list;
use crate::sql::{StateTtl, stack};

/// Two scripts that declare all of their tables.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Edit {
    pub before: String,
    pub after: String,
    pub state_ttl: StateTtl,
}

#[derive(Debug, Clone)]
pub enum Rehearsal {
    Resumes(Resumption),
    Fails { cause: String },
    NoAnswer { why: String },
}

#[derive(Debug, Clone)]
pub struct Resumption {
    pub rows: RowsAfterResume,
    pub has_keyed_state: bool,
    /// The topics that a source went on reading, though it no longer names them.
    pub inherited_topics: Vec<String>,
}

/// What the job wrote after the resume, against a run of the new script that had read everything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowsAfterResume {
    AsAfresh,
    Differ,
    NotCompared,
}

#[derive(Debug, Clone)]
pub enum Unrehearsed {
    NotYet(Edit),
    NoAnswer { why: String },
}

impl Judgement {
    /// `self` is the model's judgement of the same edit.
    pub fn rehearsed(
        self,
        old: JobScript,
        new: JobScript,
        state_ttl: StateTtl,
        answers: &HashMap<Edit, Rehearsal>,
    ) -> Self {
        if old.is_same_as(new) {
            return self;
        }
        let scripts = stack::with_room_for_both(old.sql, new.sql, || {
            Ok((old.with_generated_tables()?, new.with_generated_tables()?))
        });
        let edit = match scripts {
            Ok((before, after)) => Edit { before, after, state_ttl },
            Err(why) => return self.overruled_by(&Rehearsal::NoAnswer { why }),
        };
        match answers.get(&edit) {
            Some(rehearsal) => self.overruled_by(rehearsal),
            None => Self { unrehearsed: Some(Unrehearsed::NotYet(edit)), ..self },
        }
    }

    pub fn edit_to_rehearse(&self) -> Option<&Edit> {
        if let Some(Unrehearsed::NotYet(edit)) = &self.unrehearsed { Some(edit) } else { None }
    }

    /// Flink says whether the edit resumes. The model keeps its reason where it agrees, since it can name the line.
    fn overruled_by(self, rehearsal: &Rehearsal) -> Self {
        match rehearsal {
            Rehearsal::NoAnswer { why } => {
                Self { unrehearsed: Some(Unrehearsed::NoAnswer { why: why.clone() }), ..self }
            }
            Rehearsal::Fails { .. } if self.verdict == Verdict::Incompatible => self.confirmed(),
            Rehearsal::Fails { cause } => self.replaced(Verdict::Incompatible, format!("in a rehearsal, {cause}")),
            Rehearsal::Resumes(resumption) => self.after_resuming(resumption),
        }
    }

    fn after_resuming(self, Resumption { rows, has_keyed_state, inherited_topics }: &Resumption) -> Self {
        if self.open_question == OpenQuestion::TtlOfPlatform {
            return self;
        }
        if self.verdict == Verdict::Stale {
            return self.confirmed();
        }
        // Made-up rows have no format, so they cannot show what real ones would do to such a source.
        if !inherited_topics.is_empty() {
            let topics = quoted_list(inherited_topics);
            let reason = format!("Flink restores it, but a source goes on reading {topics}, and may crash there");
            return self.replaced(Verdict::Unknown, reason);
        }
        // Other rows prove nothing against it: ties and races between inputs give those too.
        if self.verdict == Verdict::Compatible {
            return self.confirmed();
        }
        // Nor do the same rows prove that an edit leaves state right, since few rows meet the edit.
        let (verdict, then) = if !has_keyed_state {
            (Verdict::Compatible, "and it keeps no totals or rows")
        } else if *rows == RowsAfterResume::Differ {
            // Another plan can take an operator's id and ignore its state, which no restore notices.
            (Verdict::Stale, "and then writes other rows than a fresh run")
        } else if self.open_question == OpenQuestion::Resume {
            (Verdict::Compatible, "and its state means what it did")
        } else {
            (Verdict::Stale, "though nothing shows whether its state is right for the new script")
        };
        self.replaced(verdict, format!("in a rehearsal it resumes, {then}"))
    }

    fn confirmed(self) -> Self {
        Self { judged_by: Judge::Flink, ..self }
    }

    fn replaced(self, verdict: Verdict, reason: String) -> Self {
        Self { verdict, reason, judged_by: Judge::Flink, suggestion: None, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flink_decides_whether_it_resumes_and_the_model_whether_its_state_is_right() {
        use Verdict::{Compatible, Incompatible, Stale, Unknown};
        let resumes = |rows, topics: &[&str]| {
            let inherited_topics = topics.iter().map(ToString::to_string).collect();
            Rehearsal::Resumes(Resumption { rows, has_keyed_state: true, inherited_topics })
        };
        let without_state =
            Resumption { rows: RowsAfterResume::AsAfresh, has_keyed_state: false, inherited_topics: Vec::new() };
        for (rehearsal, expected) in [
            (Rehearsal::Fails { cause: String::new() }, [Incompatible; 4]),
            (Rehearsal::Resumes(without_state), [Compatible, Stale, Compatible, Compatible]),
            (resumes(RowsAfterResume::AsAfresh, &[]), [Compatible, Stale, Stale, Stale]),
            (resumes(RowsAfterResume::Differ, &[]), [Compatible, Stale, Stale, Stale]),
            (resumes(RowsAfterResume::NotCompared, &[]), [Compatible, Stale, Stale, Stale]),
            (resumes(RowsAfterResume::AsAfresh, &["old"]), [Unknown, Stale, Unknown, Unknown]),
        ] {
            let judged = [Compatible, Stale, Unknown, Incompatible]
                .map(|of_model| Judgement::new(of_model, "").overruled_by(&rehearsal));
            assert_eq!(judged.each_ref().map(|judgement| judgement.verdict), expected, "{rehearsal:?}");
            assert!(judged.iter().all(|judgement| judgement.judged_by == Judge::Flink));
        }
        for (open_question, rows, expected) in [
            (OpenQuestion::Resume, RowsAfterResume::AsAfresh, Compatible),
            (OpenQuestion::Resume, RowsAfterResume::Differ, Stale),
            (OpenQuestion::TtlOfPlatform, RowsAfterResume::AsAfresh, Unknown),
        ] {
            let of_model = Judgement { open_question, ..Judgement::new(Unknown, "") };
            assert_eq!(of_model.overruled_by(&resumes(rows, &[])).verdict, expected);
        }
        let unanswered = Judgement::new(Unknown, "").overruled_by(&Rehearsal::NoAnswer { why: String::new() });
        assert_eq!((unanswered.verdict, unanswered.judged_by), (Unknown, Judge::Model));
    }
}
