//! Grants, files, recordings and bindings, where a case alone cannot set the scene.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::{Folder, Run, finish, repository};

/// A folder whose `main.ry` has those imports, separated by `;`, those clauses and that body.
fn program(imports: &str, clauses: &str, body: &str) -> Folder {
    let imports: String = imports.split("; ").map(|import| format!("import {import}\n")).collect();
    let source = format!(
        "module main\n  purpose: Test.\n\n{imports}\npublic function main()\n  {clauses}\n  \
         purpose: Test.\n\n{body}\nend\n"
    );
    Folder::with(&[("main.ry", &source)])
}

fn on_files(needs: &str, body: &str) -> Folder {
    let imports = "std.console; std.filesystem exposing Path, FileError";
    program(imports, &format!("or fails with FileError needs console, {needs}"), body)
}

fn with_bindings(imports: &str, clauses: &str, body: &str) -> Folder {
    let folder = Folder::copy_of(&repository("tests/programs/bindings"));
    folder.write("main.ry", program(imports, clauses, body).read("main.ry"));
    folder
}

/// Runs a line of the shell, in which `$0` is the binary.
fn shell(folder: &Folder, line: &str) -> Run {
    let mut command = Command::new("sh");
    command.args(["-c", line, env!("CARGO_BIN_EXE_renyi")]).env("RENYI_NO_CACHE", "1");
    finish(command.current_dir(folder.path()), "")
}

const WRITE: &str = r#"filesystem.write_text(path: Path("note"), content: "new".repeat(9999)) otherwise fail
console.print("written")"#;

#[test]
fn a_failed_write_leaves_the_old_file_whole() {
    let folder = on_files("filesystem", WRITE);
    folder.write("note", "old");
    shell(&folder, "ulimit -f 1; $0 run main.ry").exits(1).says("Io(path: \"note\"");
    assert_eq!(folder.read("note"), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_the_link_to_it() {
    let folder = on_files("filesystem", WRITE);
    let real = folder.path().join("real");
    folder.write("real", "old");
    fs::set_permissions(&real, Permissions::from_mode(0o760)).unwrap();
    symlink("real", folder.path().join("note")).unwrap();
    folder.renyi(&["run", "main.ry"]).exits(0);
    assert!(folder.read("real").starts_with("new"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o760);
}

/// Runs `main.ry` while `data/folder` is in turn `data/plain` and a link to `private`.
fn run_while_swapping(folder: &Folder) -> Run {
    folder.write("data/plain/note", "inside");
    folder.write("private/note", "outside");
    let data = folder.path().join("data");
    symlink("../private", data.join("link")).unwrap();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for name in
                ["plain", "link"].iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                fs::rename(data.join(name), data.join("folder")).unwrap();
                fs::rename(data.join("folder"), data.join(name)).unwrap();
            }
        });
        let run = folder.renyi(&["run", "main.ry"]);
        is_over.store(true, Ordering::Relaxed);
        run.exits(0)
    })
}

#[test]
fn a_scope_holds_while_a_directory_turns_into_a_link() {
    let body = r#"let seen be for each turn from 1 to 20000
  collect (filesystem.read_text(Path("data/folder/note")) otherwise "{turn * 0}")
console.print(seen.distinct().join(" "))"#;
    let folder = on_files("filesystem.read(\"data\")", body);
    assert!(!run_while_swapping(&folder).stdout.contains("outside"));
}

fn on_databases(body: &str) -> Folder {
    let imports = "std.filesystem exposing Path; std.sqlite exposing DbError";
    program(imports, "or fails with DbError needs filesystem(\"data\")", body)
}

#[test]
fn a_database_stays_in_its_scope_while_a_directory_turns_into_a_link() {
    let folder = on_databases(
        r#"for each turn from 1 to 20000
  let base be sqlite.open(Path("data/folder/d.db")) otherwise continue
  ignore base.execute(sql: "pragma synchronous = off", parameters: []) otherwise continue
  ignore base.execute(sql: "pragma user_version = {turn}", parameters: []) otherwise continue
end"#,
    );
    let private = folder.path().join("private");
    folder.write("private/d.db-journal", "not SQLite's");
    run_while_swapping(&folder);
    assert_eq!(folder.read("private/d.db-journal"), "not SQLite's");
    assert!(!private.join("d.db").exists());
}

