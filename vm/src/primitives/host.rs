//! `std.host`: what the `renyi` command, itself a Renyi program, needs of the VM.

mod attachment;

use std::io::IsTerminal;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;

use super::{Answer, Call, Fault, Group};
use crate::cache::{self, Label};
use crate::effects::capability::{Kinds, Touch};
use crate::effects::{self, Gate, Request};
use crate::machine::{Loaded, on_large_stack};
use crate::value::{Crash, Entries, List, Ref, Resource, Value};

pub static GROUP: Group = primitives! {
    "std.host.";
    layout "HostError" is "(Text)";
    "version" "() Text" => || env!("CARGO_PKG_VERSION"),
    "bundled" "(Text) Text?" => bundled,
    "bundled_paths" "() List<Text>" => || bundle().iter().map(|file| file.0).collect::<List>(),
    "abandon" "(A)" => abandon,
    "is_terminal" "() Boolean" needs "console" => is_terminal,
    "executable" "() Text" needs "process" => executable,
    "load" "(Bytes) std.host.Runnable ! HostError" needs "process" => load,
    "outline" "(std.host.Runnable) Text" needs "process" => outline,
    "execute" "(std.host.Runnable, Text) Text" needs "process" => execute,
    "start" "(std.host.Runnable, Text) std.host.Background" needs "process" => start,
    "wait" "(std.host.Background, Integer) Text?" needs "process" => wait,
    "retire" "(std.host.Background)" needs "process" => retire,
    "recall" "(Text) Pair<std.host.Runnable, Text>?" needs "process" => recall,
    "remember" "(std.host.Runnable, Text, Text, Map<Text, Text?>)" needs "process" => remember,
    "write_executable" "(std.host.Runnable, Text) ! HostError" needs "process" => write_executable,
    "attached" "() std.host.Runnable?" needs "process" => attached,
};

type Bundle = &'static [(&'static str, &'static str)];

static BUNDLE: OnceLock<Bundle> = OnceLock::new();

/// Hands over the paths and texts of the files that are built into the binary.
pub fn embed(files: Bundle) {
    BUNDLE.get_or_init(|| files);
}

fn bundle() -> Bundle {
    BUNDLE.get().copied().unwrap_or_default()
}

fn bundled(path: &str) -> Option<&'static str> {
    bundle().iter().find(|file| file.0 == path).map(|file| file.1)
}

/// How many programs the toolchain is running. Such a program may be a toolchain with an edited
/// compiler, whose output must not be mixed up with the built-in one's in the cache.
static GUESTS: AtomicUsize = AtomicUsize::new(0);

fn is_built_in() -> bool {
    GUESTS.load(Ordering::SeqCst) == 0
}

/// Only the toolchain's own end is the end of the process.
fn abandon(call: Call, value: Value) {
    if is_built_in() && !call.machine.checks_leaks() {
        std::mem::forget(value);
    }
}

struct Runnable {
    loaded: Loaded,
    /// For a program from the cache.
    label: Option<Label<'static>>,
}

struct Background {
    retire: Arc<AtomicBool>,
    report: Receiver<String>,
}

impl Resource for Runnable {
    fn describe(&self) -> String {
        format!("<program {}>", self.loaded.program.name)
    }
}

impl Resource for Background {
    fn describe(&self) -> String {
        "<run>".into()
    }
}

fn runnable(loaded: Loaded, label: Option<Label<'static>>) -> Value {
    Value::resource(Rc::new(Runnable { loaded, label }))
}

fn resource<T: Resource>(value: Ref<'_>) -> Result<&T, Crash> {
    value.resource_of().ok_or(Crash("this value was not made by `std.host`"))
}

fn host_error(detail: impl ToString) -> Fault {
    Fault::Failure(Value::record([detail.to_string().into()]))
}

fn is_terminal(mut gate: Gate) -> Answer<Value> {
    gate.pass(&[Touch::of(Kinds::CONSOLE)], |gate| {
        Ok(!gate.machine.effects.streams.is_captured && std::io::stdout().is_terminal())
    })
}

fn executable(mut gate: Gate) -> Answer<String> {
    gate.require_all_of(Kinds::PROCESS)?;
    let path = std::env::current_exe();
    let path = path.map_err(|error| gate.crash(format!("this binary cannot be found: {error}")))?;
    Ok(path.to_string_lossy().into_owned())
}

fn load(mut gate: Gate, bytecode: &[u8]) -> Answer<Value> {
    gate.require_all_of(Kinds::PROCESS)?;
    Ok(runnable(Loaded::from_json(bytecode).map_err(host_error)?, None))
}

