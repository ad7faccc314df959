//! The grant of a run. It is a stack of layers, and a call must pass them all: the needs of the
//! entry point, the options that narrow them, then each running function that names a scope.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::budget::Budget;
use super::capability::{Kinds, Reach, Reading, Target, Touch, cover};
use super::place::Location;
use crate::bytecode::{FunctionId, Need, Permission, Program};

/// Each guard takes a bit of an Integer.
const GUARD_LIMIT: usize = 62;

pub struct Layer {
    /// Who narrowed the grant, for messages.
    pub author: String,
    /// The kinds that the layer limits; it lets the others pass.
    limits: Kinds,
    reaches: Vec<Reach>,
    /// Set for a function that may read files and not write them, which SQL could get around.
    only_reads: bool,
}

impl Layer {
    pub fn new<'a>(
        author: String,
        limits: Kinds,
        permissions: impl IntoIterator<Item = &'a Permission>,
    ) -> Layer {
        let reaches = permissions.into_iter().map(Reach::new).collect();
        Layer { author, limits, reaches, only_reads: false }
    }

    /// A function limits only the kinds it names, since a function that it was passed is charged
    /// where it was passed.
    fn of(name: &str, needs: &[Need]) -> Layer {
        let permissions = needs.iter().map(|need| &need.permission);
        let layer = Layer::new(format!("the needs of `{name}`"), kinds_of(needs), permissions);
        Layer { only_reads: only_reads(needs), ..layer }
    }

    fn allows(&self, touch: &Touch, reading: Reading) -> bool {
        cover(self.reaches.iter(), touch.kinds & self.limits, touch.target, reading)
    }

    /// The kinds that pass whatever their target.
    fn unlimited(&self) -> Kinds {
        let unscoped = self.reaches.iter().filter(|reach| !reach.is_scoped());
        unscoped.fold(Kinds::ALL.without(self.limits), |all, reach| all | reach.kinds)
    }
}

fn kinds_of(needs: &[Need]) -> Kinds {
    needs.iter().fold(Kinds::NONE, |all, need| all | need.permission.kinds())
}

fn only_reads(needs: &[Need]) -> bool {
    kinds_of(needs) & Kinds::FILESYSTEM == Kinds::READ
}

/// Whether calls of the function must go through `call_scoped`.
pub fn narrows(program: &Program, function: FunctionId) -> bool {
    let function = &program.functions[function];
    let has_database = || program.types.named("std.sqlite.Connection").is_some();
    function.needs.iter().any(|need| need.permission.scope.is_some())
        || (only_reads(&function.needs) && has_database())
}

/// The layers in force. Each task has its own stack, which shares those of its starter.
#[derive(Clone, Default)]
pub struct Stack(Option<Rc<Stacked>>);

struct Stacked {
    layer: Rc<Layer>,
    below: Stack,
    unlimited: Kinds,
}

impl Stack {
    /// The stack with the layer on top. Recursion adds nothing, so the height stays small.
    pub fn under(&self, layer: Rc<Layer>) -> Stack {
        if self.layers().any(|known| std::ptr::eq(known, &*layer)) {
            return self.clone();
        }
        let below = self.0.as_ref().map_or(Kinds::ALL, |top| top.unlimited);
        let unlimited = below & layer.unlimited();
        Stack(Some(Rc::new(Stacked { layer, below: self.clone(), unlimited })))
    }

    /// Innermost first.
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::successors(self.0.as_deref(), |top| top.below.0.as_deref()).map(|it| &*it.layer)
    }

    /// Whether those kinds pass whatever their target. Outside a run nothing does.
    #[inline]
    pub fn is_unlimited(&self, kinds: Kinds) -> bool {
        self.0.as_ref().is_some_and(|top| top.unlimited.contains(kinds))
    }

    /// Who refuses the touch, with its path read in that way.
    pub fn refuser(&self, touch: &Touch, reading: Reading) -> Option<&str> {
        if self.0.is_none() {
            return Some("a run without a grant");
        }
        self.layers().find(|layer| !layer.allows(touch, reading)).map(|layer| &*layer.author)
    }

    pub fn allows(&self, touch: &Touch) -> bool {
        Reading::BOTH.iter().all(|reading| self.refuser(touch, *reading).is_none())
    }

    pub fn only_reads(&self) -> bool {
        self.layers().any(|layer| layer.only_reads)
    }

    /// The hosts that the scopes of exactly that capability name.
    pub fn hosts(&self, kinds: Kinds) -> impl Iterator<Item = &str> {
        let reaches = self.layers().flat_map(|layer| &layer.reaches);
        reaches.filter(move |reach| reach.kinds == kinds).filter_map(Reach::host)
    }
}