/// SQLite deletes the "super-journal" that the end of a journal names, once it has rolled back.
#[test]
fn a_forged_journal_reaches_no_other_file() {
    let folder = on_databases(
        r#"let base be sqlite.open(Path("data/d.db")) otherwise fail
ignore base.execute(sql: "create table if not exists t (a)", parameters: []) otherwise fail"#,
    );
    folder.write("data/note", "");
    folder.write("private/note", "kept");
    folder.renyi(&["run", "main.ry"]).exits(0);
    let (magic, victim) = (0xd9d5_05f9_20a1_63d7_u64.to_be_bytes(), b"private/note");
    let sum = victim.iter().copied().map(u32::from).sum();
    let head = [0, 0, 2, 512, 4096].map(u32::to_be_bytes).concat();
    let tail = [victim.len() as u32, sum].map(u32::to_be_bytes).concat();
    folder
        .write("data/d.db-journal", [&magic[..], &head, &[0; 488], victim, &tail, &magic].concat());
    let run = folder.renyi(&["run", "main.ry"]);
    assert_eq!(folder.read("private/note"), "kept");
    run.exits(1).says("another file");
}

#[test]
fn a_refusal_that_rests_on_a_link_replays() {
    let body = r#"console.print(filesystem.read_text(Path("data/far")) otherwise "denied")"#;
    let folder = on_files("filesystem.read(\"data\")", body);
    folder.write("data/near", "");
    symlink("../main.ry", folder.path().join("data/far")).unwrap();
    folder.renyi(&["record", "main.ry"]).exits(0).shows("denied");
    folder.renyi(&["reproduce", "main.recording.json"]).exits(0).shows("denied");
}

#[test]
fn refusals_by_a_window_and_by_a_guard_behind_a_link_are_reproduced() {
    let cases = [("language/effects/files", "sliding_window", 0), ("effects", "guarded_files", 2)];
    for (place, name, status) in cases {
        let folder = Folder::copy_of(&repository("tests/cases").join(place));
        let recorded = folder.renyi(&["record", "--to", "r.json", &format!("{name}.ry")]);
        assert_eq!(
            folder.renyi(&["reproduce", "r.json"]).exits(0).stdout,
            recorded.exits(status).stdout
        );
    }
}

