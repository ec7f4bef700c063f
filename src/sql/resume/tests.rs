use super::*;
#[test]
fn pairprobe() {
    let Ok(path) = std::env::var("CORPUS") else { return };
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let v: serde_json::Value = serde_json::from_str(line).unwrap();
        let job = |key: &str| Job { sql: v[key].as_str().unwrap(), generate_tables: false, catalog: Catalog::empty() };
        println!(
            "@@{}",
            serde_json::json!({"case": v, "j": judge(job("before"), job("after"), &|s| format!("L{}", job("after").sql[..s.start].lines().count()))})
        );
    }
}
