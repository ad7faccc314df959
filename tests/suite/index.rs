//! `renyi index` and `renyi tools`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::Folder;

const SHAPES: &str = "module shapes
  purpose: Shapes.

import std.console

function is_even(size: Integer) returns Boolean
  return size is 0 or is_odd(size - 1)
end

function is_odd(size: Integer) returns Boolean
  return size is not 0 and is_even(size - 1)
end

function show(size: Integer) needs console
  console.print(\"{is_even(size)}\")
end

public function main() needs console
  purpose: Start.

  show(\"4\".to_integer() otherwise 0)
end
";

fn printed(folder: &Folder, arguments: &[&str]) -> Value {
    serde_json::from_str(&folder.renyi(arguments).exits(0).stdout).unwrap()
}

fn main_of(source: &str) -> Value {
    let folder = Folder::with(&[("shapes.ry", source)]);
    printed(&folder, &["index", "--json"])["definitions"][3].clone()
}

#[test]
fn a_definition_lists_what_it_reaches() {
    let main = main_of(SHAPES);
    assert_eq!(main["calls"], json!(["shapes.show", "std.prelude.Text.to_integer"]));
    assert_eq!(main["fails"], json!({"declared": [], "transitive": ["InvalidNumber"]}));
    assert_eq!(main["location"], json!({"file": "./shapes.ry", "line": 18, "end_line": 22}));
}

#[test]
fn an_id_follows_code_but_not_names_or_layout() {
    let main = main_of(SHAPES);
    assert_eq!(main_of(&SHAPES.replace("is_odd", "is_uneven"))["id"], main["id"]);
    assert_eq!(main_of(&SHAPES.replace("  return", "      return"))["id"], main["id"]);
    let edited = main_of(&SHAPES.replace("is not 0", "is not 1"));
    assert_ne!(edited["id"], main["id"]);
    assert_eq!(edited["text_hash"], main["text_hash"]);
}

#[test]
fn a_diff_takes_a_git_revision() {
    let folder = Folder::with(&[("shapes.ry", SHAPES)]);
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    for step in [&["init", "-q"][..], &["add", "."], &["commit", "-q", "-m", "Start"]] {
        let status =
            Command::new("git").args(identity).args(step).current_dir(folder.path()).status();
        assert!(status.unwrap().success());
    }
    folder.write("shapes.ry", SHAPES.replace("show", "display").replace("public ", ""));
    folder
        .renyi(&["index", "--diff", "HEAD"])
        .exits(0)
        .shows("shapes.display (function): renamed from shapes.show; reaches shapes.main")
        .shows("shapes.main (function): made private")
        .shows("version bump: major");
    folder.renyi(&["index", "--diff", "absent"]).exits(1).says("neither a saved map nor");
}

#[test]
fn budgets_come_from_the_manifest() {
    let folder = Folder::with(&[("shapes.ry", SHAPES)]);
    folder.renyi(&["index", "--budgets"]).exits(0).shows("nothing over budget");
    let budgets = json!({"fan_out_per_definition": 0});
    folder.write(
        "renyi.json",
        json!({"name": "app", "version": "1.0.0", "budgets": budgets}).to_string(),
    );
    folder.renyi(&["index", "--budgets"]).exits(0).shows("shapes.main: fan-out 1 (budget 0)");
}

#[test]
fn a_file_with_errors_is_mapped_all_the_same() {
    let folder = Folder::with(&[("shapes.ry", &SHAPES.replace("size - 1", "size -"))]);
    assert_eq!(printed(&folder, &["index", "--json"])["modules"][0]["errors"], 2);
}

#[test]
fn a_type_that_holds_itself_is_defined_once() {
    let source = "module trees
  purpose: Trees.

type Tree
  has branches: List of Tree
  can FromJson
end

function width(tree: Tree) returns Integer
  purpose: Count the branches.
  expose as tool

  return tree.branches.length()
end
";
    let schema = &printed(&Folder::with(&[("trees.ry", source)]), &["tools"])[0]["input_schema"];
    assert_eq!(schema["properties"]["tree"], schema["$defs"]["Tree"]);
    assert_eq!(schema["$defs"]["Tree"]["properties"]["branches"]["items"]["$ref"], "#/$defs/Tree");
}
