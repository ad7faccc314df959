//! Finds the recorded entry that answers a call.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use serde::Deserialize;

use super::redaction::{self, MASK};
use super::{Entry, describe, tokens};
use crate::bytecode::{Allowance, Need, Permission};
use crate::effects::narrowing::{covers, covers_in_part};

#[derive(Deserialize)]
struct Recording {
    #[serde(rename = "program")]
    _program: String,
    #[serde(rename = "recorded_at")]
    _recorded_at: String,
    grant: Vec<String>,
    calls: Vec<Entry>,
    #[serde(default)]
    unfinished: Vec<Entry>,
}

pub struct Replay {
    pub grant: Vec<Need>,
    may_hold_guarded_values: bool,
    /// In the order in which they ended; an index is an entry's turn.
    entries: Vec<Entry>,
    is_answered: Vec<bool>,
    /// The entries that no call has claimed, in the order in which they began: by their primitive
    /// and arguments, or by their primitive alone when the arguments have a mask.
    exact: HashMap<(String, String), VecDeque<usize>>,
    masked: HashMap<String, VecDeque<usize>>,
    claimed: u64,
    /// When the latest answered call ended.
    pub clock: Duration,
}

/// An entry, and where it is listed.
pub struct Found {
    pub turn: usize,
    key: (String, String),
    masked: Option<usize>,
}

impl Replay {
    pub fn new(text: &str, may_hold_guarded_values: bool) -> Result<Replay, String> {
        let recording: Recording = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("the recording cannot be read: {error}"))?;
        let mut entries = recording.calls;
        entries.iter_mut().zip(1..).for_each(|(entry, sequence)| entry.sequence = sequence);
        entries.splice(..0, recording.unfinished);
        entries.sort_by_key(|entry| entry.sequence);
        let grant =
            recording.grant.iter().map(|spelling| read_need(spelling)).collect::<Result<_, _>>()?;
        let mut replay = Replay {
            grant,
            may_hold_guarded_values,
            is_answered: vec![false; entries.len()],
            entries,
            exact: HashMap::new(),
            masked: HashMap::new(),
            claimed: 0,
            clock: Duration::ZERO,
        };
        replay.index();
        Ok(replay)
    }

    /// The needs must cover the recorded grant and every recorded call.
    pub fn check_coverage(&self, needs: &[Need]) -> Result<(), String> {
        let uncovered =
            |wanted| Err(format!("the recording uses `{wanted}`, which the grant does not cover"));
        if let Some(need) = self.grant.iter().find(|need| !covers(needs, &need.permission)) {
            return uncovered(need.permission.clone());
        }
        for entry in &self.entries {
            let mut wanted = read_need(&entry.capability)?.permission;
            wanted.scope.take_if(|scope| scope.contains(MASK));
            if !covers_in_part(needs, &wanted) {
                return uncovered(wanted);
            }
        }
        Ok(())
    }

    fn begun(&self, turn: usize) -> u64 {
        self.entries[turn].begun.unwrap_or(self.entries[turn].sequence)
    }

    fn index(&mut self) {
        let mut turns: Vec<usize> = (0..self.entries.len()).collect();
        turns.sort_by_key(|turn| self.begun(*turn));
        for turn in turns {
            let primitive = self.entries[turn].primitive.clone();
            let arguments = tokens::compact(self.entries[turn].arguments.get());
            if arguments.contains(MASK) {
                self.masked.entry(primitive).or_default().push_back(turn);
            } else {
                self.exact.entry((primitive, arguments)).or_default().push_back(turn);
            }
        }
    }

    /// The first unclaimed entry for that call.
    pub fn find(&self, primitive: &str, arguments: &str) -> Option<Found> {
        let key = (primitive.to_owned(), tokens::compact(arguments));
        let exact = self.exact.get(&key).and_then(VecDeque::front);
        let before = exact.map_or(u64::MAX, |turn| self.begun(*turn));
        let masked = self.masked.get(primitive).into_iter().flatten();
        let found = masked
            .take_while(|turn| self.begun(**turn) < before)
            .enumerate()
            .find(|(_, turn)| redaction::matches(self.entries[**turn].arguments.get(), arguments));
        let turn = *found.map(|(_, turn)| turn).or(exact)?;
        Some(Found { turn, key, masked: found.map(|(position, _)| position) })
    }

    /// Takes the entry, and gives its turn.
    pub fn claim(&mut self, Found { turn, key, masked }: Found) -> usize {
        let queue =
            if masked.is_some() { self.masked.get_mut(&key.0) } else { self.exact.get_mut(&key) };
        queue.and_then(|queue| queue.remove(masked.unwrap_or(0)));
        self.claimed += 1;
        turn
    }

    /// Whether calls that began before that entry's are still to come.
    pub fn is_ahead(&self, turn: usize) -> bool {
        self.begun(turn) > self.claimed + 1
    }

    pub fn entry(&self, turn: usize) -> &Entry {
        &self.entries[turn]
    }

    pub fn mark_answered(&mut self, turn: usize) {
        self.is_answered[turn] = true;
        let entry = &self.entries[turn];
        self.clock = Duration::from_millis(entry.at_ms.saturating_add(entry.duration_ms));
    }

    fn unanswered(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.iter().zip(&self.is_answered);
        let open = entries.filter(|(_, is_answered)| !**is_answered).map(|(entry, _)| entry);
        open.filter(|entry| entry.outcome.is_complete())
    }

    pub fn unreached(&self) -> Vec<String> {
        self.unanswered().map(|entry| self.numbered(entry)).collect()
    }

    /// What to say after a call that has no entry.
    pub fn nearest(&self, primitive: &str) -> String {
        let alike = self.unanswered().find(|entry| entry.primitive == primitive);
        match alike.or_else(|| self.unanswered().next()) {
            Some(entry) => format!("the nearest recorded call is {}", self.numbered(entry)),
            None => "every recorded call was used".to_owned(),
        }
    }

    fn numbered(&self, entry: &Entry) -> String {
        if self.may_hold_guarded_values {
            return format!("#{} {}", entry.sequence, entry.primitive);
        }
        format!("#{} {}", entry.sequence, describe(&entry.primitive, entry.arguments.get()))
    }
}

/// An entry of the recorded grant, without its guard.
fn read_need(spelling: &str) -> Result<Need, String> {
    let (permission, clauses) = Permission::read(spelling)
        .ok_or_else(|| format!("the recording cannot be read: `{spelling}` is no capability"))?;
    let budget = match clauses.split_whitespace().collect::<Vec<_>>()[..] {
        ["at", "most", calls, "per", unit, ..] => {
            calls.parse().ok().map(|calls| Allowance { calls, unit: unit.to_owned() })
        }
        _ => None,
    };
    Ok(Need { permission, budget, sinks: Vec::new() })
}
