//! Case changes beyond ASCII. The standard library searches its tables for every character, so its
//! answers are kept in blocks that are filled on first use.

use std::sync::OnceLock;

use super::{Draft, Text};

const BLOCK: usize = 64;
/// Characters from here on are seldom cased, and ask the library each time.
const END: usize = 0x1_0000;

/// The one character that each becomes; NUL where it becomes several.
type Table = [OnceLock<Box<[char; BLOCK]>>; END / BLOCK];

static LOWER: Table = [const { OnceLock::new() }; _];
static UPPER: Table = [const { OnceLock::new() }; _];

fn mapped<I: ExactSizeIterator<Item = char>>(
    text: &str,
    table: &Table,
    map: impl Fn(char) -> I,
) -> Text {
    let single = |code: usize| {
        let all = char::from_u32(code as u32).map(&map).filter(|all| all.len() == 1);
        all.and_then(|mut all| all.next()).unwrap_or('\0')
    };
    let mut draft = Draft::new();
    draft.reserve(text.len());
    for character in text.chars() {
        let (block, offset) = (character as usize / BLOCK, character as usize % BLOCK);
        let fill = || Box::new(std::array::from_fn(|index| single(block * BLOCK + index)));
        match table.get(block).map_or('\0', |known| known.get_or_init(fill)[offset]) {
            '\0' => draft.extend(map(character)),
            known => draft.push(known),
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
