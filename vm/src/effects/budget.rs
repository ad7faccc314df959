//! Budgets: `at most COUNT per UNIT`.

use std::collections::VecDeque;
use std::time::Duration;

use super::capability::{Kinds, Reach, Touch};
use crate::bytecode::{Allowance, Permission};

pub struct Budget {
    reach: Reach,
    limit: u64,
    /// A budget for the whole run has no window, and keeps only the count.
    window: Option<Duration>,
    spent: u64,
    /// When each counted call that is still inside the window began, from the start of the run.
    recent: VecDeque<Duration>,
}

impl Budget {
    pub fn new(permission: &Permission, allowance: &Allowance) -> Result<Budget, String> {
        if !(Kinds::FILESYSTEM | Kinds::NETWORK | Kinds::PROCESS).overlaps(permission.kinds()) {
            let path = &permission.path;
            return Err(format!("`{path}` takes no budget; network, process and filesystem do"));
        }
        let seconds = match allowance.unit.as_str() {
            "second" => Some(1),
            "minute" => Some(60),
            "hour" => Some(60 * 60),
            "day" => Some(24 * 60 * 60),
            "run" => None,
            unit => {
                return Err(format!(
                    "`{unit}` is no unit of a budget; use second, minute, hour, day or run"
                ));
            }
        };
        Ok(Budget {
            reach: Reach::new(permission),
            limit: allowance.calls,
            window: seconds.map(Duration::from_secs),
            spent: 0,
            recent: VecDeque::new(),
        })
    }

    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    /// The touches that count: one of each kind, so that a copy is a read and a write.
    fn counted<'a>(&self, touches: &'a [Touch]) -> impl Iterator<Item = &'a Touch<'a>> {
        let mut seen = Kinds::NONE;
        touches.iter().filter(move |touch| {
            let counts = touch.is_counted
                && !seen.overlaps(touch.kinds & self.reach.kinds)
                && self.reach.concerns(touch);
            if counts {
                seen = seen | touch.kinds;
            }
            counts
        })
    }

    /// The first touch for which nothing is left.
    pub fn exceeded_by<'a>(&self, touches: &'a [Touch], now: Duration) -> Option<Touch<'a>> {
        let spent = self.spent - self.expired(now) as u64;
        let left = usize::try_from(self.limit - spent).unwrap_or(usize::MAX);
        self.counted(touches).nth(left).copied()
    }

    /// How many of the recent calls have left the window.
    fn expired(&self, now: Duration) -> usize {
        let is_old = |began: &Duration| self.window <= Some(now.saturating_sub(*began));
        self.recent.partition_point(is_old)
    }

    pub fn spend(&mut self, touches: &[Touch], now: Duration) {
        self.spent -= self.recent.drain(..self.expired(now)).len() as u64;
        let count = self.counted(touches).count();
        self.spent += count as u64;
        if self.window.is_some() {
            self.recent.extend(std::iter::repeat_n(now, count));
        }
    }
}
