//! Narrows many rules down to the few that are worth testing.
//!
//! The index is a tree. Each fork looks up one value of the request, and leads on to the tables of
//! conditions that accept it, which are split again by their other entries. It may find a rule that
//! does not match, but never misses one that does. Values in the body come last, behind a test of
//! all else that their rules ask for, so that no body is read for the sake of the index alone.

#![allow(
    clippy::mutable_key_type,
    reason = "a field is hashed by what it selects"
)]

use std::ops::Deref;

use floodwall_core::{Pause, Selector, Unready};
use floodwall_http::__private::{FieldMatch, Matcher, Pattern, PatternKind};
use floodwall_http::{Field, Head};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::Scope;

/// A table with lists is filed under each combination of their values. Once it is in this many
/// places, it is filed only under entries that have one value.
const MAX_PLACES: usize = 64;
/// The same for a regular expression, which is compiled again for each place.
const MAX_REGEX_PLACES: usize = 4;
/// The most entries of one table that are looked up.
const MAX_FORKS: usize = 6;

/// Rules by their numbers, ascending.
pub(crate) enum Candidates<'a> {
    Listed(&'a [usize]),
    Found(Found),
}

pub(crate) type Found = SmallVec<[usize; 16]>;

impl Deref for Candidates<'_> {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match self {
            Self::Listed(rules) => rules,
            Self::Found(rules) => rules,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    rules: Vec<usize>,
    forks: Vec<Fork>,
}

#[derive(Debug)]
struct Fork {
    /// Gives the places in `branches` that a request leads to.
    matcher: Matcher,
    /// For the first look into the body: the requests that need it.
    needed: Option<Scope>,
    branches: Vec<Index>,
}

/// One table of a rule's `when`, on its way down the tree.
#[derive(Clone)]
struct Clause<'a> {
    rule: usize,
    scope: &'a Scope,
    table: &'a [FieldMatch],
    unused: Vec<&'a FieldMatch>,
    places: usize,
    is_in_body: bool,
}

impl Index {
    pub(crate) fn new<'a>(rules: impl IntoIterator<Item = (usize, &'a Scope)>) -> Self {
        let mut clauses = Vec::new();
        for (rule, scope) in rules {
            let clause = |table: &'a [FieldMatch]| Clause {
                rule,
                scope,
                table,
                unused: table.iter().collect(),
                places: 1,
                is_in_body: false,
            };
            match &scope.when {
                Some(when) => clauses.extend(when.tables().map(clause)),
                None => clauses.push(clause(&[])),
            }
        }
        Self::split(clauses)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.forks.is_empty()
    }

    /// The rules that may cover the request, or else what to wait for before asking again.
    #[inline]
    pub(crate) fn candidates(&self, head: &mut Head) -> Result<Candidates<'_>, Pause> {
        match self.forks.is_empty() {
            true => Ok(Candidates::Listed(&self.rules)),
            false => self.search(head).map(Candidates::Found),
        }
    }

    fn search(&self, head: &mut Head) -> Result<Found, Pause> {
        let mut found = Found::new();
        self.collect(head, &mut found)?;
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        Ok(found)
    }

    fn collect(&self, head: &mut Head, found: &mut Found) -> Result<(), Pause> {
        found.extend_from_slice(&self.rules);
        self.forks
            .iter()
            .try_for_each(|fork| fork.collect(head, found))
    }

    fn collect_all(&self, found: &mut Found) {
        found.extend_from_slice(&self.rules);
        for branch in self.forks.iter().flat_map(|fork| &fork.branches) {
            branch.collect_all(found);
        }
    }

    fn split(clauses: Vec<Clause<'_>>) -> Self {
        let mut rules = Vec::new();
        let variety = variety(&clauses);
        let mut groups = IndexMap::<_, (Option<Scope>, Vec<_>)>::new();
        let is_alone = clauses.len() == 1;
        for mut clause in clauses {
            let Some(entry) = clause.take_entry(&variety).filter(|_| !is_alone) else {
                rules.push(clause.rule);
                continue;
            };
            let enters_body = entry.field().reads_body() && !clause.is_in_body;
            clause.is_in_body |= enters_body;
            let needed = enters_body.then(|| clause.scope.needs_body_for(clause.table));
            let group = groups.entry((
                entry.field(),
                needed.as_ref().map(|scope| format!("{scope:?}")),
            ));
            group
                .or_insert((needed, Vec::new()))
                .1
                .push((entry, clause));
        }
        rules.dedup();
        let fork = |((field, _), (needed, clauses))| Fork::new(field, needed, clauses);
        let forks = groups.into_iter().map(fork).collect();
        Self { rules, forks }
    }
}

