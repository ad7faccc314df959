//! Handles on a value of any type: [`Value`] owns one, and [`Ref`] borrows one.

use std::any::Any;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::rc::Rc;

use super::object::{self, Header, layout};
use super::{Integer, Word};

/// An owner of one count of a counted word of some kind.
pub trait Handle: Sized {
    /// Whether the value is of this kind.
    fn accepts(value: Ref<'_>) -> bool;

    /// Takes over a count.
    ///
    /// # Safety
    /// The word is alive and of this kind, and the caller owns a count of it.
    unsafe fn from_word(word: Word) -> Self;

    fn view(&self) -> Ref<'_>;

    /// Hands the count to the caller.
    #[inline]
    fn into_word(self) -> Word {
        ManuallyDrop::new(self).view().word
    }
}

/// What makes a handle count. Counts are not atomic, so it stays on its thread.
pub(super) struct Counted(Word, PhantomData<*const ()>);

impl Counted {
    #[inline]
    pub unsafe fn new(word: Word) -> Counted {
        Counted(word, PhantomData)
    }

    #[inline]
    pub fn word(&self) -> Word {
        self.0
    }

    #[inline]
    pub fn view(&self) -> Ref<'_> {
        // SAFETY: `self` keeps the word alive.
        unsafe { Ref::new(self.0, false) }
    }

    #[inline]
    pub fn is_unique(&self) -> bool {
        // SAFETY: `self` keeps the word alive.
        unsafe { self.0.is_unique() }
    }
}

impl Clone for Counted {
    #[inline]
    fn clone(&self) -> Counted {
        // SAFETY: `self` keeps the word alive, and the clone owns the new count.
        unsafe { Counted::new(self.0.retain()) }
    }
}

impl Drop for Counted {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `self` owns a count.
        unsafe { self.0.release() }
    }
}

/// A handle that owns no count, since something else keeps its value alive.
pub struct Borrowed<'a, T>(ManuallyDrop<T>, PhantomData<&'a T>);

impl<T> Deref for Borrowed<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Something outside the language that a value stands for, such as a database connection. It
/// equals only itself.
pub trait Resource: Any {
    /// Its nested text, such as `<connection tasks.db>`.
    fn describe(&self) -> String;
}

/// An owned value of any type.
pub struct Value {
    word: Word,
    is_raw: bool,
    thread: PhantomData<*const ()>,
}

impl Value {
    pub const NOTHING: Value = Value::immediate(Word::NOTHING);

    /// Takes over a count.
    ///
    /// # Safety
    /// Unless the word is raw, it is alive and the caller owns a count of it.
    #[inline]
    pub const unsafe fn new(word: Word, is_raw: bool) -> Value {
        Value { word, is_raw, thread: PhantomData }
    }

    #[inline]
    pub(super) const fn immediate(word: Word) -> Value {
        debug_assert!(!word.is_pointer());
        Value { word, is_raw: false, thread: PhantomData }
    }

    /// `nothing` of a type that may be `maybe Float`, for a cell, which keeps raw fields apart.
    #[inline]
    pub const fn absent(is_raw: bool) -> Value {
        Value { word: Word::NOTHING, is_raw, thread: PhantomData }
    }

    /// The value of a word that is a small Integer or a short Text.
    #[inline]
    pub fn plain(word: Word) -> Option<Value> {
        (word.is_small() || word.is_short_text()).then(|| Value::immediate(word))
    }

    /// A variant without fields.
    #[inline]
    pub const fn bare(variant: usize) -> Value {
        Value::immediate(Word::small(variant as i64))
    }

    /// A variant, its fields in declaration order.
    #[inline]
    pub fn variant<const N: usize>(variant: usize, mut fields: [Value; N]) -> Value {
        Value::taking(variant, &mut fields)
    }

    /// A record, its fields in declaration order.
    #[inline]
    pub fn record<const N: usize>(fields: [Value; N]) -> Value {
        Value::variant(0, fields)
    }

