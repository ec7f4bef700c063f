//! What apply notes in a topic's properties after it has changed the topic in one environment.
//!
//! Invariant: a missing note never blocks a change. It only means that less is known.

use std::fmt;

use itertools::Itertools;

use super::receipt::commit_id;
use crate::platform::{OWN_PROPERTY_PREFIX, TopicDefinition};

const VERSION: &str = "1";
/// Keeps the note within 255 characters.
const MAX_SPENT_TOKENS: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopicNote {
    pub project: String,
    pub commit: Option<String>,
    /// The newest first.
    pub spent_tokens: Vec<String>,
}

impl TopicNote {
    pub fn key(environment: &str) -> String {
        format!("{OWN_PROPERTY_PREFIX}{environment}")
    }

    /// With the environment of each.
    pub fn all_on(topic: &TopicDefinition) -> impl Iterator<Item = (&str, Self)> {
        topic
            .properties
            .iter()
            .filter_map(|(key, text)| Some((key.strip_prefix(OWN_PROPERTY_PREFIX)?, Self::parse(text)?)))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut note = Self::default();
        for (key, value) in
            text.strip_prefix(VERSION)?.strip_prefix(' ')?.split(' ').filter_map(|word| word.split_once('='))
        {
            match key {
                "project" => note.project = value.to_owned(),
                "commit" => note.commit = commit_id(value),
                "spent" => note.spent_tokens = value.split(',').map(str::to_owned).collect(),
                _ => {}
            }
        }
        if note.project.is_empty() { None } else { Some(note) }
    }
}

impl fmt::Display for TopicNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION} project={}", self.project)?;
        if let Some(commit) = &self.commit {
            write!(f, " commit={commit:.12}")?;
        }
        if !self.spent_tokens.is_empty() {
            write!(f, " spent={}", self.spent_tokens.iter().take(MAX_SPENT_TOKENS).join(","))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_note_fits_a_property_and_reads_back() {
        let spent_tokens = vec!["tp-0123abcd".to_owned(); MAX_SPENT_TOKENS];
        let note = TopicNote { project: "p".repeat(100), commit: Some("0123456789ab".to_owned()), spent_tokens };
        assert!(note.to_string().len() <= 255);
        assert_eq!(TopicNote::parse(&format!("{note} later=key")), Some(note));
        assert_eq!(
            [TopicNote::parse("2 project=p"), TopicNote::parse("12 project=p"), TopicNote::parse("")],
            [None, None, None]
        );
    }
}