#[test]
fn a_sandbox_narrows_or_refuses() {
    let body = r#"for each name in ["data/note", "data/note", "main.ry"]
  console.print(filesystem.read_text(Path(name)) otherwise "no")
end"#;
    let folder = on_files("filesystem.read", body);
    folder.write("data/note", "yes");
    folder.write("wide", r#"{"grant": "console, filesystem(\"data\") at most 1 per run"}"#);
    folder.write("narrow", r#"{"grant": "console"}"#);
    let run = folder.renyi(&["record", "--sandbox", "wide", "main.ry"]).exits(0);
    assert_eq!(run.stdout, "yes\nno\nno\n");
    assert!(
        folder
            .read("main.recording.json")
            .contains(r#"filesystem.read(\"data\") at most 1 per run"#)
    );
    folder.renyi(&["reproduce", "main.recording.json"]).exits(0);
    folder.renyi(&["run", "--sandbox", "narrow", "main.ry"]).exits(1).says("`filesystem.read`");
    folder.renyi(&["run", "--deny", "files", "main.ry"]).exits(1).says("no capability");
    folder.renyi(&["run", "--at-most", "console=1/run", "main.ry"]).exits(1).says("no budget");
}

#[test]
fn a_concurrent_run_is_reproduced_with_its_cancellations() {
    let folder = Folder::copy_of(&repository("tests/cases/effects"));
    let recorded = folder.renyi(&["record", "overlap.ry"]).exits(0);
    assert_eq!(
        folder.renyi(&["reproduce", "overlap.recording.json"]).exits(0).stdout,
        recorded.stdout
    );
}

#[test]
fn a_run_that_prints_a_redacted_variable_is_reproduced() {
    let body = r#"let token be environment.get("TOKEN") otherwise ""
console.print("key={token}")"#;
    let folder = program("std.console; std.environment", "needs console, environment", body);
    shell(&folder, "TOKEN=swordfish $0 record --redact TOKEN main.ry swordfish").exits(0);
    assert!(!folder.read("main.recording.json").contains("swordfish"));
    folder.renyi(&["reproduce", "main.recording.json"]).exits(0).shows("key=<redacted>");
}

#[test]
fn a_crash_inside_a_call_is_reproduced() {
    let folder =
        program("std.random", "needs random", "ignore random.integer(lowest: 2, highest: 1)");
    folder.renyi(&["record", "main.ry"]).exits(2);
    folder.renyi(&["reproduce", "main.recording.json"]).exits(0);
}

#[test]
fn an_interrupted_run_leaves_its_recording() {
    let body = r#"let arguments be ["-c", "kill $PPID; exec sleep 600"]
ignore process.execute(program: "sh", arguments: arguments) otherwise crash with "went on""#;
    let folder = program("std.process", "needs process", body);
    folder.renyi(&["record", "main.ry"]).exits(2).says("the run was interrupted");
    folder.renyi(&["reproduce", "main.recording.json"]).exits(0);
}

#[test]
fn lines_are_read_alike_however_the_file_was_saved() {
    let body = r#"let mutable lines: List of Text be []
let mutable position be 0
repeat until false
  let batch be filesystem.read_lines(path: Path("log"), position: position) otherwise fail
  change lines to lines.append_all(batch.lines)
  change position to batch.next otherwise break
end
console.print("{lines.length()} {lines.distinct().length()}")"#;
    let folder = on_files("filesystem.read", body);
    // With five bytes to a line, a batch ends between a CR and its LF.
    for (mark, ending) in [("", "\n"), ("", "\r\n"), ("", "\r"), ("\u{feff}", "\r\n")] {
        folder.write("log", mark.to_owned() + &format!("éa{ending}").repeat(200_000) + "éa");
        assert_eq!(folder.renyi(&["run", "main.ry"]).exits(0).stdout, "200001 1\n");
    }
}

#[test]
fn a_damaged_recording_is_refused() {
    let folder = on_files("filesystem", WRITE);
    folder.renyi(&["record", "main.ry"]).exits(0);
    let whole = folder.read("main.recording.json");
    for (text, status, message) in [
        (whole[..whole.len() / 2].to_owned(), 1, "cannot be read"),
        ("[".repeat(1_000_000), 1, "cannot be read"),
        (whole.replace("\"console\"", "\"process\""), 1, "does not cover"),
        (whole.replacen("\"success\"", "\"failure\"", 1), 2, "does not fit"),
    ] {
        folder.write("damaged.json", text);
        folder.renyi(&["run", "--replay", "damaged.json", "main.ry"]).exits(status).says(message);
    }
}

#[test]
fn names_that_are_not_utf8_are_reported() {
    let odd = OsStr::from_bytes(b"caf\xe9");
    let folder = on_files(
        "filesystem",
        r#"console.print((filesystem.list(Path(".")) otherwise fail).length().to_text())"#,
    );
    fs::write(folder.path().join(odd), "").unwrap();
    folder.renyi(&["run", "main.ry"]).exits(1).says("caf").says("not UTF-8");
    let folder =
        program("std.environment", "needs environment", r#"ignore environment.get("ODD")"#);
    finish(folder.command(&["run", "main.ry"]).env("ODD", odd), "")
        .exits(2)
        .says("`ODD` is not UTF-8");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let folder =
        program("std.console", "needs console", "repeat until false\n  console.print(\"y\")\nend");
    let run = shell(&folder, "$0 run main.ry | head -1").shows("y\n");
    assert_eq!(run.stderr, "");
    shell(&folder, "$0 run main.ry > /dev/full").exits(2).says("cannot be written");
}

#[test]
fn no_file_takes_the_place_of_a_closed_standard_stream() {
    let body = r#"let listing be filesystem.list(Path("/proc/self/fd")) otherwise crash with "none"
console.print_error("{listing.length()}")"#;
    let folder =
        program("std.console; std.filesystem exposing Path", "needs console, filesystem", body);
    let open = shell(&folder, "$0 run --no-cache main.ry").exits(0);
    let closed = shell(&folder, "$0 run --no-cache main.ry <&- >&-").exits(0);
    assert_eq!(closed.stderr, open.stderr);
}

#[test]
fn python_calls_fail_clearly_and_the_worker_starts_again() {
    let body = r#"for each kind in ["record", "set", "text", "exit", "stall", "record"]
  match bridge.within_limit(kind)
    when success(point) then console.print("{point.across}")
    when failure(error) then console.print("{error}".take(10))
  end
end"#;
    let folder = with_bindings("std.console; bridge", "needs console, python", body);
    let expected = "2\nNotCarried\nNotCarried\nUnavailabl\nTimedOut(a\n2\n";
    assert_eq!(folder.renyi(&["record", "main.ry"]).exits(0).stdout, expected);
    let without_python =
        |arguments| finish(folder.command(arguments).env("RENYI_PYTHON", "./none"), "");
    assert_eq!(without_python(&["reproduce", "main.recording.json"]).exits(0).stdout, expected);
    without_python(&["run", "main.ry"]).shows("Unavailabl\nUnavailabl");
}

#[test]
fn c_functions_take_floats_and_words_and_their_faults_are_crashes() {
    let body = r#"let number be libc.atoi("-7")
console.print("{libc.ldexp(base: 1.5, exponent: 3)} {number}")
console.print(libc.getenv("RENYI_TEST_UNSET"))"#;
    let folder = with_bindings("std.console; libc", "needs console, foreign", body);
    folder.renyi(&["run", "main.ry"]).exits(2).shows("12.0 -7").says("null pointer");
    folder.write("renyi.json", folder.read("renyi.json").replace("libc.so.6", "neither"));
    folder.renyi(&["run", "main.ry"]).exits(2).says("no library of `libc.atoi` loads");
}