    /// A variant whose fields, in declaration order, are moved out of the slice.
    #[inline]
    pub fn taking(variant: usize, fields: &mut [Value]) -> Value {
        assert!(variant < usize::from(layout::FIRST_KIND) && fields.len() <= usize::from(u8::MAX));
        if fields.is_empty() {
            return Value::bare(variant);
        }
        let counted = fields.iter().filter(|field| !field.is_raw).count();
        let cell = Word::new_cell(variant as u16, fields.len() as u8, counted as u8);
        let mut next = [0, counted];
        for field in fields {
            let slot = &mut next[usize::from(field.is_raw)];
            let word = std::mem::replace(&mut field.word, Word::NOTHING);
            // SAFETY: counted fields fill the slots below `counted`, and raw ones the rest.
            unsafe { cell.slots().add(*slot).write(word) };
            *slot += 1;
        }
        // SAFETY: the cell is new and complete.
        unsafe { Value::new(cell, false) }
    }

    pub fn resource(resource: Rc<dyn Resource>) -> Value {
        // SAFETY: the object is new.
        unsafe { Value::new(object::boxed(layout::RESOURCE, resource), false) }
    }

    #[inline]
    pub fn view(&self) -> Ref<'_> {
        // SAFETY: `self` keeps the word alive.
        unsafe { Ref::new(self.word, self.is_raw) }
    }

    /// Hands the count to the caller.
    #[inline]
    pub fn into_word(self) -> Word {
        ManuallyDrop::new(self).word
    }

    /// The word for a container whose items are raw, or counted.
    #[inline]
    pub(super) fn into_item(self, is_raw: bool) -> Word {
        self.view().as_item(is_raw);
        self.into_word()
    }

    /// The same value as a handle of its kind.
    #[inline]
    pub fn cast<T: Handle>(self) -> T {
        expect_kind(T::accepts(self.view()));
        // SAFETY: the kind is right, and the count moves.
        unsafe { T::from_word(self.into_word()) }
    }
}

impl Clone for Value {
    #[inline]
    fn clone(&self) -> Value {
        self.view().owned()
    }
}

impl Drop for Value {
    #[inline]
    fn drop(&mut self) {
        if !self.is_raw {
            // SAFETY: `self` owns a count.
            unsafe { self.word.release() }
        }
    }
}

impl<T: Handle> From<T> for Value {
    #[inline]
    fn from(handle: T) -> Value {
        // SAFETY: the count moves.
        unsafe { Value::new(handle.into_word(), false) }
    }
}

impl From<Ref<'_>> for Value {
    #[inline]
    fn from(value: Ref<'_>) -> Value {
        value.owned()
    }
}

impl From<()> for Value {
    #[inline]
    fn from((): ()) -> Value {
        Value::immediate(Word::UNIT)
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(truth: bool) -> Value {
        Value::immediate(Word::boolean(truth))
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(number: i64) -> Value {
        Integer::from(number).into()
    }
}

impl From<usize> for Value {
    #[inline]
    fn from(number: usize) -> Value {
        i64::try_from(number).map_or_else(|_| Integer::from(number as i128).into(), Value::from)
    }
}

impl From<f64> for Value {
    #[inline]
    fn from(number: f64) -> Value {
        debug_assert!(number.is_finite());
        // SAFETY: a raw word has no count.
        unsafe { Value::new(Word::float(number), true) }
    }
}

/// `None` is a counted `nothing`; a cell's field of type `maybe Float` needs [`Value::absent`].
impl<T: Into<Value>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::NOTHING, Into::into)
    }
}

/// A borrowed value of any type.
#[derive(Clone, Copy)]
pub struct Ref<'a> {
    word: Word,
    is_raw: bool,
    owner: PhantomData<&'a Value>,
}

