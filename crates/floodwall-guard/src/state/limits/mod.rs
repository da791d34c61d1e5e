//! The limits of one policy.

mod cover;
mod take;

use floodwall_concurrency::{ConcurrencyLimit, ConcurrencyLimitConfig, ConcurrencyLimitStats};
use floodwall_core::{Clock, KeyMemory, Mode, Name, Timestamp};
use floodwall_rate::__private::Snapshot;
use floodwall_rate::{RateLimit, RateLimitStats};
use indexmap::IndexMap;

pub(crate) use self::cover::{Cover, Covers};
pub(crate) use self::take::{Progress, Step};
use super::{Removed, VALID};
use crate::compile::routes::Index;
use crate::compile::{LimitPlan, LimitSpec};

/// One `[limit.NAME]` of a running [`Guard`](crate::Guard): what its keys have spent and hold.
///
/// It stays the rule's until the rule is removed. Each reload sets its settings anew.
#[derive(Clone, Debug)]
pub struct LimitHandle {
    rate: RateLimit,
    slots: Option<ConcurrencyLimit>,
}

impl LimitHandle {
    /// Its rate, to look at a key, reset it or end its ban. A limit with only `concurrency` has an
    /// unlimited one.
    pub fn rate(&self) -> &RateLimit {
        &self.rate
    }

    /// Its slots, if it has `concurrency`.
    pub fn concurrency(&self) -> Option<&ConcurrencyLimit> {
        self.slots.as_ref()
    }
}

/// A snapshot of one `[limit.NAME]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitStats {
    /// Its name.
    pub name: Name,
    /// The limit that it is within.
    pub within: Option<Name>,
    /// Its rate, which is unlimited if it has only `concurrency`. A request that then finds no free
    /// slot counts as admitted and cancelled.
    pub rate: RateLimitStats,
    /// Its slots, if it has `concurrency`.
    pub concurrency: Option<ConcurrencyLimitStats>,
    /// What is set by hand in place of the policy's settings.
    pub manual: Option<crate::LimitOverride>,
}

pub(crate) struct Limits {
    /// In the order of the file.
    rules: IndexMap<Name, Rule, foldhash::fast::RandomState>,
    /// The limits that are within no other.
    roots: Index,
}

pub(crate) struct Rule {
    pub(crate) spec: LimitSpec,
    handle: LimitHandle,
    /// The rate's settings in this policy.
    settings: Snapshot,
    children: Index,
    /// Limits with a key come first, and then by name. Every policy that shares slots agrees on it.
    slot_order: usize,
}

impl Limits {
    /// Builds the limits. Those that `old` has or lately had by the same name keep their state.
    pub(crate) fn install(
        plans: Vec<LimitPlan>,
        clock: &Clock,
        memory: &KeyMemory,
        old: Option<(&Self, &Removed<LimitHandle>)>,
    ) -> Self {
        let now = clock.now();
        let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); plans.len()]);
        for (number, LimitPlan { spec, .. }) in plans.iter().enumerate() {
            if spec.strongest_mode != Mode::Off {
                let siblings = spec
                    .parent
                    .map_or(&mut roots, |parent| &mut children[parent]);
                siblings.push((number, &spec.scope));
            }
        }
        let roots = Index::new(roots);
        let children: Vec<_> = children.into_iter().map(Index::new).collect();
        let place = |spec: &LimitSpec| (spec.key.is_empty(), spec.name.clone());
        let mut places: Vec<_> = plans.iter().map(|plan| place(&plan.spec)).collect();
        places.sort_unstable();
        let rules = plans.into_iter().zip(children).map(|(plan, children)| {
            let name = &plan.spec.name;
            let kept = old.and_then(|(old, removed)| {
                (old.get(name).cloned()).or_else(|| removed.restore(name, now))
            });
            let kept = kept.as_ref();
            let rate = plan.rate.key_memory(memory.clone());
            let rate = match kept {
                Some(kept) => kept.rate.reconfigure(rate).map(|()| kept.rate.clone()),
                None => rate.build_with_clock(clock.clone()),
            };
            let slots = plan
                .slots
                .map(|slots| match kept.and_then(LimitHandle::concurrency) {
                    Some(kept) => kept.reconfigure(slots).map(|()| kept.clone()),
                    None => slots.build_with_clock(clock.clone()),
                });
            let handle = LimitHandle {
                rate: rate.expect(VALID),
                slots: slots.transpose().expect(VALID),
            };
            let spec = plan.spec;
            (
                spec.name.clone(),
                Rule {
                    slot_order: places.partition_point(|other| *other < place(&spec)),
                    settings: handle.rate.snapshot(),
                    spec,
                    handle,
                    children,
                },
            )
        });
        let limits = Self {
            rules: rules.collect(),
            roots,
        };
        if let Some((old, removed)) = old {
            old.retire(&limits, removed, now);
        }
        limits
    }

    /// Whether no limit can cover any request.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.roots.is_empty()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&LimitHandle> {
        Some(&self.rules.get(name)?.handle)
    }

    pub(crate) fn stats(&self) -> Vec<LimitStats> {
        let stats = |Rule { spec, handle, .. }: &Rule| LimitStats {
            name: spec.name.clone(),
            within: spec
                .parent
                .map(|parent| self.rules[parent].spec.name.clone()),
            rate: handle.rate.stats(),
            concurrency: handle.slots.as_ref().map(ConcurrencyLimit::stats),
            manual: None,
        };
        self.rules.values().map(stats).collect()
    }

    /// Puts aside the limits that `new` lacks, and lets go of those who wait for slots that it lacks.
    fn retire(&self, new: &Self, removed: &Removed<LimitHandle>, now: Timestamp) {
        for (name, rule) in &self.rules {
            if new.get(name).is_none() {
                removed.keep(name.clone(), rule.handle.clone(), now);
            }
            let is_kept = new.get(name).is_some_and(|new| new.slots.is_some());
            if let Some(slots) = rule.handle.concurrency().filter(|_| !is_kept) {
                let off = ConcurrencyLimitConfig::new(0).mode(Mode::Off);
                slots.reconfigure(off).expect(VALID);
            }
        }
    }
}
