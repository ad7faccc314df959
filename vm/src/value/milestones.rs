//! Finds a character by its index in text that is not ASCII, in about constant time.

/// The characters from one milestone to the next.
pub(super) const STRIDE: usize = 32;

/// The offset of every `STRIDE`th character of a buffer, as far as anyone has asked.
#[derive(Default)]
pub(super) struct Milestones(Vec<usize>);

/// The offset of the character that many after the one at `offset`, or else the text's length.
#[inline]
pub(super) fn advance(text: &str, offset: usize, characters: usize) -> usize {
    let mut rest = text[offset..].chars();
    if characters > 0 {
        rest.nth(characters - 1);
    }
    text.len() - rest.as_str().len()
}

impl Milestones {
    /// What `advance` gives, for the whole text of the buffer.
    pub fn advance(&mut self, text: &str, offset: usize, characters: usize) -> usize {
        let wanted = self.index_at(text, offset) + characters;
        self.extend(text, |offsets| offsets.len() > wanted / STRIDE);
        advance(text, self.0[wanted / STRIDE], wanted % STRIDE)
    }

    /// Forgets what lies beyond a buffer that was cut to this length.
    pub fn truncate(&mut self, length: usize) {
        while self.0.pop_if(|offset| *offset >= length).is_some() {}
    }

    fn index_at(&mut self, text: &str, offset: usize) -> usize {
        if offset == 0 {
            return 0;
        }
        self.extend(text, |offsets| offsets.last().is_some_and(|&last| last >= offset));
        let nearest = self.0.partition_point(|&other| other <= offset) - 1;
        nearest * STRIDE + text[self.0[nearest]..offset].chars().count()
    }

    fn extend(&mut self, text: &str, is_enough: impl Fn(&[usize]) -> bool) {
        while !is_enough(&self.0) {
            let next = self.0.last().map_or(0, |&last| advance(text, last, STRIDE));
            if next == text.len() {
                return;
            }
            self.0.push(next);
        }
    }
}
