//! `renyi rebis`, against a scripted endpoint, and the package's own tests.

use std::fs;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::endpoint::{Endpoint, Reply};
use crate::support::{Folder, Run, check_each, finish, renyi, repository};

const KEY: &str = "sk-scripted-0123456789";

/// `rebis run --json` with the arguments, and a made-up key for either service.
fn run(folder: &Folder, arguments: &[&str], input: &str) -> Run {
    let mut command = folder.command(&["rebis", "run", "--json"]);
    command.args(arguments).env("OPENAI_API_KEY", KEY).env("ANTHROPIC_API_KEY", KEY);
    finish(&mut command, input)
}

fn ask(folder: &Folder, endpoint: &Endpoint, arguments: &[&str]) -> Run {
    run(folder, &[&["--endpoint", &endpoint.url, "--model", "m"], arguments].concat(), "")
}

fn ask_here(endpoint: &Endpoint, arguments: &[&str]) -> Run {
    ask(&Folder::with(&[]), endpoint, arguments)
}

#[track_caller]
fn report(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"))
}

fn square_of(branches: usize) -> String {
    let prompts: Vec<String> = (1..=branches).map(|index| format!("\"b{index}\"")).collect();
    format!("([\"join\"] {})", prompts.join(" "))
}

#[test]
fn the_package_passes_its_cases_properties_and_examples() {
    finish(&mut renyi(&repository("tests/rebis"), &["test", "."]), "").exits(0);
    finish(&mut renyi(&repository("library/rebis"), &["test", "."]), "").exits(0);
}

