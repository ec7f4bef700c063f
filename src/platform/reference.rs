//! What flinkform reads and never changes: the version, groups, environments and clusters.

use super::hal::optional;
use super::{Client, Cluster, Environment, Error, ErrorKind, Group, Result, wire};

const FIRST_VERSION_WITH_FLINK: u32 = 16;

impl Client {
    /// The version, if it has Flink. As the first request, this is also where a wrong URL shows.
    pub async fn check_version(&self) -> Result<String> {
        let info = self.session.get::<wire::Info>(self.read(&["info"])).await.map_err(|error| match error.kind {
            ErrorKind::Gone => Error { message: format!("{error}; AXUAL_API_URL usually ends in /api"), ..error },
            _ => error,
        })?;
        match info.version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
            Some(major) if major < FIRST_VERSION_WITH_FLINK => Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "the Platform Manager has version {}; Flink SQL needs {FIRST_VERSION_WITH_FLINK}.0.0 or later",
                    info.version
                ),
            )),
            _ => Ok(info.version),
        }
    }

    pub async fn group(&self, name: &str) -> Result<Option<Group>> {
        let found = optional(
            self.session.list::<wire::Entity>(self.read(&["groups", "search", "findByName"]).query("name", name)).await,
        )?;
        Ok(found.into_iter().flatten().find(|group| group.name == name).map(Into::into))
    }

    pub async fn group_names(&self) -> Result<Vec<String>> {
        Ok(self
            .session
            .list::<wire::Entity>(self.read(&["groups"]))
            .await?
            .into_iter()
            .map(|group| group.name)
            .collect())
    }

    pub async fn environment(&self, short_name: &str) -> Result<Option<Environment>> {
        let search = self.read(&["environments", "search", "findByShortName"]).query("shortName", short_name);
        let found = optional(self.session.list::<wire::Entity>(search).await)?;
        let Some(wire::Entity { uid, .. }) = found.into_iter().flatten().find(|found| found.short_name == short_name)
        else {
            return Ok(None);
        };
        let (details, tenant) =
            tokio::try_join!(self.session.get::<wire::Environment>(self.read(&["environments", &uid])), async {
                if_allowed(self.session.get::<wire::Tenant>(self.read(&["tenant"])).await)
            })?;
        let instance = match &details.instance {
            Some(instance) => {
                if_allowed(self.session.get::<wire::Instance>(self.read(&["instances", &instance.uid])).await)?
            }
            None => None,
        };
        let flink_enabled = tenant.as_ref().and_then(wire::Tenant::flink_enabled);
        // The realm is the tenant's short name too.
        let tenant = tenant.map_or_else(|| self.session.connection.realm.clone(), |tenant| tenant.short_name);
        let topic_pattern = instance.as_ref().and_then(|instance| {
            let pattern = instance.instance_clusters.iter().find_map(|member| member.cluster.topic_pattern.as_ref())?;
            Some(pattern.replace("{tenant}", &tenant).replace("{instance}", &instance.short_name))
        });
        Ok(Some(Environment {
            uid,
            auto_approves: details.auto_approved || details.authorization_issuer.eq_ignore_ascii_case("auto"),
            flink_enabled: flink_enabled.or(instance.and_then(|instance| instance.flink_enabled)),
            topic_pattern,
        }))
    }

    pub async fn clusters(&self, application_uid: &str, environment_uid: &str) -> Result<Vec<Cluster>> {
        let call =
            self.read(&["applications", application_uid, "deployment-targets"]).query("environmentId", environment_uid);
        Ok(self.session.get::<wire::Targets>(call).await?.deployment_targets.into_iter().map(Into::into).collect())
    }
}

/// For what only administrators may be able to read.
fn if_allowed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(None),
        result => optional(result),
    }
}

impl Cluster {
    /// The cluster called `wanted`, or else the only eligible one. The error says why there is none.
    pub fn choose<'a>(clusters: &'a [Self], wanted: Option<&str>) -> std::result::Result<&'a Self, String> {
        let eligible: Vec<&Self> = clusters.iter().filter(|cluster| cluster.ineligible.is_none()).collect();
        let names = crate::base::text::quoted_list(eligible.iter().map(|cluster| &cluster.name));
        match (wanted.map(|name| (name, clusters.iter().find(|cluster| cluster.name == name))), eligible.as_slice()) {
            (Some((name, Some(Self { ineligible: Some(reason), .. }))), _) => {
                Err(format!("the Flink cluster `{name}` is not eligible: {reason}"))
            }
            (Some((_, Some(cluster))), _) | (None, &[cluster]) => Ok(cluster),
            (_, []) => {
                let reasons = clusters
                    .iter()
                    .filter_map(|cluster| Some(format!("; `{}`: {}", cluster.name, cluster.ineligible.as_ref()?)));
                Err(format!("no Flink cluster is eligible{}", reasons.collect::<String>()))
            }
            (Some((name, None)), _) => Err(format!("there is no Flink cluster `{name}`; eligible: {names}")),
            (None, _) => Err(format!("several Flink clusters are eligible ({names}), and `flinkCluster` names none")),
        }
    }
}
