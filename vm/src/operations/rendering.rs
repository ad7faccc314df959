//! The text of a value, by the type table.

use super::Known;
use crate::bytecode::{Layout, Shape, TypeId, Types};
use crate::machine::{Machine, Outcome, open_failure};
use crate::primitives::time;
use crate::value::{Crash, Draft, Handle, Items, Ref, Text, Value, Word};

/// A first part at least this long is extended, rather than copied into a draft.
const WORTH_EXTENDING: usize = 32;

/// Whether `join_scalars` can write values of the type.
pub fn is_scalar(types: &Types, mut id: TypeId) -> bool {
    loop {
        match types[id].shape {
            _ if types[id].to_text.is_some() => return false,
            Shape::Subtype(base) => id = base,
            ref shape => return matches!(shape, Shape::Text | Shape::Integer | Shape::Decimal),
        }
    }
}

/// `join`, without looking at types.
///
/// # Safety
/// Each part is alive, and of a type that `is_scalar`.
#[inline(always)]
pub unsafe fn join_scalars(parts: &[Word], owns_first: bool) -> Result<Word, Crash> {
    // SAFETY: the caller vouches for the parts, and gives up its count of an owned first one.
    let (owned, parts) =
        unsafe { (owns_first.then(|| Value::new(parts[0], false)), Items::new(parts, false)) };
    let Some(first) = parts.get(0).filter(|&first| is_worth_extending(first)) else {
        return Text::concatenated(parts).map(Text::into_word);
    };
    let mut text: Text = owned.unwrap_or_else(|| first.owned()).cast();
    let taken = 1 + parts.words()[1..].iter().take_while(|&&part| text.try_push(part)).count();
    if taken == parts.len() {
        return Ok(text.into_word());
    }
    let mut draft = Draft::new();
    draft.put_scalars(parts.part(taken..parts.len()))?;
    extend(text.into(), &draft)
}

/// The texts of the parts, one after another. The first is consumed if `owns_first` says so, and
/// then grows in place.
///
/// # Safety
/// Each part is alive, and of the type at the same position.
pub unsafe fn join(
    machine: &mut Machine,
    ids: &[TypeId],
    parts: &[Word],
    owns_first: bool,
) -> Outcome<Word> {
    let types = machine.types();
    // SAFETY: the caller vouches for the parts, and gives up its count of an owned first one.
    let part = |index: usize| unsafe { Ref::new(parts[index], types[ids[index]].is_raw) };
    let owned = owns_first.then(|| unsafe { Value::new(parts[0], part(0).is_raw()) });
    let extends = !ids.is_empty() && is_worth_extending(part(0)) && is_scalar(types, ids[0]);
    let mut draft = Draft::new();
    for (index, &id) in ids.iter().enumerate().skip(usize::from(extends)) {
        write_text(machine, &mut draft, id, part(index))?;
    }
    if !extends {
        return Ok(Text::from(draft).into_word());
    }
    machine.checked(extend(owned.unwrap_or_else(|| part(0).owned()), &draft))
}

#[inline]
fn is_worth_extending(first: Ref<'_>) -> bool {
    first.word().is_pointer() && Text::accepts(first) && first.text().len() >= WORTH_EXTENDING
}

fn extend(first: Value, rest: &str) -> Result<Word, Crash> {
    let mut text: Text = first.cast();
    text.push_str(rest)?;
    Ok(text.into_word())
}

/// Appends a value as a hole shows it.
#[inline]
pub fn write_text(
    machine: &mut Machine,
    out: &mut Draft,
    id: TypeId,
    value: Ref<'_>,
) -> Outcome<()> {
    let entry = &machine.types()[id];
    match (&entry.shape, entry.to_text) {
        (Shape::Text, None) => out.put_text(value),
        (Shape::Integer, None) => value.integer().write(out),
        _ => Writer { machine, out }.value(id, value, false)?,
    }
    machine.checked(out.check_size())
}

/// A value as a hole shows it.
pub fn to_text(machine: &mut Machine, id: TypeId, value: Ref<'_>) -> Outcome<String> {
    let mut draft = Draft::new();
    write_text(machine, &mut draft, id, value)?;
    Ok(draft.into_string())
}

/// A value as a field shows it, a Text in quotes.
pub fn show(machine: &mut Machine, id: TypeId, value: Ref<'_>) -> Outcome<String> {
    let mut draft = Draft::new();
    Writer { machine, out: &mut draft }.nested(id, value)?;
    Ok(draft.into_string())
}

struct Writer<'a> {
    machine: &'a mut Machine,
    out: &'a mut Draft,
}