#[test]
fn the_cases_pass_through_the_command() {
    let text = fs::read_to_string(repository("tests/rebis/cases.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_str(&text).unwrap();
    check_each(&cases, |case| {
        let folder = Folder::with(&[("case.rebis", case["source"].as_str().unwrap())]);
        let entries = |key: &str| case[key].as_object().cloned().unwrap_or_default();
        for (name, source) in entries("modules") {
            folder.write(&format!("{name}.rebis"), source.as_str().unwrap());
        }
        let inputs: Vec<String> = (entries("inputs").iter())
            .map(|(port, value)| format!("--input={port}={}", value.as_str().unwrap()))
            .collect();
        let mut arguments = vec!["--concurrency=1", "--modules=.", "case.rebis"];
        arguments.extend(inputs.iter().map(String::as_str));
        let answers = case["answers"].clone();
        let endpoint = Endpoint::start(move |index, _| Reply::saying(answers[index].clone()));
        let done = ask(&folder, &endpoint, &arguments);
        let prompts: Vec<Value> = endpoint.received().iter().map(|r| r.prompt().into()).collect();
        let ends_well = match case["error"].as_bool() {
            Some(true) => matches!(done.status, Some(2 | 3)),
            _ => done.status == Some(0) && report(&done)["result"] == case["result"],
        };
        if ends_well && case["prompts"] == json!(prompts) {
            return Ok(());
        }
        Err(format!("{}: sent {prompts:?}, {done:?}", case["name"]))
    });
}

/// An endpoint that holds requests until `together` have come, and the most it has held at once.
fn gathering(together: usize) -> (Endpoint, impl Fn() -> usize) {
    let state = Arc::new((Mutex::new((0, 0)), Condvar::new()));
    let shared = Arc::clone(&state);
    let endpoint = Endpoint::start(move |_, request| {
        let (counts, changed) = &*shared;
        let mut held = counts.lock().unwrap();
        *held = (held.0 + 1, usize::max(held.1, held.0 + 1));
        changed.notify_all();
        drop(changed.wait_timeout_while(held, Duration::from_secs(20), |held| held.1 < together));
        thread::sleep(Duration::from_millis(30));
        counts.lock().unwrap().0 -= 1;
        Reply::saying(request.prompt())
    });
    (endpoint, move || state.0.lock().unwrap().1)
}

#[test]
fn branches_overlap_up_to_the_bound_and_rejoin_in_order() {
    let nested = format!("([\"top\"] {0} {0} {0})", square_of(3));
    for (bound, source) in [(8, square_of(8)), (3, square_of(8)), (4, nested)] {
        let (endpoint, most) = gathering(bound);
        let at_once = ask_here(&endpoint, &[&format!("--concurrency={bound}"), &source]).exits(0);
        assert_eq!(most(), bound);
        assert_eq!(at_once.stdout, ask_here(&endpoint, &["--concurrency=1", &source]).stdout);
    }
}

#[test]
fn the_limit_on_calls_holds_across_branches() {
    let endpoint = Endpoint::start(|_, _| Reply::saying("1"));
    let source = "(~ on () (% \"more?\" (on) x)) ([\"join\"] (on) (on) (on))";
    ask_here(&endpoint, &["--max-calls=10", source]).exits(3).shows("model-call-limit");
    assert_eq!(endpoint.received().len(), 10);
}

#[test]
fn passing_faults_are_retried_and_lasting_ones_are_not() {
    let endpoint = Endpoint::start(|index, _| match index {
        0 => Reply { status: 429, header: "retry-after: 0\r\n", body: json!({}) },
        1 => Reply { status: 529, header: "retry-after-ms: 1\r\n", body: json!({}) },
        _ => Reply::saying("at last"),
    });
    assert_eq!(report(&ask_here(&endpoint, &["\"hi\""]).exits(0))["result"], "at last");
    for (status, code, attempts) in [(400, "bad", 1), (429, "insufficient_quota", 1), (500, "", 5)]
    {
        let body = json!({"error": {"message": "no luck", "code": code}});
        let endpoint = Endpoint::start(move |_, _| Reply {
            status,
            header: "retry-after: 0\r\n",
            body: body.clone(),
        });
        ask_here(&endpoint, &["\"hi\""]).exits(3).shows(&format!("{status}: no luck"));
        assert_eq!(endpoint.received().len(), attempts);
    }
}

#[test]
fn cut_off_and_empty_answers_are_reported() {
    let cut = json!({"choices": [{"message": {"content": "half"}, "finish_reason": "length"}]});
    let endpoint = Endpoint::start(move |index, _| match index {
        0 => Reply::json(200, cut.clone()),
        _ => Reply::saying(""),
    });
    assert!(
        report(&ask_here(&endpoint, &["\"hi\""]).exits(3).shows("cut off"))["result"].is_null()
    );
    ask_here(&endpoint, &["\"hi\""]).exits(0).says("an empty answer");
}

#[test]
fn the_messages_api_gets_its_headers_and_a_bound() {
    let blocks = json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "yes"}]);
    let endpoint = Endpoint::start(move |index, _| {
        let reason = ["end_turn", "max_tokens"][index];
        Reply::json(200, json!({"content": blocks, "stop_reason": reason}))
    });
    assert_eq!(report(&ask_here(&endpoint, &["--anthropic", "\"hi\""]).exits(0))["result"], "yes");
    let request = &endpoint.received()[0];
    assert_eq!(
        (request.path.as_str(), request.headers["x-api-key"].as_str()),
        ("/v1/messages", KEY)
    );
    assert_eq!(request.headers["anthropic-version"], "2023-06-01");
    assert_eq!(request.body["max_tokens"], 8192);
    ask_here(&endpoint, &["--anthropic", "\"hi\""]).exits(3).shows("cut off");
}

