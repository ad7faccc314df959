//! The one way to run `main` or a test.

use std::time::{Duration, Instant};

use super::capability::{Kinds, Touch};
use super::evidence::{Recorder, Replay, Summary};
use super::narrowing::narrow;
use super::request::{Caller, Ending, Report, Request};
use super::streams::{self, Streams};
use super::tasks::Signals;
use super::{Console, Effects, take_error, waits};
use crate::bytecode::{FunctionId, Kind, Need, Program};
use crate::machine::{
    Abort, Loaded, Machine, Options, Origins, Outcome, Stop, Trace, on_large_stack,
};
use crate::operations::to_text;
use crate::primitives::{clock, time};
use crate::value::Draft;

fn entry(program: &Program, request: &Request) -> Option<FunctionId> {
    match request.test {
        Some(index) => program.tests.get(index).map(|test| test.callee),
        None => program.main,
    }
}

pub fn run(loaded: &Loaded, request: &Request) -> Report {
    let program = &loaded.program;
    let Some(entry) = entry(program, request) else {
        let message = "the program has no `main`; add `public function main()`".to_owned();
        return Report::of(Ending::Crashed { message });
    };
    let (effects, needs) = match prepare(program, entry, request) {
        Ok(prepared) => prepared,
        Err(reason) => return Report::of(Ending::Refused { reason }),
    };
    let options = Options {
        interpret: request.interpret,
        guards: effects.grant.has_guards(),
        explain: request.explain,
        profile: request.profile,
        interruptible: request.time_limit_ms.is_some() || request.record,
    };
    on_large_stack(|| {
        let mut machine = Machine::new(loaded, options);
        machine.effects = effects;
        let report = report(&mut machine, entry, &needs, request);
        if request.is_last && !machine.checks_leaks() {
            std::mem::forget(machine);
        }
        report
    })
}

fn report(machine: &mut Machine, entry: FunctionId, needs: &[Need], request: &Request) -> Report {
    let (program, began) = (machine.program.clone(), clock::now_in_milliseconds());
    let (ending, trace) = streams::keeping_output(machine, |machine| {
        let outcome = call(machine, entry, needs, request);
        let concluded = conclude(machine, outcome);
        match (streams::flush(machine), concluded) {
            (Err(abort), (Ending::Finished | Ending::Exited { .. }, _)) => {
                conclude(machine, Err(abort))
            }
            (_, concluded) => concluded,
        }
    });
    let effects = std::mem::take(&mut machine.effects);
    let [manifest, recording] = effects.recorder.map_or([None, None], |recorder| {
        let mut recorded_at = Draft::new();
        time::write_instant(&mut recorded_at, began);
        let recorded_at = recorded_at.into_string();
        let grant = needs.iter().map(Need::to_string).collect();
        let (program, outcome) = (program.name.clone(), ending.outcome());
        recorder.finish(request, Summary { program, recorded_at, grant, outcome })
    });
    let [output, errors] = effects.streams.into_captured();
    Report {
        ending,
        trace: callers(&program, &trace),
        omitted_callers: trace.omitted,
        unreached: effects.replay.map_or(Vec::new(), |replay| replay.unreached()),
        manifest,
        recording,
        profile: machine.profile_report(),
        output,
        errors,
    }
}

/// The run's effects and its grant after narrowing, or why it may not start.
fn prepare(
    program: &Program,
    entry: FunctionId,
    request: &Request,
) -> Result<(Effects, Vec<Need>), String> {
    let mut narrowed = narrow(program, &program.functions[entry], request)?;
    let has_guards = narrowed.grant.has_guards();
    let replay = request.replay.as_deref().map(|text| Replay::new(text, has_guards)).transpose()?;
    if let Some(replay) = &replay {
        replay.check_coverage(&narrowed.needs)?;
        if request.reproduce {
            narrowed.intersect("the recorded grant".to_owned(), Kinds::ALL, &replay.grant)?;
        }
    }
    let recorder = (request.record || request.provenance.is_some()).then(|| Recorder::new(request));
    let is_watched =
        narrowed.grant.has_clauses() || replay.is_some() || recorder.is_some() || request.explain;
    let console = match replay {
        _ if request.live_console => Console::Live,
        Some(_) if !request.reproduce => Console::Silent,
        _ => Console::Printed,
    };
    let mut effects = Effects {
        grant: narrowed.grant,
        streams: Streams::new(request.capture),
        arguments: request.arguments.clone(),
        recorder,
        replay,
        console,
        retire: request.retire.clone(),
        is_explained: request.explain,
        is_watched,
        started: is_watched.then(Instant::now),
        ..Effects::default()
    };
    effects.tasks.current.grant = narrowed.stack;
    Ok((effects, narrowed.needs))
}

