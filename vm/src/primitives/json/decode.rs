//! From JSON to a value, in one pass.
//!
//! A value that does not fit its type is a *misfit*. Reading goes on past it, because a syntax error
//! further on outranks it, as does the misfit of an earlier field, and a repeated key may replace it.

use foldhash::HashMap;

use super::JsonFault;
use super::encode::UNSUPPORTED;
use super::plan::{Node, Object, Part, Plan, any};
use super::scan::{Malformed, Scanner};
use crate::machine::{Abort, Machine};
use crate::operations::parse_float;
use crate::primitives::{bytes, time};
use crate::value::{Bytes, Decimal, Handle, Integer, List, Map, Value};

enum Trouble {
    Malformed(&'static str),
    Abort(Abort),
    /// A variant's `kind` is not its first key, or not its only one.
    NeedsKinds,
    /// The scanner is past the value. The path is gathered on the way out, innermost step first.
    Misfit {
        steps: Vec<String>,
        misfit: Misfit,
    },
}

enum Misfit {
    Mismatch { expected: String, found: &'static str },
    Constraint(String),
}

type Decoded<T = Value> = Result<T, Box<Trouble>>;

impl From<Malformed> for Box<Trouble> {
    #[cold]
    fn from(Malformed(detail): Malformed) -> Self {
        Box::new(Trouble::Malformed(detail))
    }
}

impl From<Abort> for Box<Trouble> {
    #[cold]
    fn from(abort: Abort) -> Self {
        Box::new(Trouble::Abort(abort))
    }
}

#[cold]
fn mismatch(expected: &str, found: &'static str) -> Box<Trouble> {
    let misfit = Misfit::Mismatch { expected: expected.to_owned(), found };
    Box::new(Trouble::Misfit { steps: Vec::new(), misfit })
}

/// A misfit with one more step in its path; any other trouble ends the reading.
#[cold]
fn within(mut trouble: Box<Trouble>, step: std::fmt::Arguments<'_>) -> Decoded<Box<Trouble>> {
    let Trouble::Misfit { steps, .. } = &mut *trouble else { return Err(trouble) };
    steps.push(step.to_string());
    Ok(trouble)
}

pub(super) fn decode(machine: &mut Machine, plan: &Plan, text: &str) -> Result<Value, JsonFault> {
    let scanner = Scanner::new(text, 0);
    let mut decoder = Decoder { machine, plan, text, scanner, fields: Vec::new(), kinds: None };
    let mut decoded = decoder.document();
    loop {
        return Err(match decoded.map_err(|trouble| *trouble) {
            Ok(value) => return Ok(value),
            Err(Trouble::NeedsKinds) => {
                decoded = decoder.find_kinds().and_then(|()| decoder.document());
                continue;
            }
            Err(Trouble::Abort(abort)) => JsonFault::Abort(abort),
            Err(Trouble::Malformed(detail)) => {
                JsonFault::Malformed { detail: detail.into(), line: decoder.scanner.line() }
            }
            Err(Trouble::Misfit { steps, misfit }) => {
                let path = steps.iter().rev().fold("$".to_owned(), |path, step| path + step);
                match misfit {
                    Misfit::Mismatch { expected, found } => {
                        JsonFault::Mismatch { path, expected, found }
                    }
                    Misfit::Constraint(detail) => JsonFault::Constraint { path, detail },
                }
            }
        });
    }
}

struct Decoder<'a> {
    machine: &'a mut Machine,
    plan: &'a Plan,
    text: &'a str,
    scanner: Scanner<'a>,
    /// The fields of the records that are being read, innermost last.
    fields: Vec<Value>,
    /// From the offset of each object to that of its `kind`, once a document has needed it.
    kinds: Option<HashMap<usize, usize>>,
}

impl<'a> Decoder<'a> {
    fn document(&mut self) -> Decoded {
        self.scanner = Scanner::new(self.text, 0);
        let decoded = self.value(&self.plan.nodes[Plan::ROOT]);
        if matches!(decoded.as_ref().map_err(|it| &**it), Ok(_) | Err(Trouble::Misfit { .. })) {
            self.scanner.finish()?;
        }
        decoded
    }

