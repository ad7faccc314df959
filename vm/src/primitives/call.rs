//! The bridge from an engine's words to a primitive's typed parameters, and back from its result.

use crate::bytecode::{Function, FunctionId, Program, Shape, TypeId, Types};
use crate::machine::{Abort, Machine, outcome_word};
use crate::value::{Borrowed, Bytes, Crash, Decimal, Entries, Handle, Integer, Items, List};
use crate::value::{Map, Ref, Text, Value, Word};

/// Why a primitive has no result.
pub enum Fault {
    Crash(Crash),
    /// An error of the first type that the signature declares.
    Failure(Value),
    /// The machine has the details already.
    Abort(Abort),
}

pub type Answer<T> = Result<T, Fault>;

impl From<Crash> for Fault {
    fn from(crash: Crash) -> Fault {
        Fault::Crash(crash)
    }
}

impl From<Abort> for Fault {
    fn from(abort: Abort) -> Fault {
        Fault::Abort(abort)
    }
}

/// The machine, and the instance of the primitive that it is running.
pub struct Call<'a> {
    pub machine: &'a mut Machine,
    pub function: FunctionId,
    arguments: *const Word,
}

impl<'a> Call<'a> {
    /// The program, which may be read while the machine is in use.
    #[inline]
    pub fn program(&self) -> &'a Program {
        // SAFETY: a machine keeps the same program all its life.
        unsafe { &*std::ptr::from_ref::<Program>(&self.machine.program) }
    }

    #[inline]
    pub fn types(&self) -> &'a Types {
        &self.program().types
    }

    #[inline]
    pub fn instance(&self) -> &'a Function {
        &self.program().functions[self.function]
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> TypeId {
        self.instance().parameters[index]
    }

    /// An argument that the primitive borrows.
    pub fn argument(&self, index: usize) -> Ref<'a> {
        assert!(!self.instance().consumes[index]);
        // SAFETY: there is an argument for each parameter, and a borrowed one outlives the call.
        unsafe { Ref::new(*self.arguments.add(index), self.types()[self.parameter(index)].is_raw) }
    }

    pub fn result(&self) -> TypeId {
        self.instance().result.expect("the signature has a result")
    }

    /// The type of the items of a parameter that is a list or a set, or of a map's values.
    pub fn item_of(&self, parameter: usize) -> TypeId {
        match *self.types().shape(self.parameter(parameter)) {
            Shape::List(item) | Shape::Set(item) | Shape::Map(_, item) => item,
            _ => unreachable!("the signature has a collection there"),
        }
    }

    /// Fails with an error of the type at that index among those declared.
    pub fn fail(&mut self, index: usize, error: Value) -> Abort {
        self.machine.fail(self.instance().failures[index], error.into_word())
    }

    pub fn crash(&mut self, message: impl Into<String>) -> Abort {
        self.machine.crash(message)
    }

    #[cold]
    #[inline(never)]
    fn abort(&mut self, fault: Fault) -> Word {
        outcome_word(Err(match fault {
            Fault::Crash(Crash(message)) => self.crash(message),
            Fault::Failure(error) => self.fail(0, error),
            Fault::Abort(abort) => abort,
        }))
    }
}

/// What an entry was called with.
#[derive(Clone, Copy)]
pub struct Site {
    machine: *mut Machine,
    function: FunctionId,
    arguments: *const Word,
}

impl Site {
    #[inline]
    unsafe fn call<'a>(self) -> Call<'a> {
        // SAFETY: an entry has the machine to itself.
        Call {
            machine: unsafe { &mut *self.machine },
            function: self.function,
            arguments: self.arguments,
        }
    }

    #[inline]
    unsafe fn argument<'a>(self, index: usize, is_raw: bool) -> Ref<'a> {
        // SAFETY: there is an argument for each parameter, and it outlives the call.
        unsafe { Ref::new(*self.arguments.add(index), is_raw) }
    }

    #[inline]
    unsafe fn typed<'a>(self, index: usize) -> Ref<'a> {
        // SAFETY: the parameter's type says whether its argument is raw.
        unsafe {
            let call = self.call();
            self.argument(index, call.types()[call.parameter(index)].is_raw)
        }
    }

