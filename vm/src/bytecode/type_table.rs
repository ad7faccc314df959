//! Verifies a file's types and lays them out.

use super::format::{self, FieldEntry, TypeEntry};
use super::{Field, Layout, Shape, Type, TypeId, Types};

const MOST_FIELDS: usize = u8::MAX as usize;
const MOST_VARIANTS: usize = crate::value::layout::FAILURE as usize;

/// How many maybes and subtypes may wrap one another.
const DEEPEST_WRAPPING: usize = 256;

pub const GUARDED: &str = "std.prelude.Guarded";

/// The table, which also has the types that the gate makes values of.
pub fn build(mut entries: Vec<TypeEntry>) -> Result<Types, String> {
    if !entries.iter().any(|entry| entry.name == GUARDED) {
        let holds = entries.len() as u32;
        let field = |name: &str| FieldEntry { name: name.into(), key: None, holds };
        let fields = vec![field("origin"), field("sink")];
        entries.push(entry("std.prelude.Text", format::Shape::Opaque { arguments: Vec::new() }));
        entries.push(entry(GUARDED, format::Shape::Record { fields }));
    }
    let count = entries.len();
    let converted = entries.into_iter().enumerate().map(|(id, entry)| {
        convert(entry, count).map_err(|problem| format!("type {id}: {problem}"))
    });
    let mut types: Types = converted.collect::<Result<_, _>>()?;
    for id in 0..types.len() {
        let (base, core) = unwrap(&types, id).map_err(|problem| format!("type {id}: {problem}"))?;
        let is_raw = matches!(types[core].shape, Shape::Float);
        let entry = types.get_mut(id);
        (entry.base, entry.is_raw) = (base, is_raw);
    }
    let is_raw: Vec<_> = types.iter().map(|entry| entry.is_raw).collect();
    for id in 0..types.len() {
        match &mut types.get_mut(id).shape {
            Shape::Record(layout) => place_fields(layout, &is_raw),
            Shape::Sum(layouts) => layouts.iter_mut().for_each(|it| place_fields(it, &is_raw)),
            _ => {}
        }
    }
    Ok(types)
}

fn entry(name: &str, shape: format::Shape) -> TypeEntry {
    let name = name.into();
    TypeEntry { name, shape, to_text: None, compare: None, refinement: None, order: Vec::new() }
}

fn convert(entry: TypeEntry, count: usize) -> Result<Type, String> {
    let TypeEntry { name, shape, to_text, compare, refinement, order } = entry;
    let shape = match shape {
        format::Shape::Opaque { arguments } => opaque(&name, &arguments)?,
        format::Shape::Maybe { item } => Shape::Maybe(item),
        format::Shape::Function(signature) => Shape::Function(signature),
        format::Shape::Subtype { base } => Shape::Subtype(base),
        format::Shape::Failure => Shape::Failure,
        format::Shape::Record { fields } => {
            Shape::Record(layout(name.rsplit('.').next().unwrap_or_default().into(), fields)?)
        }
        format::Shape::Sum { variants } if variants.len() > MOST_VARIANTS => {
            return Err(format!("a type has at most {MOST_VARIANTS} variants"));
        }
        format::Shape::Sum { variants } => {
            let layouts = variants.into_iter().map(|variant| layout(variant.name, variant.fields));
            Shape::Sum(layouts.collect::<Result<_, _>>()?)
        }
    };
    let mut parts = shape.parts();
    if let Shape::Function(signature) = &shape {
        parts.extend(signature.parameters.iter().chain(&signature.result));
    }
    if let Some(missing) = parts.into_iter().find(|&part| part as usize >= count) {
        return Err(format!("type {missing} does not exist"));
    }
    let fields = if let Shape::Record(layout) = &shape { layout.fields.len() } else { 0 };
    if let Some(missing) = order.iter().find(|&&field| field as usize >= fields) {
        return Err(format!("it is ordered by field {missing}, which it lacks"));
    }
    Ok(Type { name, shape, base: 0, is_raw: false, to_text, compare, refinement, order })
}

fn opaque(name: &str, arguments: &[TypeId]) -> Result<Shape, String> {
    Ok(match (name.strip_prefix("std.prelude.").unwrap_or_default(), arguments) {
        ("Integer", []) => Shape::Integer,
        ("Decimal", []) => Shape::Decimal,
        ("Float", []) => Shape::Float,
        ("Boolean", []) => Shape::Boolean,
        ("Text", []) => Shape::Text,
        ("Bytes", []) => Shape::Bytes,
        ("List", &[item]) => Shape::List(item),
        ("Set", &[item]) => Shape::Set(item),
        ("Map", &[key, value]) => Shape::Map(key, value),
        (_, []) => Shape::Opaque,
        _ => return Err(format!("`{name}` does not take {} type arguments", arguments.len())),
    })
}

fn layout(name: String, fields: Vec<FieldEntry>) -> Result<Layout, String> {
    if fields.len() > MOST_FIELDS {
        return Err(format!("`{name}` has more than {MOST_FIELDS} fields"));
    }
    let field = |FieldEntry { name, key, holds }| Field { name, key, holds, slot: 0 };
    Ok(Layout { name, fields: fields.into_iter().map(field).collect(), counted: 0 })
}

/// The type under all subtypes, and the one under all subtypes and maybes.
fn unwrap(types: &Types, mut id: TypeId) -> Result<(TypeId, TypeId), String> {
    let mut base = None;
    for _ in 0..DEEPEST_WRAPPING {
        match types[id].shape {
            Shape::Subtype(inner) => id = inner,
            Shape::Maybe(inner) => base = base.or(Some(std::mem::replace(&mut id, inner))),
            _ => return Ok((base.unwrap_or(id), id)),
        }
    }
    Err("it is defined by itself".into())
}

fn place_fields(layout: &mut Layout, is_raw: &[bool]) {
    let (counted, raw): (Vec<_>, Vec<_>) =
        layout.fields.iter_mut().partition(|field| !is_raw[field.holds as usize]);
    layout.counted = counted.len() as u8;
    for (slot, field) in counted.into_iter().chain(raw).enumerate() {
        field.slot = slot as u8;
    }
}
