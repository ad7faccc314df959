//! A value as plain bytes, from which an equal one can be made on another thread or in a later
//! process of the same build. What the value shares, its copy shares too.
//!
//! The bytes are a program for a stack: each step pushes a value, made of the ones pushed before.

use std::borrow::Cow;
use std::time::Duration;

use foldhash::HashMap;
use num_bigint::BigInt;

use super::layout;
use super::{Bytes, Decimal, Handle, Integer, List, Map, Ref, Text, Value, Word};

const WORD: u8 = 0;
/// The words follow it, with `HOLE` for each object, which is on the stack. So for a list and a map.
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

/// What a copy costs. Reaching an object of a scattered heap is most of it.
const OBJECT_NANOSECONDS: usize = 40;
const BYTES_A_NANOSECOND: usize = 2;

/// A pointer to nowhere.
const HOLE: Word = Word(1);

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
    /// `None` when the value holds a resource, or would take longer than about `limit` to copy.
    pub fn of(value: Ref<'_>, limit: Duration) -> Option<Flat> {
        let mut limit = usize::try_from(limit.as_nanos())
            .unwrap_or(usize::MAX)
            .saturating_mul(BYTES_A_NANOSECOND);
        let mut bytes = Vec::new();
        let mut remembered = HashMap::default();
        let mut work = vec![Work::Visit(value)];
        while let Some(next) = work.pop() {
            let value = match next {
                Work::Finish(value, step, operand) => {
                    write(&mut bytes, step, operand);
                    each_part(value, |part| {
                        let word = if is_object(part) { HOLE } else { part.word() };
                        bytes.extend_from_slice(&word.0.to_le_bytes());
                    });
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
                    limit = limit.checked_sub(OBJECT_NANOSECONDS * BYTES_A_NANOSECOND)?;
                    let room = limit.checked_sub(bytes.len())?;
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
                    CELL | LIST | MAP => assemble(step, operand, &mut rest, &mut stack),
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

fn is_object(value: Ref<'_>) -> bool {
    !value.is_raw() && value.word().is_pointer()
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
        (8 * length <= room).then_some((length as u64) << FLAGS | flags)
    };
    let (step, operand) = match header.tag {
        layout::TEXT => return leaf(TEXT, value.text().as_bytes()),
        layout::BYTES => return leaf(BYTES, value.bytes()),
        layout::INTEGER | layout::WIDE => {
            return leaf(INTEGER, &value.integer().big().to_signed_bytes_le());
        }
        layout::DECIMAL => return leaf(DECIMAL, &value.decimal().to_bytes()),
        layout::RESOURCE => return None,
        layout::LIST => {
            (LIST, flagged(value.items().len(), u64::from(value.items().is_raw()) * RAW_KEYS)?)
        }
        layout::MAP => {
            let entries = value.entries();
            let flags = u64::from(entries.has_raw_keys()) * RAW_KEYS
                + u64::from(entries.has_raw_values()) * RAW_VALUES
                + u64::from(entries.is_set()) * IS_SET;
            (MAP, flagged(entries.len(), flags)?)
        }
        tag => (CELL, layout::header(tag, header.size, header.counted)),
    };
    work.push(Work::Finish(value, step, operand));
    // The last part is written first, so the first ends on top of the stack.
    each_part(value, |part| work.extend(is_object(part).then_some(Work::Visit(part))));
    Some(false)
}

/// The fields of a cell, the items of a list or a set, or a map's keys and values in turn.
#[inline]
fn each_part<'a>(value: Ref<'a>, mut each: impl FnMut(Ref<'a>)) {
    match value.header().expect("it is an object") {
        header if header.tag == layout::LIST => value.items().iter().for_each(each),
        header if header.tag != layout::MAP => {
            (0..header.size).for_each(|slot| each(value.field(slot.into())))
        }
        _ if value.entries().is_set() => value.entries().keys().for_each(each),
        _ => value.entries().iter().flat_map(<[_; 2]>::from).for_each(each),
    }
}

/// Makes a cell, a list or a map of the words that follow, and the objects on top of the stack.
unsafe fn assemble(step: u8, operand: u64, rest: &mut &[u8], stack: &mut Vec<Word>) -> Word {
    let has = |flag| operand & flag != 0;
    let length = (operand >> FLAGS) as usize;
    let mut part = |is_raw: bool| {
        let bytes = rest.split_off(..8).expect("it was written whole");
        match Word(u64::from_le_bytes(bytes.as_chunks().0[0])) {
            HOLE if !is_raw => stack.pop().expect("its object was written before"),
            word => word,
        }
    };
    // SAFETY: the stack owns its words, and the flags say which are raw.
    unsafe {
        if step == CELL {
            let [.., low, high, size, counted] = operand.to_le_bytes();
            let cell = Word::new_cell(u16::from_le_bytes([low, high]), size, counted);
            (0..size).for_each(|slot| cell.slots().add(slot.into()).write(part(slot >= counted)));
            return cell;
        }
        if step == LIST {
            return List::from_words((0..length).map(|_| part(has(RAW_KEYS))), has(RAW_KEYS))
                .into_word();
        }
        let mut map = if has(IS_SET) {
            Map::new_set(has(RAW_KEYS))
        } else {
            Map::new(has(RAW_KEYS), has(RAW_VALUES))
        };
        map.reserve(length);
        let mut value = |flag| Value::new(part(has(flag)), has(flag));
        for _ in 0..length {
            let key = value(RAW_KEYS);
            if has(IS_SET) {
                map.add(key.view());
            } else {
                map.set(key.view(), value(RAW_VALUES));
            }
        }
        map.into_word()
    }
}