    /// An argument that is raw if the receiver's items are, or the part of its entries asked for.
    #[inline(always)]
    unsafe fn like_receiver<'a>(self, index: usize, part: fn(&Entries) -> bool) -> Ref<'a> {
        // SAFETY: the signature gives the argument the type of that part of the receiver.
        unsafe {
            let receiver = self.argument(0, false);
            let is_list = List::accepts(receiver);
            self.argument(
                index,
                if is_list { receiver.items().is_raw() } else { part(receiver.entries()) },
            )
        }
    }
}

/// An Integer argument, brought into 64 bits.
pub struct Saturated(pub i64);

impl Saturated {
    /// The number, brought into `0..=length`.
    #[inline]
    pub fn clamped(self, length: usize) -> usize {
        (self.0.max(0) as usize).min(length)
    }
}

/// A borrowed argument of the type of the receiver's items, or of its keys.
pub struct Key<'a>(pub Ref<'a>);

/// A consumed argument of the type of the receiver's items, or of its values.
pub struct Item(pub Value);

/// A type that a primitive's parameter may have.
///
/// | Parameter | Takes |
/// |---|---|
/// | `Call` | no argument: it gives the machine and the instantiated types |
/// | `bool`, `f64`, `Decimal`, [`Saturated`] | a copy |
/// | `i64` | an Integer, a Duration or an Instant; crashes beyond 64 bits |
/// | `Ref`, [`Key`], `&Integer`, `&Text`, `&str`, `&[u8]`, `Items`, `&Entries` | a borrowed argument |
/// | `Value`, [`Item`], `Integer`, `Text`, `Bytes`, `List`, `Map` | a consumed argument |
pub trait Argument: Sized {
    /// What stays in the entry's frame while the primitive runs.
    type Held;
    const IS_CONSUMED: bool = false;
    const WIDTH: usize = 1;

    /// # Safety
    /// The signature has a fitting type at that index.
    unsafe fn hold(site: Site, index: usize) -> Self::Held;

    /// # Safety
    /// This is called once, and `held` outlives the result.
    unsafe fn pass(held: *mut Self::Held) -> Result<Self, Crash>;
}

/// Arguments that are made at once, from a `Ref`.
macro_rules! direct_arguments {
    ($($type:ty, $is_consumed:literal, |$site:ident, $index:ident| $make:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Argument for $type {
            type Held = Option<$type>;
            const IS_CONSUMED: bool = $is_consumed;

            #[inline(always)]
            unsafe fn hold($site: Site, $index: usize) -> Self::Held {
                Some(unsafe { $make })
            }

            #[inline(always)]
            unsafe fn pass(held: *mut Self::Held) -> Result<Self, Crash> {
                Ok(unsafe { (*held).take() }.expect("an argument is passed once"))
            }
        }
    )*};
}

/// Takes over the count that the caller gave up.
#[inline(always)]
unsafe fn consume(argument: Ref<'_>) -> Value {
    // SAFETY: the table tells the caller that the argument is consumed.
    unsafe { Value::new(argument.word(), argument.is_raw()) }
}

direct_arguments! {
    bool, false, |site, index| site.argument(index, false).boolean();
    f64, false, |site, index| site.argument(index, true).float();
    Decimal, false, |site, index| site.argument(index, false).decimal();
    Saturated, false, |site, index| Saturated(site.argument(index, false).integer().saturated());
    Ref<'a>, false, |site, index| site.typed(index);
    Key<'a>, false, |site, index| Key(site.like_receiver(index, Entries::has_raw_keys));
    &'a [u8], false, |site, index| site.argument(index, false).bytes();
    Items<'a>, false, |site, index| site.argument(index, false).items();
    &'a Entries, false, |site, index| site.argument(index, false).entries();
    Value, true, |site, index| consume(site.typed(index));
    Item, true, |site, index| Item(consume(site.like_receiver(index, Entries::has_raw_values)));
    Integer, true, |site, index| consume(site.argument(index, false)).cast();
    Text, true, |site, index| consume(site.argument(index, false)).cast();
    Bytes, true, |site, index| consume(site.argument(index, false)).cast();
    List, true, |site, index| consume(site.argument(index, false)).cast();
    Map, true, |site, index| consume(site.argument(index, false)).cast();
}

