//! What reading and writing JSON need to know of a type, worked out once.

use foldhash::HashMap;

use super::Naming;
use super::encode::write_string;
use crate::bytecode::{Field, FunctionId, Layout, Shape, TypeId, Types};
use crate::machine::{Machine, Outcome};
use crate::operations::Known;
use crate::value::{Draft, Value};

/// The variants of `JsonValue`.
pub mod any {
    pub const OBJECT: usize = 0;
    pub const ARRAY: usize = 1;
    pub const TEXT: usize = 2;
    pub const NUMBER: usize = 3;
    pub const BOOLEAN: usize = 4;
    pub const NULL: usize = 5;
}

/// A node for each type that the first one holds.
pub struct Plan {
    pub nodes: Vec<Node>,
}

/// Where a part's node is.
#[derive(Clone, Copy)]
pub struct Part {
    pub node: u32,
    pub is_raw: bool,
}

pub enum Node {
    Integer,
    Decimal,
    Float,
    Boolean,
    Text,
    Bytes,
    Date,
    Instant,
    Duration,
    /// `JsonValue`, with the nodes of its map and its list.
    Any {
        object: Part,
        array: Part,
    },
    Maybe(Part),
    List(Part),
    Set(Part),
    /// Keys that are not texts have no node, and are only written.
    Map {
        key_type: TypeId,
        key: Option<Part>,
        value: Part,
    },
    Pair(Object),
    Record(Object),
    Sum {
        name: String,
        variants: Vec<Object>,
    },
    /// A subtype, or a type with refinements: those of its bases first. `base` has none.
    Refined {
        base: Part,
        refinements: Vec<FunctionId>,
    },
    /// A function, a range or a connection.
    Unsupported,
}

/// A record or a variant.
pub struct Object {
    pub name: String,
    /// The name as a JSON string.
    pub quoted: String,
    pub members: Vec<Member>,
}

pub struct Member {
    pub key: String,
    /// The key as a JSON string, between a comma and a colon.
    pub prefix: String,
    pub slot: usize,
    pub part: Part,
    pub is_optional: bool,
}

struct Planner<'a> {
    types: &'a Types,
    naming: Naming,
    /// The type of each node, and whether the node stands for its refinements.
    wanted: Vec<(TypeId, bool)>,
    indices: HashMap<(TypeId, bool), u32>,
}

impl Plan {
    pub const ROOT: usize = 0;

    pub fn new(types: &Types, root: TypeId, naming: Naming) -> Plan {
        let mut planner =
            Planner { types, naming, wanted: Vec::new(), indices: HashMap::default() };
        planner.part(root);
        let mut nodes = Vec::new();
        while let Some(&(id, is_refined)) = planner.wanted.get(nodes.len()) {
            nodes.push(if is_refined { planner.refined(id) } else { planner.node(id) });
        }
        Plan { nodes }
    }

    #[inline]
    pub fn node(&self, part: Part) -> &Node {
        &self.nodes[part.node as usize]
    }

    #[inline]
    pub fn unrefined<'a>(&'a self, node: &'a Node) -> &'a Node {
        if let Node::Refined { base, .. } = node { self.node(*base) } else { node }
    }
}

