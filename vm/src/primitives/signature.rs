//! The notation of signatures, and the check that a program's types fit one.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `(Text, Integer) Text ! E, F` | parameters, then any result, then any error types |
//! | `Integer`, `Decimal`, `Float`, `Boolean`, `Text`, `Bytes` | those types, or their subtypes |
//! | `Duration`, `Instant` | an Integer of milliseconds that fits 64 bits |
//! | `std.sqlite.Connection` | any other opaque type, by its full name |
//! | `List<T>`, `Set<T>`, `Map<K, V>`, `Pair<L, R>` | those types |
//! | `T?` | `maybe T` |
//! | `fn(A, B) R`, `fn(A) R !` | a function, and one that may fail |
//! | one capital letter | any type, the same one throughout the signature |
//! | any other name | a layout that some group declares |
//!
//! A layout is `(Text, Integer)` for a record, or `File(Integer) | Directory` for a sum. Only shapes
//! are compared: names and refinements are the bytecode's word, and no primitive relies on them.

use crate::bytecode::{Layout, Shape, TypeId, Types};

/// Whether a function of these types may be bound to a primitive of this signature.
pub(super) fn fits(
    types: &Types,
    signature: &'static str,
    parameters: &[TypeId],
    result: Option<TypeId>,
    failures: &[TypeId],
) -> bool {
    let mut matcher = Matcher::new(types, signature);
    matcher.call(parameters, result)
        && matcher.eat("!") != failures.is_empty()
        && matcher.each(failures.iter().copied())
        && matcher.rest.is_empty()
}

/// Whether a type is the one written, such as `Date` or `List<Text>`.
pub fn is_type(types: &Types, id: TypeId, notation: &'static str) -> bool {
    let mut matcher = Matcher::new(types, notation);
    matcher.one(id) && matcher.rest.is_empty()
}

/// Reads notation and types side by side, and stops at the first difference.
struct Matcher<'a> {
    types: &'a Types,
    rest: &'static str,
    variables: Vec<(&'static str, TypeId)>,
    /// A layout met again within itself is assumed to fit, which settles recursive types.
    assumed: Vec<(&'static str, TypeId)>,
}

/// More than any layout of the library needs; it bounds the work that forged types can cause.
const MAX_LAYOUTS: usize = 64;

impl<'a> Matcher<'a> {
    fn new(types: &'a Types, notation: &'static str) -> Self {
        Matcher { types, rest: notation, variables: Vec::new(), assumed: Vec::new() }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn name(&mut self) -> &'static str {
        let length = self.rest.find(|it: char| !it.is_alphanumeric() && it != '.');
        let (name, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        name
    }

    fn each(&mut self, ids: impl IntoIterator<Item = TypeId>) -> bool {
        ids.into_iter().enumerate().all(|(index, id)| (index == 0 || self.eat(",")) && self.one(id))
    }

    fn between(&mut self, open: &str, ids: impl IntoIterator<Item = TypeId>, close: &str) -> bool {
        self.eat(open) && self.each(ids) && self.eat(close)
    }

    fn call(&mut self, parameters: &[TypeId], result: Option<TypeId>) -> bool {
        self.between("(", parameters.iter().copied(), ")")
            && match result {
                Some(result) => self.one(result),
                None => !self.rest.starts_with(char::is_alphabetic),
            }
    }

    fn one(&mut self, id: TypeId) -> bool {
        let is_maybe = matches!(self.types.shape(id), Shape::Maybe(_));
        let name = self.name();
        if name.len() != 1 {
            return self.named(name, self.types.core(id)) && self.eat("?") == is_maybe;
        }
        let may_be_absent = self.eat("?");
        let Some(&(_, bound)) = self.variables.iter().find(|(known, _)| *known == name) else {
            self.variables.push((name, id));
            return is_maybe || !may_be_absent;
        };
        let is_same =
            |left, right| self.types.widens(left, right) && self.types.widens(right, left);
        if may_be_absent {
            return is_maybe && is_same(self.types.core(bound), self.types.core(id));
        }
        is_same(bound, id)
    }

    fn named(&mut self, name: &'static str, id: TypeId) -> bool {
        let entry = &self.types[id];
        match (name, &entry.shape) {
            ("Integer", Shape::Integer)
            | ("Decimal", Shape::Decimal)
            | ("Float", Shape::Float)
            | ("Boolean", Shape::Boolean)
            | ("Text", Shape::Text)
            | ("Bytes", Shape::Bytes) => true,
            ("Duration", Shape::Opaque) => entry.name == "std.prelude.Duration",
            ("Instant", Shape::Opaque) => entry.name == "std.time.Instant",
            (_, Shape::Opaque) => name.contains('.') && entry.name == name,
            ("List", Shape::List(item)) | ("Set", Shape::Set(item)) => {
                self.between("<", [*item], ">")
            }
            ("Map", Shape::Map(key, value)) => self.between("<", [*key, *value], ">"),
            ("Pair", Shape::Record(pair)) => self.between("<", holdings(pair), ">"),
            ("fn", Shape::Function(function)) => {
                self.call(&function.parameters, function.result)
                    && (self.eat("!") || !function.can_fail)
            }
            (_, Shape::Record(_) | Shape::Sum(_)) => self.layout(name, id),
            _ => false,
        }
    }

    fn layout(&mut self, name: &'static str, id: TypeId) -> bool {
        if self.assumed.contains(&(name, id)) {
            return true;
        }
        let Some(notation) = super::layout(name).filter(|_| self.assumed.len() < MAX_LAYOUTS)
        else {
            return false;
        };
        self.assumed.push((name, id));
        let outer = std::mem::replace(&mut self.rest, notation);
        let fits = self.types[id].shape.layouts().iter().enumerate().all(|(index, variant)| {
            let follows = index == 0 || self.eat("|");
            self.name();
            follows && (variant.fields.is_empty() || self.between("(", holdings(variant), ")"))
        });
        fits && std::mem::replace(&mut self.rest, outer).is_empty()
    }
}

fn holdings(layout: &Layout) -> impl Iterator<Item = TypeId> {
    layout.fields.iter().map(|field| field.holds)
}