/// Arguments that are read from a borrowed handle.
macro_rules! held_arguments {
    ($($type:ty, $handle:ty, |$held:ident| $pass:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Argument for $type {
            type Held = Borrowed<'static, $handle>;

            #[inline(always)]
            unsafe fn hold(site: Site, index: usize) -> Self::Held {
                unsafe { site.argument(index, false) }.cast()
            }

            #[inline(always)]
            unsafe fn pass(held: *mut Self::Held) -> Result<Self, Crash> {
                let $held: &$handle = unsafe { &*held };
                $pass
            }
        }
    )*};
}

held_arguments! {
    i64, Integer, |integer| integer.to_i64();
    &'a Integer, Integer, |integer| Ok(integer);
    &'a Text, Text, |text| Ok(text);
    &'a str, Text, |text| Ok(text);
}

impl Argument for Call<'_> {
    type Held = Site;
    const WIDTH: usize = 0;

    #[inline(always)]
    unsafe fn hold(site: Site, _: usize) -> Site {
        site
    }

    #[inline(always)]
    unsafe fn pass(held: *mut Site) -> Result<Self, Crash> {
        Ok(unsafe { (*held).call() })
    }
}

/// What a primitive may return: anything that becomes a `Value`, alone or in a `Result`.
pub trait Output {
    fn answer(self) -> Answer<Value>;
}

impl<T: Into<Value>> Output for T {
    #[inline(always)]
    fn answer(self) -> Answer<Value> {
        Ok(self.into())
    }
}

impl<T: Into<Value>, E: Into<Fault>> Output for Result<T, E> {
    #[inline(always)]
    fn answer(self) -> Answer<Value> {
        match self {
            Ok(value) => Ok(value.into()),
            Err(fault) => Err(fault.into()),
        }
    }
}

/// A function of [`Argument`]s.
pub trait Body<Arguments> {
    const CONSUMED: u32;

    /// # Safety
    /// The site's arguments fit the parameters.
    unsafe fn run(self, site: Site) -> Answer<Value>;
}

macro_rules! body {
    ($($type:ident $held:ident),*) => {
        #[allow(unused_variables, unused_mut, unused_assignments, unused_unsafe)]
        impl<Function, Result: Output, $($type: Argument),*> Body<($($type,)*)> for Function
        where
            Function: FnOnce($($type),*) -> Result,
        {
            const CONSUMED: u32 = {
                let (mut bits, mut index) = (0, 0);
                $(bits |= ($type::IS_CONSUMED as u32) << index; index += $type::WIDTH;)*
                bits
            };

            #[inline(always)]
            unsafe fn run(self, site: Site) -> Answer<Value> {
                let mut index = 0;
                // SAFETY: each argument is held until the result has become a value. All are held
                // before any is passed, so that a crash still releases the consumed ones.
                unsafe {
                    $(let mut $held = $type::hold(site, index); index += $type::WIDTH;)*
                    self($($type::pass(&raw mut $held)?),*).answer()
                }
            }
        }
    };
}

body!();
body!(A a);
body!(A a, B b);
body!(A a, B b, C c);
body!(A a, B b, C c, D d);
body!(A a, B b, C c, D d, E e);
body!(A a, B b, C c, D d, E e, F f);
body!(A a, B b, C c, D d, E e, F f, G g);

/// A bit for each argument that the function consumes.
pub const fn consumed_by<Arguments, F: Body<Arguments>>(_: &F) -> u32 {
    F::CONSUMED
}

/// Runs a function as an entry.
///
/// # Safety
/// The arguments are as [`super::Entry`] says, for a signature that fits the function's parameters.
#[inline(always)]
pub unsafe fn invoke<Arguments>(
    body: impl Body<Arguments>,
    machine: *mut Machine,
    function: FunctionId,
    arguments: *const Word,
) -> Word {
    let site = Site { machine, function, arguments };
    // SAFETY: the caller vouches for the site.
    unsafe { body.run(site).map_or_else(|fault| site.call().abort(fault), Value::into_word) }
}
