//! The figures in `docs/performance.md`. `cargo bench -- plan apply` runs only those parts.

mod engine;
mod project;
mod writing;

use anyhow::{Context, Result};
use itertools::Itertools;

use self::project::{Cost, Project, script, table};

const SIZES: [usize; 3] = [50, 500, 5_000];
const PARALLELISM: f64 = 10.0;
const LATENCY: f64 = 0.020;

fn main() {
    type Part = fn() -> Result<()>;
    let parts: [(&str, Part); 10] = [
        ("validate", validate),
        ("script", one_script),
        ("plan", plan),
        ("apply", apply),
        ("sqlfluff", sqlfluff),
        ("flink", flink),
        ("rehearse", rehearse),
        ("engine", engine::engine),
        ("lsp", writing::language_server),
        ("watch", writing::watch),
    ];
    let chosen = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect_vec();
    for (name, part) in parts.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|own| own == name))
    {
        println!("\n{name}");
        if let Err(error) = part() {
            println!("  NOT MEASURED: {error:#}");
        }
    }
}

fn at_most(what: &str, value: f64, limit: f64) {
    println!("  {what}: {value:.2} (at most {limit}){}", if value <= limit { "" } else { "  MISSED" });
}

fn show(what: &str, Cost { seconds, megabytes }: Cost) {
    println!("  {what}: {seconds:.3} s, {megabytes:.0} MB");
}

/// Each cost is for ten times as much as the one before.
fn growth(costs: &[Cost]) {
    for (small, large) in costs.iter().tuple_windows() {
        at_most("  times the time", large.seconds / small.seconds, 12.0);
        at_most("  times the memory", large.megabytes / small.megabytes, 12.0);
    }
}

fn validate() -> Result<()> {
    let mut costs = Vec::new();
    for size in SIZES {
        let cost = Project::fleet(size)?.run("validate --deny-warnings", 3)?;
        show(&format!("{size} applications"), cost);
        costs.push(cost);
    }
    growth(&costs);
    Ok(())
}

fn one_script() -> Result<()> {
    fn terms(count: usize, glue: &str, term: impl Fn(usize) -> String) -> String {
        (0..count).map(term).join(glue)
    }
    fn narrow(name: &str) -> String {
        table(name, "n INT", name)
    }
    type Shape = fn(usize) -> String;
    let shapes: [(&str, usize, Shape); 5] = [
        ("columns", 1_000, |count| {
            let columns = terms(count, ", ", |n| format!("c{n} INT"));
            let values = terms(count, ", ", |n| format!("c{n} + 1"));
            format!("{}{}INSERT INTO b SELECT {values} FROM a", table("a", &columns, "a"), table("b", &columns, "b"))
        }),
        ("joins", 50, |count| {
            let joins = terms(count, "\n", |n| format!("JOIN a AS t{} ON t{0}.n = t{n}.n", n + 1));
            format!("{}{}INSERT INTO b SELECT t0.n FROM a AS t0 {joins}", narrow("a"), narrow("b"))
        }),
        ("statements", 300, |count| {
            let tables = terms(count, "", |n| narrow(&format!("b{n}")));
            let inserts = terms(count, "", |n| format!("INSERT INTO b{n} SELECT n + {n} FROM a;\n"));
            format!("{}{tables}BEGIN STATEMENT SET;\n{inserts}END;", narrow("a"))
        }),
        ("UNION ALL branches", 300, |count| {
            let branches = terms(count, "\nUNION ALL ", |n| format!("SELECT n + {n} FROM a"));
            format!("{}{}INSERT INTO b {branches}", narrow("a"), narrow("b"))
        }),
        ("OR terms", 2_000, |count| {
            let condition = terms(count, " OR ", |n| format!("n = {n}"));
            format!("{}{}INSERT INTO b SELECT n FROM a WHERE {condition}", narrow("a"), narrow("b"))
        }),
    ];
    let project = Project::empty()?;
    for (name, count, shape) in shapes {
        let mut costs = Vec::new();
        for count in [count, 10 * count] {
            project.write("job.sql", &shape(count))?;
            let cost = project.run("validate job.sql", 3)?;
            show(&format!("{count} {name}"), cost);
            costs.push(cost);
        }
        growth(&costs);
    }
    Ok(())
}

