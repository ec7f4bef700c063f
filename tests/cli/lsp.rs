//! `flinkform lsp`.

use insta::assert_snapshot;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{BINARY, LARGE_ORDERS, Output, Project, source};
use crate::lsp_client::{CURSOR, Editor};

const REVENUE: &str = "apps/merchant_revenue/job.sql";
const SHARED_TABLE: &str = "tables/paid_orders.sql";
const MANIFEST: &str = "apps/large_orders/app.yaml";
const VIEWS: &str = "views/orders.sql";

/// The example, with a view, a doc and a secret.
fn project() -> Project {
    let project = Project::example();
    project.write(
        VIEWS,
        "CREATE TEMPORARY VIEW dear AS\nSELECT order_id, amount AS price FROM orders WHERE amount > 9;\n",
    );
    project.edit(
        MANIFEST,
        "vars: {currency: EUR}",
        "views: ../../views/orders.sql\nvars: {currency: EUR, api_token: hunter2hunter2}",
    );
    project.edit("topic-schemas/dev/orders.avsc", r#""name": "amount","#, r#""name": "amount", "doc": "With *VAT*.","#);
    project.commit();
    project.forget_transcript();
    project
}

/// The file with `from` replaced.
fn with(project: &Project, path: &str, from: &str, to: &str) -> String {
    assert!(project.read(path).contains(from), "{path} lacks {from}");
    project.read(path).replacen(from, to, 1)
}

#[test]
fn findings_follow_unsaved_text_into_other_files_and_count_as_the_editor_does() {
    let project = project();
    let mut editor = Editor::start(&project);
    let text =
        "\u{feff}INSERT INTO large_orders SELECT 'é😀', ordr_id,\r\n  '😀', (amount > 1) * UPPER(currency) FROM orders";
    editor.type_in(LARGE_ORDERS, text);
    project.attach(
        "a BOM, CRLF and wide characters",
        &editor.expect(LARGE_ORDERS, &["unknown-column", "operand-type"]).concat(),
    );
    editor.close(LARGE_ORDERS);
    editor.expect(LARGE_ORDERS, &[]);

    editor.type_in(SHARED_TABLE, &with(&project, SHARED_TABLE, "merchant_id", "merchant"));
    project.attach("a user of a shared file", &editor.expect(REVENUE, &["unknown-column", "unknown-column"]).concat());
    editor.type_in(SHARED_TABLE, &project.read(SHARED_TABLE));
    editor.expect(REVENUE, &[]);

    editor.type_in(MANIFEST, &with(&project, MANIFEST, "size: S", "sise: S"));
    project.attach("a manifest", &editor.expect(MANIFEST, &["unknown-key"]).concat());
    editor.close(MANIFEST);
    editor.type_in("flinkform.yaml", &with(&project, "flinkform.yaml", "min_amount: 100", "minimum: 100"));
    project.attach("the project's file", &editor.expect(LARGE_ORDERS, &["undefined-variable"]).concat());
    editor.close("flinkform.yaml");
    editor.expect(LARGE_ORDERS, &[]);

    project.edit(LARGE_ORDERS, "customer_id", "customer");
    editor.expect(LARGE_ORDERS, &["unknown-column"]);
    assert_snapshot!(project.transcript());
}

#[test]
fn the_verdict_is_on_the_edited_line_until_that_is_committed() {
    let project = project();
    let mut editor = Editor::start(&project);
    for (path, from, to) in [
        (LARGE_ORDERS, "amount >=", "-- Not at the limit.\n  amount >"),
        (REVENUE, "window_start, window_end;", "window_start, window_end, order_id;"),
        (REVENUE, "GROUP BY", "WHERE amount > 0\nGROUP BY"),
        (MANIFEST, "EUR", "USD"),
    ] {
        editor.type_in(path, &format!("\n{}", with(&project, path, from, to)));
        project.attach(to, &editor.expect(path, &["resume"]).concat());
        editor.close(path);
    }
    editor.type_in(REVENUE, &format!("-- Only a comment.\n{}", project.read(REVENUE)));
    editor.expect(REVENUE, &[]);

    project.edit(LARGE_ORDERS, ">=", ">");
    editor.type_in(LARGE_ORDERS, &project.read(LARGE_ORDERS));
    editor.expect(LARGE_ORDERS, &["resume"]);
    project.commit();
    editor.expect(LARGE_ORDERS, &[]);
    assert_snapshot!(project.transcript());
}

#[test]
fn hover_and_definition_know_columns_tables_views_and_variables() {
    let project = project();
    let mut editor = Editor::start(&project);
    let through_view = "INSERT INTO large_orders (order_id, amount) SELECT d.order_id, d.price FROM dear AS d";
    for (path, marked) in [
        (LARGE_ORDERS, with(&project, LARGE_ORDERS, "WHERE amount", "WHERE /* 😀 */ am‸ount")),
        (LARGE_ORDERS, with(&project, LARGE_ORDERS, "FROM orders", "FROM ‸orders")),
        (LARGE_ORDERS, with(&project, LARGE_ORDERS, "${min_amount}", "${min_‸amount}")),
        (LARGE_ORDERS, with(&project, LARGE_ORDERS, "${currency}", "${api_‸token}")),
        (LARGE_ORDERS, through_view.replace("price", "pri‸ce")),
        (LARGE_ORDERS, through_view.replace("dear", "dear‸")),
        (VIEWS, with(&project, VIEWS, "amount >", "‸amount >")),
        (REVENUE, with(&project, REVENUE, "(paid_at)", "(paid‸_at)")),
        (REVENUE, with(&project, REVENUE, "TABLE paid_orders", "TABLE paid‸_orders")),
        (REVENUE, with(&project, REVENUE, "${topic:", "${top‸ic:")),
        (MANIFEST, with(&project, MANIFEST, "currency:", "curr‸ency:")),
        (MANIFEST, with(&project, MANIFEST, "job.sql", "job‸.sql")),
    ] {
        let hover = editor.ask("hover", path, &marked);
        let definitions = editor.ask("definition", path, &marked);
        let shown = format!(
            "{}\ndefined at {}\n",
            hover["contents"]["value"].as_str().unwrap_or(""),
            editor.places(&definitions)
        );
        project.attach(marked.lines().find(|line| line.contains(CURSOR)).unwrap().trim(), &shown);
    }
    assert_snapshot!(project.transcript());
}

#[test]
fn completion_works_also_where_the_statement_does_not_parse() {
    let project = project();
    let mut editor = Editor::start(&project);
    let table = "CREATE TEMPORARY TABLE t (a INT, r ROW<zip INT, `day` INT>) WITH ('connector' = 'kafka', ";
    for marked in [
        "INSERT INTO large_orders SELECT ‸ FROM orders".to_owned(),
        "INSERT INTO large_orders SELECT UPPER(x.‸ FROM (SELECT amount AS total FROM orders) x".to_owned(),
        "INSERT INTO large_orders SELECT p.‸, FROM orders o JOIN payments AS p ON WHERE".to_owned(),
        "INSERT INTO large_orders SELECT CASE WHEN `pr‸ FROM dear".to_owned(),
        "INSERT INTO large_orders WITH own AS (SELECT 1) SELECT * FROM ‸".to_owned(),
        "INSERT INTO large_orders SELECT * FROM orders WHERE amount > ${‸".to_owned(),
        format!("{table}'format' = 'json');\nINSERT INTO t SELECT r.‸ FROM t"),
        "INSERT INTO ‸".to_owned(),
        "INSERT INTO large_orders (order_id, ‸) SELECT * FROM payments".to_owned(),
        "CREATE TEMPORARY TABLE t (a ROW<b INT, c INT>, d DECIMAL(3, 1), WATERMARK FOR ‸".to_owned(),
        format!("{table}'topic' = '${{topic:‸"),
        format!("{table}'scan.startup.mode' = '‸')"),
        format!("{table}'‸', 'value.format' = 'avro-confluent')"),
    ] {
        let items = editor.ask("completion", LARGE_ORDERS, &marked);
        let (functions, others): (Vec<_>, Vec<_>) =
            items.as_array().unwrap().iter().partition(|item| item["kind"] == 3);
        let texts = others.iter().map(|item| item["textEdit"]["newText"].as_str().unwrap()).join(" ");
        let functions = if functions.iter().any(|item| item["label"] == "UPPER") { ", and the functions" } else { "" };
        assert!(!items.to_string().contains("hunter2"));
        project.attach(&marked.replace(table, "… "), &format!("{texts}{functions}\n"));
    }
    let in_manifest =
        editor.ask("completion", MANIFEST, &(project.read(MANIFEST) + "topics: {consume: [orders, pa‸]}"));
    assert!(in_manifest.as_array().unwrap().iter().any(|item| item["label"] == "payments"), "{in_manifest}");
    assert_snapshot!(project.transcript());
}

#[test]
fn each_quick_fix_ends_its_finding() {
    let project = Project::example();
    let mut editor = Editor::start(&project);
    for (path, from, to, title) in [
        (LARGE_ORDERS, "customer_id", "/* é😀 */ orders.cust‸mer_id", "Change to `customer_id`"),
        (LARGE_ORDERS, "customer_id", "UPER‸(customer_id)", "Change to `UPPER`"),
        (LARGE_ORDERS, "FROM orders", "FROM ordrs‸", "Change to `orders`"),
        (LARGE_ORDERS, "${min_amount}", "${min_‸amuont}", "Change to `min_amount`"),
        (REVENUE, "'value.format'", "'value.fromat'‸", "Change to `value.format`"),
        (REVENUE, "'kafka'", "'kafak'‸", "Change to `kafka`"),
        (MANIFEST, "owner:", "onwer:‸", "Change to `owner`"),
        (
            LARGE_ORDERS,
            "FROM orders",
            "FROM (SELECT DISTINCT * ‸FROM orders)",
            "Allow `unbounded-state` in this statement",
        ),
    ] {
        let marked = with(&project, path, from, to).replace('\n', "\r\n");
        let actions = editor.ask("codeAction", path, &marked);
        let action = actions.as_array().unwrap().iter().find(|action| action["title"] == title);
        let action = action.unwrap_or_else(|| panic!("{to}: {actions:#}"));
        let edit = &action["edit"]["changes"].as_object().unwrap().values().next().unwrap()[0];
        let mended = editor.edited(path, edit);
        assert_eq!(mended.matches('\n').count(), mended.matches("\r\n").count());
        editor.type_in(path, &mended);
        let left: &[&str] = if title.starts_with("Allow") { &["updates-into-append"] } else { &[] };
        editor.expect(path, left);
        editor.close(path);
    }
}

#[test]
fn no_input_ends_the_server() {
    let project = project();
    let mut editor = Editor::start(&project);
    for bytes in [
        &b"Content-Length: 3\r\n\r\n{{{"[..],
        b"Content-Length: 2\r\n\r\n\xff\xfe",
        b"Content-Length: 99999999999999\r\n\r\n",
        b"Content-Length: -1\r\n\r\n",
        b"no header\n\n\0",
    ] {
        editor.send_bytes(bytes);
        assert_eq!(editor.request("textDocument/hover", json!(7)).unwrap_err().code, -32602);
    }
    editor.notify("textDocument/didOpen", Value::Null);
    editor.notify(
        "textDocument/didOpen",
        json!({ "textDocument": { "uri": "untitled:1", "version": 1, "languageId": "", "text": "(" } }),
    );
    editor.type_in(LARGE_ORDERS, &"-".repeat(2_000_000));
    editor.expect(MANIFEST, &["limit-exceeded"]);

    let mut random = fastrand::Rng::with_seed(1);
    let noise = ["(", ")", "'", "`", "${", "/*+", "/*", "--", "é", "😀", "\r", ";", ".", "WITH ", ": ", "\n"];
    for _ in 0..60 {
        let path = random.choice([LARGE_ORDERS, REVENUE, SHARED_TABLE, VIEWS, MANIFEST]).unwrap();
        let mut characters = project.read(path).chars().map(String::from).collect_vec();
        characters.truncate(random.usize(..characters.len() * 2));
        for _ in 0..random.usize(..4) {
            characters.insert(random.usize(..=characters.len()), random.choice(noise).unwrap().to_owned());
        }
        characters.insert(random.usize(..=characters.len()), CURSOR.to_string());
        for method in ["hover", "definition", "completion", "codeAction"] {
            editor.ask(method, path, &characters.concat());
        }
        editor.close(path);
    }
    editor.request("shutdown", Value::Null).unwrap();
    editor.notify("exit", Value::Null);
    assert_eq!(editor.server.wait().unwrap().code(), Some(0));
}

#[test]
#[ignore = "needs Neovim"]
fn neovim_gets_all_of_it_with_the_set_up_in_the_manual() {
    let mut project = project();
    project.write(REVENUE, project.read(REVENUE).replace('\n', "\r\n"));
    let manual = std::fs::read_to_string(source("docs/editor.md")).unwrap();
    let set_up = manual.split("```").find_map(|block| block.strip_prefix("lua\n")).unwrap();
    std::fs::write(project.scratch("init.lua"), set_up).unwrap();
    let binaries = std::path::Path::new(BINARY).parent().unwrap();
    project.set("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    let mut neovim = project.command("nvim");
    neovim
        .args(["--headless", "-n", "-u"])
        .arg(project.scratch("init.lua"))
        .arg("-l")
        .arg(source("tests/editor/neovim.lua"));
    Output::of(&mut neovim).exits(0).says("Neovim got all of it");
}
