//! How a request gets its rank.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::cohort::Cohort;
use crate::journey::Journey;
use crate::scope::opaque_handles;
use crate::session::{SessionDraw, SessionHasher};
use crate::{Clock, Condition, Key, Rank, Selector, Unready};

/// The rules by which a gate ranks requests, as built up by its `class`, `rank_from` and `session` methods.
/// Only floodwall implements it.
#[diagnostic::on_unimplemented(
    message = "these classes cannot rank requests of type `{Req}`",
    note = "a closure must name its argument's type: `|head: &Head| ..` for `class`, and \
            `|head: &mut Head| ..` for `rank_from`"
)]
pub trait Ranker<Req: ?Sized>: Send + Sync + 'static {
    #[doc(hidden)]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready>;

    #[doc(hidden)]
    fn rank(&self, request: &mut Req) -> Ranking;
}

/// What a [`Ranker`] has found out about a request.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Ranking {
    whole: Option<Rank>,
    priority: Option<u8>,
    /// The cohort that came with the whole rank.
    sent: Option<Cohort>,
    session: Option<SessionDraw>,
}

impl Ranking {
    /// The cohort that a trusted caller sent, or that the request's session has now.
    #[inline]
    pub fn cohort(self, clock: &Clock) -> Option<Cohort> {
        let Some(session) = self.session else {
            return self.sent;
        };
        let inherited = self.sent.or_else(Journey::current_cohort);
        Some(session.cohort(inherited, clock.utc(clock.now())))
    }

    /// The rank, with what was not found taken from the [current](Rank::current) one.
    #[inline]
    pub fn rank(self) -> Rank {
        self.whole.unwrap_or_else(|| {
            let inherited = Rank::current().unwrap_or_default();
            Rank::clamped(
                inherited.level(),
                self.priority.unwrap_or(inherited.priority()),
            )
        })
    }
}

/// No rules: a request has the [current](Rank::current) rank, or else the [default](Rank::DEFAULT).
#[derive(Clone, Copy, Debug, Default)]
pub struct Inherited;

impl<Req: ?Sized> Ranker<Req> for Inherited {
    #[inline]
    fn prepare(&self, _: &mut Req) -> Result<(), Unready> {
        Ok(())
    }

    #[inline]
    fn rank(&self, _: &mut Req) -> Ranking {
        Ranking::default()
    }
}

/// What `class` makes: the rules `R`, and a class of requests for which `C` holds.
pub struct Class<C, R = Inherited>(Arc<(R, u8, C)>);

impl<R, C> Class<C, R> {
    #[doc(hidden)]
    pub fn new(earlier: R, priority: u8, condition: C) -> Self {
        Self(Arc::new((earlier, priority, condition)))
    }
}

impl<Req: ?Sized, R: Ranker<Req>, C: Condition<Req>> Ranker<Req> for Class<C, R> {
    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        let (earlier, _, condition) = &*self.0;
        earlier.prepare(request)?;
        condition.prepare(request)
    }

    #[inline]
    fn rank(&self, request: &mut Req) -> Ranking {
        let (earlier, priority, condition) = &*self.0;
        let mut ranking = earlier.rank(request);
        if ranking.priority.is_none_or(|known| *priority < known) && condition.holds(request) {
            ranking.priority = Some(*priority);
        }
        ranking
    }
}

/// What `rank_from` makes: the rules `R`, and a function `F` that may give a request's whole rank.
pub struct RankFrom<F, R = Inherited>(Arc<(R, F)>);

impl<R, F> RankFrom<F, R> {
    #[doc(hidden)]
    pub fn new(earlier: R, rank: F) -> Self {
        Self(Arc::new((earlier, rank)))
    }
}

impl<Req: ?Sized, R, F> Ranker<Req> for RankFrom<F, R>
where
    R: Ranker<Req>,
    F: Fn(&mut Req) -> Option<Rank> + Send + Sync + 'static,
{
    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        self.0.0.prepare(request)
    }

    #[inline]
    fn rank(&self, request: &mut Req) -> Ranking {
        let (earlier, rank) = &*self.0;
        let mut ranking = earlier.rank(request);
        // It is called even if the rank is known, since it may remove a header that is not trusted.
        let (whole, sent) = Journey::receive(|| rank(request));
        if ranking.whole.is_none() && whole.is_some() {
            note_rank_read();
            (ranking.whole, ranking.sent) = (whole, sent);
        }
        ranking
    }
}

/// What `session` makes: the rules `R`, and a selector `S` of a request's session.
pub struct Session<S, R = Inherited>(Arc<(R, S)>, SessionHasher);

impl<R, S> Session<S, R> {
    #[doc(hidden)]
    pub fn new(earlier: R, selector: S) -> Self {
        Self(Arc::new((earlier, selector)), SessionHasher::default())
    }

    #[doc(hidden)]
    pub fn with_secret(self, secret: &str) -> Self {
        Self(self.0, SessionHasher::with_secret(secret))
    }
}

impl<Req: ?Sized, R: Ranker<Req>, S: Selector<Req>> Ranker<Req> for Session<S, R> {
    #[inline]
    fn prepare(&self, request: &mut Req) -> Result<(), Unready> {
        let (earlier, selector) = &*self.0;
        earlier.prepare(request)?;
        selector.prepare(request)
    }

    #[inline]
    fn rank(&self, request: &mut Req) -> Ranking {
        let (earlier, selector) = &*self.0;
        let (mut ranking, mut value) = (earlier.rank(request), Key::new());
        if selector.select(request, &mut value).is_err() {
            value.truncate(0);
        }
        ranking.session = Some(self.1.draw(value.parts()));
        ranking
    }
}

impl<S, R> Clone for Session<S, R> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), self.1)
    }
}

impl<S, R> fmt::Debug for Session<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

opaque_handles!(Class, RankFrom);

static READS_RANKS: AtomicBool = AtomicBool::new(false);

/// Whether anything in this process has looked at a rank that a caller sent.
pub fn reads_ranks() -> bool {
    READS_RANKS.load(Relaxed)
}

/// Notes that something has.
#[inline]
pub fn note_rank_read() {
    if !reads_ranks() {
        READS_RANKS.store(true, Relaxed);
    }
}
