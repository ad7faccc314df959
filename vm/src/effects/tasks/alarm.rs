//! Interrupts a machine at a deadline, so that code that never waits still meets it.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use crate::machine::Interrupt;

/// Its thread starts with the first deadline and ends with the alarm.
#[derive(Default)]
pub struct Alarm(Option<Arc<(Mutex<Setting>, Condvar)>>);

#[derive(Default)]
struct Setting {
    ring_at: Option<Instant>,
    is_dropped: bool,
}

impl Alarm {
    /// Rings at that time or before. It is never unset: an interrupt that finds no deadline passed
    /// costs little, and sets the alarm again.
    pub fn set(&mut self, time: Instant, interrupt: Interrupt) {
        let (setting, changed) = &**self.0.get_or_insert_with(|| {
            let shared = Arc::new((Mutex::default(), Condvar::new()));
            let watched = shared.clone();
            std::thread::spawn(move || watch(&watched.0, &watched.1, &interrupt));
            shared
        });
        let mut setting = setting.lock().unwrap();
        if setting.ring_at.is_none_or(|known| time < known) {
            setting.ring_at = Some(time);
            changed.notify_one();
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.0.lock().unwrap().is_dropped = true;
            shared.1.notify_one();
        }
    }
}

fn watch(setting: &Mutex<Setting>, changed: &Condvar, interrupt: &Interrupt) {
    let mut setting = setting.lock().unwrap();
    while !setting.is_dropped {
        setting = match setting.ring_at.map(|time| time.checked_duration_since(Instant::now())) {
            None => changed.wait(setting).unwrap(),
            Some(Some(left)) => changed.wait_timeout(setting, left).unwrap().0,
            Some(None) => {
                setting.ring_at = None;
                interrupt.raise();
                setting
            }
        };
    }
}