    fn find_kinds(&mut self) -> Decoded<()> {
        let kinds = self.kinds.insert(HashMap::default());
        self.scanner = Scanner::new(self.text, 0);
        self.scanner.skip(|object, key, value| {
            if key == "kind" {
                kinds.insert(object, value);
            }
        })?;
        Ok(())
    }

    fn skip(&mut self) -> Decoded<&'static str> {
        Ok(self.scanner.skip(|_, _, _| {})?)
    }

    #[inline]
    fn part(&mut self, part: Part) -> Decoded {
        self.value(self.plan.node(part))
    }

    fn value(&mut self, node: &'a Node) -> Decoded {
        match (node, self.scanner.peek()) {
            (Node::Text, b'"') => Ok(Value::from(&*self.scanner.string()?)),
            (Node::Integer, b'-' | b'0'..=b'9') => {
                let integer = Integer::parse(self.scanner.number()?);
                integer.map(Value::from).ok_or_else(|| mismatch("Integer", "a number"))
            }
            (Node::Boolean, next @ (b't' | b'f')) => {
                self.scanner.keyword()?;
                Ok((next == b't').into())
            }
            (Node::Maybe(item), b'n') => {
                self.scanner.keyword()?;
                Ok(Value::absent(item.is_raw))
            }
            (Node::Maybe(item), _) => self.part(*item),
            (Node::Record(object), b'{') => {
                self.open()?;
                self.members(object, None, true)
            }
            (Node::Sum { name, variants }, b'{') => self.variant(name, variants),
            (Node::List(item), b'[') => self.list(*item),
            (Node::Map { key: Some(key), value, .. }, b'{') => self.map(*key, *value),
            (Node::Any { object, array }, next) => self.any(*object, *array, next),
            (Node::Refined { base, .. }, _) => {
                let value = self.part(*base)?;
                self.check(node, &value).map(|()| value)
            }
            (_, next) => self.other(node, next),
        }
    }

    /// The rarer kinds of value, and those of the wrong kind.
    #[inline(never)]
    fn other(&mut self, node: &'a Node, next: u8) -> Decoded {
        let (value, found) = match (node, next) {
            (Node::Decimal | Node::Float | Node::Duration, b'-' | b'0'..=b'9') => {
                let number = self.scanner.number()?;
                let value = match node {
                    Node::Decimal => Decimal::parse(number, true).map(Value::from),
                    Node::Float => parse_float(number).map(Value::from),
                    _ => number.parse::<i64>().ok().map(Value::from),
                };
                (value, "a number")
            }
            (Node::Bytes | Node::Date | Node::Instant, b'"') => {
                let string = self.scanner.string()?;
                let value = match node {
                    Node::Bytes => bytes::from_base64(&string).map(|it| Bytes::from(it).into()),
                    Node::Date => time::parse_date(&string),
                    _ => time::parse_instant(&string).map(Value::from),
                };
                (value, "a string")
            }
            (Node::Set(item), b'[') => {
                let mut set = Map::new_set(item.is_raw);
                self.list(*item)?.view().items().iter().for_each(|item| _ = set.add(item));
                return Ok(set.into());
            }
            (Node::Pair(pair), b'[') => return self.pair(pair),
            (Node::Unsupported, _) => return Err(self.machine.crash(UNSUPPORTED).into()),
            _ => (None, self.skip()?),
        };
        value.ok_or_else(|| mismatch(node.expectation(), found))
    }

    fn any(&mut self, object: Part, array: Part, next: u8) -> Decoded {
        let (variant, node) = match next {
            b'{' => (any::OBJECT, self.plan.node(object)),
            b'[' => (any::ARRAY, self.plan.node(array)),
            b'"' => (any::TEXT, &Node::Text),
            b't' | b'f' => (any::BOOLEAN, &Node::Boolean),
            b'n' => {
                self.scanner.keyword()?;
                return Ok(Value::bare(any::NULL));
            }
            _ => (any::NUMBER, &Node::Decimal),
        };
        Ok(Value::variant(variant, [self.value(node)?]))
    }

