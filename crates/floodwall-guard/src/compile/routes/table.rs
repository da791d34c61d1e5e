use floodwall_core::__private::Effect;
use floodwall_core::{Pause, Unready};
use floodwall_http::Head;

use super::index::{Index, Route};
use super::plan::{Candidate, KINDS, Kind, RoutePlan, Test};
use super::scope::Scope;

/// The conditions of all of a policy's rules.
///
/// One index holds those that go by the request's head, so one walk serves every stage. Each kind
/// has its own for those that read the body, since an earlier stage can make that needless.
#[derive(Debug)]
pub(crate) struct RouteTable {
    by_head: Index,
    sections: [Section; KINDS],
    /// The [bits](Kind::bit) of the kinds that have rules which read the body.
    kinds_by_body: u8,
    /// For each limit, those within it.
    children: Vec<Index>,
}

#[derive(Debug, Default)]
struct Section {
    scopes: Vec<Scope>,
    by_body: Index,
    /// The lowest number in `by_body`.
    first_by_body: Option<usize>,
}

/// One rule's place in a [`RouteTable`].
pub(crate) struct RuleScope {
    pub(crate) kind: Kind,
    pub(crate) scope: Scope,
    /// The number of the limit that it is within.
    pub(crate) parent: Option<usize>,
    pub(crate) is_on: bool,
}

impl RouteTable {
    /// The rules of each kind are numbered in the order given.
    pub(crate) fn new(rules: Vec<RuleScope>) -> Self {
        let limits = rules.iter().filter(|rule| rule.kind == Kind::Limit).count();
        let (mut by_head, mut children) = (Vec::new(), vec![Vec::new(); limits]);
        let (mut by_body, mut counts) = ([const { Vec::new() }; KINDS], [0; KINDS]);
        let mut kinds_by_body = 0;
        for rule in &rules {
            let kind = rule.kind as usize;
            let entry = (rule.kind, counts[kind], &rule.scope);
            counts[kind] += 1;
            match rule.parent {
                _ if !rule.is_on => {}
                Some(parent) => children[parent].push(entry),
                None if rule.scope.reads_body() => {
                    kinds_by_body |= rule.kind.bit();
                    by_body[kind].push(entry);
                }
                None => by_head.push(entry),
            }
        }
        let mut table = Self {
            by_head: Index::new(by_head),
            kinds_by_body,
            children: children.into_iter().map(Index::new).collect(),
            sections: by_body.map(|rules| Section {
                scopes: Vec::new(),
                first_by_body: rules.first().map(|&(_, number, _)| number as usize),
                by_body: Index::new(rules),
            }),
        };
        for rule in rules {
            table.sections[rule.kind as usize].scopes.push(rule.scope);
        }
        table
    }

    /// The plan for the request, as far as its head tells.
    #[inline]
    pub(crate) fn plan<'a>(&'a self, head: &mut Head, merged: &'a mut RoutePlan) -> &'a RoutePlan {
        let plan = self.by_head.plan(head, Route::new(merged));
        plan.expect("this index reads no body")
    }

    /// The first rule of this kind that covers the request. A body that cannot be read earns no
    /// privilege, and is an error only for a rule that restricts.
    #[inline(always)]
    pub(crate) fn first(
        &self,
        kind: Kind,
        plan: &RoutePlan,
        head: &mut Head,
    ) -> Result<Option<usize>, Unready> {
        if !self.may_cover(kind, plan) {
            return Ok(None);
        }
        match self.all_by_head(kind, plan) {
            Some([first, ..]) if first.test == Test::Nothing => Ok(Some(first.number())),
            _ => self.test_in_turn(kind, plan, head),
        }
    }

