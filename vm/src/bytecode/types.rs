//! The table of a program's instantiated types, and the relation between them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{FunctionId, Table};

pub type TypeId = u32;

/// `types[id]` is an entry. The loader has checked every index in it, and that no chain of maybes
/// and subtypes is a cycle.
pub type Types = Table<Type>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Type {
    /// Qualified and without arguments, as `std.prelude.Pair`; empty for a maybe or a function.
    pub name: String,
    pub shape: Shape,
    /// The type under all subtypes; the entry's own id when it is no subtype.
    pub base: TypeId,
    /// Whether a value is a Float's raw bits (or `nothing`), and so is never counted.
    pub is_raw: bool,
    /// The declared `to_text`: (value) returns Text.
    pub to_text: Option<FunctionId>,
    /// The declared `compare`: (value, value) returns a sum of three variants without fields.
    pub compare: Option<FunctionId>,
    /// This type's own refinements: (value) returns maybe Text, the first condition that fails.
    pub refinement: Option<FunctionId>,
    /// The fields of a record that order it; empty when all do.
    pub order: Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Shape {
    Integer,
    Decimal,
    Float,
    Boolean,
    Text,
    Bytes,
    List(TypeId),
    Set(TypeId),
    Map(TypeId, TypeId),
    /// Any other library type without fields, known by its name; only primitives make one.
    Opaque,
    Maybe(TypeId),
    Function(Signature),
    Record(Layout),
    Sum(Vec<Layout>),
    Subtype(TypeId),
    Failure,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub parameters: Vec<TypeId>,
    pub result: Option<TypeId>,
    pub can_fail: bool,
}

/// A record or a variant. Without fields it is the Integer of its index, else a cell.
#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The variant's name, or the record's without its module.
    pub name: String,
    /// In declaration order.
    pub fields: Vec<Field>,
    /// How many fields are counted. They take the first slots, and raw Floats the rest.
    pub counted: u8,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// The `as` name.
    pub key: Option<String>,
    pub holds: TypeId,
    /// Its word in the cell, from 0.
    pub slot: u8,
}

impl Type {
    /// The name without its module.
    pub fn bare_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

impl Signature {
    fn widens_if(&self, to: &Signature, pending: &mut Vec<(TypeId, TypeId)>) -> bool {
        let parameters = to.parameters.iter().copied().zip(self.parameters.iter().copied());
        pending.extend(parameters.chain(self.result.zip(to.result)));
        self.parameters.len() == to.parameters.len()
            && self.result.is_some() == to.result.is_some()
            && (to.can_fail || !self.can_fail)
    }
}

impl Shape {
    /// Whether the two are the same kind of shape, whatever their parts.
    pub fn is_like(&self, other: &Shape) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// The variants of a sum, or a record as its one variant; else none.
    pub fn layouts(&self) -> &[Layout] {
        match self {
            Shape::Record(layout) => std::slice::from_ref(layout),
            Shape::Sum(layouts) => layouts,
            _ => &[],
        }
    }

    /// The types that a value of this shape holds directly.
    pub fn parts(&self) -> Vec<TypeId> {
        match self {
            Shape::List(item) | Shape::Set(item) | Shape::Maybe(item) | Shape::Subtype(item) => {
                vec![*item]
            }
            Shape::Map(key, value) => vec![*key, *value],
            _ => self.layouts().iter().flat_map(|it| &it.fields).map(|it| it.holds).collect(),
        }
    }
}

impl Types {
    /// The shape under all subtypes.
    #[inline]
    pub fn shape(&self, id: TypeId) -> &Shape {
        let entry = &self[id];
        match entry.shape {
            Shape::Subtype(_) => &self[entry.base].shape,
            _ => &entry.shape,
        }
    }

