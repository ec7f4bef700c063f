//! Every diagnostic code. `docs/rules.md` is generated from this table.

use super::{Diagnostic, Severity};
use crate::base::text::suggest;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// An error in the project's files, or one that the platform is known to raise.
    Certain,
    /// An error that flinkform expects of Flink. Users can overrule it.
    Inferred,
    /// A warning about SQL that runs but may not do what was meant. Users can overrule it.
    Lint,
    /// Stops a change, from what the platform holds.
    Block,
    /// A warning from what the platform holds.
    Notice,
}

macro_rules! rules {
    ($($class:ident $name:ident $code:literal: $summary:literal, $advice:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule { $($name),* }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$name),*];

            pub fn code(self) -> &'static str {
                match self { $(Rule::$name => $code),* }
            }

            pub fn class(self) -> Class {
                match self { $(Rule::$name => Class::$class),* }
            }

            pub fn summary(self) -> &'static str {
                match self { $(Rule::$name => $summary),* }
            }

            /// The hint of a diagnostic that has none of its own.
            pub fn advice(self) -> &'static str {
                match self { $(Rule::$name => $advice),* }
            }
        }
    };
}

impl Rule {
    /// The rule that a user means to overrule by `code`.
    pub fn to_overrule(code: &str) -> Result<Self, Diagnostic> {
        match Self::ALL.iter().find(|rule| rule.code().eq_ignore_ascii_case(code)) {
            Some(rule) if rule.can_be_overruled() => Ok(*rule),
            Some(_) => Err(Diagnostic::new(Self::InvalidValue, format!("`{code}` cannot be overruled"))
                .hint("only lints and the errors that flinkform infers can be")),
            None => {
                let codes = Self::ALL.iter().filter(|rule| rule.can_be_overruled()).map(|rule| rule.code());
                Err(Diagnostic::new(Self::InvalidValue, format!("there is no rule `{code}`"))
                    .maybe_hint(suggest(code, codes)))
            }
        }
    }

    pub fn to_deny(code: &str) -> Result<Self, Diagnostic> {
        Self::ALL.iter().copied().find(|rule| rule.code().eq_ignore_ascii_case(code)).ok_or_else(|| {
            Diagnostic::new(Self::InvalidValue, format!("there is no rule `{code}`"))
                .maybe_hint(suggest(code, Self::ALL.iter().map(|rule| rule.code())))
        })
    }

    pub fn severity(self) -> Severity {
        match self.class() {
            Class::Certain | Class::Inferred | Class::Block => Severity::Error,
            Class::Lint | Class::Notice => Severity::Warning,
        }
    }

    pub fn can_be_overruled(self) -> bool {
        matches!(self.class(), Class::Inferred | Class::Lint)
    }
}

