//! Credentials and grants.

use std::sync::atomic::Ordering;

use reqwest::Method;
use serde_json::json;

use super::hal::optional;
use super::{Client, Grant, Result, wire};
use crate::sql::Role;

impl Client {
    pub async fn has_credential(&self, application_uid: &str, environment_uid: &str) -> Result<bool> {
        let search = self
            .read(&["application_credentials", "search", "findByApplicationIdAndEnvironmentId"])
            .query("applicationId", application_uid)
            .query("environmentId", environment_uid);
        Ok(self.session.list::<wire::Credential>(search).await?.iter().any(wire::Credential::is_sasl))
    }

    /// The reply holds the password, which the platform injects itself. It is never read.
    pub async fn create_credential(&self, application_uid: &str, environment_uid: &str) -> Result<()> {
        let body = json!({ "applicationId": application_uid, "environmentId": environment_uid, "target": "KAFKA" });
        self.write(self.call(Method::POST, &["application_authentications"]).json(&body)).await
    }

    /// The grants in an environment, open and closed: of one application, or of all.
    pub async fn grants(&self, environment_uid: &str, application_uid: Option<&str>) -> Result<Vec<Grant>> {
        self.search_grants(environment_uid, application_uid.map(|uid| ("applicationId", uid))).await
    }

    /// Those of every application on one topic.
    pub async fn grants_on_topic(&self, environment_uid: &str, topic_uid: &str) -> Result<Vec<Grant>> {
        let mut grants = self.search_grants(environment_uid, Some(("streamId", topic_uid))).await?;
        grants.retain(|grant| grant.topic.uid == topic_uid);
        Ok(grants)
    }

    async fn search_grants(&self, environment_uid: &str, filter: Option<(&str, &str)>) -> Result<Vec<Grant>> {
        let search = async |name: &str| {
            let call =
                self.read(&["application_access_grants", "search", name]).query("environmentId", environment_uid);
            let call = filter.into_iter().fold(call, |call, (key, uid)| call.query(key, uid));
            Ok(self.session.list::<wire::Grant>(call).await?.into_iter().map(Into::into).collect())
        };
        if !self.lacks_grant_summaries.load(Ordering::Relaxed) {
            if let Some(grants) = optional(search("findSummariesByAttributes").await)? {
                return Ok(grants);
            }
            self.lacks_grant_summaries.store(true, Ordering::Relaxed);
        }
        search("findByAttributes").await
    }

    /// Does nothing unless the platform offers it now. With self-approval off the request would still work, against
    /// the tenant's rule.
    pub async fn approve_if_offered(&self, grant_uid: &str) -> Result<()> {
        let path = ["application_access_grants", grant_uid];
        if !Grant::from(self.session.get::<wire::Grant>(self.read(&path)).await?).can_be_approved {
            return Ok(());
        }
        self.write(self.call(Method::PUT, &path).accept("application/json, text/plain, */*")).await
    }

    /// Reopens a closed grant, so look first.
    pub async fn request_grant(
        &self,
        application_uid: &str,
        environment_uid: &str,
        topic_uid: &str,
        role: Role,
    ) -> Result<()> {
        let body = json!({
            "applicationId": application_uid,
            "streamId": topic_uid,
            "environmentId": environment_uid,
            "accessType": if role == Role::Produce { "PRODUCER" } else { "CONSUMER" },
        });
        self.write(
            self.call(Method::POST, &["application_access_grants"])
                .accept("application/json, text/plain, */*")
                .json(&body),
        )
        .await
    }
}

impl Grant {
    /// The grant that counts, among an application's grants in one environment.
    pub fn find(grants: &[Self], role: Role, is_topic: impl Fn(&super::Topic) -> bool) -> Option<&Self> {
        grants.iter().filter(|grant| grant.role == role && is_topic(&grant.topic)).min_by_key(|grant| grant.status)
    }
}