    /// Whether it is a collection, or has one within a few fields.
    pub fn holds_collection(&self, ty: TypeId) -> bool {
        let mut near = vec![ty];
        for next in 0..32 {
            let Some(shape) = near.get(next).map(|&it| self.shape(self.core(it))) else { break };
            if matches!(shape, Shape::List(_) | Shape::Set(_) | Shape::Map(..)) {
                return true;
            }
            near.extend(
                shape.layouts().iter().flat_map(|it| &it.fields).map(|it| it.holds).take(32),
            );
        }
        false
    }

    /// The type under all subtypes and `maybe`.
    pub fn core(&self, mut id: TypeId) -> TypeId {
        while let Shape::Maybe(inner) | Shape::Subtype(inner) = self[id].shape {
            id = inner;
        }
        id
    }

    /// Whether a value of type `from` may stand where `to` is declared. A subtype counts as its
    /// base, since no primitive trusts a refinement. Widening never changes a word or a layout.
    pub fn widens(&self, from: TypeId, to: TypeId) -> bool {
        if from == to {
            return true;
        }
        // A pair met again is assumed to hold, which settles recursive types.
        let mut assumed = HashSet::new();
        let mut pending = vec![(from, to)];
        while let Some((from, to)) = pending.pop() {
            let is_new = from != to && assumed.insert((from, to));
            if is_new && !self.widens_if(from, to, &mut pending) {
                return false;
            }
        }
        true
    }

    /// Whether a function may be called as one of the other signature.
    pub fn calls_as(&self, function: &Signature, to: &Signature) -> bool {
        let mut pairs = Vec::new();
        function.widens_if(to, &mut pairs) && pairs.iter().all(|&(from, to)| self.widens(from, to))
    }

    /// A type, then each of its bases.
    pub fn lineage(&self, id: TypeId) -> impl Iterator<Item = &Type> {
        std::iter::successors(Some(&self[id]), |entry| match entry.shape {
            Shape::Subtype(base) => Some(&self[base]),
            _ => None,
        })
    }

    /// Whether the outermost shapes allow widening, given that `pending` holds too.
    fn widens_if(&self, from: TypeId, to: TypeId, pending: &mut Vec<(TypeId, TypeId)>) -> bool {
        let same_name = || self[self[from].base].name == self[self[to].base].name;
        match (self.shape(from), self.shape(to)) {
            (Shape::Maybe(from), Shape::Maybe(_)) => pending.push((*from, to)),
            (_, Shape::Maybe(to)) => pending.push((from, *to)),
            (Shape::List(from), Shape::List(to)) | (Shape::Set(from), Shape::Set(to)) => {
                pending.push((*from, *to));
            }
            (Shape::Map(key, value), Shape::Map(to_key, to_value)) => {
                pending.extend([(*key, *to_key), (*value, *to_value)]);
            }
            (Shape::Function(from), Shape::Function(to)) => return from.widens_if(to, pending),
            (from @ Shape::Record(_), to @ Shape::Record(_))
            | (from @ Shape::Sum(_), to @ Shape::Sum(_)) => {
                let pairs = || from.layouts().iter().zip(to.layouts());
                let fields = pairs().flat_map(|(from, to)| from.fields.iter().zip(&to.fields));
                pending.extend(fields.map(|(from, to)| (from.holds, to.holds)));
                return same_name()
                    && from.layouts().len() == to.layouts().len()
                    && pairs().all(|(from, to)| from.fields.len() == to.fields.len());
            }
            (from, to) => return from.is_like(to) && same_name(),
        }
        true
    }

    /// Whether an error raised as `raised` belongs to the member `wanted` of an error union.
    /// Unlike `widens`, this tells a base from its subtypes.
    pub fn is_member(&self, mut raised: TypeId, wanted: TypeId) -> bool {
        loop {
            let is_named_alike = self[raised].name == self[wanted].name;
            match self[raised].shape {
                _ if is_named_alike => return self.widens(raised, wanted),
                Shape::Subtype(base) => raised = base,
                _ => return false,
            }
        }
    }

    /// The first type of that qualified name.
    pub fn named(&self, name: &str) -> Option<TypeId> {
        (0..self.len()).find(|&id| self[id].name == name)
    }
}