fn call(
    machine: &mut Machine,
    entry: FunctionId,
    needs: &[Need],
    request: &Request,
) -> Outcome<()> {
    if request.test.is_none() && request.replay.is_none() {
        announce_bindings(machine, needs)?;
    }
    if request.record && request.test.is_none() && !request.capture {
        let signals = Signals::catch(machine.interrupt(), waits::waker(machine));
        machine.effects.tasks.signals = Some(signals);
    }
    let work = |machine: &mut Machine| machine.call_back(entry, []).map(drop);
    let limit = request.time_limit_ms.map_or(Duration::MAX, Duration::from_millis);
    let finished = waits::within(machine, limit, 0, work)?;
    finished.ok_or_else(|| {
        machine.origins = Origins::default();
        machine.crash(match request.time_limit_ms {
            Some(_) => "the run went past its time limit",
            None => "the run was interrupted",
        })
    })
}

/// Says so when the run can call code that no grant holds.
fn announce_bindings(machine: &mut Machine, needs: &[Need]) -> Outcome<()> {
    let program = machine.program.clone();
    for (kinds, power) in [(Kinds::FOREIGN, "call native code"), (Kinds::PYTHON, "run Python")] {
        if !needs.iter().any(|need| need.permission.kinds() == kinds) {
            continue;
        }
        let bound = program.functions.iter().filter(|function| match function.kind {
            Kind::Foreign { .. } => kinds == Kinds::FOREIGN,
            Kind::Python { .. } => kinds == Kinds::PYTHON,
            _ => false,
        });
        let mut modules: Vec<&str> =
            bound.filter_map(|it| Some(it.name.rsplit_once('.')?.0)).collect();
        modules.sort_unstable();
        modules.dedup();
        if !modules.is_empty() {
            let notice =
                format!("renyi: this program can {power} through `{}`", modules.join("`, `"));
            streams::write_error(machine, &notice)?;
        }
    }
    Ok(())
}

/// How the run ended. A message or an error is shown only if the console may see it.
fn conclude(machine: &mut Machine, outcome: Outcome<()>) -> (Ending, Trace) {
    match outcome {
        Ok(()) => (Ending::Finished, Trace::default()),
        Err(Abort::Failed) => {
            let (error, failure) = take_error(machine);
            let trace = Trace { frames: failure.origin.into_iter().collect(), omitted: 0 };
            let origins = machine.origins.result;
            if let Some(origin) = guarding(machine, origins) {
                let message =
                    format!("the run failed with an error that holds a value from {origin}");
                return (Ending::Crashed { message }, trace);
            }
            machine.origins = Origins::passing(origins);
            machine.effects.is_explained = false;
            match to_text(machine, failure.error_type, error.view()) {
                Ok(error) => (Ending::Failed { error }, trace),
                Err(abort) => conclude(machine, Err(abort)),
            }
        }
        Err(Abort::Stopped) => {
            let (stop, trace) = machine.take_stop();
            let hidden = guarding(machine, machine.origins.arguments).map(|origin| {
                format!("the message is not shown, since it may hold a value from {origin}")
            });
            let ending = match stop {
                Stop::Crash(message) => Ending::Crashed { message: hidden.unwrap_or(message) },
                Stop::Rejected(reason) => Ending::Rejected { reason: hidden.unwrap_or(reason) },
                Stop::Exit(code) => Ending::Exited { code },
                Stop::Cancelled => Ending::Crashed { message: "the run was cancelled".to_owned() },
            };
            (ending, trace)
        }
    }
}

/// The capability whose guard keeps a value of those origins from the console.
fn guarding(machine: &Machine, origins: u64) -> Option<String> {
    let guard = machine.effects.grant.objector(origins, &Touch::of(Kinds::CONSOLE))?;
    Some(guard.need.permission.to_string())
}

fn callers(program: &Program, trace: &Trace) -> Vec<Caller> {
    let callers = trace.frames.iter().map(|frame| {
        let function = &program.functions[frame.function];
        let file = program.files.get(function.file as usize).cloned().unwrap_or_default();
        Caller { name: function.name.clone(), file, line: frame.line }
    });
    callers.collect()
}