fn plan() -> Result<()> {
    let mut costs = Vec::new();
    for size in SIZES {
        let project = Project::fleet(size)?;
        show(&format!("{size} applications, first apply"), project.deploy()?);
        let sandbox = project.serve("latency: 20ms")?;
        let counted = |args: &str| {
            let before = sandbox.requests()?;
            anyhow::Ok((project.run(args, 1)?, sandbox.requests()? - before))
        };
        let (cost, requests) = counted("plan --sandbox --detailed-exitcode")?;
        show(&format!("{size} applications, plan with {requests} requests"), cost);
        println!("    {} of them for pages and reference data", requests - 4.0 * size as f64);
        at_most("  times the floor", cost.seconds / (requests * LATENCY / PARALLELISM), 1.15);
        at_most("  megabytes", cost.megabytes, 300.0);
        costs.push(cost);

        let (cost, requests) = counted("plan --sandbox --app job_7")?;
        show(&format!("  --app, with {requests} requests"), cost);
        project.commit()?;
        project.write("apps/job_7/job.sql", &script(7).replace(">=", ">"))?;
        let (cost, requests) = counted("plan --sandbox --base HEAD")?;
        show(&format!("  --base, with {requests} requests"), cost);
    }
    growth(&costs);
    Ok(())
}

fn apply() -> Result<()> {
    const JOBS: usize = 100;
    const STOP: f64 = 2.0;
    const START: f64 = 3.0;
    const SETTLE: f64 = 5.0;
    let project = Project::fleet(JOBS)?;
    project.deploy()?;
    project.set_limit(200)?;
    let _sandbox = project.serve(&format!("stop: {STOP}s, start: {START}s, latency: 20ms"))?;
    let cost = project.run(&format!("apply --sandbox --auto-approve --settle {SETTLE}s --format json"), 1)?;
    show("100 restarts", cost);
    at_most("times the platform's own time", cost.seconds / (JOBS as f64 / PARALLELISM * (STOP + START) + SETTLE), 1.2);

    let report: serde_json::Value = serde_json::from_str(&project.output(".stdout")?)?;
    let results = report["results"].as_array().context("it has no results")?;
    let downtimes = results.iter().filter_map(|result| result["downtimeSeconds"].as_f64()).collect_vec();
    anyhow::ensure!(downtimes.len() == JOBS, "{} jobs were restarted", downtimes.len());
    at_most("the most seconds of extra downtime", downtimes.into_iter().fold(0.0, f64::max) - STOP - START, 1.0);
    Ok(())
}

/// Both tools get the same rendered scripts.
fn sqlfluff() -> Result<()> {
    let project = Project::empty()?;
    let files = (0..200).map(|number| format!("job_{number}.sql")).collect_vec();
    for (number, file) in files.iter().enumerate() {
        let rendered = script(number).replace("${limit}", "1").replace("${topic:", "").replace('}', "");
        project.write(file, &rendered)?;
    }
    let ours = project.run(&format!("validate {}", files.join(" ")), 3)?;
    let theirs = project.run_program("sqlfluff", "parse --dialect flink --nofail .")?;
    show("flinkform, 200 scripts", ours);
    show("sqlfluff", theirs);
    at_most("thousandths of sqlfluff's time", 1000.0 * ours.seconds / theirs.seconds, 5.0);
    Ok(())
}

fn flink() -> Result<()> {
    // The first run compiles the Java side.
    Project::example()?.run("test", 1)?;
    let mut seconds = Vec::new();
    for count in [1, 20] {
        let project = Project::fleet(1)?;
        for number in 0..count {
            let amount = 2_000 + number;
            let test = format!(
                "given:\n  orders: [{{order_id: a, amount: {amount}, currency: EUR, status: PAID, ts: '2024-01-01 00:00:00'}}]\n\
                 expect:\n  results: [{{id: a, label: large, amount: {amount}}}]\n"
            );
            project.write(&format!("apps/job_0/case_{number}.test.yaml"), &test)?;
        }
        let cost = project.run("test", 1)?;
        println!("  {count} tests: {:.1} s", cost.seconds);
        seconds.push(cost.seconds);
    }
    at_most("times as long", seconds[1] / seconds[0], 4.0);
    println!("  the example: {:.1} s", Project::example()?.run("test", 3)?.seconds);
    Ok(())
}

fn rehearse() -> Result<()> {
    const JOBS: usize = 10;
    let project = Project::fleet(JOBS)?;
    project.deploy()?;
    project.set_limit(200)?;
    // The first run compiles the Java side.
    let cost = project.run("plan --sandbox --flink --format json", 2)?;
    let report: serde_json::Value = serde_json::from_str(&project.output(".stdout")?)?;
    let deployments = report["deployments"].as_array().context("it has no deployments")?;
    let rehearsed = deployments.iter().filter(|deployment| deployment["resume"]["judgedBy"] == "flink").count();
    anyhow::ensure!(rehearsed == JOBS, "{rehearsed} edits were rehearsed");
    at_most("seconds for ten edits", cost.seconds, 30.0);
    Ok(())
}
