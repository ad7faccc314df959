//! A value as plain bytes, from which an equal one can be made on another thread or in a later
//! process of the same build. What the value shares, its copy shares too.
//!
//! The bytes are a program for a stack: each step pushes a value, made of the ones pushed before.

use std::borrow::Cow;

use foldhash::HashMap;
use num_bigint::BigInt;

use super::layout;
use super::{Bytes, Decimal, Handle, Integer, List, Map, Ref, Text, Value, Word};

const WORD: u8 = 0;
const CELL: u8 = 1;
const LIST: u8 = 2;
const MAP: u8 = 3;
const TEXT: u8 = 4;
const BYTES: u8 = 5;
const INTEGER: u8 = 6;
const DECIMAL: u8 = 7;
/// Remembers the last value, which has other holders, and pushes the one of that index again.
const REMEMBER: u8 = 8;
const RECALL: u8 = 9;

/// Flags of a list or a map, below its length.
const RAW_KEYS: u64 = 1;
const RAW_VALUES: u64 = 2;
const IS_SET: u64 = 4;
const FLAGS: u32 = 3;

#[derive(Clone)]
pub struct Flat(Cow<'static, [u8]>);

enum Work<'a> {
    Visit(Ref<'a>),
    Finish(Ref<'a>, u8, u64),
}

impl Flat {
    /// `None` when the value holds a resource, or takes more than about `limit` bytes.
    pub fn of(value: Ref<'_>, limit: usize) -> Option<Flat> {
        let mut bytes = Vec::new();
        let mut remembered = HashMap::default();
        let mut work = vec![Work::Visit(value)];
        while let Some(next) = work.pop() {
            let value = match next {
                Work::Finish(value, step, operand) => {
                    write(&mut bytes, step, operand);
                    value
                }
                Work::Visit(value) => {
                    let Some(header) = value.header() else {
                        write(&mut bytes, WORD, value.word().0);
                        continue;
                    };
                    if let Some(&index) =
                        (header.count > 1).then(|| remembered.get(&value.word())).flatten()
                    {
                        write(&mut bytes, RECALL, index);
                        continue;
                    }
                    let room = limit.checked_sub(bytes.len() + 9 * work.len())?;
                    if !visit(value, &mut bytes, &mut work, room)? {
                        continue;
                    }
                    value
                }
            };
            if value.header().is_some_and(|header| header.count > 1) {
                write(&mut bytes, REMEMBER, 0);
                remembered.insert(value.word(), remembered.len() as u64);
            }
        }
        Some(Flat(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// # Safety
    /// They are the `bytes` of a `Flat` of this build.
    pub unsafe fn from_bytes(bytes: &'static [u8]) -> Flat {
        Flat(bytes.into())
    }

    /// An owned word, which is raw if the original was.
    pub fn rebuild(&self) -> Word {
        let (mut stack, mut remembered) = (Vec::<Word>::new(), Vec::new());
        let mut rest = self.bytes();
        while let Some((&[step, ref operand @ ..], after)) = rest.split_first_chunk::<9>() {
            let operand = u64::from_le_bytes(*operand);
            rest = after;
            let mut content = || rest.split_off(..operand as usize).expect("it was written whole");
            // SAFETY: `of` has written each step after its parts, with the flags of the original.
            let word = unsafe {
                match step {
                    WORD => Word(operand),
                    CELL | LIST | MAP => assemble(step, operand, &mut stack),
                    TEXT => Text::new(str::from_utf8_unchecked(content())).into_word(),
                    BYTES => Bytes::from(content().to_vec()).into_word(),
                    INTEGER => Integer::from(BigInt::from_signed_bytes_le(content())).into_word(),
                    DECIMAL => Value::from(Decimal::from_bytes(content())).into_word(),
                    RECALL => Word::retain(remembered[operand as usize]),
                    _ => {
                        remembered.extend(stack.last());
                        continue;
                    }
                }
            };
            stack.push(word);
        }
        stack[0]
    }
}

fn write(bytes: &mut Vec<u8>, step: u8, operand: u64) {
    let mut encoded = [step; 9];
    encoded[1..].copy_from_slice(&operand.to_le_bytes());
    bytes.extend_from_slice(&encoded);
}

/// Writes an object without parts and says so, or plans the writing of one that has them.
fn visit<'a>(
    value: Ref<'a>,
    bytes: &mut Vec<u8>,
    work: &mut Vec<Work<'a>>,
    room: usize,
) -> Option<bool> {
    let header = value.header()?;
    let mut leaf = |step, content: &[u8]| {
        (content.len() <= room).then(|| {
            write(bytes, step, content.len() as u64);
            bytes.extend_from_slice(content);
            true
        })
    };
    let flagged = |length: usize, flags: u64| {
        (9 * length <= room).then_some((length as u64) << FLAGS | flags)
    };
    let start = work.len() + 1;
    match header.tag {
        layout::TEXT => return leaf(TEXT, value.text().as_bytes()),
        layout::BYTES => return leaf(BYTES, value.bytes()),
        layout::INTEGER | layout::WIDE => {
            return leaf(INTEGER, &value.integer().big().to_signed_bytes_le());
        }
        layout::DECIMAL => return leaf(DECIMAL, &value.decimal().to_bytes()),
        layout::RESOURCE => return None,
        layout::LIST => {
            let items = value.items();
            work.push(Work::Finish(
                value,
                LIST,
                flagged(items.len(), u64::from(items.is_raw()) * RAW_KEYS)?,
            ));
            work.extend(items.iter().map(Work::Visit));
        }
        layout::MAP => {
            let entries = value.entries();
            let flags = [
                (entries.has_raw_keys(), RAW_KEYS),
                (entries.has_raw_values(), RAW_VALUES),
                (entries.is_set(), IS_SET),
            ];
            let flags = flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum();
            work.push(Work::Finish(value, MAP, flagged(entries.len(), flags)?));
            let words = if entries.is_set() { 1 } else { 2 };
            work.extend(
                entries
                    .iter()
                    .flat_map(|entry| <[_; 2]>::from(entry).into_iter().take(words))
                    .map(Work::Visit),
            );
        }
        tag => {
            work.push(Work::Finish(value, CELL, layout::header(tag, header.size, header.counted)));
            work.extend((0..header.size).map(|slot| Work::Visit(value.field(slot.into()))));
        }
    }
    work[start..].reverse();
    Some(false)
}

/// Makes a cell, a list or a map of the words on top of the stack.
unsafe fn assemble(step: u8, operand: u64, stack: &mut Vec<Word>) -> Word {
    let has = |flag| operand & flag != 0;
    let length = (operand >> FLAGS) as usize;
    let mut parts = |count: usize| stack.split_off(stack.len() - count).into_iter();
    // SAFETY: the stack owns its words, and the flags say which are raw.
    unsafe {
        if step == CELL {
            let [.., low, high, size, counted] = operand.to_le_bytes();
            let cell = Word::new_cell(u16::from_le_bytes([low, high]), size, counted);
            let start = stack.len() - usize::from(size);
            (0..)
                .zip(stack.drain(start..))
                .for_each(|(slot, word)| cell.slots().add(slot).write(word));
            return cell;
        }
        if step == LIST {
            return List::from_words(parts(length), has(RAW_KEYS)).into_word();
        }
        let mut map = if has(IS_SET) {
            Map::new_set(has(RAW_KEYS))
        } else {
            Map::new(has(RAW_KEYS), has(RAW_VALUES))
        };
        map.reserve(length);
        let mut parts = parts(if has(IS_SET) { length } else { 2 * length });
        while let Some(key) = parts.next().map(|key| Value::new(key, has(RAW_KEYS))) {
            match (!has(IS_SET)).then(|| parts.next()).flatten() {
                Some(value) => map.set(key.view(), Value::new(value, has(RAW_VALUES))),
                None => _ = map.add(key.view()),
            }
        }
        map.into_word()
    }
}