impl<'a> Ref<'a> {
    /// # Safety
    /// Unless the word is raw, it stays alive for `'a`.
    #[inline]
    pub const unsafe fn new(word: Word, is_raw: bool) -> Ref<'a> {
        Ref { word, is_raw, owner: PhantomData }
    }

    #[inline]
    pub fn word(self) -> Word {
        self.word
    }

    #[inline]
    pub fn is_raw(self) -> bool {
        self.is_raw
    }

    #[inline]
    pub fn owned(self) -> Value {
        // SAFETY: the word is alive, and the value owns the new count.
        unsafe { Value::new(if self.is_raw { self.word } else { self.word.retain() }, self.is_raw) }
    }

    #[inline]
    pub fn is_nothing(self) -> bool {
        self.word == Word::NOTHING
    }

    /// The value of a maybe.
    #[inline]
    pub fn present(self) -> Option<Ref<'a>> {
        (!self.is_nothing()).then_some(self)
    }

    #[inline]
    pub fn boolean(self) -> bool {
        self.word == Word::TRUE
    }

    #[inline]
    pub fn float(self) -> f64 {
        self.word.as_float()
    }

    /// The same value as a handle of its kind.
    #[inline(always)]
    pub fn cast<T: Handle>(self) -> Borrowed<'a, T> {
        expect_kind(T::accepts(self));
        // SAFETY: the kind is right, and the handle is never dropped.
        Borrowed(ManuallyDrop::new(unsafe { T::from_word(self.word) }), PhantomData)
    }

    /// The index of a variant or of a function; 0 for a record.
    #[inline]
    pub fn variant(self) -> usize {
        self.header().map_or(self.word.as_small() as usize, |header| usize::from(header.tag))
    }

    /// A cell's field. Its slot is its position, unless the record has raw fields.
    #[inline]
    pub fn field(self, slot: usize) -> Ref<'a> {
        let header = self.header().filter(|it| it.tag < layout::FIRST_KIND);
        let header = header.filter(|it| slot < usize::from(it.size)).unwrap_or_else(|| confused());
        // SAFETY: the slot exists, and the cell keeps it alive.
        unsafe { Ref::new(*self.word.slots().add(slot), slot >= usize::from(header.counted)) }
    }

    /// The words of a cell.
    #[inline]
    pub(super) fn slots(self) -> &'a [Word] {
        let header = self.header().filter(|it| it.tag < layout::FIRST_KIND);
        let size = header.map_or_else(|| confused(), |header| usize::from(header.size));
        // SAFETY: the cell is alive, and has that many slots.
        unsafe { std::slice::from_raw_parts(self.word.slots(), size) }
    }

    pub fn resource(self) -> Option<&'a Rc<dyn Resource>> {
        self.content(layout::RESOURCE)
    }

    /// The resource, when it is one of that type.
    pub fn resource_of<T: Resource>(self) -> Option<&'a T> {
        (&**self.resource()? as &dyn Any).downcast_ref()
    }

    #[inline]
    pub(super) fn header(self) -> Option<Header> {
        // SAFETY: a live pointer's object starts with a header.
        (!self.is_raw && self.word.is_pointer()).then(|| unsafe { *self.word.address() })
    }

    #[inline]
    pub(super) fn has_tag(self, tag: u16) -> bool {
        self.header().is_some_and(|header| header.tag == tag)
    }

    /// What a boxed object holds; `T` is the type that goes with the tag.
    #[inline]
    pub(super) fn content<T>(self, tag: u16) -> Option<&'a T> {
        // SAFETY: the object is alive, and changes only through a handle that is borrowed mutably.
        self.has_tag(tag).then(|| unsafe { &*object::content(self.word) })
    }

    /// The word, which must suit a container whose items are raw, or counted.
    #[inline]
    pub(super) fn as_item(self, is_raw: bool) -> Word {
        expect_kind(self.is_raw == is_raw || self.is_nothing());
        self.word
    }
}

#[inline]
pub(super) fn expect_kind(holds: bool) {
    if !holds {
        confused()
    }
}

#[cold]
#[inline(never)]
pub(super) fn confused() -> ! {
    panic!("a value is not of the kind that its type promised")
}
