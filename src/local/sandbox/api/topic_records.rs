//! Routes that the real platform lacks: the records in the engine's topics.

use anyhow::bail;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Request, Response};
use crate::base::text::suggest;
use crate::local::flink::engine::Engine;
use crate::local::flink::engine::topics::{Range, Topic};
use crate::local::flink::records::Record;
use crate::local::sandbox::Platform;
use crate::local::sandbox::records::Kind;
use crate::sql::naming::is_topic_name;

/// The body of `POST /sandbox/topic`.
#[derive(Serialize, Deserialize)]
pub struct TopicRequest {
    pub topic: String,
    pub environment: String,
    pub action: TopicAction,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TopicAction {
    Describe,
    Produce(Vec<Record>),
    Read(Range),
}

/// A request that the platform has found in order, for the engine to answer outside the platform's lock.
pub struct TopicTask {
    topic: Topic,
    action: TopicAction,
}

impl Request {
    pub fn is_about_records(&self) -> bool {
        self.method == "POST" && self.segments() == ["sandbox", "topic"]
    }
}

impl Platform {
    pub fn topic_task(&self, request: &Request) -> anyhow::Result<TopicTask> {
        let TopicRequest { topic, environment, action } = serde_json::from_slice(&request.body)?;
        for (kind, noun, name) in [(Kind::Topic, "topic", &topic), (Kind::Environment, "environment", &environment)] {
            if !is_topic_name(name) {
                bail!("`{name}` cannot be the name of a {noun}; use letters, digits, `.`, `_` and `-`");
            }
            if self.lists(kind, name) == Some(false) {
                let names = self.names(kind);
                let hint = suggest(name, names.iter().map(String::as_str)).unwrap_or_else(|| "add it".to_owned());
                bail!("sandbox.yaml has no {noun} `{name}`; {hint}");
            }
        }
        if !self.is_configured(&topic, &environment) {
            if self.listed_topic(&topic).is_some() {
                bail!("sandbox.yaml does not list `{environment}` among the environments of `{topic}`");
            }
            bail!("`{topic}` has no config in `{environment}`; list that environment in its file, and apply");
        }
        Ok(TopicTask { topic: self.engine_topic(&topic, &environment)?, action })
    }
}

impl TopicTask {
    pub async fn carry_out(self, engine: &Engine) -> anyhow::Result<Value> {
        if let Err(failure) = engine.create_topics(std::slice::from_ref(&self.topic)).await? {
            bail!(failure.root_cause());
        }
        let topic = engine.with_registered_schemas(self.topic).await?;
        Ok(match self.action {
            TopicAction::Describe => json!(topic),
            TopicAction::Produce(records) => json!(engine.produce(&topic, &records).await?),
            TopicAction::Read(range) => json!(engine.read(&topic, &range).await?),
        })
    }
}

impl From<anyhow::Result<Value>> for Response {
    fn from(outcome: anyhow::Result<Value>) -> Self {
        match outcome {
            Ok(body) => Self::json(200, &body),
            Err(error) => Self::problem(400, format!("{error:#}")),
        }
    }
}