    #[inline(never)]
    fn test_in_turn(
        &self,
        kind: Kind,
        plan: &RoutePlan,
        head: &mut Head,
    ) -> Result<Option<usize>, Unready> {
        let mut first = None;
        for &candidate in plan.of(kind) {
            if self.covers(candidate, head)? {
                first = Some(candidate.number());
                break;
            }
        }
        let end = first.unwrap_or(usize::MAX);
        match self.sections[kind as usize].first_by_body {
            Some(number) if number < end => Ok(self.first_by_body(kind, end, head)?.or(first)),
            _ => Ok(first),
        }
    }

    /// Whether any rule of this kind may cover the request.
    #[inline]
    pub(crate) fn may_cover(&self, kind: Kind, plan: &RoutePlan) -> bool {
        (plan.kinds | self.kinds_by_body) & kind.bit() != 0
    }

    /// The rules of this kind that may cover the request, unless some can depend on its body.
    #[inline]
    pub(crate) fn all_by_head<'a>(
        &self,
        kind: Kind,
        plan: &'a RoutePlan,
    ) -> Option<&'a [Candidate]> {
        (self.kinds_by_body & kind.bit() == 0).then(|| plan.of(kind))
    }

    /// Shows `visit` every rule of this kind that may cover the request, in order.
    #[inline]
    pub(crate) fn each<E: From<Unready>>(
        &self,
        kind: Kind,
        plan: &RoutePlan,
        head: &mut Head,
        mut visit: impl FnMut(Candidate, &mut Head) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut merged;
        let candidates = match self.all_by_head(kind, plan) {
            Some(candidates) => candidates,
            None => {
                merged = RoutePlan::default();
                (self.with_body(kind, plan.of(kind), head, &mut merged))
                    .map_err(Unready::Pending)?
            }
        };
        (candidates.iter()).try_for_each(|&candidate| visit(candidate, head))
    }

    /// Whether any limit is within this one.
    #[inline]
    pub(crate) fn has_children(&self, limit: usize) -> bool {
        !self.children[limit].is_empty()
    }

    /// The limits within this one that may cover the request.
    pub(crate) fn children<'a>(
        &'a self,
        limit: usize,
        head: &mut Head,
        merged: &'a mut RoutePlan,
    ) -> Result<&'a [Candidate], Pause> {
        Ok(self.children[limit].plan(head, Route::new(merged))?.all())
    }

    /// Whether a candidate does cover the request. What the index has proved is not tested again.
    #[inline(always)]
    pub(crate) fn covers(&self, candidate: Candidate, head: &mut Head) -> Result<bool, Unready> {
        match candidate.test {
            Test::Nothing => Ok(true),
            Test::Unless => self.scope(candidate).escapes_unless(head),
            Test::Everything => self.scope(candidate).covers(head),
        }
    }

    #[inline]
    fn scope(&self, candidate: Candidate) -> &Scope {
        &self.sections[candidate.kind as usize].scopes[candidate.number()]
    }

    #[inline(never)]
    fn with_body<'a>(
        &'a self,
        kind: Kind,
        by_head: &[Candidate],
        head: &mut Head,
        merged: &'a mut RoutePlan,
    ) -> Result<&'a [Candidate], Pause> {
        if !by_head.is_empty() {
            merged.add(by_head.iter().copied());
        }
        let by_body = &self.sections[kind as usize].by_body;
        Ok(by_body.plan(head, Route::new(merged))?.all())
    }

    #[inline(never)]
    fn first_by_body(
        &self,
        kind: Kind,
        end: usize,
        head: &mut Head,
    ) -> Result<Option<usize>, Unready> {
        let mut merged = RoutePlan::default();
        let candidates =
            (self.with_body(kind, &[], head, &mut merged)).map_err(Unready::Pending)?;
        for &candidate in candidates.iter().take_while(|it| it.number() < end) {
            match self.covers(candidate, head) {
                Ok(true) => return Ok(Some(candidate.number())),
                Ok(false) => {}
                Err(Unready::Failed(_)) if self.scope(candidate).effect == Effect::Grants => {}
                Err(unready) => return Err(unready),
            }
        }
        Ok(None)
    }
}
