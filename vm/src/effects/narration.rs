//! `--explain`: each call, result and effect on the standard error, indented by depth.

use super::capability::Kinds;
use super::{Gate, peek_error, streams};
use crate::bytecode::{Function, FunctionId, TypeId};
use crate::machine::{Abort, Machine, Origins, Outcome};
use crate::operations::show;
use crate::value::{Ref, Word};

const SHOWN: usize = 100;
/// Deeper calls are indented no further, so that the narration stays linear in size.
const DEEPEST: usize = 40;

/// The text, or its start with `...` when it has more characters than that.
pub fn cut(mut text: String, limit: usize) -> String {
    if text.chars().nth(limit).is_some() {
        text = text.chars().take(limit - 3).chain("...".chars()).collect();
    }
    text
}

/// The library is shown only by its effects.
fn is_narrated(machine: &Machine, function: FunctionId) -> bool {
    machine.effects.is_explained && !machine.program.functions[function].name.starts_with("std.")
}

/// The interpreter calls this on entering a function, with its live arguments.
pub fn narrate_call(machine: &mut Machine, id: FunctionId, words: &[Word]) {
    if !is_narrated(machine, id) {
        return;
    }
    let (program, sent) = (machine.program.clone(), machine.origins);
    let function = &program.functions[id];
    let is_main = program.main.is_some_and(|main| program.functions[main].name == function.name);
    let name = if is_main { bare_name(function) } else { &function.name };
    let is_raw = |index: usize| program.types[function.parameters[index]].is_raw;
    // SAFETY: the arguments are alive, and have the parameters' types.
    let argument = |index: usize| unsafe { Ref::new(words[index], is_raw(index)) };
    narrate(machine, |machine| {
        let mut parts = arguments(machine, function, &sent, argument)?;
        parts.insert(0, name.to_owned());
        let purpose = function.narration.as_deref().unwrap_or(bare_name(function));
        Ok(format!("{purpose} ({})", parts.join(", ")))
    });
    machine.effects.tasks.current.depth += 1;
}

/// The interpreter calls this on leaving a function, with its live result.
pub fn narrate_return(machine: &mut Machine, id: FunctionId, outcome: Outcome<Word>) {
    if !is_narrated(machine, id) {
        return;
    }
    let (result, origins) = (machine.program.functions[id].result, machine.origins.result);
    let is_raw = result.is_some_and(|result| machine.program.types[result].is_raw);
    if result.is_some() || outcome.is_err() {
        // SAFETY: the result is alive, and has the function's result type.
        let outcome = outcome.map(|word| unsafe { Ref::new(word, is_raw) });
        conclude(machine, result, origins, outcome, |_, ending| Ok(ending.trim_start().to_owned()));
    }
    let depth = &mut machine.effects.tasks.current.depth;
    *depth = depth.saturating_sub(1);
}

pub fn effect(gate: &mut Gate, kinds: Kinds, outcome: Outcome<Ref>) {
    let (function, sent, origins) = (gate.instance(), gate.sent, gate.origins);
    let given: Vec<Ref> =
        (0..function.parameters.len()).map(|index| gate.argument(index)).collect();
    conclude(gate.machine, function.result, origins, outcome, |machine, ending| {
        if function.name == "std.console.print" {
            let text = shown(machine, function.parameters[0], given[0], sent.arguments)?;
            return Ok(format!("console {text}"));
        }
        let arguments = arguments(machine, function, &sent, |index| given[index])?.join(", ");
        Ok(format!("{} {}({arguments}){ending}", kinds.name(), bare_name(function)))
    });
}

fn bare_name(function: &Function) -> &str {
    function.name.rsplit('.').next().unwrap_or_default()
}

/// Narrates a line that ends in the value or the failure.
fn conclude(
    machine: &mut Machine,
    result: Option<TypeId>,
    origins: u64,
    outcome: Outcome<Ref>,
    line: impl Fn(&mut Machine, String) -> Outcome<String>,
) {
    let tell = |machine: &mut Machine, lead: &str, holds, value: Ref| {
        narrate(machine, |machine| {
            let ending = format!(" -> {lead}{}", shown(machine, holds, value, origins)?);
            line(machine, ending)
        });
    };
    match (outcome, result) {
        (Ok(value), Some(result)) => tell(machine, "", result, value),
        (Ok(_), None) => narrate(machine, |machine| line(machine, String::new())),
        (Err(Abort::Failed), _) => {
            _ = peek_error(machine, |machine, holds, error| {
                tell(machine, "failed with ", holds, error);
                Ok(())
            });
        }
        (Err(Abort::Stopped), _) => {}
    }
}

/// Showing a value may call a declared `to_text`, which is no part of the story.
fn narrate(machine: &mut Machine, line: impl FnOnce(&mut Machine) -> Outcome<String>) {
    let origins = std::mem::take(&mut machine.origins);
    let indent = "  ".repeat(machine.effects.tasks.current.depth.min(DEEPEST));
    machine.effects.is_explained = false;
    let told = line(machine).and_then(|line| streams::write_error(machine, &(indent + &line)));
    machine.effects.is_explained = true;
    machine.origins = origins;
    if told.is_err() {
        // Narration never ends a run. A deadline that it swallowed is met again by the program.
        machine.take_stop();
        machine.interrupt().raise();
    }
}

fn arguments<'a>(
    machine: &mut Machine,
    function: &Function,
    sent: &Origins,
    argument: impl Fn(usize) -> Ref<'a>,
) -> Outcome<Vec<String>> {
    let parameters = function.parameters.iter().enumerate();
    let described = parameters.map(|(index, &holds)| {
        let value = shown(machine, holds, argument(index), sent.of_argument(index))?;
        Ok(match function.parameter_names.get(index) {
            Some(name) => format!("{name}: {value}"),
            None => value,
        })
    });
    described.collect()
}

fn shown(machine: &mut Machine, holds: TypeId, value: Ref, origins: u64) -> Outcome<String> {
    if origins != 0 {
        return Ok("<guarded>".to_owned());
    }
    Ok(cut(show(machine, holds, value)?, SHOWN))
}
