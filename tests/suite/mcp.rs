//! `renyi mcp`, spoken to as the protocol's specification says.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, finish, repository};

fn project() -> Folder {
    let folder = Folder::with(&[("secret.txt", "hidden")]);
    let shop = fs::read_to_string(repository("tests/clients/project/shop.ry")).unwrap();
    folder.write("app/shop.ry", shop);
    folder.write("app/data/motto.txt", "be brief");
    folder.write("app/other.txt", "not granted");
    folder
}

fn converse(folder: &Folder, lines: &[String]) -> Vec<Value> {
    let mut command = folder.command(&["mcp", "--time-limit=3", "app"]);
    let done = finish(&mut command, &lines.join("\n")).exits(0);
    done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": "é1", "method": method, "params": params}).to_string()
}

/// Makes the calls in one session; each has whether it is an error, and a part of its text.
fn assert_calls(folder: &Folder, calls: &[(&str, Value, bool, &str)]) {
    let call = |(name, arguments, ..): &(&str, Value, bool, &str)| {
        request("tools/call", json!({"name": name, "arguments": arguments}))
    };
    let answers = converse(folder, &calls.iter().map(call).collect::<Vec<_>>());
    assert_eq!(answers.len(), calls.len());
    for ((name, _, is_error, part), answer) in calls.iter().zip(answers) {
        let result = &answer["result"];
        let has_part =
            result["content"][0]["text"].as_str().is_some_and(|text| text.contains(part));
        assert!(has_part && result["isError"] == *is_error, "{name} lacks {part}: {answer}");
    }
}

#[test]
fn the_handshake_agrees_on_a_revision() {
    let asking = |revision| request("initialize", json!({"protocolVersion": revision}));
    let answers = converse(&project(), &[asking("2024-11-05"), asking("1999-01-01")]);
    assert_eq!(
        (&answers[0]["id"], &answers[0]["result"]["protocolVersion"]),
        (&json!("é1"), &json!("2024-11-05"))
    );
    assert_eq!(answers[1]["result"]["protocolVersion"], "2025-11-25");
}

#[test]
fn malformed_messages_get_the_protocols_errors() {
    let lines = [
        "{".to_string(),
        "[]".to_string(),
        json!({"jsonrpc": "2.0", "id": null, "method": "ping"}).to_string(),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string(),
        request("no/such", json!({})),
        request("tools/call", json!({"name": "absent"})),
        request("tools/call", json!({"name": "format", "arguments": 1})),
        format!("[{}]", request("ping", json!({}))),
    ];
    let mut answers = converse(&project(), &lines);
    assert_eq!(answers.pop().unwrap()[0]["result"], json!({}));
    let codes: Vec<&Value> = answers.iter().map(|answer| &answer["error"]["code"]).collect();
    assert_eq!(codes, [-32700, -32600, -32600, -32601, -32602, -32602]);
}

#[test]
fn exposed_functions_are_listed_even_beside_a_broken_file() {
    let folder = project();
    folder.write("app/draft.ry", "module draft\nfunction (");
    let answer = converse(&folder, &[request("tools/list", json!({}))]).remove(0);
    let tools = answer["result"]["tools"].as_array().unwrap();
    let total = tools.iter().find(|tool| tool["name"] == "shop.total").unwrap();
    assert_eq!(total["inputSchema"]["required"], json!(["lines"]));
    assert!(tools.iter().any(|tool| tool["name"] == "run_tests"));
}

#[test]
fn a_tool_runs_under_its_own_grant_and_cannot_break_the_stream() {
    let line = json!({"name": "a \"{b}\\\r\n", "price": 2.5});
    assert_calls(
        &project(),
        &[
            ("shop.total", json!({"lines": [line, line]}), false, "\"amount\":5.0"),
            ("shop.total", json!({"lines": [line]}), false, r#""a \"{b}\\\r\n""#),
            ("shop.total", json!({"lines": []}), true, "failed with Empty"),
            (
                "shop.total",
                json!({"lines": [{"name": "a", "price": -1}]}),
                true,
                "price is at least 0",
            ),
            ("shop.total", json!({"lines": [line], "limt": 1}), true, "no parameter `limt`"),
            ("shop.total", json!({}), true, "`lines` is missing"),
            ("shop.read", json!({"path": "data/motto.txt"}), false, "\"be brief\""),
            ("shop.read", json!({"path": "other.txt"}), true, "PermissionDenied"),
            ("shop.misbehave", json!({"how": "crash"}), true, "crashed: on purpose"),
            ("shop.misbehave", json!({"how": "spin"}), true, "time"),
            ("shop.misbehave", json!({"how": "print"}), false, "null"),
        ],
    );
}

#[test]
fn the_toolchains_tools_answer() {
    let folder = project();
    folder.write("app/map.json", folder.renyi(&["index", "--json", "app"]).stdout);
    std::os::unix::fs::symlink("..", folder.path().join("app/above")).unwrap();
    let unused = "module draft\n  purpose: Try.\nfunction go(size: Integer)\nend\n";
    assert_calls(
        &folder,
        &[
            ("cheat_sheet", json!({}), false, "otherwise fail"),
            (
                "library_lookup",
                json!({"query": "LIST sorted"}),
                false,
                "function sorted(self: List",
            ),
            ("project_map", json!({}), false, "misbehave"),
            ("project_map", json!({"module": "shop"}), false, "Add up an order."),
            ("definition", json!({"name": "read"}), false, "  return filesystem.read_text"),
            (
                "effects",
                json!({"name": "shop.main"}),
                false,
                "shop.total needs nothing; fails with Empty",
            ),
            ("diff", json!({"base": "map.json"}), false, "no definition changed"),
            ("check", json!({"source": unused}), false, "unused-binding"),
            ("check", json!({"path": "shop.ry"}), false, "[]"),
            ("check", json!({"path": "../secret.txt"}), true, "outside the served directory"),
            ("check", json!({"path": "above/secret.txt"}), true, "is a symbolic link"),
            ("format", json!({"source": unused}), false, "Try.\n\nfunction"),
            ("format", json!({"source": "module ("}), true, "error ["),
            ("run_tests", json!({"path": "shop.ry"}), false, "1 passed, 0 failed"),
            (
                "run",
                json!({"path": "shop.ry"}),
                false,
                "3\n--- standard error ---\ndone\n--- finished ---",
            ),
            ("run", json!({"path": "shop.ry", "deny": ["console"]}), true, "refused"),
        ],
    );
}
