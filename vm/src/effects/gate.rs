//! The one gate: the grant, the guards, the budgets, then the primitive or the replay, then the
//! record.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::capability::{Kinds, Reading, Target, Touch, alternatives};
use super::place::{LastLink, Place};
use super::{narration, transcript};
use crate::bytecode::{Permission, Shape};
use crate::machine::{Abort, Origins, Outcome};
use crate::primitives::{Answer, Argument, Call, Fault, Site};
use crate::value::{Crash, Value};

/// The variants by which the library's error types say that the grant refused a call.
const REFUSED: [&str; 3] = ["PermissionDenied", "HostNotAllowed", "ProgramNotAllowed"];

/// The first parameter of a primitive that needs a capability.
pub struct Gate<'a> {
    call: Call<'a>,
    /// The origins of the arguments.
    pub sent: Origins,
    /// The origins of the result or the failure: at first the arguments' and what is touched.
    pub origins: u64,
}

impl<'a> Deref for Gate<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}

impl DerefMut for Gate<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.call
    }
}

impl Argument for Gate<'_> {
    type Held = Site;
    const WIDTH: usize = 0;

    #[inline(always)]
    unsafe fn hold(site: Site, _: usize) -> Site {
        site
    }

    #[inline(always)]
    unsafe fn pass(held: *mut Site) -> Result<Self, Crash> {
        // SAFETY: a gate is a call, and is made on the same terms.
        let call = unsafe { Call::pass(held) }?;
        let sent = call.machine.origins;
        Ok(Gate { call, sent, origins: sent.arguments })
    }
}