fn outline(mut gate: Gate, program: Ref<'_>) -> Answer<String> {
    gate.require_all_of(Kinds::PROCESS)?;
    let program = &resource::<Runnable>(program)?.loaded.program;
    let tests = program.tests.iter().map(|test| {
        let function = &program.functions[test.callee];
        json!({
            "title": test.title,
            "is_example": test.is_example,
            "recording": test.recording,
            "file": program.files[function.file as usize],
            "line": function.line,
        })
    });
    let tests: Vec<_> = tests.collect();
    Ok(json!({"has_main": program.main.is_some(), "tests": tests}).to_string())
}

/// Reads a request, and flushes what the caller has printed before the other program prints.
fn admit(gate: &mut Gate, request: &str) -> Answer<Request> {
    effects::flush(gate.machine)?;
    let request = serde_json::from_str(request);
    Ok(request.map_err(|error| gate.crash(format!("the request is not valid: {error}")))?)
}

fn run(loaded: &Loaded, request: &Request) -> String {
    GUESTS.fetch_add(1, Ordering::SeqCst);
    let report = on_large_stack(|| effects::run(loaded, request));
    GUESTS.fetch_sub(1, Ordering::SeqCst);
    serde_json::to_string(&report).expect("a report is plain data")
}

fn execute(mut gate: Gate, program: Ref<'_>, request: &str) -> Answer<String> {
    gate.require_all_of(Kinds::PROCESS)?;
    Ok(run(&resource::<Runnable>(program)?.loaded, &admit(&mut gate, request)?))
}

fn start(mut gate: Gate, program: Ref<'_>, request: &str) -> Answer<Value> {
    gate.require_all_of(Kinds::PROCESS)?;
    let loaded = resource::<Runnable>(program)?.loaded.clone();
    let retire = Arc::<AtomicBool>::default();
    let request = Request { retire: Some(retire.clone()), ..admit(&mut gate, request)? };
    let (sender, report) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || sender.send(run(&loaded, &request)));
    thread.map_err(|error| gate.crash(format!("a thread cannot be started: {error}")))?;
    Ok(Value::resource(Rc::new(Background { retire, report })))
}

fn wait(mut gate: Gate, started: Ref<'_>, milliseconds: i64) -> Answer<Option<String>> {
    gate.require_all_of(Kinds::PROCESS)?;
    let patience = Duration::from_millis(milliseconds.max(0).cast_unsigned());
    Ok(resource::<Background>(started)?.report.recv_timeout(patience).ok())
}

fn retire(mut gate: Gate, started: Ref<'_>) -> Answer<()> {
    gate.require_all_of(Kinds::PROCESS)?;
    resource::<Background>(started)?.retire.store(true, Ordering::SeqCst);
    Ok(())
}

/// Keeps programs of one name in different directories from replacing each other.
fn located(key: &str) -> String {
    format!("{:?} {key}", std::env::current_dir().unwrap_or_default())
}

fn recall(mut gate: Gate, key: &str) -> Answer<Option<Value>> {
    gate.require_all_of(Kinds::PROCESS)?;
    let entry = is_built_in().then(|| cache::open(&located(key))).flatten();
    Ok(entry.map(|(loaded, label)| {
        let note = label.note.into();
        Value::record([runnable(loaded, Some(label)), note])
    }))
}

fn remember(
    mut gate: Gate,
    program: Ref<'_>,
    key: &str,
    note: &str,
    sources: &Entries,
) -> Answer<()> {
    gate.require_all_of(Kinds::PROCESS)?;
    let Runnable { loaded, label } = resource(program)?;
    if !is_built_in() || label.is_some() && !loaded.has_new_code() {
        return Ok(());
    }
    let texts = Vec::from_iter(
        sources.iter().map(|(path, text)| (path.text(), text.present().map(Ref::text))),
    );
    let sources =
        texts.iter().map(|(path, text)| (&***path, text.as_ref().map(|it| it.as_bytes())));
    cache::store(
        &located(key),
        label.as_ref().unwrap_or(&Label { note, sources: sources.collect() }),
        loaded,
    );
    Ok(())
}

fn write_executable(mut gate: Gate, program: Ref<'_>, target: &str) -> Answer<()> {
    gate.require_all_of(Kinds::PROCESS)?;
    attachment::write(&resource::<Runnable>(program)?.loaded, target.as_ref()).map_err(host_error)
}

fn attached(mut gate: Gate) -> Answer<Option<Value>> {
    gate.require_all_of(Kinds::PROCESS)?;
    Ok(is_built_in().then(attachment::read).flatten().map(|loaded| runnable(loaded, None)))
}
