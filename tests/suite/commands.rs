//! The command line itself, and the commands that read sources without running them.

use std::fs;

use crate::support::{Folder, HELLO, finish, renyi, repository};

#[test]
fn version_names_the_toolchain() {
    let wanted = format!("renyi {}\n", env!("CARGO_PKG_VERSION"));
    for word in ["version", "--version"] {
        assert_eq!(Folder::with(&[]).renyi(&[word]).exits(0).stdout, wanted);
    }
}

#[test]
fn every_command_has_help_and_a_place_in_the_manual() {
    let folder = Folder::with(&[]);
    let manual = fs::read_to_string(repository("docs/commands.md")).unwrap();
    let overview = folder.renyi(&["help"]).exits(0).stdout;
    let rows = overview.split("\n\n").nth(1).unwrap().lines();
    let names: Vec<&str> = rows.map(|row| row.trim().split("  ").next().unwrap()).collect();
    assert!(names.contains(&"run"));
    for name in names {
        let words: Vec<&str> = name.split(' ').collect();
        let help = folder.renyi(&[&["help"], &words[..]].concat()).exits(0);
        assert!(help.stdout.starts_with(&format!("usage: renyi {name}")));
        assert_eq!(folder.renyi(&[&words[..], &["--help"]].concat()).exits(0).stdout, help.stdout);
        assert!(manual.contains(&format!("`{}", words[0])), "docs/commands.md lacks {name}");
    }
}

#[test]
fn help_explains_codes_and_prints_pages() {
    let folder = Folder::with(&[]);
    let code = folder.renyi(&["help", "unused-binding"]).exits(0).shows("unused-binding");
    assert!(code.stdout.lines().count() < 40);
    folder.renyi(&["help", "commands"]).exits(0).shows("# Commands");
    folder.renyi(&["help", "rebis"]).exits(0).shows("`renyi help rebis.md`");
    folder.renyi(&["help", "rebis.md"]).exits(0).shows("# Rebis");
    folder.renyi(&["help", "nonsense"]).exits(1).says("no help on `nonsense`");
}

#[test]
fn a_wrong_command_line_says_what_to_write() {
    let folder = Folder::with(&[]);
    for (words, message) in [
        (&[][..], "usage: renyi COMMAND"),
        (&["chekc"], "did you mean `renyi check`?"),
        (&["help", "unused-bindng"], "did you mean `renyi help unused-binding`?"),
        (&["doc", "sqrt"], "see `square_root`"),
        (&["hello.ry"], "renyi run hello.ry"),
        (&["run"], "FILE is missing"),
        (&["run", "--interpet", "a.ry"], "did you mean `--interpret`?"),
        (&["run", "--deny"], "`--deny` needs a value"),
        (&["check", "--json=yes"], "`--json` takes no value"),
        (&["tokens", "a.ry", "b.ry"], "`b.ry` is one argument too many"),
        (&["run", "a.ry"], "cannot read a.ry"),
        (&["check", "a.ry"], "cannot read a.ry"),
        (&["check"], "there is no .ry file in ."),
    ] {
        assert_eq!(folder.renyi(words).exits(1).says(message).stdout, "");
    }
}

const UNUSED: &str =
    "module unused\n  purpose: A mistake.\n\nfunction idle()\n  let total be 1\nend\n";

