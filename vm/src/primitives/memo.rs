//! What the primitives of one machine work out once and keep.

use std::collections::HashSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::json::{Naming, Plan};
use super::regex::Patterns;
use crate::bytecode::{Shape, TypeId, Types};
use crate::operations::Known;

#[derive(Default)]
pub struct Memo {
    known: HashMap<TypeId, Option<Known>>,
    nesting: HashMap<TypeId, bool>,
    plans: HashMap<(TypeId, Naming), Arc<Plan>>,
    pub(super) patterns: Patterns,
}

impl Memo {
    /// `Known::of`, which checks a layout.
    #[inline]
    pub(crate) fn known(&mut self, types: &Types, id: TypeId) -> Option<Known> {
        *self.known.entry(id).or_insert_with(|| Known::of(types, id))
    }

    /// Whether a value of the type can hold a list of its own kind. Widening may change a type's
    /// arguments but never its name, so names are what is compared.
    pub(super) fn may_nest(&mut self, types: &Types, item: TypeId) -> bool {
        *self.nesting.entry(item).or_insert_with(|| {
            let name = |id| &types[types.core(id)].name;
            let (mut seen, mut pending) = (HashSet::new(), vec![item]);
            while let Some(id) = pending.pop() {
                match &types[id].shape {
                    Shape::List(inner) if name(*inner) == name(item) => return true,
                    Shape::Failure => return true,
                    shape => {
                        pending.extend(shape.parts().into_iter().filter(|&it| seen.insert(it)))
                    }
                }
            }
            false
        })
    }

    pub(super) fn plan(&mut self, types: &Types, id: TypeId, naming: Naming) -> Arc<Plan> {
        let plan = || Arc::new(Plan::new(types, id, naming));
        self.plans.entry((id, naming)).or_insert_with(plan).clone()
    }
}
