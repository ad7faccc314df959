//! `renyi lsp`, spoken to as the protocol's specification says.

use serde_json::{Value, json};

use crate::support::{Folder, finish};

const SHAPES: &str = r#"module shapes
  purpose: Shapes.

public type Square
  purpose: A square.
  has side: Integer where side is at least 0
  has label: Text
  can Compare by side
end

public function area(self: Square) returns Integer
  purpose: The side squared.

  return self.side * self.side
end

public function scaled(square: Square, factor: Integer) returns Integer
  purpose: The side, made larger.
  see also: Square.area
  example: scaled(square: Square(side: 1, label: ""), factor: 2) is 2

  match square
    when Square(side) then return side * factor
  end
end
"#;

const MAIN: &str = r#"module main
  purpose: Measure.

import shapes exposing Square
import std.console

public function main() needs console
  purpose: Print a size.

  let tile be Square(side: 2, label: "😀é")
  console.print("😀 {tile.area()} {shapes.scaled(square: tile, factor: (tile.side))}")
end
"#;

fn framed(message: &Value) -> String {
    let content = message.to_string();
    format!("Content-Length: {}\r\n\r\n{content}", content.len())
}

fn request(id: u32, method: &str, params: Value) -> String {
    framed(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
}

fn notification(method: &str, params: Value) -> String {
    framed(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

/// The exit status, and each message that the server sent.
fn converse(folder: &Folder, input: &str) -> (Option<i32>, Vec<Value>) {
    let done = finish(folder.command(&["lsp"]).env("XDG_CACHE_HOME", folder.path()), input);
    assert_eq!(done.stderr, "");
    let (mut rest, mut messages) = (done.stdout.as_str(), Vec::new());
    while let Some((header, after)) = rest.split_once("\r\n\r\n") {
        let length = header.strip_prefix("Content-Length: ").unwrap().parse().unwrap();
        messages.push(serde_json::from_str(&after[..length]).unwrap());
        rest = &after[length..];
    }
    assert_eq!(rest, "");
    (done.status, messages)
}

/// The position of the start of `needle`, or of a `|` in it.
fn position(text: &str, needle: &str) -> Value {
    let start = text.find(&needle.replace('|', "")).unwrap_or_else(|| panic!("no {needle}"));
    let before = &text[..start + needle.find('|').unwrap_or(0)];
    let column = before.rsplit('\n').next().unwrap().encode_utf16().count();
    json!({"line": before.matches('\n').count(), "character": column})
}

fn applied(text: &str, edits: &Value) -> String {
    let mut lines: Vec<Vec<u16>> =
        text.split('\n').map(|line| line.encode_utf16().collect()).collect();
    for edit in edits.as_array().unwrap().iter().rev() {
        let at = |end: &str, key: &str| edit["range"][end][key].as_u64().unwrap() as usize;
        let mut line = lines[at("start", "line")][..at("start", "character")].to_vec();
        line.extend(edit["newText"].as_str().unwrap().encode_utf16());
        line.extend(&lines[at("end", "line")][at("end", "character")..]);
        lines.splice(at("start", "line")..=at("end", "line"), [line]);
    }
    lines.iter().map(|line| String::from_utf16(line).unwrap()).collect::<Vec<_>>().join("\n")
}

/// A project in a directory whose name must be escaped, with one document open.
struct Editor {
    folder: Folder,
    file: &'static str,
    text: String,
}

impl Editor {
    fn open(file: &'static str, text: &str) -> Self {
        let folder = Folder::with(&[("a é/shapes.ry", SHAPES), ("a é/main.ry", MAIN)]);
        Self { folder, file, text: text.to_string() }
    }

    fn uri(&self, file: &str) -> String {
        format!("file://{}/a%20%C3%A9/{file}", self.folder.path().display())
    }

    fn opening(&self, file: &str, text: &str) -> String {
        let document = json!({"uri": self.uri(file), "languageId": "", "version": 1, "text": text});
        notification("textDocument/didOpen", json!({"textDocument": document}))
    }

    /// What the server sends after the handshake, when the document is opened and `more` follows.
    fn session(&self, more: &str) -> Vec<Value> {
        self.session_with(&self.text, more)
    }

    fn session_with(&self, text: &str, more: &str) -> Vec<Value> {
        let start = request(0, "initialize", json!({"capabilities": {}, "rootUri": self.uri("")}));
        let input = start + &self.opening(self.file, text) + more;
        converse(&self.folder, &input).1.split_off(1)
    }

    fn respond(&self, method: &str, needle: &str, mut params: Value) -> Value {
        let point = position(&self.text, needle);
        params["textDocument"] = json!({"uri": self.uri(self.file)});
        params["range"] = json!({"start": point, "end": point});
        params["position"] = point;
        self.session(&request(1, &format!("textDocument/{method}"), params)).pop().unwrap()
    }

    fn ask(&self, method: &str, needle: &str) -> Value {
        self.respond(method, needle, json!({}))["result"].take()
    }
}

fn strings<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[test]
fn the_lifecycle_and_malformed_messages_get_the_protocols_errors() {
    let folder = Folder::with(&[]);
    let start = request(2, "initialize", json!({"capabilities": {}}));
    let input = [
        request(1, "textDocument/hover", json!({})),
        start.clone(),
        "Content-Length: 1\r\n\r\n{".to_string(),
        "Content-Type: none\r\n\r\n".to_string(),
        framed(&json!({"id": 3, "method": "shutdown"})),
        request(4, "no/such", json!({})),
        notification("$/unknown", json!({})),
        request(5, "textDocument/hover", json!({"textDocument": 1})),
        request(6, "shutdown", Value::Null),
        request(7, "textDocument/hover", json!({})),
        notification("exit", Value::Null),
    ];
    let (status, messages) = converse(&folder, &input.concat());
    let codes: Vec<i64> =
        messages.iter().map(|m| m["error"]["code"].as_i64().unwrap_or(0)).collect();
    assert_eq!(codes, [-32002, 0, -32700, -32700, -32600, -32601, -32602, 0, -32600]);
    assert_eq!(status, Some(0));
    assert_eq!(converse(&folder, &start).0, Some(1));
}

#[test]
fn diagnostics_follow_edits_in_utf16_positions_and_reach_importers() {
    let editor = Editor::open("main.ry", MAIN);
    let edit = |file: &str, text: &str, needle: &str, added: &str| {
        let point = position(text, needle);
        let changes = json!([{"range": {"start": point, "end": point}, "text": added}]);
        let document = json!({"uri": editor.uri(file), "version": 2});
        notification(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        )
    };
    let sent = editor.session(&edit("main.ry", MAIN, "{tile|.area", "s"));
    assert_eq!(sent[0]["params"]["diagnostics"], json!([]));
    let found = &sent[1]["params"]["diagnostics"][0];
    assert_eq!(
        (&found["code"], &sent[1]["params"]["version"]),
        (&json!("unknown-name"), &json!(2))
    );
    assert_eq!(found["range"]["start"], position(MAIN, "tile.area"));

    let other = editor.opening("shapes.ry", SHAPES) + &edit("shapes.ry", SHAPES, "area|(self", "s");
    let last = editor.session(&other).pop().unwrap();
    assert_eq!(last["params"]["uri"], editor.uri("main.ry"));
    assert!(strings(&last["params"]["diagnostics"], "code").contains(&"unknown-method"), "{last}");
}

#[test]
fn an_edit_gives_the_diagnostics_of_a_fresh_start() {
    let editor = Editor::open("main.ry", MAIN);
    let texts = [
        MAIN.replace("tile be", "tile be ("),
        MAIN.replace("area()", "volume()"),
        MAIN.replace("import shapes", "import forms"),
        MAIN.replace("module main", "module other"),
        MAIN.to_string(),
    ];
    let changes = texts.iter().map(|text| {
        let document = json!({"uri": editor.uri("main.ry"), "version": 1});
        let params = json!({"textDocument": document, "contentChanges": [{"text": text}]});
        notification("textDocument/didChange", params)
    });
    let openings = texts.iter().map(|text| editor.session_with(text, "").remove(0));
    assert_eq!(editor.session(&changes.collect::<String>())[1..], openings.collect::<Vec<_>>());
}

#[test]
fn hover_and_definition_work_beside_a_syntax_error() {
    for text in [MAIN.to_string(), MAIN.replace("  console.print", "  let be (\n  console.print")] {
        let editor = Editor::open("main.ry", &text);
        let hover = |needle| editor.ask("hover", needle)["contents"]["value"].to_string();
        assert!(hover("{ti|le.area").contains("tile: Square"));
        assert!(hover("scaled").contains("The side, made larger."));
        let found = editor.ask("definition", "tile.si|de");
        assert_eq!(found["uri"], editor.uri("shapes.ry"));
        assert_eq!(found["range"]["start"], position(SHAPES, "side: Integer"));
    }
    let editor = Editor::open("main.ry", MAIN);
    let found = editor.ask("definition", "print(");
    assert!(found["uri"].as_str().unwrap().ends_with("std/console.ry"));
    assert!(editor.folder.read("renyi-sources/library/std/console.ry").contains("function print"));
}

#[test]
fn references_reach_files_that_are_not_open() {
    let editor = Editor::open("shapes.ry", SHAPES);
    let count = |with: bool| {
        let params = json!({"context": {"includeDeclaration": with}});
        editor.respond("references", "area(", params)["result"].as_array().unwrap().len()
    };
    assert_eq!((count(true), count(false)), (3, 2));
}

#[test]
fn renaming_leaves_a_program_that_does_the_same() {
    for (needle, name, expected) in [
        ("side: Integer", "edge", "when Square(edge: side) then return side"),
        ("side * factor", "edge", "when Square(side: edge) then return edge"),
        ("factor: Integer", "times", "times: 2) is 2"),
        ("area(", "surface", "see also: Square.surface"),
        ("Square", "Tile", "when Tile(side)"),
    ] {
        let editor = Editor::open("shapes.ry", SHAPES);
        let answer = editor.respond("rename", needle, json!({"newName": name}));
        assert!(answer["result"].is_object(), "{needle}: {answer}");
        for (file, text) in [("shapes.ry", SHAPES), ("main.ry", MAIN)] {
            if let Some(edits) = answer["result"]["changes"].get(editor.uri(file)) {
                editor.folder.write(&format!("a é/{file}"), applied(text, edits));
            }
        }
        assert!(editor.folder.read("a é/shapes.ry").contains(expected), "{answer}");
        editor.folder.renyi(&["run", "a é/main.ry"]).exits(0).shows("4 4");
    }
}

#[test]
fn a_rename_that_would_break_the_program_is_refused() {
    let editor = Editor::open("main.ry", MAIN);
    for (needle, name) in
        [("tile be", "shapes"), ("tile be", "end"), ("print(", "say"), ("side", "label")]
    {
        let answer = editor.respond("rename", needle, json!({"newName": name}));
        assert_eq!(answer["error"]["code"], -32803, "{name}: {answer}");
    }
}

/// The main module with an unfinished line, and the answer at that line's end.
fn while_typing(method: &str, line: &str) -> Value {
    let text = MAIN.replace("  console.print(\"", &format!("  {line}\n  console.print(\""));
    Editor::open("main.ry", &text).ask(method, &format!("  {line}|\n"))
}

#[test]
fn completion_offers_what_fits_an_unfinished_line() {
    for (line, offered, left_out) in [
        ("tile.", "area", "print"),
        ("let size be tile.si", "side", "length"),
        ("console.print(tile.label.", "to_upper", "side"),
        ("if tile.label.trim().", "is_empty", "side"),
        ("let size be (tile.side * 2).", "quotient", "side"),
        ("let all_sides be for each one_tile in [tile] sorted by one_tile.", "side", "length"),
        ("shapes.", "scaled", "area"),
        ("ti", "tile", "side"),
    ] {
        let items = while_typing("completion", line);
        let labels = strings(&items, "label");
        assert!(labels.contains(&offered) && !labels.contains(&left_out), "{line}: {labels:?}");
    }
}

#[test]
fn signature_help_counts_the_arguments_of_an_unclosed_call() {
    for (line, label, active) in [
        (
            "shapes.scaled(square: [1, 2], ",
            "scaled(square: Square, factor: Integer) returns Integer",
            1,
        ),
        ("let other be Square(", "Square(side: Integer, label: Text)", 0),
        (
            "let text be tile.label.replace(old: \"(\", ",
            "replace(old: Text, new: Text) returns Text",
            1,
        ),
    ] {
        let help = while_typing("signatureHelp", line);
        assert_eq!(
            (&help["signatures"][0]["label"], &help["activeParameter"]),
            (&json!(label), &json!(active))
        );
    }
}

#[test]
fn symbols_are_listed_for_a_file_and_for_the_workspace() {
    let editor = Editor::open("shapes.ry", SHAPES);
    let listed = editor.ask("documentSymbol", "module");
    assert_eq!(strings(&listed, "name"), ["Square", "side", "label", "area", "scaled"]);
    let found =
        editor.session(&request(1, "workspace/symbol", json!({"query": "MAI"}))).pop().unwrap();
    assert_eq!(strings(&found["result"], "name"), ["main"]);
}

#[test]
fn formatting_and_quick_fixes_give_edits() {
    let untidy = MAIN.replace("let tile", "   let   tile");
    assert_eq!(
        applied(&untidy, &Editor::open("main.ry", &untidy).ask("formatting", "module")),
        MAIN
    );
    let mistaken = MAIN.replace("tile be", "tile =");
    let editor = Editor::open("main.ry", &mistaken);
    assert!(editor.ask("formatting", "module").is_null());
    let actions = editor.ask("codeAction", "=");
    assert_eq!(applied(&mistaken, &actions[0]["edit"]["changes"][editor.uri("main.ry")]), MAIN);
}

#[test]
fn rebis_files_get_diagnostics_and_formatting() {
    let text = "\"😀\"  (-> \"a\")";
    let sent = Editor::open("graph.rebis", text).session("");
    assert_eq!(sent[0]["params"]["diagnostics"][0]["range"]["start"], position(text, "(->"));
    let edits = Editor::open("graph.rebis", "( f  x )").ask("formatting", "f");
    assert_eq!(applied("( f  x )", &edits), "(f x)\n");
}
