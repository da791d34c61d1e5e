//! Narrows many rules down to the few that are worth testing.
//!
//! The index is a tree. Each fork looks up one value of the request, and leads on to the tables of
//! conditions that accept it, which are split again by their other entries. It may find a rule that
//! does not match, but never misses one that does. Values in the body come last, behind a test of
//! all else that their rules ask for, so that no body is read for the sake of the index alone.
//!
//! Each node has a plan, which repeats that of the node above. So a request that takes one path
//! through the tree needs only the plan at its end. A table all of whose entries were looked up on
//! the way is proved, unless a value had several copies or spellings.

#![allow(
    clippy::mutable_key_type,
    reason = "a field is hashed by what it selects"
)]

use floodwall_core::__private::Effect;
use floodwall_core::{Pause, Selector, Unready};
use floodwall_http::__private::{FieldMatch, Matcher, Pattern, PatternKind};
use floodwall_http::{Field, Head};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::plan::{Candidate, Kind, RoutePlan, Test};
use super::scope::Scope;

/// A table with lists is filed under each combination of their values. Once it is in this many
/// places, it is filed only under entries that have one value.
const MAX_PLACES: usize = 64;
/// The same for a regular expression, which is compiled again for each place.
const MAX_REGEX_PLACES: usize = 4;
/// The most entries of one table that are looked up.
const MAX_FORKS: usize = 6;
/// A longer plan is not repeated in the nodes below, where it would take too much memory.
const MAX_REPEATED: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Index {
    plan: RoutePlan,
    /// Whether the plans below repeat this one.
    is_repeated: bool,
    forks: Vec<Fork>,
}

/// The plans that a walk has reached. One is borrowed, and only several are merged.
pub(super) struct Route<'a> {
    only: Option<&'a RoutePlan>,
    merged: &'a mut RoutePlan,
}

#[derive(Debug)]
struct Fork {
    /// Gives the places in `branches` that a request leads to.
    matcher: Matcher,
    /// For the first look into the body: the requests that need it.
    needed: Option<Scope>,
    reads_body: bool,
    branches: Vec<Index>,
}

/// One table of a rule's `when`, on its way down the tree.
#[derive(Clone)]
struct Clause<'a> {
    kind: Kind,
    rule: u32,
    scope: &'a Scope,
    table: &'a [FieldMatch],
    unused: Vec<&'a FieldMatch>,
    places: usize,
    is_in_body: bool,
}