    /// Checks a value against the node's refinements.
    #[inline(never)]
    fn check(&mut self, node: &Node, value: &Value) -> Decoded<()> {
        let Some(detail) = node.violation(self.machine, value)? else { return Ok(()) };
        Err(Box::new(Trouble::Misfit { steps: Vec::new(), misfit: Misfit::Constraint(detail) }))
    }

    #[inline]
    fn open(&mut self) -> Decoded<()> {
        self.machine.check_stack()?;
        Ok(self.scanner.open()?)
    }

    /// Moves past the rest of an array, and says how many items that was.
    #[cold]
    fn skip_items(&mut self) -> Decoded<usize> {
        let mut skipped = 0;
        while self.scanner.has_next(b']', false)? {
            self.skip()?;
            skipped += 1;
        }
        Ok(skipped)
    }

    #[inline(never)]
    fn list(&mut self, item: Part) -> Decoded {
        self.open()?;
        let mut list = List::with_capacity(0, item.is_raw);
        while self.scanner.has_next(b']', list.is_empty())? {
            match self.part(item) {
                Ok(item) => list.push(item),
                Err(trouble) => {
                    let misfit = within(trouble, format_args!("[{}]", list.len()))?;
                    self.skip_items()?;
                    return Err(misfit);
                }
            }
        }
        Ok(list.into())
    }

    fn pair(&mut self, pair: &Object) -> Decoded {
        self.open()?;
        let mut sides = Vec::new();
        for (index, member) in pair.members.iter().enumerate() {
            if !self.scanner.has_next(b']', index == 0)? {
                return Err(mismatch("Pair", "an array"));
            }
            sides.push(match self.part(member.part) {
                Err(trouble) => Err(within(trouble, format_args!("[{index}]"))?),
                side => side,
            });
        }
        if self.skip_items()? > 0 {
            return Err(mismatch("Pair", "an array"));
        }
        Ok(Value::taking(0, &mut sides.into_iter().collect::<Decoded<Vec<_>>>()?))
    }

    #[inline(never)]
    fn map(&mut self, key_part: Part, part: Part) -> Decoded {
        self.open()?;
        let mut map = Map::new(false, part.is_raw);
        let mut misfits: Option<HashMap<String, Box<Trouble>>> = None;
        while self.scanner.has_next(b'}', map.is_empty())? {
            let name = self.scanner.key()?;
            let key = Value::from(&*name);
            let value = self
                .part(part)
                .and_then(|it| self.check(self.plan.node(key_part), &key).map(|()| it));
            match value {
                Ok(value) => {
                    misfits.as_mut().map(|misfits| misfits.remove(&*name));
                    map.set(key.view(), value);
                }
                Err(trouble) => {
                    let misfit = within(trouble, format_args!(".{name}"))?;
                    misfits.get_or_insert_default().insert(name.into_owned(), misfit);
                    map.set(key.view(), Value::NOTHING);
                }
            }
        }
        let first = misfits.and_then(|mut it| map.keys().find_map(|key| it.remove(&**key.text())));
        first.map_or_else(|| Ok(map.view().owned()), Err)
    }

