//! Publishing, adding and updating packages, through a directory and through a server.

use std::fs;
use std::path::PathBuf;

use crate::loopback::{response, serve, target};
use crate::support::{Folder, Run, files_below, finish, renyi};

const QUIET: &str = "public function greet(name: Text) returns Text
  purpose: Greet.

  return \"hello {name}\"
end
";

const CLOCKED: &str = "import std.time

public function greet(name: Text) returns Text
  purpose: Greet.

  return \"hi {name}\"
end

public function stamp() returns Text needs time
  purpose: Tell the time.

  return \"{time.now()}\"
end
";

/// A registry, the projects published to it, and the project `app` that uses them.
struct World(Folder);

impl World {
    fn new() -> Self {
        let world = Self(Folder::with(&[]));
        world.use_registry("../registry");
        world.write_main("console");
        world
    }

    fn use_registry(&self, place: &str) {
        let manifest = format!(r#"{{"name": "app", "version": "1.0.0", "registry": "{place}"}}"#);
        self.0.write("app/renyi.json", manifest);
    }

    fn write_main(&self, needs: &str) {
        let head = "module main\n  purpose: Greet.\n\nimport greeting\nimport std.console\n";
        let body = "  console.print(greeting.greet(\"Ada\"))";
        self.0
            .write("app/main.ry", format!("{head}\nfunction main() needs {needs}\n{body}\nend\n"));
    }

    fn at(&self, directory: &str, arguments: &[&str]) -> Run {
        finish(&mut renyi(&self.0.path().join(directory), arguments), "")
    }

    fn app(&self, arguments: &[&str]) -> Run {
        self.at("app", arguments)
    }

    fn publish_with(&self, name: &str, version: &str, dependencies: &str, source: &str) -> Run {
        let release = format!(r#""name": "{name}", "version": "{version}""#);
        let rest = format!(r#""dependencies": {{{dependencies}}}, "registry": "../registry""#);
        self.0.write(&format!("{name}/renyi.json"), format!("{{{release}, {rest}}}"));
        let module = format!("module {name}\n  purpose: A package.\n\n{source}");
        self.0.write(&format!("{name}/{name}.ry"), module);
        self.at(name, &["update"]).exits(0);
        self.at(name, &["publish"])
    }

    fn publish(&self, version: &str, source: &str) -> Run {
        self.publish_with("greeting", version, "", source)
    }

    fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.0.read(path);
        assert!(text.contains(old), "{old:?} is not in {path}");
        self.0.write(path, text.replace(old, new));
    }

    /// Every source and JSON file with its content.
    fn state(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let files = ["ry", "json"].into_iter().flat_map(|kind| files_below(self.0.path(), kind));
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// Runs a command in `app` that must refuse and change no file.
    #[track_caller]
    fn refuses(&self, arguments: &[&str]) -> Run {
        let before = self.state();
        let run = self.app(arguments).exits(1);
        assert!(self.state() == before, "{arguments:?} changed a file");
        run
    }

    /// Serves the registry on loopback, and points `app` at it.
    fn serve(&self) {
        let root = self.0.path().join("registry");
        let port =
            serve(move |request| match fs::read_to_string(root.join(&target(request)[1..])) {
                Ok(body) => response(200, "", &body),
                Err(_) => response(404, "", ""),
            });
        self.use_registry(&format!("http://127.0.0.1:{port}"));
    }
}

fn widened_effects_need_consent(world: &World) {
    world.publish("1.0.0", QUIET).exits(0).shows("1 file, 1 public function");
    world.app(&["add", "greeting"]).exits(0).shows("greeting.greet needs nothing");
    world.app(&["run", "main.ry"]).exits(0).shows("hello Ada");
    world.app(&["update"]).exits(0).shows("nothing to update");

    world.publish("1.1.0", CLOCKED).exits(0);
    world.refuses(&["update"]).says("`time`").says("--accept-effects");
    world.refuses(&["update", "--accept-effects"]).says("`main` in main.ry");
    world.write_main("console, time");
    world.app(&["update", "--accept-effects"]).exits(0).shows("`greeting` 1.0.0 -> 1.1.0");
    world.app(&["run", "main.ry"]).exits(0).shows("hi Ada");

    world.app(&["audit"]).exits(0).shows("covered by `main` of main.ry");
    world.write_main("console");
    world.app(&["audit"]).exits(1).shows("not covered by `main` of main.ry: `time`");
}

#[test]
fn widened_effects_need_consent_in_a_directory() {
    widened_effects_need_consent(&World::new());
}

#[test]
fn widened_effects_need_consent_from_a_server() {
    let world = World::new();
    world.serve();
    widened_effects_need_consent(&world);
}

#[test]
fn adding_one_package_does_not_widen_another() {
    let world = World::new();
    world.publish("1.0.0", QUIET).exits(0);
    world.app(&["add", "greeting"]).exits(0);
    world.publish("1.1.0", CLOCKED).exits(0);
    world.publish_with("other", "1.0.0", "", QUIET).exits(0);
    world.refuses(&["add", "other"]).says("`greeting` 1.1.0 needs `time`");
}

#[test]
fn an_edited_copy_is_caught_and_fetched_again() {
    let world = World::new();
    world.serve();
    world.publish("1.0.0", QUIET).exits(0);
    world.refuses(&["add", "absent"]).says("no package `absent`");
    world.app(&["add", "greeting"]).exits(0);
    world.app(&["run", "main.ry"]).exits(0);
    world.edit("app/.renyi/packages/greeting/1.0.0/greeting.ry", "hello", "howdy");
    world.app(&["run", "main.ry"]).exits(1).shows("[package-mismatch]");
    world.app(&["fetch"]).exits(0).shows("at .renyi/packages/greeting/1.0.0");
    world.app(&["run", "main.ry"]).exits(0).shows("hello Ada");
}

#[test]
fn a_package_is_held_to_its_claims() {
    let described = "registry/greeting/1.0.0/package.json";
    for (path, old, new, complaint) in [
        (described, "\"time\"", "", "greeting.stamp needs time"),
        (described, "greeting.ry", "../../../app/main.ry", "inside the package"),
        (described, "1.0.0", "1.0.1", "describes `greeting` 1.0.1"),
        ("registry/greeting/1.0.0/greeting.ry", "hi", "ho", "lacks the hash"),
        ("registry/greeting/versions.json", "1.0.0", "../1.0.0", "not a version"),
    ] {
        let world = World::new();
        world.publish("1.0.0", CLOCKED).exits(0);
        world.edit(path, old, new);
        world.refuses(&["add", "greeting"]).says(complaint);
    }
}

#[test]
fn a_locked_version_may_not_change() {
    let world = World::new();
    world.publish("1.0.0", QUIET).exits(0);
    world.app(&["add", "greeting"]).exits(0);
    fs::remove_dir_all(world.0.path().join("registry")).unwrap();
    world.publish("1.0.0", CLOCKED).exits(0);
    world.refuses(&["update", "--accept-effects"]).says("changed after it was locked");
    world.refuses(&["fetch"]).says("lacks the hash that was locked");
}

#[test]
fn requirements_join_in_and_majors_do_not_mix() {
    let world = World::new();
    world.publish("1.0.0", QUIET).exits(0);
    let relay =
        format!("import greeting\n\n{}", QUIET.replace("\"hello {name}\"", "greeting.greet(name)"));
    world.publish_with("relay", "1.0.0", r#""greeting": "1.0.0""#, &relay).exits(0);
    world.publish("2.0.0", QUIET).exits(0);
    world.app(&["add", "relay"]).exits(0).shows("also `greeting` 1.0.0, which it needs");
    world.refuses(&["add", "greeting"]).says("one major of each");
    world.refuses(&["add", "greeting", "1.5.0"]).says("has only 1.0.0, 2.0.0");
    world.refuses(&["add", "main"]).says("already means main.ry");
}

#[test]
fn a_version_must_fit_its_changes() {
    let world = World::new();
    world.publish("1.0.0", QUIET).exits(0);
    world.publish("1.0.0", QUIET).exits(1).says("already published");
    world.publish("0.9.0", QUIET).exits(1).says("1.0.1 at least");
    world.publish("1.0.1", CLOCKED).exits(1).says("1.1.0 at least").says("stamp");
    world.publish("1.1.0", CLOCKED).exits(0);
    world.publish("1.2.0", QUIET).exits(1).says("2.0.0 at least");
    world.publish("2.0.0", "let broken: Text be 1\n").exits(1).shows("[type-mismatch]");
    let listed = "{\n  \"versions\": [\n    \"1.0.0\",\n    \"1.1.0\"\n  ]\n}\n";
    assert_eq!(world.0.read("registry/greeting/versions.json"), listed);
    assert_eq!(fs::read_dir(world.0.path().join("registry/greeting")).unwrap().count(), 3);
}

#[test]
fn a_manifest_has_only_its_own_keys_and_each_once() {
    for (members, complaint) in [
        (r#""name": "app", "verison": "1.0.0""#, "write `version`"),
        (r#""name": "app", "version": "1.0.0", "name": "app""#, "`name` is repeated"),
        (r#""name": "app", "version": "1.0""#, "`1.0` is not a version"),
        (r#""name": "app", "version": "1.0.0", "dependencies": []"#, "`dependencies` is an array"),
    ] {
        let world = World::new();
        world.0.write("app/renyi.json", format!("{{{members}}}"));
        world.app(&["check", "main.ry"]).exits(1).shows("[manifest-invalid]").shows(complaint);
        world.refuses(&["update"]).says(complaint);
    }
}