impl Planner<'_> {
    fn index(&mut self, id: TypeId, is_refined: bool) -> Part {
        let node = *self.indices.entry((id, is_refined)).or_insert_with(|| {
            self.wanted.push((id, is_refined));
            self.wanted.len() as u32 - 1
        });
        Part { node, is_raw: self.types[id].is_raw }
    }

    fn part(&mut self, id: TypeId) -> Part {
        self.index(id, self.types[id].refinement.is_some() || self.types[id].base != id)
    }

    fn refined(&mut self, id: TypeId) -> Node {
        let types = self.types;
        let chain = std::iter::successors(Some(id), |&id| match types[id].shape {
            Shape::Subtype(base) => Some(base),
            _ => None,
        });
        let mut refinements: Vec<_> = chain.filter_map(|id| types[id].refinement).collect();
        refinements.reverse();
        Node::Refined { base: self.index(types[id].base, false), refinements }
    }

    fn node(&mut self, id: TypeId) -> Node {
        let types = self.types;
        match (&types[id].shape, Known::of(types, id)) {
            (Shape::Maybe(item), _) => Node::Maybe(self.part(*item)),
            (_, Some(Known::Date)) => Node::Date,
            (_, Some(Known::Instant)) => Node::Instant,
            (_, Some(Known::Duration)) => Node::Duration,
            (Shape::Sum(variants), Some(Known::JsonValue)) => Node::Any {
                object: self.part(variants[any::OBJECT].fields[0].holds),
                array: self.part(variants[any::ARRAY].fields[0].holds),
            },
            (Shape::Record(pair), Some(Known::Pair)) => Node::Pair(self.object(pair)),
            (Shape::Integer, _) => Node::Integer,
            (Shape::Decimal, _) => Node::Decimal,
            (Shape::Float, _) => Node::Float,
            (Shape::Boolean, _) => Node::Boolean,
            (Shape::Text, _) => Node::Text,
            (Shape::Bytes, _) => Node::Bytes,
            (Shape::List(item), _) => Node::List(self.part(*item)),
            (Shape::Set(item), _) => Node::Set(self.part(*item)),
            (Shape::Map(key, value), _) => Node::Map {
                key_type: *key,
                key: matches!(types.shape(*key), Shape::Text).then(|| self.part(*key)),
                value: self.part(*value),
            },
            (Shape::Record(layout), None | Some(Known::CsvRow)) => {
                Node::Record(self.object(layout))
            }
            (Shape::Sum(variants), _) => Node::Sum {
                name: types[id].bare_name().to_owned(),
                variants: variants.iter().map(|variant| self.object(variant)).collect(),
            },
            _ => Node::Unsupported,
        }
    }

    fn object(&mut self, layout: &Layout) -> Object {
        let members = layout.fields.iter().map(|field| self.member(field)).collect();
        Object { name: layout.name.clone(), quoted: quoted(&layout.name), members }
    }

    fn member(&mut self, field: &Field) -> Member {
        let key = field.key.clone().unwrap_or_else(|| key_of(&field.name, self.naming));
        Member {
            prefix: format!(",{}:", quoted(&key)),
            key,
            slot: field.slot.into(),
            part: self.part(field.holds),
            is_optional: matches!(self.types.shape(field.holds), Shape::Maybe(_)),
        }
    }
}

fn quoted(text: &str) -> String {
    let mut draft = Draft::new();
    write_string(&mut draft, text);
    draft.as_str().to_owned()
}

fn key_of(name: &str, naming: Naming) -> String {
    match naming {
        Naming::Exact => name.to_owned(),
        Naming::Kebab => name.replace('_', "-"),
        Naming::Camel => {
            let mut words = name.split('_');
            let mut key = words.next().unwrap_or_default().to_owned();
            for mut letters in words.map(str::chars) {
                key.extend(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters));
            }
            key
        }
    }
}

impl Node {
    /// The first condition of the node's type that the value breaks.
    #[inline]
    pub fn violation(&self, machine: &mut Machine, value: &Value) -> Outcome<Option<String>> {
        let Node::Refined { refinements, .. } = self else { return Ok(None) };
        for &refinement in refinements {
            if let Some(detail) = machine.call_back(refinement, [value.view()])?.view().present() {
                return Ok(Some(detail.text().to_string()));
            }
        }
        Ok(None)
    }

    /// What a `Mismatch` says was expected.
    pub fn expectation(&self) -> &str {
        match self {
            Node::Integer => "Integer",
            Node::Decimal => "Decimal",
            Node::Float => "Float",
            Node::Boolean => "Boolean",
            Node::Text => "Text",
            Node::Bytes => "Bytes as base64",
            Node::Date => "a date",
            Node::Instant => "an instant",
            Node::Duration => "a Duration in milliseconds",
            Node::List(_) | Node::Set(_) => "List",
            Node::Map { .. } => "Map",
            Node::Pair(_) => "Pair",
            Node::Record(Object { name, .. }) | Node::Sum { name, .. } => name,
            Node::Any { .. } | Node::Maybe(_) | Node::Refined { .. } | Node::Unsupported => {
                "a value"
            }
        }
    }
}