    #[inline(never)]
    fn variant(&mut self, name: &str, variants: &'a [Object]) -> Decoded {
        let named = |kind: &str| variants.iter().position(|variant| variant.name == kind);
        let Some(kinds) = &self.kinds else {
            self.open()?;
            let is_kind = self.scanner.eat(b"\"kind\":")
                || (self.scanner.peek() == b'"' && self.scanner.key()? == "kind");
            let has_name = is_kind && self.scanner.peek() == b'"';
            let index = if has_name { named(&self.scanner.string()?) } else { None };
            let index = index.ok_or_else(|| Box::new(Trouble::NeedsKinds))?;
            return self.members(&variants[index], Some(index), false);
        };
        let mut kind = kinds.get(&self.scanner.offset).map(|&at| Scanner::new(self.text, at));
        let kind = kind.take_if(|it| it.peek() == b'"').map(|mut it| it.string()).transpose()?;
        if let Some(index) = kind.as_deref().and_then(named) {
            self.open()?;
            return self.members(&variants[index], Some(index), true);
        }
        self.skip()?;
        let misfit = match kind {
            Some(_) => mismatch(name, "a string"),
            None => mismatch("the variant name", "null"),
        };
        Err(within(misfit, format_args!(".kind"))?)
    }

    /// Reads the rest of an object into a record, or into the variant of that index.
    #[inline(never)]
    fn members(&mut self, object: &'a Object, variant: Option<usize>, is_first: bool) -> Decoded {
        let base = self.fields.len();
        let decoded = self.read_members(object, variant.is_some(), is_first);
        let value = decoded.map(|()| Value::taking(variant.unwrap_or(0), &mut self.fields[base..]));
        self.fields.truncate(base);
        value
    }

    /// Pushes a value for each member.
    #[inline]
    fn read_members(
        &mut self,
        object: &'a Object,
        has_kind: bool,
        mut is_first: bool,
    ) -> Decoded<()> {
        let base = self.fields.len();
        // What we wrote ourselves has every key, in order and without white space.
        for member in &object.members {
            if !self.scanner.eat(&member.prefix.as_bytes()[usize::from(is_first)..]) {
                return self.read_any_members(object, base, has_kind, is_first, None);
            }
            is_first = false;
            match self.part(member.part) {
                Ok(value) => self.fields.push(value),
                Err(trouble) => {
                    let misfit = within(trouble, format_args!(".{}", member.key))?;
                    return self.read_any_members(object, base, has_kind, false, Some(misfit));
                }
            }
        }
        if self.scanner.peek() == b'}' {
            return Ok(self.scanner.has_next(b'}', is_first).map(drop)?);
        }
        self.read_any_members(object, base, has_kind, is_first, None)
    }

    /// Goes on from `read_members` with keys in any order. `misfit` is that of the next member.
    #[inline(never)]
    fn read_any_members(
        &mut self,
        object: &'a Object,
        base: usize,
        has_kind: bool,
        mut is_first: bool,
        misfit: Option<Box<Trouble>>,
    ) -> Decoded<()> {
        let members = &object.members;
        let mut next = self.fields.len() - base;
        let mut is_read = [false; u8::MAX as usize];
        is_read[..next].fill(true);
        self.fields.extend(members[next..].iter().map(|member| Value::absent(member.part.is_raw)));
        let mut misfits: Vec<_> = misfit.map(|misfit| (next, misfit)).into_iter().collect();
        while self.scanner.has_next(b'}', std::mem::take(&mut is_first))? {
            let key = self.scanner.key()?;
            let mut candidates = (next..members.len()).chain(0..next);
            let Some(index) = candidates.find(|&index| members[index].key == key) else {
                if has_kind && key == "kind" && self.kinds.is_none() {
                    return Err(Box::new(Trouble::NeedsKinds));
                }
                self.skip()?;
                continue;
            };
            (is_read[index], next) = (true, index + 1);
            misfits.retain(|(other, _)| *other != index);
            match self.part(members[index].part) {
                Ok(value) => self.fields[base + index] = value,
                Err(trouble) => misfits.push((index, within(trouble, format_args!(".{key}"))?)),
            }
        }
        for (index, member) in members.iter().enumerate() {
            if let Some(position) = misfits.iter().position(|(other, _)| *other == index) {
                return Err(misfits.swap_remove(position).1);
            }
            if !is_read[index] && !member.is_optional {
                return Err(within(mismatch("a value", "null"), format_args!(".{}", member.key))?);
            }
        }
        Ok(())
    }
}