impl Fork {
    fn new(field: &Field, needed: Option<Scope>, clauses: Vec<(&FieldMatch, Clause<'_>)>) -> Self {
        let mut branches = IndexMap::<&Pattern, Vec<Clause<'_>>>::new();
        for (entry, clause) in clauses {
            for pattern in entry.patterns() {
                branches.entry(pattern).or_default().push(clause.clone());
            }
        }
        Self {
            matcher: Matcher::new(field.clone(), branches.keys().copied().enumerate()),
            needed,
            branches: branches.into_values().map(Index::split).collect(),
        }
    }

    fn collect(&self, head: &mut Head, found: &mut Found) -> Result<(), Pause> {
        if self
            .needed
            .as_ref()
            .is_some_and(|needed| matches!(needed.covers(head), Ok(false)))
        {
            return Ok(());
        }
        match self.matcher.field().prepare(head) {
            Ok(()) => {}
            Err(Unready::Pending(pause)) => return Err(pause),
            // Each rule then meets the failure itself, and deals with it as its mode says.
            Err(_) => {
                self.branches
                    .iter()
                    .for_each(|branch| branch.collect_all(found));
                return Ok(());
            }
        }
        (self.matcher.matches(head))
            .iter()
            .try_for_each(|&branch| self.branches[branch].collect(head, found))
    }
}

impl<'a> Clause<'a> {
    /// The entry to look up next: in the head, the one that tells most rules apart.
    fn take_entry(&mut self, variety: &Variety<'_>) -> Option<&'a FieldMatch> {
        if self.table.len() - self.unused.len() == MAX_FORKS {
            return None;
        }
        let usable = self.unused.iter().enumerate().filter(|(_, entry)| {
            let has = |kind| entry.patterns().iter().any(|it| it.kind() == kind);
            let places = self.places * entry.patterns().len();
            !has(PatternKind::Present)
                && (self.places == 1 || places <= MAX_PLACES.max(self.places))
                && (self.places <= MAX_REGEX_PLACES || !has(PatternKind::Regex))
        });
        let (at, _) = usable
            .max_by_key(|(_, entry)| (!entry.field().reads_body(), variety[entry.field()].len()))?;
        let entry = self.unused.remove(at);
        self.places *= entry.patterns().len();
        Some(entry)
    }
}

/// The values that are written for each field.
type Variety<'a> = HashMap<&'a Field, HashSet<&'a Pattern>>;

fn variety<'a>(clauses: &[Clause<'a>]) -> Variety<'a> {
    let mut variety = Variety::default();
    for &entry in clauses.iter().flat_map(|clause| &clause.unused) {
        variety
            .entry(entry.field())
            .or_default()
            .extend(entry.patterns());
    }
    variety
}

#[cfg(test)]
mod tests {
    use floodwall_http::{When, header};

    use super::*;
    use floodwall_core::__private::Effect;

    #[test]
    fn of_a_thousand_rules_that_look_inside_a_value_one_is_left_to_test() {
        let operators: [fn(Field, String) -> When; 4] = [
            Field::prefix,
            Field::suffix,
            Field::contains,
            |field, text| field.regex(text).unwrap(),
        ];
        let scope = |number: usize| {
            let when = operators[number % 4](header("a"), format!("<{number}>"));
            Scope::new(Some(when), None, Effect::Restricts)
        };
        let scopes: Vec<_> = (0..1000).map(scope).collect();
        let index = Index::new(scopes.iter().enumerate());
        for number in 500..504 {
            let request = http::Request::get("/").header("a", format!("<{number}>"));
            let mut request = request.body(String::new()).unwrap();
            let candidates = index.candidates(Head::of_mut(&mut request));
            assert_eq!(*candidates.unwrap(), [number]);
        }
    }
}