#[test]
fn check_takes_directories_and_finds_the_project() {
    let folder = Folder::with(&[
        ("renyi.json", r#"{"name": "app", "version": "0.1.0"}"#),
        ("hello.ry", HELLO),
        ("deep/unused.ry", UNUSED),
        (".renyi/packages/broken.ry", "not Renyi"),
    ]);
    std::os::unix::fs::symlink("..", folder.path().join("deep/loop")).unwrap();
    let found = folder.renyi(&["check", "."]).exits(1).shows("./deep/unused.ry:5:7: error");
    assert_eq!(found.stdout.lines().count(), 2);
    assert_eq!(folder.renyi(&["check"]).stdout, found.stdout);
    let from_below = finish(&mut renyi(&folder.path().join("deep"), &["check"]), "");
    from_below.exits(1).shows("../deep/unused.ry:5:7: error");
}

#[cfg(target_os = "linux")]
#[test]
fn the_working_directory_may_have_any_name() {
    use std::os::unix::ffi::OsStrExt;
    let folder = Folder::with(&[]);
    let directory = folder.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("hello.ry"), HELLO).unwrap();
    for words in [&["run", "hello.ry"][..], &["check"], &["test"]] {
        let mut command = renyi(&directory, words);
        finish(command.env_remove("RENYI_NO_CACHE").env("RENYI_CACHE_DIR", "cache"), "").exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_not_reported_as_a_bug() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let ended = Folder::with(&[]).command(&["help"]).stdout(full).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(ended.stderr.starts_with(b"renyi: the console cannot be written"));
}

#[test]
fn fix_applies_edits_until_the_file_is_clean() {
    let mistaken = HELLO.replace("console.print(", "console.pirnt(").replace(")\nend", ");\nend");
    let folder = Folder::with(&[("hello.ry", &mistaken)]);
    folder.renyi(&["check", "--fix", "hello.ry"]).exits(0).says("hello.ry: fixed 2 mistakes");
    assert_eq!(folder.read("hello.ry"), HELLO);
}

#[test]
fn fix_leaves_what_it_cannot_repair() {
    let source = "module odd\n  purpose: A mistake.\n\nlet total: Integer be \"many\"\n";
    let folder = Folder::with(&[("odd.ry", source)]);
    folder.renyi(&["check", "--fix", "odd.ry"]).exits(1).shows("[type-mismatch]");
    assert_eq!(folder.read("odd.ry"), source);
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_shown_the_source_line() {
    let folder = Folder::with(&[("unused.ry", UNUSED)]);
    let on_a_terminal = |no_colour: &str| {
        let mut script = std::process::Command::new("script");
        script.args(["-qec", "\"$RENYI\" check unused.ry", "/dev/null"]).current_dir(folder.path());
        script.envs([
            ("RENYI", env!("CARGO_BIN_EXE_renyi")),
            ("TERM", "xterm"),
            ("NO_COLOR", no_colour),
        ]);
        finish(&mut script, "").exits(1)
    };
    on_a_terminal("").shows("\x1b[1;31merror [unused-binding]\x1b[0m");
    let plain = on_a_terminal("1").shows("    5 |   let total be 1\r\n      |       ^^^^^\r\n");
    assert!(!plain.stdout.contains('\x1b'));
}

#[test]
fn parse_and_tokens_show_the_first_phases() {
    let folder = Folder::with(&[("hello.ry", HELLO), ("bad.ry", "module bad\nlet total = 1\n")]);
    let tree = folder.renyi(&["parse", "--json", "hello.ry"]).exits(0).stdout;
    let tree: serde_json::Value = serde_json::from_str(&tree).unwrap();
    assert_eq!(tree["name"]["text"], "hello");
    folder
        .renyi(&["tokens", "hello.ry"])
        .exits(0)
        .shows("   1:1   word(module)           module\n");
    for command in ["parse", "tokens"] {
        folder.renyi(&[command, "bad.ry"]).exits(1).shows("[equals-sign]");
    }
}

#[test]
fn a_new_project_runs_tests_checks_and_formats_clean() {
    let folder = Folder::with(&[]);
    folder.renyi(&["new", "greeter"]).exits(0);
    let inside = |words| finish(&mut renyi(&folder.path().join("greeter"), words), "").exits(0);
    assert_eq!(inside(&["run", "main.ry", "Ada"]).stdout, "Hello, Ada!\n");
    inside(&["test"]).shows("2 passed, 0 failed");
    assert_eq!(inside(&["check", "--strict"]).stdout, "");
    assert_eq!(inside(&["format", "--check"]).stdout, "");
    folder.renyi(&["new", "greeter"]).exits(1).says("already exists");
    folder.renyi(&["new", "My App"]).exits(1).says("cannot name a project");
}

#[test]
fn doc_looks_up_the_library_and_the_project() {
    let folder = Folder::with(&[
        ("renyi.json", r#"{"name": "app", "version": "0.1.0"}"#),
        ("hello.ry", HELLO),
    ]);
    folder.renyi(&["doc"]).exits(0).shows("hello ").shows("std.json ");
    folder.renyi(&["doc", "json"]).exits(0).shows("function render_indented(");
    folder.renyi(&["doc", "Text"]).exits(0).shows("type Text").shows("function trim(self: Text)");
    let method = folder.renyi(&["doc", "List.take"]).exits(0).shows("take(self: List of Item");
    assert!(!method.stdout.contains("self: Text"));
    let own = folder.renyi(&["doc", "hello.main"]).exits(0).shows("purpose: Print a greeting.");
    assert!(!own.stdout.contains("console.print"));
    folder.renyi(&["doc", "json.prase"]).exits(1).says("renyi doc json.parse");
}

#[test]
fn the_library_reference_is_current() {
    let generated = Folder::with(&[]).renyi(&["doc", "--markdown"]).exits(0).stdout;
    let page = fs::read_to_string(repository("docs/library.md")).unwrap();
    assert!(generated == page, "run `renyi doc --markdown > docs/library.md`");
}
