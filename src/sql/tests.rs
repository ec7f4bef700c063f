use super::*;
#[test]
fn probe() {
    let Ok(path) = std::env::var("CORPUS") else { return };
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let v: serde_json::Value = serde_json::from_str(line).unwrap();
        let q = v["sql"].as_str().unwrap();
        let s = check(q.into(), Setting { generate_tables: false, catalog: Catalog::empty(), pattern: None });
        let f: Vec<_> = s
            .findings
            .iter()
            .filter(|f| f.rule.class() != crate::diagnostic::Class::Lint)
            .map(|f| serde_json::json!([f.rule.code(), f.message, &q[f.span.range()]]))
            .collect();
        let g = Job { sql: q, generate_tables: false, catalog: Catalog::empty() }.graph().map(|g| serde_json::json!({"beyond": g.beyond.as_ref().map(|b| &b.1), "doubts": g.doubts.iter().map(|d| &d.what).collect::<Vec<_>>(), "ops": g.operators.iter().map(|o| serde_json::json!({"kind": format!("{:?}", o.kind), "inputs": o.inputs, "chained": o.is_chained(&g), "row": o.row.iter().map(|s| s.data_type.to_string()).collect::<Vec<_>>(), "key": o.state.as_ref().and_then(|s| s.key.as_ref()).map(|k| k.iter().map(|s| s.data_type.to_string()).collect::<Vec<_>>()), "stores": o.state.iter().flat_map(|s| &s.stores).map(|s| (s.name, &s.features, s.fields.iter().map(|s| s.data_type.to_string()).collect::<Vec<_>>())).collect::<Vec<_>>()})).collect::<Vec<_>>()}));
        println!("@@{}", serde_json::json!({"case": v, "found": f, "graph": g}));
    }
}