/// `only to`: what comes in through `origin` may leave only through `sinks`.
pub struct Guard {
    pub need: Need,
    origin: Reach,
    sinks: Vec<Reach>,
}

impl Guard {
    fn lets_out(&self, touch: &Touch) -> bool {
        // Reading on inside the guarded files, by a name found there, sends nothing anywhere.
        let home = (touch.kinds == Kinds::READ).then_some(&self.origin);
        let is_aimless = matches!(touch.target, Target::Nothing);
        let sinks = self.sinks.iter().chain(home).filter(|sink| !(is_aimless && sink.is_scoped()));
        Reading::BOTH
            .iter()
            .all(|reading| cover(sinks.clone(), touch.kinds, touch.target, *reading))
    }
}

/// The parts of a grant that hold for the whole run.
#[derive(Default)]
pub struct Grant {
    budgets: Vec<Budget>,
    /// Guard `n` is bit `n` of an origin mask.
    guards: Vec<Guard>,
    layers: HashMap<FunctionId, Rc<Layer>, foldhash::fast::RandomState>,
}

impl Grant {
    /// Adds the need's budget and guard.
    pub fn impose(&mut self, need: &Need) -> Result<(), String> {
        if let Some(allowance) = &need.budget {
            self.budgets.push(Budget::new(&need.permission, allowance)?);
        }
        if !need.sinks.is_empty() {
            if self.guards.len() == GUARD_LIMIT {
                return Err(format!("a grant may have at most {GUARD_LIMIT} guards"));
            }
            let sinks = need.sinks.iter().map(Reach::new).collect();
            self.guards.push(Guard {
                need: need.clone(),
                origin: Reach::new(&need.permission),
                sinks,
            });
        }
        Ok(())
    }

    pub fn has_clauses(&self) -> bool {
        !self.budgets.is_empty() || self.has_guards()
    }

    pub fn has_guards(&self) -> bool {
        !self.guards.is_empty()
    }

    /// Whether a budget, a guard or a sink tells one file from another.
    pub fn names_files(&self) -> bool {
        let guarded =
            self.guards.iter().flat_map(|guard| guard.sinks.iter().chain([&guard.origin]));
        let mut reaches = self.budgets.iter().map(Budget::reach).chain(guarded);
        reaches.any(|reach| reach.is_scoped() && reach.kinds.overlaps(Kinds::FILESYSTEM))
    }

    pub fn layer(&mut self, function: FunctionId, name: &str, needs: &[Need]) -> Rc<Layer> {
        let make = || Rc::new(Layer::of(name, needs));
        self.layers.entry(function).or_insert_with(make).clone()
    }

    fn mask(&self, applies: impl Fn(&Reach) -> bool) -> u64 {
        let guards = self.guards.iter().enumerate();
        guards.filter(|(_, guard)| applies(&guard.origin)).map(|(bit, _)| 1 << bit).sum()
    }

    pub fn all_origins(&self) -> u64 {
        self.mask(|_| true)
    }

    /// The origins of what comes in through those touches.
    pub fn origins(&self, touches: &[Touch]) -> u64 {
        self.mask(|origin| touches.iter().any(|touch| origin.concerns(touch)))
    }

    /// The origins of the guarded files inside a directory.
    pub fn origins_under(&self, directory: &Location) -> u64 {
        self.mask(|origin| origin.kinds.overlaps(Kinds::READ) && origin.lies_under(directory))
    }

    /// The first guard that keeps a value of those origins from leaving through the touch.
    pub fn objector(&self, origins: u64, touch: &Touch) -> Option<&Guard> {
        let carried = self.guards.iter().enumerate().filter(|(bit, _)| origins >> bit & 1 == 1);
        carried.map(|(_, guard)| guard).find(|guard| !guard.lets_out(touch))
    }

    /// The first touch for which a budget has nothing left at that time.
    pub fn exceeded_by<'a>(&self, touches: &'a [Touch], now: Duration) -> Option<Touch<'a>> {
        self.budgets.iter().find_map(|budget| budget.exceeded_by(touches, now))
    }

    /// Counts the call against every budget, or against none when one has nothing left for it.
    pub fn spend<'a>(&mut self, touches: &'a [Touch], now: Duration) -> Result<(), Touch<'a>> {
        if let Some(touch) = self.exceeded_by(touches, now) {
            return Err(touch);
        }
        self.budgets.iter_mut().for_each(|budget| budget.spend(touches, now));
        Ok(())
    }
}
