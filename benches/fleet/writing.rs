//! How long someone who writes a job waits: for findings in the editor, and for tests after a save.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lsp_server::{Message, Notification, Request};
use serde_json::json;

use crate::at_most;
use crate::project::{Project, script};

const KEYSTROKES: i32 = 200;
const SAVES: usize = 10;

pub fn language_server() -> Result<()> {
    let project = Project::fleet(5_000)?;
    project.commit()?;
    let mut server = project.spawn("lsp")?;
    let mut input = server.0.stdin.take().context("it is piped")?;
    let mut output = BufReader::new(server.0.stdout.take().context("it is piped")?);
    Message::from(Request::new(0.into(), "initialize".to_owned(), json!({ "capabilities": {} }))).write(&mut input)?;

    let uri =
        url::Url::from_file_path(project.path().join("apps/job_2/job.sql")).ok().context("it is absolute")?.to_string();
    let mut waits = Vec::new();
    for version in 0..=KEYSTROKES {
        // By turns an edit that gets a verdict in three environments, and one that gets an error.
        let (edit, code) = if version % 2 == 0 { ("o.amount", "resume") } else { ("o.amuont", "unknown-column") };
        let text = script(2).replace("o.amount >=", &format!("{edit} + {version} >="));
        let document = json!({ "uri": uri, "version": version, "languageId": "sql", "text": text });
        let method = if version == 0 { "textDocument/didOpen" } else { "textDocument/didChange" };
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        let typed = Instant::now();
        Message::from(Notification::new(method.to_owned(), params)).write(&mut input)?;
        loop {
            match Message::read(&mut output)? {
                Some(Message::Notification(note)) if note.params["version"] == version => {
                    anyhow::ensure!(note.params["diagnostics"][0]["code"] == code, "{}", note.params);
                    break;
                }
                Some(_) => {}
                None => bail!("the server has ended"),
            }
        }
        waits.push(typed.elapsed().as_secs_f64() * 1000.0);
        // A pause now and then sets off a check of the whole project, which the next keystrokes compete with.
        std::thread::sleep(Duration::from_millis(if version % 20 == 0 { 400 } else { 80 }));
    }
    println!("  opening the first file of 5,000 applications: {:.0} ms", waits.remove(0));
    waits.sort_by(f64::total_cmp);
    println!("  the median keystroke: {:.1} ms", waits[waits.len() / 2]);
    at_most("milliseconds for the slowest", waits[waits.len() - 1], 50.0);
    Ok(())
}

pub fn watch() -> Result<()> {
    const JOB: &str = "apps/large_orders/job.sql";
    let project = Project::example()?;
    let cold = project.run("test --app large_orders", 3)?.seconds;
    let mut watch = project.spawn("watch --test")?;
    let lines = BufReader::new(watch.0.stdout.take().context("it is piped")?).lines();
    let mut results = lines.map_while(Result::ok).filter(|line| line.starts_with("Flink ran"));
    results.next().context("no test was run")?;

    let mut waits = Vec::new();
    for save in 0..SAVES {
        std::thread::sleep(Duration::from_secs(1));
        let saved = Instant::now();
        project.write(JOB, &project.output(JOB)?.replace(';', &format!(" AND amount <> 0.{save};")))?;
        anyhow::ensure!(results.next().is_some_and(|line| line.starts_with("Flink ran 1 ")), "the test was not run");
        waits.push(saved.elapsed().as_secs_f64());
    }
    waits.sort_by(f64::total_cmp);
    println!("  a cold test: {cold:.1} s; the median save: {:.2} s", waits[SAVES / 2]);
    at_most("seconds for the slowest save", waits[SAVES - 1], 2.0);
    at_most("its share of a cold test", waits[SAVES - 1] / cold, 0.25);
    Ok(())
}
