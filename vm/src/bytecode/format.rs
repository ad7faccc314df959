//! The file, as `compiler/bytecode.ry` defines it. A variant is read as one struct with every
//! variant's fields, which needs no buffering; the verifier asks for the fields of its kind.

use std::borrow::Cow;

use serde::Deserialize;

use super::{Need, Needer, Test};

pub const FORMAT: &str = "renyi-bytecode 1";

#[derive(Deserialize)]
pub struct Header {
    pub format: serde_json::Value,
}

#[derive(Deserialize)]
pub struct File<'a> {
    pub format: String,
    pub name: String,
    pub files: Vec<String>,
    pub main: Option<u32>,
    pub tests: Vec<Test>,
    pub needers: Vec<Needer>,
    pub types: Vec<TypeEntry>,
    #[serde(borrow)]
    pub functions: Vec<Function<'a>>,
}

#[derive(Deserialize)]
pub struct TypeEntry {
    pub name: String,
    pub shape: Shape,
    pub to_text: Option<u32>,
    pub compare: Option<u32>,
    pub refinement: Option<u32>,
    pub order: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(tag = "kind")]
pub enum Shape {
    #[serde(rename = "OpaqueShape")]
    Opaque { arguments: Vec<u32> },
    #[serde(rename = "MaybeShape")]
    Maybe { item: u32 },
    #[serde(rename = "FunctionShape")]
    Function(super::Signature),
    #[serde(rename = "RecordShape")]
    Record { fields: Vec<FieldEntry> },
    #[serde(rename = "SumShape")]
    Sum { variants: Vec<VariantEntry> },
    #[serde(rename = "SubtypeShape")]
    Subtype { base: u32 },
    #[serde(rename = "FailureShape")]
    Failure,
}

#[derive(Deserialize)]
pub struct VariantEntry {
    pub name: String,
    pub fields: Vec<FieldEntry>,
}

#[derive(Deserialize)]
pub struct FieldEntry {
    pub name: String,
    pub key: Option<String>,
    pub holds: u32,
}

#[derive(Deserialize)]
pub struct Function<'a> {
    pub name: String,
    pub file: u32,
    pub line: u32,
    pub parameters: Vec<u32>,
    pub result: Option<u32>,
    pub can_fail: bool,
    pub capabilities: Vec<Need>,
    pub parameter_names: Vec<String>,
    pub narration: Option<String>,
    #[serde(borrow)]
    pub body: Body<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub enum BodyKind {
    #[default]
    Code,
    Primitive,
    Foreign,
    Python,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Body<'a> {
    pub kind: BodyKind,
    pub registers: Vec<u32>,
    #[serde(borrow)]
    pub operations: Vec<Operation<'a>>,
    pub failures: Vec<u32>,
    pub libraries: Vec<String>,
    pub symbol: String,
    pub interpreter: Option<String>,
    pub root: String,
    pub package: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Code {
    Line,
    Label,
    Jump,
    JumpIf,
    JumpUnless,
    JumpEqual,
    JumpUnequal,
    JumpLess,
    JumpAtMost,
    TestEqual,
    TestLess,
    TestAtMost,
    Negate,
    Combine,
    Literal,
    Absent,
    Move,
    Constant,
    Reference,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Join,
    Build,
    BuildList,
    BuildMap,
    Field,
    Update,
    Unwrap,
    Case,
    Next,
    Call,
    Try,
    CallValue,
    TryValue,
    Raise,
    Narrow,
    Return,
    Fail,
    Crash,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation<'a> {
    pub kind: Code,
    pub into: Option<u32>,
    #[serde(alias = "left")]
    pub source: Option<u32>,
    /// The second register.
    #[serde(alias = "cursor")]
    pub right: Option<u32>,
    pub error: Option<u32>,
    pub label: Option<u32>,
    /// The one operand that is no register.
    #[serde(alias = "number", alias = "callee", alias = "variant", alias = "field")]
    pub index: Option<u32>,
    #[serde(default, borrow)]
    pub text: Cow<'a, str>,
    #[serde(default)]
    pub parts: Box<[u32]>,
    #[serde(default)]
    pub fields: Box<[Option<u32>]>,
}