impl Index {
    pub(super) fn new<'a>(rules: impl IntoIterator<Item = (Kind, u32, &'a Scope)>) -> Self {
        let mut clauses = Vec::new();
        for (kind, rule, scope) in rules {
            let clause = |table: &'a [FieldMatch]| Clause {
                kind,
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
        Self::split(clauses, &[])
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.plan.is_empty() && self.forks.is_empty()
    }

    /// The rules that may cover the request, or else what to wait for before asking again.
    #[inline]
    pub(super) fn plan<'a>(
        &'a self,
        head: &mut Head,
        mut route: Route<'a>,
    ) -> Result<&'a RoutePlan, Pause> {
        self.walk(head, true, &mut route)?;
        Ok(route.only.unwrap_or(route.merged))
    }

    /// `is_exact` is whether each value on the way here had one copy and one spelling.
    #[inline]
    fn walk<'a>(
        &'a self,
        head: &mut Head,
        is_exact: bool,
        route: &mut Route<'a>,
    ) -> Result<(), Pause> {
        let mut has_led_on = false;
        for fork in &self.forks {
            has_led_on |= fork.walk(head, is_exact, route)?;
        }
        if !(has_led_on && self.is_repeated) {
            route.add(&self.plan, is_exact);
        }
        Ok(())
    }

    fn add_all(&self, found: &mut Vec<Candidate>) {
        found.extend(self.plan.all().iter().copied().map(unproved));
        for branch in self.forks.iter().flat_map(|fork| &fork.branches) {
            branch.add_all(found);
        }
    }

    fn split(clauses: Vec<Clause<'_>>, above: &[Candidate]) -> Self {
        let mut candidates = above.to_vec();
        let variety = variety(&clauses);
        let mut groups = IndexMap::<_, (Option<Scope>, Vec<_>)>::new();
        let is_alone = clauses.len() == 1;
        for mut clause in clauses {
            let Some(entry) = clause.take_entry(&variety, is_alone) else {
                candidates.push(clause.candidate());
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
        let mut plan = RoutePlan::default();
        plan.add(candidates);
        let is_repeated = plan.all().len() <= MAX_REPEATED;
        let above = if is_repeated { plan.all() } else { &[] };
        let fork = |((field, _), (needed, clauses))| Fork::new(field, needed, clauses, above);
        Self {
            forks: groups.into_iter().map(fork).collect(),
            plan,
            is_repeated,
        }
    }
}

impl Fork {
    fn new(
        field: &Field,
        needed: Option<Scope>,
        clauses: Vec<(&FieldMatch, Clause<'_>)>,
        above: &[Candidate],
    ) -> Self {
        let mut branches = IndexMap::<&Pattern, Vec<Clause<'_>>>::new();
        for (entry, clause) in clauses {
            for pattern in entry.patterns() {
                branches.entry(pattern).or_default().push(clause.clone());
            }
        }
        Self {
            matcher: Matcher::new(field.clone(), branches.keys().copied().enumerate()),
            needed,
            reads_body: field.reads_body(),
            branches: (branches.into_values())
                .map(|clauses| Index::split(clauses, above))
                .collect(),
        }
    }

    /// Walks the branches that the request leads to, and says whether there were any.
    fn walk<'a>(
        &'a self,
        head: &mut Head,
        is_exact: bool,
        route: &mut Route<'a>,
    ) -> Result<bool, Pause> {
        if self.reads_body && !self.read_body(head, route)? {
            return Ok(false);
        }
        let mut branches = SmallVec::new();
        let is_exact = self.matcher.find(head, &mut branches) && is_exact;
        for &branch in &branches {
            self.branches[branch].walk(head, is_exact, route)?;
        }
        Ok(!branches.is_empty())
    }

    /// Whether the value is needed, and is there to be looked up.
    #[inline(never)]
    fn read_body(&self, head: &mut Head, route: &mut Route<'_>) -> Result<bool, Pause> {
        if (self.needed.as_ref()).is_some_and(|needed| matches!(needed.covers(head), Ok(false))) {
            return Ok(false);
        }
        match self.matcher.field().prepare(head) {
            Ok(()) => Ok(true),
            Err(Unready::Pending(pause)) => Err(pause),
            // Each rule then meets the failure itself, and deals with it as its mode says.
            Err(_) => {
                let mut all = Vec::new();
                (self.branches.iter()).for_each(|branch| branch.add_all(&mut all));
                route.merge(&all, false);
                Ok(false)
            }
        }
    }
}

impl<'a> Route<'a> {
    /// A route that adds to what is in `merged`.
    #[inline]
    pub(super) fn new(merged: &'a mut RoutePlan) -> Self {
        Self { only: None, merged }
    }

    #[inline]
    fn add(&mut self, plan: &'a RoutePlan, is_exact: bool) {
        if is_exact && self.only.is_none() && self.merged.is_empty() {
            self.only = Some(plan);
        } else if !plan.is_empty() {
            self.merge(plan.all(), is_exact);
        }
    }

    #[inline(never)]
    fn merge(&mut self, more: &[Candidate], is_exact: bool) {
        let earlier = self.only.take().map_or(&[][..], RoutePlan::all);
        let more = (more.iter()).map(|&it| if is_exact { it } else { unproved(it) });
        self.merged.add(earlier.iter().copied().chain(more));
    }
}

fn unproved(candidate: Candidate) -> Candidate {
    let test = Test::Everything;
    Candidate { test, ..candidate }
}

impl<'a> Clause<'a> {
    /// The rule, for a request that has come as far as this clause.
    fn candidate(&self) -> Candidate {
        let patterns = || self.table.iter().flat_map(FieldMatch::patterns);
        let is_proved = self.unused.is_empty()
            && !self.scope.reads_body()
            && (self.scope.effect == Effect::Restricts || patterns().all(proves_a_privilege));
        Candidate {
            kind: self.kind,
            rule: self.rule,
            test: match (is_proved, &self.scope.unless) {
                (true, None) => Test::Nothing,
                (true, Some(_)) => Test::Unless,
                (false, _) => Test::Everything,
            },
        }
    }

    /// The entry to look up next: in the head, the one that tells most rules apart.
    fn take_entry(&mut self, variety: &Variety<'_>, is_alone: bool) -> Option<&'a FieldMatch> {
        if self.table.len() - self.unused.len() == MAX_FORKS {
            return None;
        }
        let usable = self.unused.iter().enumerate().filter(|(_, entry)| {
            let has = |kind| entry.patterns().iter().any(|it| it.kind() == kind);
            let places = self.places * entry.patterns().len();
            // With no other rule to tell it from, a fork is only worth the proof that it gives.
            let is_costly =
                has(PatternKind::Regex) || places > MAX_PLACES || entry.field().reads_body();
            // The pipeline removes or writes these headers after the walk.
            let may_change = entry.field().to_string().contains("floodwall-");
            !(has(PatternKind::Present) || may_change || (is_alone && is_costly))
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

/// Whether a value that may fit `pattern` surely does, if it has one spelling. Escapes, and
/// wildcards other than a whole segment, are read more narrowly for a privilege.
fn proves_a_privilege(pattern: &Pattern) -> bool {
    let is_simple = |segment: &str| match segment.strip_prefix('{') {
        Some(rest) => !rest.starts_with(['*', '{']) && rest.find('}') == Some(rest.len() - 1),
        None => !segment.contains('{'),
    };
    let text = pattern.text();
    !text.contains('%')
        && (pattern.kind() != PatternKind::Template || text.split('/').all(is_simple))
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
        let index = Index::new(
            (0..)
                .zip(&scopes)
                .map(|(at, scope)| (Kind::Limit, at, scope)),
        );
        for number in 500..504 {
            let request = http::Request::get("/").header("a", format!("<{number}>"));
            assert_eq!(found(&index, request), [(number, Test::Nothing)]);
        }
    }

    #[test]
    fn a_rule_is_proved_only_by_a_value_with_one_copy_and_one_spelling() {
        let on = |path, effect| Scope::new(floodwall_http::path().matches(path).ok(), None, effect);
        let scopes = [
            on("/a/{id}", Effect::Grants),
            on("/a/{*rest}", Effect::Grants),
            on("/a/{*rest}", Effect::Restricts),
        ];
        let index = Index::new(
            (0..)
                .zip(&scopes)
                .map(|(at, scope)| (Kind::Tier, at, scope)),
        );
        let tests = |path| {
            found(&index, http::Request::get(path))
                .into_iter()
                .map(|it| it.1)
        };
        assert!(tests("/a/1").eq([Test::Nothing, Test::Everything, Test::Nothing]));
        assert!(tests("/%61/1").eq([Test::Everything; 3]));
    }

    fn found(index: &Index, request: http::request::Builder) -> Vec<(u32, Test)> {
        let (mut request, mut merged) =
            (request.body(String::new()).unwrap(), RoutePlan::default());
        let plan = index.plan(Head::of_mut(&mut request), Route::new(&mut merged));
        (plan.unwrap().all().iter().map(|it| (it.rule, it.test))).collect()
    }
}
