//! Everything by which a program reaches beyond its own values.
//!
//! Every effect passes one [`Gate`]: the grant, the guards, the budgets, then the primitive or
//! the replay, then the record. [`run`] sets that up for `main` or a test, and reports how it
//! ended. docs/grants.md says what this guarantees.

mod budget;
pub mod capability;
mod evidence;
mod gate;
mod grant;
mod narration;
mod narrowing;
pub mod outside;
pub mod place;
mod request;
mod run;
pub mod streams;
pub mod tasks;
mod transcript;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

pub use gate::Gate;
pub use grant::narrows;
pub use narration::{narrate_call, narrate_return};
pub use request::{Caller, Dependency, Ending, Provenance, Report, Request};
pub use run::run;
pub use streams::{flush, settle_streams};
pub use tasks::waits::{self, interrupted};

pub use crate::primitives::foreign::call_foreign;
pub use crate::primitives::python::call_python;

use crate::bytecode::{FunctionId, Need, TypeId};
use crate::machine::{Failure, Machine, Outcome};
use crate::primitives::{foreign, python};
use crate::value::{Ref, Value, Word};

/// The effects of the run that a machine is in. Between runs nothing is granted.
#[derive(Default)]
pub struct Effects {
    pub grant: grant::Grant,
    pub tasks: tasks::Tasks,
    pub streams: streams::Streams,
    pub arguments: Vec<String>,
    pub recorder: Option<evidence::Recorder>,
    pub replay: Option<evidence::Replay>,
    pub console: Console,
    pub connections: Option<outside::connections::Connections>,
    pub foreign: foreign::Symbols,
    pub python: python::Worker,
    pub retire: Option<Arc<AtomicBool>>,
    is_explained: bool,
    /// Whether the gate has more to do than to look at the grant's stack.
    is_watched: bool,
    /// `None` unless the gate is watched.
    started: Option<Instant>,
}

/// What becomes of console output.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Console {
    #[default]
    Printed,
    /// Matched against a recording, and not printed.
    Silent,
    /// Printed, and neither recorded nor matched.
    Live,
}

/// Calls `inner` under the scopes of its needs, with the arguments that it consumes.
pub fn call_scoped(
    machine: &mut Machine,
    needs: &[Need],
    inner: FunctionId,
    arguments: &[Word],
) -> Outcome<Word> {
    let layer = machine.effects.grant.layer(inner, &machine.program.functions[inner].name, needs);
    let grant = &mut machine.effects.tasks.current.grant;
    let outer = std::mem::replace(grant, grant.under(layer));
    let outcome = machine.call_as_declared(inner, arguments);
    machine.effects.tasks.current.grant = outer;
    outcome
}

/// Takes the error of the failure that a call has ended in.
fn take_error(machine: &mut Machine) -> (Value, Failure) {
    let failure = machine.take_failure();
    let is_raw = machine.program.types[failure.error_type].is_raw;
    // SAFETY: whoever takes a failure owns its error.
    (unsafe { Value::new(failure.error, is_raw) }, failure)
}

/// Shows `look` the error that a call has ended in. The failure stays, unless `look` stops.
fn peek_error<T>(
    machine: &mut Machine,
    look: impl FnOnce(&mut Machine, TypeId, Ref) -> Outcome<T>,
) -> Outcome<T> {
    let (error, failure) = take_error(machine);
    let seen = look(machine, failure.error_type, error.view())?;
    machine.resume_failure(Failure { error: error.into_word(), ..failure });
    Ok(seen)
}
