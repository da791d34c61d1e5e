//! Which limits cover a request, and what it asks of each.

use floodwall_core::__private::KeyCopies;
use floodwall_core::{Key, Missing, Mode, NoKey, Reason, Rejection, Selector, Unready};
use floodwall_http::Head;
use floodwall_rate::__private::{Charge, Claim, ClaimId};
use smallvec::SmallVec;

use super::{Limits, Rule};
use crate::compile::routes::Index;
use crate::compile::{Cost, LimitSpec};

/// The limits whose conditions hold for a request, each after its parent.
pub(crate) type Covers<'r> = SmallVec<[Cover<'r>; 8]>;

pub(crate) struct Cover<'r> {
    pub(crate) rule: &'r Rule,
    /// The rule's place in the file.
    pub(crate) number: usize,
    /// Its claim, unless the request lacks the key and skips it.
    pub(crate) claim: Option<ClaimId>,
    /// Which of the request's keys it is for. A limit covers a request once for each.
    copy: usize,
    /// The place of its parent among the covers.
    parent: Option<usize>,
}

impl Limits {
    /// Finds the limits that cover the request, and reads the body if one of them needs it.
    #[inline]
    pub(crate) fn cover<'r>(
        &'r self,
        head: &mut Head,
        covers: &mut Covers<'r>,
    ) -> Result<(), Unready> {
        self.cover_among(&self.roots, None, head, covers)
    }

    fn cover_among<'r>(
        &'r self,
        siblings: &Index,
        parent: Option<usize>,
        head: &mut Head,
        covers: &mut Covers<'r>,
    ) -> Result<(), Unready> {
        if siblings.is_empty() {
            return Ok(());
        }
        for &number in &*siblings.candidates(head).map_err(Unready::Pending)? {
            let rule = &self.rules[number];
            match rule.spec.prepare(head) {
                Ok(true) => covers.push(Cover {
                    rule,
                    number,
                    claim: None,
                    copy: 0,
                    parent,
                }),
                Ok(false) => continue,
                Err(Unready::Failed(_)) if rule.spec.strongest_mode != Mode::Enforce => continue,
                Err(Unready::Failed(why)) => {
                    return Err(Unready::Failed(why.with_rule(rule.spec.name.clone())));
                }
                Err(pending) => return Err(pending),
            }
            self.cover_among(&rule.children, Some(covers.len() - 1), head, covers)?;
        }
        Ok(())
    }

    /// Adds a claim to `charge` for each of `covers` that the request does not skip.
    #[inline]
    pub(crate) fn claim<'r: 'k, 'k>(
        covers: &mut Covers<'r>,
        head: &'k Head,
        charge: &mut Charge<'r, 'k>,
    ) -> Result<(), Rejection> {
        let mut keyless = None;
        // The list grows on the way, if a key has copies.
        for place in 0.. {
            if place == covers.len() {
                break;
            }
            let Cover {
                rule,
                number,
                parent,
                ..
            } = covers[place];
            let parent = parent.map(|parent| covers[parent].claim);
            let (key, missing, copies) = rule.spec.key(head, covers[place].copy);
            if parent == Some(None) || missing == Some(Missing::Skip) {
                continue;
            }
            if copies > 1 && covers[place].copy == 0 {
                cover_copies(covers, place, copies);
            }
            let mut claim = rule
                .spec
                .priced(Claim::new(&rule.handle.rate, key), head)
                .made_for(&rule.settings)
                .position(number);
            if let Some(parent) = parent.flatten() {
                claim = claim.within(parent);
            }
            let claim = charge.add(claim);
            covers[place].claim = Some(claim);
            if missing == Some(Missing::Reject) && charge.mode(claim) == Mode::Enforce {
                keyless.get_or_insert(&rule.spec.name);
            }
        }
        keyless.map_or(Ok(()), |name| {
            Err(Rejection::new(Reason::MissingKey).with_rule(name.clone()))
        })
    }
}

/// Repeats the cover at `place` for the request's other keys, each within its own parent.
#[cold]
fn cover_copies(covers: &mut Covers<'_>, place: usize, copies: usize) {
    let outer = covers[place].parent.map(|parent| covers[parent].number);
    let parents = (0..covers.len()).filter(|&at| Some(covers[at].number) == outer);
    let parents: Vec<_> = parents.collect();
    for copy in 1..copies {
        covers.push(Cover {
            copy,
            parent: copy.checked_rem(parents.len()).map(|at| parents[at]),
            ..covers[place]
        });
    }
}

impl<'r> Cover<'r> {
    /// Its key, which is the shared one if the request has none, and then what is to be done.
    #[inline]
    pub(crate) fn key<'k>(&self, head: &'k Head) -> (Key<'k>, Option<Missing>)
    where
        'r: 'k,
    {
        let (key, missing, _) = self.rule.spec.key(head, self.copy);
        (key, missing)
    }

    /// Its place in the order in which a request takes slots.
    #[inline]
    pub(crate) fn slot_order(&self) -> usize {
        self.rule.slot_order * KeyCopies::MAX + self.copy
    }
}

impl LimitSpec {
    /// One of the request's keys, what is to be done if it has none, and how many it has.
    #[inline]
    fn key<'k>(&'k self, head: &'k Head, copy: usize) -> (Key<'k>, Option<Missing>, usize) {
        let mut key = Key::new();
        match self.key.select(head, &mut key) {
            Ok(()) => (key, None, 1),
            Err(NoKey::Absent) => (Key::new(), Some(self.missing), 1),
            Err(_) => match KeyCopies::find(|keys| self.key.select_copies(head, keys)) {
                Some(keys) => (keys[copy].clone(), None, keys.len()),
                None => (Key::new(), Some(Missing::Reject), 1),
            },
        }
    }

    /// Whether the conditions hold. If so, the request is ready for the selectors.
    #[inline]
    fn prepare(&self, head: &mut Head) -> Result<bool, Unready> {
        if !self.scope.covers(head)? {
            return Ok(false);
        }
        self.key.prepare(head)?;
        self.cost
            .field()
            .map_or(Ok(()), |field| field.prepare(head))?;
        Ok(true)
    }

    #[inline]
    fn priced<'r, 'k>(&self, claim: Claim<'r, 'k>, head: &Head) -> Claim<'r, 'k> {
        let mut claim = match &self.cost {
            Cost::Fixed(_) => claim,
            Cost::Selected { field, default } => claim.cost(match field.value(head) {
                Ok(value) => value.as_bytes().and_then(whole_number).unwrap_or(*default),
                Err(NoKey::Absent) => *default,
                // The app may believe any copy, so the default would be a way round the limit.
                Err(_) => u64::MAX,
            }),
            Cost::RequestBytes => claim.request_bytes(head.body_len()),
            Cost::ResponseBytes => claim.response_bytes(),
        };
        if let Some(Ok(rate)) = self.rate_from.as_ref().map(|field| field.value(head)) {
            claim = claim.rate_from(&rate);
        }
        if self.settles { claim.settled() } else { claim }
    }
}

/// The number above 0 that `text` is. One too large to hold is not cheaper than one that fits.
fn whole_number(text: &[u8]) -> Option<u64> {
    match str::from_utf8(text)
        .ok()?
        .trim()
        .parse::<std::num::NonZeroU64>()
    {
        Ok(number) => Some(number.get()),
        Err(error) => (*error.kind() == std::num::IntErrorKind::PosOverflow).then_some(u64::MAX),
    }
}