#[test]
fn a_recording_replays_offline_and_holds_no_key() {
    // Equal prompts whose answers arrive in another order than they were asked in.
    let endpoint = Endpoint::start(|index, _| {
        thread::sleep(Duration::from_millis(if index == 0 { 200 } else { 0 }));
        Reply::saying(format!("answer {index}"))
    });
    let source = "(# std) (# lib/two) (& topic (std-best-of-three \"pick\" (about topic)))";
    let folder = Folder::with(&[("a.rebis", source), ("m/lib/two.rebis", "(~ about (x) ($ x))")]);
    let arguments =
        ["--modules=m", "--input=topic=owls", "--within=60", "--record=r.json", "a.rebis"];
    let live = ask(&folder, &endpoint, &arguments).exits(0);
    assert_eq!(endpoint.received()[0].headers["authorization"], format!("Bearer {KEY}"));
    let recording = folder.read("r.json");
    assert!(!recording.contains(KEY), "{recording}");
    let guarded = "environment(\"OPENAI_API_KEY\") only to network.http(\"127.0.0.1\")";
    let grant = json!([
        "console",
        "network.http(\"127.0.0.1\")",
        guarded,
        "time",
        "filesystem.read(\"m\")"
    ]);
    assert_eq!(serde_json::from_str::<Value>(&recording).unwrap()["grant"], grant);

    fs::remove_dir_all(folder.path().join("m")).unwrap();
    assert_eq!(run(&folder, &["--replay=r.json", "a.rebis"], "").exits(0).stdout, live.stdout);
    run(&folder, &["--replay=r.json", "\"other\""], "").exits(3).says("record it again");
    assert_eq!(endpoint.received().len(), 4);
}

#[test]
fn a_key_that_the_service_quotes_is_neither_shown_nor_recorded() {
    let body = json!({"error": {"message": format!("bad key {KEY}")}});
    let endpoint = Endpoint::start(move |index, _| Reply::json([503, 401][index], body.clone()));
    let folder = Folder::with(&[]);
    let live = ask(&folder, &endpoint, &["--record=r.json", "\"hi\""]).exits(3).shows("401");
    assert!(!format!("{live:?}{}", folder.read("r.json")).contains(KEY));
    assert_eq!(run(&folder, &["--replay=r.json", "\"hi\""], "").exits(3).stdout, live.stdout);
}

#[test]
fn a_placeholder_key_is_not_masked_in_the_answers() {
    let endpoint = Endpoint::start(|_, _| Reply::saying("six"));
    let folder = Folder::with(&[]);
    let mut command = folder.command(&["rebis", "run", "--record=r.json", "--model=m", "\"hi\""]);
    finish(command.args(["--endpoint", &endpoint.url]).env("OPENAI_API_KEY", "x"), "").exits(0);
    assert_eq!(report(&run(&folder, &["--replay=r.json", "\"hi\""], ""))["result"], "six");
}

#[test]
fn the_example_replays() {
    let arguments = ["rebis", "run", "--replay", "review.recording.json", "review.rebis"];
    finish(&mut renyi(&repository("examples/rebis"), &arguments), "").exits(0).shows("answer 3");
}

#[test]
fn a_deadline_keeps_the_answers_before_it() {
    let endpoint = Endpoint::start(|index, _| {
        thread::sleep(Duration::from_secs(if index == 0 { 0 } else { 600 }));
        Reply::saying("early")
    });
    let done = ask_here(&endpoint, &["--within=3", "\"a\" \"b\" \"c\""]).exits(3).shows("run out");
    assert_eq!(report(&done)["trace"][0]["answer"], "early");
    assert_eq!(endpoint.received().len(), 2);
}

#[test]
fn an_agent_reads_the_prompt_as_text_and_knows_its_scope() {
    let folder = Folder::with(&[]);
    let prompt = "$(touch made) {a} \\ \"é\"\r";
    let source = json!(prompt).to_string();
    run(&folder, &["--command=cat", &source], "").exits(2).says("--allow-tools");
    let echoed = run(&folder, &["--command=cat", "--allow-tools", &source], "").exits(0);
    assert_eq!(report(&echoed)["result"], prompt);
    let scoped = ["--command=printenv", "--argument=REBIS_SCOPE", "--allow-tools", &square_of(2)];
    assert_eq!(report(&run(&folder, &scoped, "").exits(0))["trace"][1]["answer"], "1.2");
}