impl Writer<'_> {
    fn nested(&mut self, id: TypeId, value: Ref<'_>) -> Outcome<()> {
        self.machine.check_stack()?;
        self.machine.checked(self.out.check_size())?;
        self.value(id, value, true)
    }

    fn value(&mut self, mut id: TypeId, value: Ref<'_>, is_nested: bool) -> Outcome<()> {
        let types = self.machine.types();
        loop {
            let entry = &types[id];
            if let Some(function) = entry.to_text {
                return self.declared(function, value);
            }
            match &entry.shape {
                Shape::Maybe(_) if value.is_nothing() => self.out.put("nothing"),
                Shape::Maybe(inner) | Shape::Subtype(inner) => {
                    id = *inner;
                    continue;
                }
                Shape::Text if !is_nested => self.out.put_text(value),
                Shape::List(item) => self.list(*item, value.items().iter(), "]")?,
                Shape::Set(item) => self.list(*item, value.entries().keys(), "].to_set()")?,
                Shape::Map(key, item) => self.map(*key, *item, value)?,
                Shape::Sum(variants) => self.fields(&variants[value.variant()], value)?,
                Shape::Record(layout) => match self.machine.memo.known(types, id) {
                    None | Some(Known::Pair) => self.fields(layout, value)?,
                    known => self.known(known, value),
                },
                Shape::Opaque => {
                    let known = self.machine.memo.known(types, id);
                    self.known(known, value);
                }
                Shape::Failure => {
                    let (id, error) = open_failure(value);
                    self.value(id, error, is_nested)?;
                }
                shape => self.plain(shape, value),
            }
            return Ok(());
        }
    }

    #[inline(never)]
    fn declared(&mut self, function: u32, value: Ref<'_>) -> Outcome<()> {
        self.out.put_text(self.machine.call_back(function, [value])?.view());
        Ok(())
    }

    #[inline(never)]
    fn plain(&mut self, shape: &Shape, value: Ref<'_>) {
        match shape {
            Shape::Integer => value.integer().write(self.out),
            Shape::Decimal => value.decimal().write(self.out),
            Shape::Float => self.out.put_float(value.float()),
            Shape::Boolean => self.out.put(if value.boolean() { "true" } else { "false" }),
            Shape::Text => self.quoted(&value.text()),
            Shape::Bytes => self.out.put(&format!("{} bytes", value.bytes().len())),
            Shape::Function(_) => {
                let name = &self.machine.program.functions[value.variant() as u32].name;
                self.out.put(&format!("<function {name}>"));
            }
            _ => unreachable!("`value` writes the other shapes"),
        }
    }

    #[inline(never)]
    fn known(&mut self, known: Option<Known>, value: Ref<'_>) {
        let out = &mut *self.out;
        match known {
            Some(Known::Duration) => time::write_duration(out, value.integer().saturated()),
            Some(Known::Instant) => time::write_instant(out, value.integer().saturated()),
            Some(Known::Date) => time::write_date(out, value),
            Some(Known::Range) => {
                value.field(0).integer().write(out);
                out.put(" to ");
                value.field(1).integer().write(out);
                if value.field(2).word() != Word::small(1) {
                    out.put(" by ");
                    value.field(2).integer().write(out);
                }
            }
            Some(Known::CsvRow) => {
                out.put("Row(line: ");
                value.field(0).integer().write(out);
                out.put(")");
            }
            _ => out.put(&value.resource().map_or("<opaque>".into(), |it| it.describe())),
        }
    }

    fn quoted(&mut self, text: &str) {
        self.out.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' | '{' => self.out.extend(['\\', character]),
                '\n' => self.out.put("\\n"),
                '\t' => self.out.put("\\t"),
                _ => self.out.push(character),
            }
        }
        self.out.push('"');
    }

    #[inline(never)]
    fn list<'v>(
        &mut self,
        id: TypeId,
        items: impl Iterator<Item = Ref<'v>>,
        closing: &str,
    ) -> Outcome<()> {
        self.out.put("[");
        for (index, item) in items.enumerate() {
            self.out.put(if index == 0 { "" } else { ", " });
            self.nested(id, item)?;
        }
        self.out.put(closing);
        Ok(())
    }

    #[inline(never)]
    fn map(&mut self, key_id: TypeId, value_id: TypeId, map: Ref<'_>) -> Outcome<()> {
        self.out.put("{");
        for (index, (key, value)) in map.entries().iter().enumerate() {
            self.out.put(if index == 0 { "" } else { ", " });
            self.nested(key_id, key)?;
            self.out.put(": ");
            self.nested(value_id, value)?;
        }
        self.out.put("}");
        Ok(())
    }

    #[inline(never)]
    fn fields(&mut self, layout: &Layout, value: Ref<'_>) -> Outcome<()> {
        self.out.put(&layout.name);
        for (index, field) in layout.fields.iter().enumerate() {
            self.out.put(if index == 0 { "(" } else { ", " });
            self.out.put(&field.name);
            self.out.put(": ");
            self.nested(field.holds, value.field(field.slot.into()))?;
        }
        if !layout.fields.is_empty() {
            self.out.put(")");
        }
        Ok(())
    }
}