rules! {
    Certain UnreadableFile "unreadable-file":
        "A file is missing, is not UTF-8, or lies outside the project.",
        "name a UTF-8 file inside the project, relative to the file that names it";
    Certain LimitExceeded "limit-exceeded":
        "Input is past a stated limit.",
        "split it up; the limits are 1 MiB per file or script, nesting of 100 and 20,000 applications";
    Certain InvalidYaml "invalid-yaml":
        "A file is not well-formed YAML.",
        "check the indentation, and quote values that hold `: ` or ` #` or start with a symbol";
    Certain UnknownKey "unknown-key":
        "A manifest has a key that flinkform does not know.",
        "remove the key";
    Certain DuplicateKey "duplicate-key":
        "A key appears twice in one mapping.",
        "merge the two, or remove one";
    Certain MissingKey "missing-key":
        "A manifest lacks a required key.",
        "add the key";
    Certain InvalidValue "invalid-value":
        "A value has the wrong type, length or form.",
        "`flinkform schema app` describes every field";
    Certain DuplicateApplication "duplicate-application":
        "Two applications share an `id`, a `name` or a `shortName`.",
        "the platform needs each to be unique; change one";
    Certain DuplicateTopic "duplicate-topic":
        "Two files declare one topic.",
        "remove one of them, or change its `name`";
    Certain UnknownEnvironment "unknown-environment":
        "An environment is not in `flinkform.yaml`, or not on the platform.",
        "use the environment's short name, as the platform shows it";
    Certain UndefinedVariable "undefined-variable":
        "SQL uses a variable that has no value in some environment, or `${schema:TOPIC}` without a saved Avro schema.",
        "define it under `vars`, or write `$${` for a literal `${`";
    Certain UnsafeVariable "unsafe-variable":
        "A variable's value would end a statement, open a comment or leave a quote or bracket open; or `${schema:TOPIC}` stands outside a string.",
        "put the variable inside a string literal, where any value is safe";
    Certain UnknownRevision "unknown-revision":
        "`revision` or `sqlRevision` names a commit that the repository does not have, or at which the application cannot be read.",
        "fetch it with `git fetch --tags`, or correct the name";
    Certain NotFetched "not-fetched":
        "The clone is a partial one, and lacks a file of an earlier revision.",
        "clone without `--filter` (in actions/checkout, without `filter` and `sparse-checkout`), or first run `git diff REV -- . >/dev/null`, which fetches the files";
    Certain ForbiddenStatement "forbidden-statement":
        "The platform accepts only `CREATE TEMPORARY TABLE` and `INSERT INTO … SELECT`.",
        "a script holds only CREATE TEMPORARY TABLE and INSERT INTO … SELECT";
    Certain ReservedProperty "reserved-property":
        "The platform injects Kafka and registry connection options itself.",
        "remove the option; the platform supplies it when the job starts";
    Certain UnsupportedConnector "unsupported-connector":
        "The platform has only the `kafka` and `upsert-kafka` connectors.",
        "use 'kafka' or 'upsert-kafka'";
    Certain MissingStatementSet "missing-statement-set":
        "Several `INSERT`s must all be inside one statement set.",
        "put `BEGIN STATEMENT SET;` before the first INSERT and `END;` after the last";
    Certain MissingInsert "missing-insert":
        "An application's script has no `INSERT`, so there is no job to run.",
        "add an INSERT INTO … SELECT";
    Certain StartFrom "start-from":
        "`startFrom` cannot be written into this script.",
        "write the query as the message says, or start afresh without `startFrom`";
    Certain Flink "flink":
        "A local Apache Flink refused the script, or the job failed in it.",
        "this is Flink's own message";

    Inferred Syntax "syntax":
        "Flink cannot parse the statement.",
        "look just before this place for a missing or extra comma, bracket or keyword";
    Inferred ReservedWord "reserved-word":
        "A reserved word is used as a name without backticks.",
        "put the name in backticks";
    Inferred WrongQuotes "wrong-quotes":
        "Flink has single quotes for strings and backticks for names, and no others.",
        "write 'text' for a string and `name` for a name";
    Inferred InvalidType "invalid-type":
        "Flink has no such data type.",
        "use a Flink type such as STRING, BIGINT, DECIMAL(10, 2) or TIMESTAMP(3)";
    Inferred TopicPattern "topic-pattern":
        "A table's `topic` does not follow the environment's naming pattern, so the job would fail at run time.",
        "write `${topic:name}`, which becomes the full Kafka name in each environment";
    Inferred UnknownTable "unknown-table":
        "A table is neither declared nor generated.",
        "declare it with CREATE TEMPORARY TABLE, or set `generateTables: true`";
    Inferred UnknownColumn "unknown-column":
        "No table in scope has a column or field of this name. Names are case-sensitive.",
        "check the spelling and the case; a string needs single quotes";
    Inferred AmbiguousColumn "ambiguous-column":
        "Several tables in scope have a column of this name.",
        "put the table's name or alias before it";
    Inferred DuplicateName "duplicate-name":
        "A table, a column or an alias is declared twice.",
        "remove one, or rename it";
    Inferred UnknownFunction "unknown-function":
        "Flink has no such built-in function, and the platform has no user functions.",
        "use one of Flink's built-in functions";
    Inferred FunctionArguments "function-arguments":
        "A function gets the wrong number or types of arguments.",
        "CAST the arguments to the types that it takes";
    Inferred OperandType "operand-type":
        "An operator gets types that it does not take. Flink converts less than most databases.",
        "CAST one side to the type of the other";
    Inferred InvalidLiteral "invalid-literal":
        "Flink cannot read a date, time or interval literal.",
        "write it as in TIMESTAMP '2024-01-31 23:59:00'";
    Inferred GroupBy "group-by":
        "A column is neither grouped nor aggregated, or an aggregate stands where it cannot.",
        "add the column to GROUP BY, or put it inside an aggregate";
    Inferred ColumnCount "column-count":
        "A query has more or fewer columns than its sink, or than the other branch of a UNION.",
        "select exactly the sink's columns, in its order";
    Inferred ColumnType "column-type":
        "A value does not fit the sink's column without a CAST. Columns go by position.",
        "CAST the value, or change the column's type";
    Inferred PrimaryKey "primary-key":
        "A primary key is missing, is not allowed, or is not matched by a temporal join.",
        "declare it as PRIMARY KEY (…) NOT ENFORCED, on an upsert-kafka table";
    Inferred Metadata "metadata":
        "A metadata column names a key that Kafka lacks, or is written although it is read-only.",
        "name the key with METADATA FROM, and add VIRTUAL where it is only read";
    Inferred Watermark "watermark":
        "A watermark is not on a timestamp of precision 3 or less, or a table has two.",
        "write WATERMARK FOR ts AS ts - INTERVAL '5' SECOND, on a TIMESTAMP(3) column";
    Inferred TimeAttribute "time-attribute":
        "A window, a temporal join, OVER or a pattern gets a timestamp that is no time attribute.",
        "give the column a WATERMARK";
    Inferred UpdatesIntoAppend "updates-into-append":
        "The query updates its results, and a `kafka` sink takes only inserts.",
        "write to an upsert-kafka table with a primary key";
    Inferred NotInStreaming "not-in-streaming":
        "Flink 1.20 does not support this in a streaming job.",
        "write it another way";
    Inferred InvalidOption "invalid-option":
        "A connector or format option is misspelt, has a wrong value, or does not go with the others.",
        "see the options of Flink's Kafka connectors";
    Inferred MissingOption "missing-option":
        "A table lacks an option that its connector needs.",
        "add the option";
    Inferred SchemaMismatch "schema-mismatch":
        "A hand-written table does not agree with its topic's Avro schema, or with its own `schema` option.",
        "declare the schema's fields with their types, or use `generateTables`";

    Lint UnboundedState "unbounded-state":
        "A join, an aggregate, a Top-N, a deduplication, an OVER or a pattern has state that nothing in the script bounds.",
        "bound it by time, add a STATE_TTL hint, or state the platform's TTL in `stateTtl`";
    Lint FeedbackLoop "feedback-loop":
        "A job reads its own output, directly or through other jobs of the project.",
        "write to another topic, or make sure that a filter ends the loop";
    Lint SharedUpsertTopic "shared-upsert-topic":
        "Two jobs write one upsert topic, so each overwrites the other's keys.",
        "give each job a topic of its own, or make sure that their keys never meet";
    Lint UnusedTable "unused-table":
        "A table is declared and never used.",
        "remove it";
    Lint SwappedColumns "swapped-columns":
        "Columns of one type go into each other's place in the sink. Flink matches by position, not by name.",
        "select them in the sink's order, or name them in INSERT INTO sink (…)";
    Lint NoStartupMode "no-startup-mode":
        "A `kafka` source has no `scan.startup.mode`, so its first start depends on a consumer group's offsets.",
        "add 'scan.startup.mode' = 'earliest-offset' or 'latest-offset'";
    Lint GroupOffsets "group-offsets":
        "A source uses a consumer group's offsets without a group, or without a policy for a group that has none yet.",
        "add 'properties.group.id' and 'properties.auto.offset.reset'";
    Lint TransactionTimeout "transaction-timeout":
        "An exactly-once sink's transactions are longer than a broker allows by default, or end before the next checkpoint.",
        "write 'properties.transaction.timeout.ms' = '900000'";
    Lint SharedTransactionalPrefix "shared-transactional-prefix":
        "Two exactly-once sinks have one transactional prefix, so each aborts the other's transactions.",
        "give each sink a 'sink.transactional-id-prefix' of its own";
    Lint ClientIdPattern "client-id-pattern":
        "A consumer group or a transactional prefix does not start as the platform's usually must, so Kafka may deny it.",
        "start it with the environment's prefix and the application's `id`";
    Lint UnreadableRecord "unreadable-record":
        "A source fails on records that its topic's Avro schema allows.",
        "declare the schema's fields with their types, or use `generateTables`";
    Lint UnwritableRecord "unwritable-record":
        "Flink cannot write a sink's Avro records, the registry refuses their schema, or consumers cannot read them.",
        "give the table its topic's schema, and exactly that schema's fields";
    Lint MisreadField "misread-field":
        "An Avro field gets lost or changes its value between a table and its topic, and nothing fails.",
        "declare the field with the name and the type that the topic's schema has";
    Lint UnknownSymbol "unknown-symbol":
        "A literal goes into an Avro enum that has no such symbol.",
        "write one of the enum's symbols";
    Lint NullIntoNotNull "null-into-not-null":
        "The query itself makes a NULL, which goes into a NOT NULL or key column and fails the job at each restart.",
        "give it a value with COALESCE, or drop such rows with WHERE";
    Lint SinkKey "sink-key":
        "A sink's key is not the one by which the query updates its rows, so different rows overwrite each other.",
        "give the sink the query's key";
    Lint UnrepeatableUpdate "non-deterministic-update":
        "A value from the clock or from chance is part of a row that is taken back later, and then matches nothing.",
        "compute it before the rows become updates, or leave it out";
    Lint IdlePartition "idle-partition":
        "Results wait for the watermark, which one partition without records holds back for ever.",
        "add 'scan.watermark.idle-timeout' = '1 min' to the table";
    Lint WindowOffset "window-offset":
        "Apache Flink 1.20.1 loses rows of a window aggregate that has an offset.",
        "shift the time column instead";
    Lint DoubtfulQuery "doubtful-query":
        "Flink accepts the query, which may not do what it seems to.",
        "rewrite it as the message says";
    Lint DoubtfulOption "doubtful-option":
        "Apache Flink 1.20 lacks this option, format or use of a type; the platform's build may have it.",
        "try it in an unprotected environment first";

    Block UnknownGroup "unknown-group":
        "An owner or viewer is not a group on the platform.",
        "use the group's name as the platform shows it; flinkform does not create groups";
    Block UnknownTopic "unknown-topic":
        "A topic does not exist, or is not configured in the environment.",
        "declare it in a `NAME.topic.yaml` with this environment, or have its owner create it there";
    Block ForeignTopic "foreign-topic":
        "A declared topic, or its schema, belongs to another group or project, so it is never written.",
        "correct `owner`, or remove the topic's file; a job can use a topic that the project does not declare";
    Block ImpossibleTopicChange "impossible-topic-change":
        "The platform cannot change a topic's partitions, its types or the name of its schema, or refuses a setting.",
        "put the old value back, or declare a topic of another name and move the jobs to that";
    Block RiskyTopicChange "risky-topic-change":
        "A shorter retention, a change of compaction, or a schema that is not compatible in both directions.",
        "add the `accept` line that the plan prints";
    Block TopicNotReady "topic-not-ready":
        "The job needs a change to one of the project's topics, and that change is blocked.",
        "get the change to the topic through first";
    Block NoCluster "no-cluster":
        "No single Flink cluster is eligible for the deployment.",
        "name an eligible cluster with `flinkCluster`";
    Block Unreadable "unreadable":
        "The platform did not tell what it holds for an application or a topic.",
        "nothing is changed for it; run again once the platform answers";
    Block WrongApplicationType "wrong-application-type":
        "The short name belongs to an application that is not Flink SQL.",
        "choose another `shortName`";
    Block LikelyRename "likely-rename":
        "An `id` or `shortName` seems to have changed, which the platform cannot do without losing state.",
        "put the old value back; to replace the application and lose its state, destroy the old one first";
    Block OtherProject "other-project":
        "The deployment carries the stamp of another project.",
        "remove it from one of the two projects; `--take-over` moves it to this one";
    Block NewerStamp "newer-stamp":
        "A later release of flinkform saved the deployment.",
        "upgrade flinkform";
    Block NeedsConsent "needs-consent":
        "The change discards a checkpoint.",
        "add the `discardState` line that the plan prints";
    Block IncompatibleEdit "incompatible-edit":
        "The edited SQL would not resume from the checkpoint.",
        "write the edit another way, or add the `discardState` line that the plan prints";
    Block UnknownVerdict "unknown-verdict":
        "In a protected environment, flinkform cannot tell whether the edit resumes.",
        "add the `tryResume` or `discardState` line that the plan prints";
    Block StaleEdit "stale-edit":
        "Under `policy.onStale: block`, the edited SQL would resume with state from the old logic.",
        "add the `tryResume` or `discardState` line that the plan prints";
    Block Policy "policy":
        "An application or a change breaks a rule under `policy` in `flinkform.yaml`, which the message names.",
        "meet the rule, or change it in flinkform.yaml";
    Block MovedStart "moved-start":
        "`startFrom` is added, moved or removed for a job that keeps its checkpoint.",
        "put it back, or add the `discardState` line that the plan prints";
    Block UnsafeStart "unsafe-start":
        "A fresh start from `startFrom` would leave a gap in the results, or repeat those since an earlier start.",
        "`flinkform migrate` chooses a time that is safe";
    Block Drift "drift":
        "In a protected environment, somebody edited, stopped or reset the job by hand.",
        "bring the change into Git, or undo it with `--overwrite-drift`";
    Block GrantClosed "grant-closed":
        "A grant that the job needs was rejected or revoked.",
        "talk to the topic's owner, then apply with `--request-again`";
    Block Failed "failed":
        "A command could not do its work; the message says why.",
        "";
    Block Busy "busy":
        "The job has a status that flinkform does not know.",
        "run again when the job is Running, Stopped, Failed or Undeployed";
    Block WrongStatus "wrong-status":
        "The platform does not offer this action for a job in its present status.",
        "see the job's status with `flinkform status`";
    Block EarlierEnvironment "earlier-environment":
        "The change discards a checkpoint for an edit that is blocked, or has failed, in an earlier environment.",
        "get the edit through in that environment first";
    Block OlderCommit "older-commit":
        "The platform holds a newer commit of this project.",
        "apply the newest commit; `git revert` or `flinkform promote --ref` undoes a change, and `--allow-older` overrides this check";
    Block PruneRefused "prune-refused":
        "The project is not in a state from which it is safe to delete.",
        "fix the project, or delete on purpose with `flinkform destroy --app NAME`";
    Block NotReviewed "not-reviewed":
        "With `--only-reviewed`, no merged pull request showed this change.",
        "merge a pull request whose comment shows this change (a deletion only if it was planned with `--prune`), or apply it by hand without `--only-reviewed`";

    Lint UncheckedColumns "unchecked-columns":
        "The schema behind a generated table is not known, so its columns are not checked.",
        "save the topics' schemas in the repository with `flinkform pull-schemas`";
    Notice StaleToken "stale-token":
        "A `discardState`, `tryResume` or `accept` token no longer matches, so it does nothing.",
        "remove the line; `flinkform migrate --tidy` does that";
    Notice NotPromoted "not-promoted":
        "An environment's `revision` is from before the application, so nothing is deployed or changed there.",
        "`flinkform promote` pins a revision that has it";
    Notice BrokenBase "broken-base":
        "An application cannot be read at the revision that is compared with, so the plan may say too little of it.",
        "see what the platform holds with `flinkform plan`, without `--base`";
    Notice Orphaned "orphaned":
        "This project deployed a job that the repository no longer has.",
        "`--prune` deletes it, with its checkpoint";
    Notice DroppedTopic "dropped-topic":
        "The repository no longer declares a topic in some environment. It stays on the platform, with its records.",
        "flinkform never deletes a topic; do that in the UI";
    Notice UnusedGrant "unused-grant":
        "The application holds a grant that its SQL does not need.",
        "revoke it in the UI if nothing needs it, or list the topic under `topics`";
    Notice Unhealthy "unhealthy":
        "The job is failing or restarting, and Git has no change for it.",
        "`flinkform logs` may show why";
    Notice Unconfirmed "unconfirmed":
        "The outcome depends on behaviour of the platform that cannot be read beforehand.",
        "try it in an unprotected environment first";
    Notice UnknownCommit "unknown-commit":
        "A stamp names a commit that is not in this clone's history, so it may be newer.",
        "fetch the branch that has it, and merge it";
}
