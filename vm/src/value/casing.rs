//! Case changes beyond ASCII. The standard library searches its tables for every character, so its
//! answers are kept in blocks that are filled on first use.

use std::sync::OnceLock;

use super::draft::put_word;
use super::{Draft, Text};

const BLOCK: usize = 64;
/// Characters from here on are seldom cased, and ask the library each time.
const END: usize = 0x1_0000;

/// What each character becomes: up to three bytes from the top down, and their number in the lowest
/// byte; 0 where it takes more.
type Table = [OnceLock<Box<[u32; BLOCK]>>; END / BLOCK];

static LOWER: Table = [const { OnceLock::new() }; _];
static UPPER: Table = [const { OnceLock::new() }; _];

fn entry(text: &str) -> u32 {
    let mut bytes = [0, 0, 0, text.len() as u8];
    let Some(room) = bytes[..3].get_mut(..text.len()) else { return 0 };
    room.copy_from_slice(text.as_bytes());
    u32::from_be_bytes(bytes)
}

fn mapped<I: Iterator<Item = char>>(text: &str, table: &Table, map: impl Fn(char) -> I) -> Text {
    let entry_at =
        |code| char::from_u32(code as u32).map_or(0, |it| entry(&String::from_iter(map(it))));
    let mut draft = Draft::new();
    draft.reserve(text.len());
    for character in text.chars() {
        let (block, offset) = (character as usize / BLOCK, character as usize % BLOCK);
        let fill = || Box::new(std::array::from_fn(|index| entry_at(block * BLOCK + index)));
        match table.get(block).map_or(0, |known| known.get_or_init(fill)[offset]) {
            0 => draft.extend(map(character)),
            // SAFETY: an entry holds whole characters.
            known => unsafe { put_word(&mut draft, u64::from(known) << 32, known as u8 as usize) },
        }
    }
    draft.into()
}

impl Text {
    #[inline]
    pub fn lower(&self) -> Text {
        self.ascii_lower().unwrap_or_else(|| match self.contains('Σ') {
            // Its lower case depends on its place in the word.
            true => self.to_lowercase().into(),
            false => mapped(self, &LOWER, char::to_lowercase),
        })
    }

    #[inline]
    pub fn upper(&self) -> Text {
        self.ascii_upper().unwrap_or_else(|| mapped(self, &UPPER, char::to_uppercase))
    }
}
