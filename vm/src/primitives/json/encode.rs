//! From a value to JSON.

use super::plan::{Node, Object, Part, Plan, any};
use super::scan::plain_length;
use super::{Naming, Style};
use crate::bytecode::TypeId;
use crate::machine::{Machine, Outcome};
use crate::operations::write_text;
use crate::primitives::{bytes, time};
use crate::value::{Draft, Ref};

pub(super) const UNSUPPORTED: &str = "functions, ranges and connections have no JSON";

pub(super) fn encode(
    machine: &mut Machine,
    id: TypeId,
    value: Ref<'_>,
    style: Style,
) -> Outcome<Draft> {
    let types = machine.types();
    let naming = if let Style::Compact(naming) = style { naming } else { Naming::Exact };
    let plan = &*machine.memo.plan(types, id, naming);
    let mut out = Draft::new();
    let root = &plan.nodes[Plan::ROOT];
    if style == Style::Indented {
        Encoder::<true> { machine, plan, out: &mut out, depth: 0 }.value(root, value)?;
    } else {
        Encoder::<false> { machine, plan, out: &mut out, depth: 0 }.value(root, value)?;
    }
    Ok(out)
}

#[inline]
pub(super) fn write_string(out: &mut Draft, mut text: &str) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(plain_length(text.as_bytes()));
        out.put(plain);
        let Some(special) = rest.bytes().next() else { break };
        write_escape(out, special);
        text = &rest[1..];
    }
    out.push('"');
}

#[inline(never)]
fn write_escape(out: &mut Draft, byte: u8) {
    match byte {
        b'"' => out.put("\\\""),
        b'\\' => out.put("\\\\"),
        b'\n' => out.put("\\n"),
        b'\r' => out.put("\\r"),
        b'\t' => out.put("\\t"),
        _ => out.put(&format!("\\u{byte:04x}")),
    }
}

struct Encoder<'a, const INDENTS: bool> {
    machine: &'a mut Machine,
    plan: &'a Plan,
    out: &'a mut Draft,
    depth: usize,
}

impl<'a, const INDENTS: bool> Encoder<'a, INDENTS> {
    fn value(&mut self, mut node: &'a Node, mut value: Ref<'_>) -> Outcome<()> {
        loop {
            match node {
                Node::Integer | Node::Duration => value.integer().write(self.out),
                Node::Text => write_string(self.out, &value.text()),
                Node::Boolean => self.out.put(if value.boolean() { "true" } else { "false" }),
                Node::Maybe(_) if value.is_nothing() => self.out.put("null"),
                Node::Maybe(inner) | Node::Refined { base: inner, .. } => {
                    node = self.plan.node(*inner);
                    continue;
                }
                Node::Any { object, array } => {
                    node = match value.variant() {
                        any::OBJECT => self.plan.node(*object),
                        any::ARRAY => self.plan.node(*array),
                        any::TEXT => &Node::Text,
                        any::NUMBER => &Node::Decimal,
                        any::BOOLEAN => &Node::Boolean,
                        _ => {
                            self.out.put("null");
                            return Ok(());
                        }
                    };
                    value = value.field(0);
                    continue;
                }
                Node::Record(object) => return self.object(object, false, value),
                Node::Sum { variants, .. } => {
                    return self.object(&variants[value.variant()], true, value);
                }
                Node::List(item) => return self.array(value.items().iter().map(|it| (*item, it))),
                Node::Set(item) => return self.array(value.entries().keys().map(|it| (*item, it))),
                Node::Pair(pair) => {
                    return self
                        .array(pair.members.iter().map(|it| (it.part, value.field(it.slot))));
                }
                Node::Map { key_type, key, value: item } => {
                    return self.map(key.is_none().then_some(*key_type), *item, value);
                }
                _ => return self.scalar(node, value),
            }
            return Ok(());
        }
    }

    /// The rarer values without parts, kept out of the frames that nest.
    #[inline(never)]
    fn scalar(&mut self, node: &Node, value: Ref<'_>) -> Outcome<()> {
        let is_string = matches!(node, Node::Bytes | Node::Date | Node::Instant);
        self.out.put(if is_string { "\"" } else { "" });
        match node {
            Node::Decimal => value.decimal().write(self.out),
            Node::Float => self.out.put_float(value.float()),
            Node::Bytes => self.out.put(&bytes::to_base64(value.bytes())),
            Node::Date => time::write_date(self.out, value),
            Node::Instant => time::write_instant(self.out, value.integer().saturated()),
            _ => return Err(self.machine.crash(UNSUPPORTED)),
        }
        self.out.put(if is_string { "\"" } else { "" });
        Ok(())
    }

    #[inline]
    fn open(&mut self, bracket: char) -> Outcome<()> {
        self.out.push(bracket);
        self.depth += 1;
        self.machine.check_stack()
    }

    /// Starts an item or a member.
    #[inline]
    fn next(&mut self, is_first: bool) -> Outcome<()> {
        if !is_first {
            self.out.push(',');
        }
        self.break_line();
        self.machine.checked(self.out.check_size())
    }

    #[inline]
    fn close(&mut self, bracket: char, is_empty: bool) {
        self.depth -= 1;
        if !is_empty {
            self.break_line();
        }
        self.out.push(bracket);
    }

    #[inline]
    fn break_line(&mut self) {
        if INDENTS {
            self.out.push('\n');
            (0..self.depth).for_each(|_| self.out.put("  "));
        }
    }

    #[inline(never)]
    fn array<'v>(&mut self, items: impl ExactSizeIterator<Item = (Part, Ref<'v>)>) -> Outcome<()> {
        let is_empty = items.len() == 0;
        self.open('[')?;
        for (index, (part, item)) in items.enumerate() {
            self.next(index == 0)?;
            self.value(self.plan.node(part), item)?;
        }
        self.close(']', is_empty);
        Ok(())
    }

    /// `shown_as` is the type of keys that are not texts.
    #[inline(never)]
    fn map(&mut self, shown_as: Option<TypeId>, part: Part, map: Ref<'_>) -> Outcome<()> {
        self.open('{')?;
        for (index, (key, value)) in map.entries().iter().enumerate() {
            self.next(index == 0)?;
            if let Some(id) = shown_as {
                let mut text = Draft::new();
                write_text(self.machine, &mut text, id, key)?;
                write_string(self.out, &text);
            } else {
                write_string(self.out, &key.text());
            }
            self.out.put(if INDENTS { ": " } else { ":" });
            self.value(self.plan.node(part), value)?;
        }
        self.close('}', map.entries().is_empty());
        Ok(())
    }

    #[inline(never)]
    fn object(&mut self, object: &Object, has_kind: bool, value: Ref<'_>) -> Outcome<()> {
        self.open('{')?;
        self.machine.checked(self.out.check_size())?;
        if has_kind {
            self.break_line();
            self.out.put(if INDENTS { "\"kind\": " } else { "\"kind\":" });
            self.out.put(&object.quoted);
        }
        for (index, member) in object.members.iter().enumerate() {
            let is_first = index == 0 && !has_kind;
            if INDENTS {
                self.next(is_first)?;
                self.out.extend([&member.prefix[1..], " "]);
            } else {
                self.out.put(&member.prefix[usize::from(is_first)..]);
            }
            self.value(self.plan.node(member.part), value.field(member.slot))?;
        }
        self.close('}', object.members.is_empty() && !has_kind);
        Ok(())
    }
}
