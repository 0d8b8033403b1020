//! What rows become on each real server.

use super::*;

fn servers() -> impl Iterator<Item = (Search, String)> {
    [Search::elasticsearch(), Search::opensearch()].into_iter().flatten().map(|server| (server, unique_index()))
}

#[test]
fn a_rejected_row_among_good_ones_is_a_dead_letter() {
    for (server, index) in servers() {
        server.ask("PUT", &index, json!({"mappings": {"properties": {"total": {"type": "integer"}}}}));
        let given = (0..2500).map(|n| json!({"n": n, "total": if n == 1200 { "many" } else { "7" }}));
        let project = pipeline(json!({"n": "bigint", "total": "text"}), given, server.sink(json!({"index": index})));
        project.exits(0, "run p.yaml");
        assert_eq!(numbers(&server, &index), Vec::from_iter((0..2500).filter(|n| *n != 1200)));
        assert_dead(&project, &[(1201, "failed to parse field [total]")]);
    }
}

#[test]
fn the_index_and_the_id_come_from_columns_and_stay_text() {
    for (server, index) in servers() {
        let (at, odd) = ("2024-03-04T23:59:59Z", "a\"}}\n{\"delete\":é/");
        let row = |id: Value, shop: Value| json!({"_id": id, "shop": shop, "at": at});
        let given = [
            row(odd.into(), "é".into()),
            row(Value::Null, "a".into()),
            row("".into(), "a".into()),
            row("x".repeat(513).into(), "a".into()),
            row("b".into(), Value::Null),
            row("c".into(), "a,b".into()),
        ];
        let sink = server.sink(json!({"index": format!("{index}-{{shop}}-{{at:%Y.%m}}"), "id": "_id"}));
        let project = pipeline(json!({"_id": "text", "shop": "text", "at": "timestamp"}), given, sink);
        project.exits(0, "run p.yaml");
        let [document] = &server.documents(&index)[..] else { panic!("expected one document") };
        assert_eq!((&document["_index"], &document["_id"]), (&json!(format!("{index}-é-2024.03")), &json!(odd)));
        assert_eq!(document["_source"], json!({"shop": "é", "at": at}));
        assert_dead(
            &project,
            &[(2, "`_id` is null"), (3, "0 bytes"), (4, "513 bytes"), (5, "`shop` is null"), (6, "','")],
        );
    }
}

#[test]
fn a_value_cannot_name_a_hidden_index_or_an_expression() {
    for (server, index) in servers() {
        let given =
            [index.clone(), format!(".{index}"), format!("<{index}-{{now/d}}>")].map(|to| json!({"n": 0, "to": to}));
        let project = pipeline(json!({"n": "bigint", "to": "text"}), given, server.sink(json!({"index": "{to}"})));
        project.exits(0, "run p.yaml");
        assert_eq!(numbers(&server, &index), [0]);
        assert_dead(&project, &[(2, "begins with `.`"), (3, "'<'")]);
    }
}

#[test]
fn the_last_row_of_an_id_wins_or_with_create_the_first() {
    for (server, prefix) in servers() {
        for (action, first) in [("index", 590), ("create", 0)] {
            let (index, given) = (format!("{prefix}-{action}"), (0..600).map(|n| json!({"n": n, "key": n % 10})));
            let sink = server.sink(json!({"index": index, "id": "key", "action": action, "batch": 25}));
            let project = pipeline(json!({"n": "bigint", "key": "int"}), given, sink);
            project.exits(0, "run p.yaml");
            assert_eq!(numbers(&server, &index), Vec::from_iter(first..first + 10));
            assert_dead(&project, &[]);
        }
    }
}

#[test]
fn create_writes_to_a_data_stream() {
    for (server, name) in servers() {
        server.ask("PUT", &format!("_index_template/{name}"), json!({"index_patterns": [name], "data_stream": {}}));
        let (columns, given) =
            (json!({"n": "bigint", "@timestamp": "timestamp"}), [json!({"n": 1, "@timestamp": "2024-03-04"})]);
        pipeline(columns, given, server.sink(json!({"index": name, "action": "create"}))).exits(0, "run p.yaml");
        assert_eq!(numbers(&server, &name), [1]);
    }
}

#[test]
fn a_document_over_the_servers_limit_fails_alone() {
    let (Some(server), index) = (Search::elasticsearch(), unique_index()) else { return };
    let given = [1, 9 << 20, 1].into_iter().zip(0..).map(|(size, n)| json!({"n": n, "text": "x".repeat(size)}));
    let sink = server.sink(json!({"index": index, "max_body_size": "64MiB"}));
    let project = pipeline(json!({"n": "bigint", "text": "text"}), given, sink);
    project.exits(0, "run p.yaml");
    assert_eq!(numbers(&server, &index), [0, 2]);
    assert_dead(&project, &[(2, "too large")]);
}

#[test]
fn the_example_indexes_its_products() {
    let (Some(server), index) = (Search::opensearch(), unique_index()) else { return };
    let (project, url) = (Project::new(""), server.sink(json!({}))["url"].as_str().unwrap().to_owned());
    let mut command = project.command(&format!("run --state state --set SEARCH_URL={url} --set INDEX={index}"));
    let output = command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/search-index/pipeline.yaml"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let documents = server.documents(&index);
    let kettle = documents.iter().find(|document| document["_id"] == "K-100").unwrap();
    assert_eq!((documents.len(), &kettle["_source"]["price"]), (4, &json!(34.5)));
}
