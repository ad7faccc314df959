//! From the needs of an entry point and the options of a run to its grant.

use std::rc::Rc;

use super::capability::Kinds;
use super::grant::{Grant, Layer, Stack};
use super::request::Request;
use crate::bytecode::{Allowance, Function, Need, Permission, Program};

#[derive(Default)]
pub struct Narrowed {
    pub grant: Grant,
    pub stack: Stack,
    /// The intersection by the text of the scopes, as the manifest shows it.
    pub needs: Vec<Need>,
}

/// The error says why the run may not start.
pub fn narrow(program: &Program, entry: &Function, request: &Request) -> Result<Narrowed, String> {
    for denied in &request.deny {
        check_denial(program, entry, &capability("--deny", denied)?)?;
    }
    let mut narrowed = Narrowed { needs: entry.needs.clone(), ..Narrowed::default() };
    narrowed.stack_up(format!("the needs of `{}`", entry.name), Kinds::ALL, &entry.needs)?;
    let options = [
        ("--allow-host", Kinds::HTTP, &request.allow_host),
        ("--allow-read", Kinds::READ, &request.allow_read),
        ("--allow-write", Kinds::WRITE, &request.allow_write),
    ];
    for (option, kinds, scopes) in options {
        for scope in scopes {
            let permission = Permission { path: kinds.name().into(), scope: Some(scope.clone()) };
            let allowed = [Need { permission, budget: None, sinks: Vec::new() }];
            narrowed.intersect(format!("`{option} {scope}`"), kinds, &allowed)?;
        }
    }
    if let Some(sandbox) = &request.sandbox {
        let mut wanted = entry.needs.iter().map(|need| &need.permission);
        if let Some(missing) = wanted.find(|wanted| !covers_in_part(sandbox, wanted)) {
            let name = &entry.name;
            return Err(format!("the sandbox does not cover `{missing}`, which `{name}` needs"));
        }
        narrowed.intersect("the sandbox".into(), Kinds::ALL, sandbox)?;
    }
    for option in &request.at_most {
        let budgeted = budget(option)?;
        narrowed.grant.impose(&budgeted)?;
        let copies = narrowed.needs.iter().filter_map(|need| meet(need, &budgeted));
        let copies: Vec<_> =
            copies.map(|permission| Need { permission, ..budgeted.clone() }).collect();
        copies.into_iter().for_each(|need| add(&mut narrowed.needs, need));
    }
    Ok(narrowed)
}

impl Narrowed {
    fn stack_up(&mut self, author: String, limits: Kinds, needs: &[Need]) -> Result<(), String> {
        let layer = Layer::new(author, limits, needs.iter().map(|need| &need.permission));
        self.stack = self.stack.under(Rc::new(layer));
        needs.iter().try_for_each(|need| self.grant.impose(need))
    }

    pub fn intersect(
        &mut self,
        author: String,
        limits: Kinds,
        allowed: &[Need],
    ) -> Result<(), String> {
        for need in std::mem::take(&mut self.needs) {
            for other in allowed {
                if let Some(permission) = meet(&need, other) {
                    add(&mut self.needs, Need { permission: permission.clone(), ..need.clone() });
                    add(&mut self.needs, Need { permission, ..other.clone() });
                }
            }
            let untouched = need.permission.kinds().without(limits);
            if untouched != Kinds::NONE {
                let scope = need.permission.scope.clone();
                let permission = Permission { path: untouched.name().into(), scope };
                add(&mut self.needs, Need { permission, ..need });
            }
        }
        self.stack_up(author, limits, allowed)
    }
}

/// What both needs permit.
fn meet(one: &Need, other: &Need) -> Option<Permission> {
    let (one, other) = (&one.permission, &other.permission);
    let kinds = one.kinds() & other.kinds();
    let narrower = if other.scope_contains(one) { one } else { other };
    (kinds != Kinds::NONE && one.scope_contains(narrower))
        .then(|| Permission { path: kinds.name().into(), scope: narrower.scope.clone() })
}

/// Adds the need, in place of an entry for the same permission that says less.
fn add(needs: &mut Vec<Need>, need: Need) {
    let is_bare = |need: &Need| need.budget.is_none() && need.sinks.is_empty();
    match needs.iter_mut().find(|known| known.permission == need.permission) {
        Some(known) if is_bare(known) => *known = need,
        Some(_) if is_bare(&need) => {}
        _ => needs.push(need),
    }
}

/// Whether the needs together cover the permission, by the text of their scopes.
pub fn covers(needs: &[Need], wanted: &Permission) -> bool {
    covers_where(needs, wanted, |held| held.scope_contains(wanted))
}

/// As `covers`, but any scope covers a permission that has none.
pub fn covers_in_part(needs: &[Need], wanted: &Permission) -> bool {
    covers_where(needs, wanted, |held| wanted.scope.is_none() || held.scope_contains(wanted))
}

fn covers_where(needs: &[Need], wanted: &Permission, fits: impl Fn(&Permission) -> bool) -> bool {
    wanted.kinds().leaves().all(|leaf| {
        needs.iter().any(|need| need.permission.kinds().contains(leaf) && fits(&need.permission))
    })
}

fn check_denial(program: &Program, entry: &Function, denied: &Permission) -> Result<(), String> {
    let is_denied = |wanted: &Permission| {
        wanted.kinds().overlaps(denied.kinds())
            && (denied.scope_contains(wanted) || wanted.scope_contains(denied))
    };
    let needers = program.needers.iter().filter(|it| it.capabilities.iter().any(is_denied));
    let mut names: Vec<&str> = needers.map(|needer| needer.name.as_str()).collect();
    // The grant is the entry's needs, whatever the list of needers claims.
    if entry.needs.iter().any(|need| is_denied(&need.permission)) && !names.contains(&&*entry.name)
    {
        names.push(&entry.name);
    }
    if names.is_empty() {
        return Ok(());
    }
    Err(format!("`{denied}` is denied, and is needed by {}", names.join(", ")))
}

fn capability(option: &str, text: &str) -> Result<Permission, String> {
    match Permission::read(text) {
        Some((permission, "")) => Ok(permission),
        _ => Err(format!(
            "`{text}` after {option} is no capability; write one such as console, filesystem.write \
             or network.http"
        )),
    }
}

fn budget(option: &str) -> Result<Need, String> {
    let parts = option.rsplit_once('=').and_then(|(name, rate)| {
        let (calls, unit) = rate.split_once('/')?;
        Some((name, Allowance { calls: calls.parse().ok()?, unit: unit.to_owned() }))
    });
    let (name, allowance) = parts.ok_or_else(|| {
        format!("--at-most takes CAPABILITY=COUNT/UNIT, such as network.http=2/run, not `{option}`")
    })?;
    Ok(Need {
        permission: capability("--at-most", name)?,
        budget: Some(allowance),
        sinks: Vec::new(),
    })
}
