use smallvec::SmallVec;

/// A kind of rule, in the order that a request meets them. [`KINDS`] counts to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Exempt,
    Tier,
    Limit,
    Class,
    Breaker,
    Admission,
}

pub(super) const KINDS: usize = Kind::Admission as usize + 1;

/// A rule that may cover a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    pub(super) kind: Kind,
    pub(super) rule: u32,
    pub(super) test: Test,
}

/// What the index leaves to be tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    Nothing,
    Unless,
    Everything,
}

/// The rules that may cover the requests of one route.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoutePlan {
    /// By kind, and then by number.
    candidates: SmallVec<[Candidate; 16]>,
    /// Where each kind starts, and where the last ends.
    starts: [u32; KINDS + 1],
    /// The [bits](Kind::bit) of the kinds that it has.
    pub(super) kinds: u8,
}

impl Kind {
    #[inline]
    pub(super) const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl Candidate {
    /// The rule's place among those of its kind.
    #[inline]
    pub(crate) fn number(self) -> usize {
        self.rule as usize
    }
}

impl RoutePlan {
    /// The candidates of one kind, ascending.
    #[inline]
    pub(crate) fn of(&self, kind: Kind) -> &[Candidate] {
        let (start, end) = (self.starts[kind as usize], self.starts[kind as usize + 1]);
        &self.candidates[start as usize..end as usize]
    }

    #[inline]
    pub(super) fn all(&self) -> &[Candidate] {
        &self.candidates
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.kinds == 0
    }

    /// Adds candidates. Of two for one rule, the one that leaves less to test stays.
    pub(super) fn add(&mut self, more: impl IntoIterator<Item = Candidate>) {
        let id = |candidate: &Candidate| (candidate.kind, candidate.rule);
        for new in more {
            match self.candidates.binary_search_by_key(&id(&new), id) {
                Ok(at) => self.candidates[at] = new.min(self.candidates[at]),
                Err(at) => {
                    self.candidates.insert(at, new);
                    self.kinds |= new.kind.bit();
                    for start in &mut self.starts[new.kind as usize + 1..] {
                        *start += 1;
                    }
                }
            }
        }
    }
}
