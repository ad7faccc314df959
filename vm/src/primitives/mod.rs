//! The library functions that are written in Rust, and the table that binds them by name.
//!
//! A primitive is a safe function whose parameter types say how it takes each argument (see
//! [`Argument`]), and one line in its file's `primitives!` table:
//!
//! ```text
//! "append" "(List<A>, A) List<A>" => append,
//! "read_text" "(Text) Text ! FileError" needs "filesystem.read" => read_text,
//! ```
//!
//! The signature, in the notation of [`signature`], is what the function may rely on. Bytecode is
//! not trusted, so [`bind`] holds each instance to it.

/// A [`Group`]: the prefix of the names, the layouts that it declares, and its primitives.
#[macro_export]
macro_rules! primitives {
    (
        $prefix:literal;
        $(layout $layout:literal is $shape:literal;)*
        $($name:literal $signature:literal $(needs $capability:literal)? => $body:expr,)*
    ) => {
        $crate::primitives::Group {
            prefix: $prefix,
            layouts: &[$(($layout, $shape)),*],
            primitives: &[$($crate::primitives::Primitive {
                name: concat!($prefix, $name),
                signature: $signature,
                capability: [$(Some($capability),)? None][0],
                consumed: $crate::primitives::consumed_by(&$body),
                entry: {
                    unsafe extern "C" fn entry(
                        machine: *mut $crate::machine::Machine,
                        function: u32,
                        arguments: *const $crate::value::Word,
                    ) -> $crate::value::Word {
                        let body = $body;
                        // SAFETY: the caller of an entry passes what `bind` has accepted.
                        unsafe { $crate::primitives::invoke(body, machine, function, arguments) }
                    }
                    entry
                },
            }),*],
        }
    };
}

mod bytes;
mod calendar;
mod call;
pub mod clock;
mod console;
mod csv;
mod csv_records;
mod encoding;
mod environment;
mod filesystem;
pub mod foreign;
pub mod host;
mod http;
pub mod json;
mod list;
mod map;
mod math;
mod memo;
mod number;
pub mod path;
mod process;
pub mod python;
mod random;
mod range;
mod regex;
mod runtime;
mod search;
mod server;
pub mod signature;
pub mod sqlite;
mod tasks;
mod text;
pub mod time;

pub use call::{
    Answer, Argument, Body, Call, Fault, Item, Key, Saturated, Site, consumed_by, invoke,
};
pub use memo::Memo;

use crate::bytecode::{TypeId, Types};
use crate::machine::Machine;
use crate::value::Word;

/// `arguments` has one word for each parameter of `machine.program.functions[function]`, which was
/// bound to this entry. The result is owned, or else `Word::FAILED` or `Word::STOPPED`.
pub type Entry =
    unsafe extern "C" fn(machine: *mut Machine, function: u32, arguments: *const Word) -> Word;

pub struct Primitive {
    pub name: &'static str,
    pub signature: &'static str,
    /// What a caller needs, such as `filesystem.read`; none when it is pure.
    pub capability: Option<&'static str>,
    /// A bit for each argument that it consumes, also when it fails; it borrows the others.
    pub consumed: u32,
    pub entry: Entry,
}

/// The primitives whose names start alike.
pub struct Group {
    pub prefix: &'static str,
    /// The records and sums that signatures may name. A name is unique among all groups.
    pub layouts: &'static [(&'static str, &'static str)],
    pub primitives: &'static [Primitive],
}

static GROUPS: &[&Group] = &[
    &list::LIST,
    &text::TEXT,
    &map::MAP,
    &map::SET,
    &number::INTEGER,
    &number::DECIMAL,
    &number::FLOAT,
    &bytes::BYTES,
    &range::RANGE,
    &runtime::RUNTIME,
    &time::DURATION,
    &time::TIME,
    &csv::CSV,
    &json::JSON,
    &path::PATH,
    &regex::REGEX,
    &runtime::COLLECTIONS,
    &math::MATH,
    &math::BITS,
    &math::NUMBERS,
    &encoding::ENCODING,
    &encoding::UNICODE,
    &calendar::CALENDAR,
    &clock::GROUP,
    &console::GROUP,
    &environment::GROUP,
    &filesystem::GROUP,
    &host::GROUP,
    &http::GROUP,
    &process::GROUP,
    &python::GROUP,
    &random::GROUP,
    &server::GROUP,
    &sqlite::GROUP,
    &tasks::GROUP,
];

impl Primitive {
    pub fn consumes(&self, parameter: usize) -> bool {
        self.consumed.checked_shr(parameter as u32).is_some_and(|bits| bits & 1 == 1)
    }

    /// Its position in [`all`].
    pub fn number(&self) -> u16 {
        all().take_while(|other| !std::ptr::eq(*other, self)).count() as u16
    }
}

pub fn all() -> impl Iterator<Item = &'static Primitive> {
    GROUPS.iter().flat_map(|group| group.primitives)
}

fn named(name: &str) -> impl Iterator<Item = &'static Primitive> {
    let groups = GROUPS.iter().filter(move |group| name.starts_with(group.prefix));
    groups.flat_map(|group| group.primitives).filter(move |primitive| primitive.name == name)
}

/// The primitive of that [`Primitive::number`].
pub fn numbered(number: u16) -> &'static Primitive {
    all().nth(number.into()).expect("this build has numbered it")
}

/// The primitive of that name which is safe to call with these types.
pub fn bind(
    types: &Types,
    name: &str,
    parameters: &[TypeId],
    result: Option<TypeId>,
    failures: &[TypeId],
) -> Result<&'static Primitive, String> {
    let fits = |it: &&Primitive| signature::fits(types, it.signature, parameters, result, failures);
    named(name).find(fits).ok_or_else(|| {
        let signatures: Vec<_> = named(name).map(|primitive| primitive.signature).collect();
        if signatures.is_empty() {
            return format!("there is no primitive `{name}`");
        }
        format!("the primitive `{name}` has the signature `{}`", signatures.join("` or `"))
    })
}

fn layout(name: &str) -> Option<&'static str> {
    let mut layouts = GROUPS.iter().flat_map(|group| group.layouts);
    layouts.find(|(known, _)| *known == name).map(|(_, shape)| *shape)
}
