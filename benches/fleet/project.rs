//! Generated projects, and the binary run in them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

const BINARY: &str = env!("CARGO_BIN_EXE_flinkform");

const ORDERS: &str = "order_id STRING, customer_id BIGINT, amount DECIMAL(12, 2), currency STRING, status STRING,
  address ROW<city STRING, country STRING>, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '30' SECOND";
const PAYMENTS: &str = "order_id STRING, `method` STRING, paid DECIMAL(12, 2), ts TIMESTAMP(3), WATERMARK FOR ts AS ts";
const RESULTS: &str = "id STRING, label STRING, amount DECIMAL(38, 2)";
const QUERIES: [&str; 4] = [
    "SELECT order_id, CASE WHEN amount > 1000 THEN 'large' ELSE UPPER(address.country) END, amount
FROM orders
WHERE amount >= ${limit} AND status IN ('PAID', 'SHIPPED') AND currency <> 'XXX'",
    "SELECT CAST(customer_id AS STRING), DATE_FORMAT(window_start, 'yyyy-MM-dd HH:mm'), SUM(amount)
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
WHERE amount >= ${limit}
GROUP BY customer_id, window_start, window_end",
    "SELECT o.order_id, COALESCE(p.`method`, 'none'), p.paid
FROM orders AS o
JOIN payments AS p ON p.order_id = o.order_id AND p.ts BETWEEN o.ts AND o.ts + INTERVAL '1' HOUR
WHERE o.amount >= ${limit}",
    "SELECT order_id, status, SUM(amount) OVER (PARTITION BY customer_id ORDER BY ts ROWS 9 PRECEDING)
FROM orders
WHERE amount >= ${limit}",
];

pub fn table(name: &str, columns: &str, topic: &str) -> String {
    let idle_timeout = if columns.contains("WATERMARK") { "'scan.watermark.idle-timeout' = '1 min',\n  " } else { "" };
    format!(
        "CREATE TEMPORARY TABLE {name} (\n  {columns}\n) WITH (\n  'connector' = 'kafka',\n  'topic' = '{topic}',\n  \
         'scan.startup.mode' = 'earliest-offset',\n  {idle_timeout}'value.format' = 'json'\n);\n\n"
    )
}

/// One of four kinds of job. No two applications have the same script.
pub fn script(number: usize) -> String {
    let query = QUERIES[number % QUERIES.len()];
    let payments = table("payments", PAYMENTS, "${topic:payments}");
    [
        table("orders", ORDERS, &format!("${{topic:orders-{}}}", number / 10)),
        if query.contains("payments") { payments } else { String::new() },
        table("results", RESULTS, &format!("${{topic:results-{number}}}")),
        format!("INSERT INTO results\n{query};\n"),
    ]
    .concat()
}

pub struct Project(tempfile::TempDir);

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub megabytes: f64,
}

impl Project {
    pub fn empty() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn example() -> Result<Self> {
        let project = Self::empty()?;
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/payments");
        for entry in walkdir::WalkDir::new(&example).into_iter().filter_entry(|entry| entry.file_name() != ".flinkform")
        {
            let path = entry?.into_path();
            if path.is_file() {
                project.write(&path.strip_prefix(&example)?.to_string_lossy(), &fs::read_to_string(&path)?)?;
            }
        }
        Ok(project)
    }

    /// Each application is in dev, acc and prod.
    pub fn fleet(applications: usize) -> Result<Self> {
        let project = Self::empty()?;
        project.set_limit(100)?;
        for number in 0..applications {
            let manifest = format!(
                "id: com.acme.job_{number}\nname: Job {number}\nshortName: job_{number}\nowner: Team {}\nsql: job.sql\n\
                 size: S\nenvironments:\n  dev: {{}}\n  acc: {{}}\n  prod: {{size: M}}\n",
                number % 20
            );
            project.write(&format!("apps/job_{number}/app.yaml"), &manifest)?;
            project.write(&format!("apps/job_{number}/job.sql"), &script(number))?;
        }
        Ok(project)
    }

    /// Changes a constant in every script in prod.
    pub fn set_limit(&self, limit: u32) -> Result<()> {
        let environment = |name, limit| format!("{name}: {{stateTtl: 36h, vars: {{limit: {limit}}}}}");
        let environments = [environment("dev", 1), environment("acc", 10), environment("prod", limit)].join(", ");
        self.write("flinkform.yaml", &format!("version: 1\nproject: fleet\nenvironments: {{{environments}}}\n"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, text)?)
    }

    /// The quickest of `times` runs.
    pub fn run(&self, args: &str, times: usize) -> Result<Cost> {
        let costs = (0..times).map(|_| self.run_program(BINARY, args)).collect::<Result<Vec<_>>>()?;
        costs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("it never ran")
    }

    pub fn run_program(&self, program: &str, args: &str) -> Result<Cost> {
        let [stdout, stderr] = [".stdout", ".stderr"].map(|name| fs::File::create(self.path().join(name)));
        let started = Instant::now();
        let mut command = Command::new(program);
        command.args(args.split(' ')).current_dir(self.path()).stdout(stdout?).stderr(stderr?);
        let ended = command.spawn().with_context(|| format!("cannot run `{program}`"))?.wait4()?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(
            ended.status.success(),
            "`{args}` failed:\n{:.2000}{:.2000}",
            self.output(".stdout")?,
            self.output(".stderr")?
        );
        Ok(Cost { seconds, megabytes: ended.rusage.maxrss as f64 / 1e6 })
    }

    pub fn commit(&self) -> Result<()> {
        for args in [
            "init -q",
            "add -A apps flinkform.yaml",
            "-c user.name=bench -c user.email=bench@example.com commit -qm all",
        ] {
            self.run_program("git", args)?;
        }
        Ok(())
    }

    /// With pipes for its input and output.
    pub fn spawn(&self, args: &str) -> Result<Running> {
        let mut command = Command::new(BINARY);
        command.args(args.split(' ')).current_dir(self.path());
        Ok(Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?))
    }

    pub fn output(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path().join(name))?)
    }

    /// In a process of its own, so that its memory is not counted. `--sandbox` then uses it.
    pub fn serve(&self, timing: &str) -> Result<Sandbox> {
        self.write("sandbox.yaml", &format!("timing: {{{timing}, tokenLifetime: 1h}}\n"))?;
        self.start_sandbox("sandbox")
    }

    /// Returns once it is ready.
    pub fn start_sandbox(&self, args: &str) -> Result<Sandbox> {
        let mut process = self.spawn(args)?;
        let first =
            BufReader::new(process.0.stdout.take().context("it is piped")?).lines().next().context("no sandbox")??;
        let origin = first.trim_start_matches("export AXUAL_API_URL=").trim_end_matches("/api").to_owned();
        Ok(Sandbox { process, origin })
    }

    pub fn deploy(&self) -> Result<Cost> {
        let _sandbox = self.serve("start: 0s, stop: 0s")?;
        self.run("apply --sandbox --auto-approve --settle 0s", 1)
    }
}

pub struct Sandbox {
    process: Running,
    origin: String,
}

impl Sandbox {
    pub fn process_id(&self) -> u32 {
        self.process.0.id()
    }

    /// How many it has had so far.
    #[tokio::main(flavor = "current_thread")]
    pub async fn requests(&self) -> Result<f64> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        let body = client.get(format!("{}/sandbox/requests", self.origin)).send().await?.bytes().await?;
        serde_json::from_slice::<serde_json::Value>(&body)?["requests"].as_f64().context("it has no count")
    }
}

pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
