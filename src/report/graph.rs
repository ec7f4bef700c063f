//! The flow of topics and jobs, drawn.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::page::{BOLD, CYAN, DIM, PLAIN, Page};
use crate::project::Flow;

/// What each application reads and writes.
pub struct Picture<'a>(BTreeMap<&'a str, [BTreeSet<&'a str>; 2]>);

impl<'a> Picture<'a> {
    /// `shows` is asked about each application and topic that touch.
    pub fn of(flow: &'a Flow, shows: impl Fn(&str, &str) -> bool) -> Self {
        let mut apps: BTreeMap<&str, [BTreeSet<&str>; 2]> = BTreeMap::new();
        for (key, topic) in &flow.topics {
            for (side, users) in [&topic.readers, &topic.writers].into_iter().enumerate() {
                users
                    .iter()
                    .filter(|app| shows(app, key))
                    .for_each(|app| _ = apps.entry(app).or_default()[side].insert(&topic.name));
            }
        }
        Self(apps)
    }

    fn topics(&self) -> BTreeSet<&str> {
        self.0.values().flatten().flatten().copied().collect()
    }

    pub fn text(&self) -> Page {
        let cells = |(app, [read, written]): (&&str, &[BTreeSet<&str>; 2])| {
            let arrow = |topics: &BTreeSet<&str>| (DIM, if topics.is_empty() { "" } else { "->" }.to_owned());
            vec![
                (CYAN, read.iter().join(", ")),
                arrow(read),
                (BOLD, (*app).to_owned()),
                arrow(written),
                (CYAN, written.iter().join(", ")),
            ]
        };
        let heading = super::page::heading(&["READS", "", "APPLICATION", "", "WRITES"]);
        Page::default().table(&std::iter::once(heading).chain(self.0.iter().map(cells)).collect_vec()).clone()
    }

    /// `node` words a topic or an application, and `edge` an arrow between two ids.
    fn diagram(&self, node: impl Fn(&str, &str, bool) -> String, edge: impl Fn(&str, &str) -> String) -> String {
        let topics: BTreeMap<&str, String> =
            self.topics().into_iter().zip(0..).map(|(name, number)| (name, format!("t{number}"))).collect();
        // A name is only ever a label, and keeps only what a name can have.
        let label = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && !"._- ".contains(c), "?");
        let mut lines = topics.iter().map(|(name, id)| node(id, &label(name), true)).collect_vec();
        for (number, (app, [read, written])) in self.0.iter().enumerate() {
            let id = format!("a{number}");
            lines.push(node(&id, &label(app), false));
            lines.extend(
                read.iter()
                    .map(|topic| edge(&topics[topic], &id))
                    .chain(written.iter().map(|topic| edge(&id, &topics[topic]))),
            );
        }
        lines.iter().map(|line| format!("  {line}\n")).join("")
    }

    pub fn mermaid(&self) -> Page {
        let node = |id: &str, label: &str, is_topic| {
            if is_topic { format!("{id}([\"{label}\"])") } else { format!("{id}[\"{label}\"]") }
        };
        Page::default()
            .put(PLAIN, format!("flowchart LR\n{}", self.diagram(node, |from, to| format!("{from} --> {to}"))))
            .clone()
    }

    pub fn dot(&self) -> Page {
        let node = |id: &str, label: &str, is_topic| {
            format!("{id} [label=\"{label}\", shape={}];", if is_topic { "ellipse" } else { "box" })
        };
        Page::of(
            PLAIN,
            format!(
                "digraph flinkform {{\n  rankdir=LR;\n{}}}",
                self.diagram(node, |from, to| format!("{from} -> {to};"))
            ),
        )
    }

    pub fn json(&self, environment: &str) -> Value {
        let apps =
            self.0.iter().map(|(app, [read, written])| json!({ "app": app, "consumes": read, "produces": written }));
        json!({ "formatVersion": super::json::FORMAT_VERSION, "environment": environment, "applications": apps.collect::<Value>() })
    }
}