#[test]
fn a_port_without_a_value_is_asked_for() {
    let arguments = ["--command=cat", "--allow-tools", "(& city ($ \"in \" city))"];
    let done = run(&Folder::with(&[]), &arguments, "Porto\n").exits(0).says("`city`");
    assert_eq!(report(&done)["result"], "in Porto");
}

#[test]
fn a_folder_imports_its_modules_in_name_order() {
    let folder = Folder::with(&[
        ("m/team/a.rebis", "(~ who () \"a\")"),
        ("m/team/b/c.rebis", "\u{feff}(~ who () \"c\r\nd\")\r\n"),
        ("m/team/notes.txt", "("),
    ]);
    let done = run(&folder, &["--dry", "--modules=m", "(# team) (who)"], "").exits(0);
    assert_eq!(report(&done)["trace"][0]["prompt"], "c\nd");
    run(&folder, &["--dry", "(# team)"], "").exits(3).shows("module-not-found");
}

#[test]
fn runaway_macros_end_with_a_diagnostic() {
    let doubled =
        |form: &str| format!("(~ two (x) {form}) {}x{}", "(two ".repeat(18), ")".repeat(18));
    let sources = [
        ("(~ f () (f)) (f)".to_string(), "expansion-limit"),
        ("(~ f () ([m] (f) (f))) (f)".to_string(), "expansion-limit"),
        ("(~ f (x) (f (-> x x))) (f y)".to_string(), "size-limit"),
        (doubled("(-> x x)"), "expansion-limit"),
        (format!("(~ f (x) (-> x (f x))) (f (-> {}))", "y ".repeat(50_000)), "work-limit"),
        (format!("(~ f (x) (-> x (f ($ x x)))) (f \"{}\")", "y".repeat(9000)), "size-limit"),
    ];
    check_each(&sources, |(source, code)| {
        let done = run(&Folder::with(&[("a.rebis", source)]), &["--dry", "a.rebis"], "");
        let is_reported = done.status == Some(3) && done.stdout.contains(code);
        if is_reported {
            Ok(())
        } else {
            Err(format!("no {code}: {:?} {}", done.status, done.stderr))
        }
    });
}

#[test]
fn mistakes_name_their_cause() {
    let folder = Folder::with(&[("bad.rebis", "\"é\"\n  (-> \"a\")")]);
    folder.renyi(&["rebis", "run", "\"hi\""]).exits(2).says("--endpoint URL --model NAME");
    folder.renyi(&["rebis", "run", "--dry", "gone.rebis"]).exits(2).says("cannot read gone.rebis");
    folder
        .renyi(&["rebis", "run", "--dry", "--max-calls=x", "\"a\""])
        .exits(2)
        .says("whole number");
    folder.renyi(&["rebis", "run", "--dry", "(-> “a” b)"]).exits(2).says("typographic");
    folder.renyi(&["rebis", "check", "bad.rebis"]).exits(2).shows("bad.rebis:2:3: error [syntax]");
}

#[test]
fn programs_are_formatted_and_drawn() {
    let folder = Folder::with(&[("a.rebis", "([ \"m\" ]\n\"a\"  (f x)) ; why")]);
    folder.renyi(&["rebis", "format", "--check", "a.rebis"]).exits(1);
    folder.renyi(&["rebis", "format", "a.rebis"]).exits(0);
    assert_eq!(folder.read("a.rebis"), "([\"m\"] \"a\" (f x)) ; why\n");
    let tree = "o-[]-o\n□ mediator square\n├─ ○ \"m\"\n├─ ○ \"a\"\n└─ @ call f\n   └─ ◇ x\n";
    assert_eq!(folder.renyi(&["rebis", "tree", "a.rebis"]).exits(0).stdout, tree);
    folder.renyi(&["rebis", "mandala", "a.rebis"]).exits(0).shows("[M: o \"m\"]");
}