impl Gate<'_> {
    /// Whether nothing at all stands between the primitive and anything of those kinds.
    #[inline]
    pub fn is_open(&self, kinds: Kinds) -> bool {
        let effects = &self.machine.effects;
        !effects.is_watched && effects.tasks.current.grant.is_unlimited(kinds)
    }

    /// Lets `perform` touch those things, or answers for it. The first touch names the call in a
    /// recording.
    pub fn pass<T: Into<Value>>(
        &mut self,
        touches: &[Touch],
        perform: impl FnOnce(&mut Self) -> Answer<T>,
    ) -> Answer<Value> {
        self.pass_carrying(touches, 0, perform)
    }

    /// As `pass`, for a call that also takes content of those origins to its last touch.
    pub fn pass_carrying<T: Into<Value>>(
        &mut self,
        touches: &[Touch],
        content: u64,
        perform: impl FnOnce(&mut Self) -> Answer<T>,
    ) -> Answer<Value> {
        if touches.iter().all(|touch| self.is_open(touch.kinds)) {
            return perform(self).map(Into::into);
        }
        let mut perform = Some(perform);
        let outcome = self.pass_slowly(touches, content, &mut |gate| {
            let answer = perform.take().expect("a call is performed once")(gate);
            answer.map(Into::into).map_err(|fault| gate.settle(fault))
        });
        self.machine.origins.result = self.origins;
        Ok(outcome?)
    }

    fn pass_slowly(
        &mut self,
        touches: &[Touch],
        content: u64,
        perform: &mut dyn FnMut(&mut Self) -> Outcome<Value>,
    ) -> Outcome<Value> {
        self.check_grant(touches, Reading::AsWritten)?;
        // A replay cannot see where links lead, so a refusal that rests on the disk is recorded.
        let on_disk =
            |touch| self.machine.effects.tasks.current.grant.refuser(touch, Reading::OnDisk);
        let is_refused = touches.iter().any(|touch| on_disk(touch).is_some());
        if !is_refused {
            let checked = self
                .check_guards(touches, self.sent.arguments)
                .and_then(|()| self.check_guards(&touches[touches.len() - 1..], content));
            checked.map_err(|abort| transcript::record_refusal(self, touches, abort))?;
        }
        let outcome = if self.machine.effects.replay.is_some() {
            transcript::replay(self, touches)
        } else if is_refused {
            transcript::record(self, touches, &mut |gate| {
                gate.check_grant(touches, Reading::OnDisk).map(|()| Value::NOTHING)
            })
        } else {
            self.spend(touches, self.clock())
                .map_err(|abort| transcript::record_refusal(self, touches, abort))?;
            transcript::record(self, touches, perform)
        };
        if self.machine.effects.is_explained {
            narration::effect(
                self,
                touches[0].kinds,
                outcome.as_ref().map(Value::view).map_err(|it| *it),
            );
        }
        outcome
    }

    /// Checks and counts a further touch of a call that has passed, such as a redirect's, toward
    /// which values of those origins would leave.
    pub fn admit(&mut self, touch: Touch, sent: u64) -> Outcome<()> {
        let touches = [touch];
        let checked = Reading::BOTH.iter().try_for_each(|it| self.check_grant(&touches, *it));
        let outcome = checked
            .and_then(|()| self.check_guards(&touches, sent))
            .and_then(|()| self.spend(&touches, self.clock()));
        self.machine.origins.result = self.origins;
        outcome
    }

    /// For a power that no scope, clause or recording can hold, such as running another program.
    pub fn require_all_of(&mut self, kinds: Kinds) -> Outcome<()> {
        let effects = &self.machine.effects;
        let is_held = effects.grant.has_clauses() || effects.replay.is_some();
        if effects.tasks.current.grant.is_unlimited(kinds) && !is_held {
            return Ok(());
        }
        let (name, wanted) = (&self.instance().name, kinds.name());
        Err(self.crash_openly(format!(
            "`{name}` needs `{wanted}` without a scope, in a run without budgets, guards or a replay"
        )))
    }

    /// Where the path leads. The disk is consulted only when a scope could tell the difference.
    pub fn locate(&self, path: &str, kinds: Kinds, last: LastLink) -> Place {
        let effects = &self.machine.effects;
        let is_scoped =
            !effects.tasks.current.grant.is_unlimited(kinds) || effects.grant.names_files();
        if is_scoped && effects.replay.is_none() {
            return Place::walked(path, last);
        }
        Place::unwalked(path)
    }

    /// The time since the run began.
    pub(super) fn clock(&self) -> Duration {
        self.machine.effects.started.map_or(Duration::ZERO, |started| started.elapsed())
    }

    fn settle(&mut self, fault: Fault) -> Abort {
        match fault {
            Fault::Crash(Crash(message)) => self.crash(message),
            Fault::Failure(error) => self.fail(0, error),
            Fault::Abort(abort) => abort,
        }
    }

    fn check_grant(&mut self, touches: &[Touch], reading: Reading) -> Outcome<()> {
        for touch in touches {
            if let Some(author) = self.machine.effects.tasks.current.grant.refuser(touch, reading) {
                let reason = format!("which is outside {author}");
                return Err(self.refuse(touch, &REFUSED, &reason));
            }
        }
        Ok(())
    }

    fn check_guards(&mut self, touches: &[Touch], sent: u64) -> Outcome<()> {
        let grant = &self.machine.effects.grant;
        let objection =
            touches.iter().find_map(|touch| Some((touch, grant.objector(sent, touch)?)));
        let Some((touch, guard)) = objection else {
            self.origins |= grant.origins(touches);
            return Ok(());
        };
        let (origin, sink) = (guard.need.permission.to_string(), self.spelled(touch));
        if !self.instance().can_fail {
            let (name, sinks) = (&self.instance().name, alternatives(&guard.need.sinks));
            return Err(self.crash_openly(format!(
                "`{name}` would send a value from {origin} to {sink}; its guard allows only {sinks}"
            )));
        }
        self.origins = 0;
        let guarded = self.program().guarded;
        Err(self.machine.fail(guarded, Value::record([origin.into(), sink.into()]).into_word()))
    }

    pub(super) fn spend(&mut self, touches: &[Touch], now: Duration) -> Outcome<()> {
        let spent = self.machine.effects.grant.spend(touches, now);
        spent.map_err(|touch| self.refuse(&touch, &["OverBudget"], "whose budget is spent"))
    }

    /// Fails with the variant of one of those names, or crashes when the primitive has none.
    fn refuse(&mut self, touch: &Touch, names: &[&str], reason: &str) -> Abort {
        let types = self.types();
        for (index, &failure) in self.instance().failures.iter().enumerate() {
            for (variant, layout) in types.shape(failure).layouts().iter().enumerate() {
                let ([field], true) = (&layout.fields[..], names.contains(&&*layout.name)) else {
                    continue;
                };
                let takes_port = || {
                    let first = self.instance().parameters.first();
                    first.is_some_and(|first| matches!(types.shape(*first), Shape::Integer))
                };
                let subject = match (types.shape(field.holds), touch.target) {
                    (Shape::Text, Target::Name(name)) => name.into(),
                    (Shape::Text, Target::Path(location)) => (*location.given).into(),
                    (Shape::Text, Target::Nothing) => "".into(),
                    (Shape::Integer, _) if takes_port() => self.argument(0).owned(),
                    _ => continue,
                };
                return self.fail(index, Value::variant(variant, [subject]));
            }
        }
        let (name, wanted) = (&self.instance().name, self.spelled(touch));
        self.crash_openly(format!("`{name}` needs {wanted}, {reason}"))
    }

    /// The touched capability, without a scope that a guarded value gave.
    fn spelled(&self, touch: &Touch) -> String {
        let permission = touch.permission();
        let is_hidden = touch.argument.map_or(self.origins, |it| self.sent.of_argument(it)) != 0;
        Permission { scope: permission.scope.filter(|_| !is_hidden), ..permission }.to_string()
    }

    /// Crashes with a message that is known to quote no guarded value.
    pub(super) fn crash_openly(&mut self, message: String) -> Abort {
        self.machine.origins.arguments = 0;
        self.crash(message)
    }
}

impl Origins {
    pub fn of_argument(&self, index: usize) -> u64 {
        self.each[index.min(Origins::EACH - 1)]
    }

    /// For a call from Rust, which gives every argument the same origins.
    pub fn passing(arguments: u64) -> Origins {
        Origins { arguments, ..Origins::default() }
    }
}
