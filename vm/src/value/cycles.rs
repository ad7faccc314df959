//! The search that keeps an append to a shared list from making a cycle.

use std::slice::from_raw_parts;

use super::list::{ListBuffer, ListObject};
use super::object::{self, Header, layout};
use super::{Entries, Word};

/// Whether any of the words may keep the buffer alive, so that putting it there would make a cycle.
/// Gives up, saying yes, after as many steps as a copy would take.
#[cold]
pub(super) unsafe fn may_reach(words: &[Word], buffer: *mut ListBuffer, mut steps: usize) -> bool {
    let mut pending = words.to_vec();
    while let Some(word) = pending.pop() {
        if !word.is_pointer() {
            continue;
        }
        let before = pending.len();
        // SAFETY: the words are counted and alive, and each tag says what its object holds.
        unsafe {
            let header = *word.address::<Header>();
            match header.tag {
                layout::LIST => {
                    let list = &*word.address::<ListObject>();
                    if list.buffer() == Some(buffer) || list.held().len() > steps {
                        return true;
                    }
                    pending.extend(list.held());
                }
                layout::MAP => {
                    let entries = &*object::content::<Entries>(word);
                    if entries.len() > steps {
                        return true;
                    }
                    entries.each_counted(|part| pending.push(part));
                }
                tag if tag >= layout::FIRST_KIND => {}
                _ => pending.extend(from_raw_parts(word.slots(), usize::from(header.counted))),
            }
        }
        let Some(left) = steps.checked_sub(pending.len() - before) else { return true };
        steps = left;
    }
    false
}
