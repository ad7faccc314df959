//! The native stacks of tasks: reserved once, and reused.

use std::sync::Once;

use corosensei::stack::{DefaultStack, Stack};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The most tasks that are alive at once; each costs the few pages that it has touched.
const LIMIT: usize = 1024;
/// Reserved for each stack, so that a task can recurse a million calls deep.
const SIZE: usize = 512 << 20;
const LEAST_SIZE: usize = 1 << 20;

#[derive(Default)]
pub struct Stacks {
    /// The largest last, where the next task takes it.
    spare: Vec<DefaultStack>,
    made: usize,
}

impl Stacks {
    /// Whether `take` will succeed.
    pub fn reserve(&mut self) -> bool {
        if self.spare.is_empty() && self.made < LIMIT {
            raise_file_limit();
            // A machine with little memory refuses to reserve the full size.
            let halves = std::iter::successors(Some(self.next_size()), |size| Some(size / 2));
            let mut sizes = halves.take_while(|size| *size >= LEAST_SIZE);
            self.spare.extend(sizes.find_map(|size| DefaultStack::new(size).ok()));
            self.made += self.spare.len();
        }
        !self.spare.is_empty()
    }

    /// Under a limit on address space, they get ever smaller and together take a quarter of it.
    fn next_size(&self) -> usize {
        let share = 32 * (self.made + 1);
        let space = getrlimit(Resource::As).current.map_or(usize::MAX, |bytes| bytes as usize);
        (space / share).clamp(LEAST_SIZE, SIZE)
    }

    pub fn take(&mut self) -> DefaultStack {
        self.spare.pop().expect("a stack was reserved")
    }

    pub fn give_back(&mut self, stack: DefaultStack) {
        let size = |stack: &DefaultStack| stack.base().get() - stack.limit().get();
        let place = self.spare.partition_point(|other| size(other) <= size(&stack));
        self.spare.insert(place, stack);
    }
}

/// Waiting tasks hold sockets and pipes, more than the customary soft limit of 1024 allows.
fn raise_file_limit() {
    const WANTED: u64 = 16_384;
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let limit = getrlimit(Resource::Nofile);
        let current = limit.current.map(|now| now.max(WANTED.min(limit.maximum.unwrap_or(WANTED))));
        // A system that refuses keeps its limit, and the call that meets it fails with the cause.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    });
}
