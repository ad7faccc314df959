//! `--profile`: the time and calls of each function, and the lines that copy a shared value.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::bytecode::{FunctionId, Kind};
use crate::ir::Body;
use crate::machine::Machine;
use crate::value::Heap;

/// How many rows each table of the report has at most.
const ROWS: usize = 25;

pub struct Profile {
    /// Calls, and the time in the function itself.
    functions: Vec<(u64, Duration)>,
    /// Copies, and the items in them, by function and line.
    copies: BTreeMap<(FunctionId, u32), (u64, u64)>,
    current: Option<FunctionId>,
    since: Instant,
    copied: u64,
}

impl Profile {
    pub fn new(functions: u32) -> Profile {
        let functions = vec![Default::default(); functions as usize];
        let (since, copied) = (Instant::now(), Heap::copied_items());
        Profile { functions, copies: BTreeMap::new(), current: None, since, copied }
    }
}

impl Machine {
    /// Charges the time so far, and what follows to `function`. Returns the one before.
    pub(super) fn profile_switch(&mut self, function: Option<FunctionId>) -> Option<FunctionId> {
        let profile = self.profile.as_mut()?;
        let since = std::mem::replace(&mut profile.since, Instant::now());
        if let Some(current) = profile.current {
            profile.functions[current as usize].1 += profile.since - since;
        }
        std::mem::replace(&mut profile.current, function)
    }

    pub(super) fn profile_call(&mut self, function: FunctionId) -> Option<FunctionId> {
        self.profile.as_mut()?.functions[function as usize].0 += 1;
        self.profile_switch(Some(function))
    }

    /// An operator's time belongs to the function that it stands in.
    pub(super) fn profile_primitive(&mut self, function: FunctionId) -> Option<FunctionId> {
        let is_named = matches!(self.program.functions[function].kind, Kind::Primitive { .. });
        if is_named { self.profile_call(function) } else { None }
    }

    pub(super) fn profile_return(&mut self, caller: Option<FunctionId>, body: &Body, site: u32) {
        if caller.is_some() {
            self.profile_switch(caller);
        }
        let Some(profile) = &mut self.profile else { return };
        let items =
            Heap::copied_items() - std::mem::replace(&mut profile.copied, Heap::copied_items());
        if items > 0 {
            let site = body.sites[site as usize];
            let entry = profile.copies.entry((site.function, site.line)).or_default();
            *entry = (entry.0 + 1, entry.1 + items);
        }
    }

    /// The report, when the run has a profile. Instances of a generic function are one row.
    pub fn profile_report(&self) -> Option<String> {
        let (profile, program) = (self.profile.as_ref()?, &self.program);
        let mut named = BTreeMap::<&str, (Duration, u64)>::new();
        for (function, &(calls, time)) in program.functions.iter().zip(&profile.functions) {
            let entry = named.entry(&function.name).or_default();
            let is_hidden = matches!(function.kind, Kind::Adapter);
            *entry = (entry.0 + time, entry.1 + if is_hidden { 0 } else { calls });
        }
        let total: Duration = named.values().map(|entry| entry.0).sum();
        let mut rows: Vec<_> = named.into_iter().filter(|(_, entry)| entry.1 > 0).collect();
        rows.sort_by_key(|&(_, entry)| std::cmp::Reverse(entry));
        let mut report = format!("{:>10} {:>6} {:>12}  function\n", "own time", "share", "calls");
        for (name, (time, calls)) in rows.into_iter().take(ROWS) {
            let (time, share) = (time.as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(total));
            writeln!(report, "{time:>7.1} ms {share:>5.1}% {calls:>12}  {name}").ok()?;
        }
        let mut copies: Vec<_> = profile.copies.iter().collect();
        copies.sort_by_key(|&(_, entry)| std::cmp::Reverse(entry.1));
        if !copies.is_empty() {
            writeln!(report, "\n{:>17} {:>12}  copy of a shared value at", "items", "copies")
                .ok()?;
        }
        for (&(function, line), (times, items)) in copies.into_iter().take(ROWS) {
            let function = &program.functions[function];
            let (file, name) = (&program.files[function.file as usize], &function.name);
            writeln!(report, "{items:>17} {times:>12}  {file}:{line} in {name}").ok()?;
        }
        Some(report)
    }
}
