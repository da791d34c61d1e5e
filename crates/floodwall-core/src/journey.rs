//! What the calls of one request have in common, so that they share its fate downstream.

use std::cell::Cell;

use crate::Rank;
use crate::cohort::Cohort;
use crate::rank::RankScope;

/// A request's cohort, and how far it has come. The default has no cohort until a call needs one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Journey {
    source: Source,
    number: u8,
    /// How many good answers its client layers have seen.
    answers: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Source {
    #[default]
    None,
    Chance,
    Session,
}

thread_local! {
    static CURRENT: Cell<Option<Journey>> = const { Cell::new(None) };
    static RECEIVED: Cell<Option<Cohort>> = const { Cell::new(None) };
}

impl Journey {
    /// Its cohort, if it has one yet.
    #[inline]
    pub fn cohort(self) -> Option<Cohort> {
        (self.source != Source::None).then_some(Cohort {
            number: self.number,
            is_session: self.source == Source::Session,
            is_under_way: self.answers > 0,
            session: None,
        })
    }

    /// That of the request which this task is working on.
    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// The cohort of that request, if it has one yet.
    #[inline]
    pub fn current_cohort() -> Option<Cohort> {
        CURRENT.get()?.cohort()
    }

    /// The current journey, for a call to carry. If it has no cohort yet, it gets one by chance.
    #[inline]
    pub fn for_call() -> Option<Self> {
        let mut journey = CURRENT.get()?;
        if journey.source == Source::None {
            (journey.source, journey.number) = (Source::Chance, fastrand::u8(..));
            CURRENT.set(Some(journey));
        }
        Some(journey)
    }

    /// Notes that a call of the current request has been answered well.
    #[inline]
    pub fn note_answer() {
        CURRENT.set(CURRENT.get().map(|journey| {
            match (journey.answers.checked_add(1), journey.source) {
                (Some(answers), _) => Self { answers, ..journey },
                (None, Source::Session) => journey,
                // A job that makes calls without end must not keep a good or a bad draw for good.
                (None, _) => Self::default(),
            }
        }));
    }

    /// Makes `rank` and this journey current. With no rank it does nothing. A journey with no cohort
    /// gives way to that of a layer further out.
    #[inline]
    pub fn enter(&mut self, rank: Option<Rank>) -> Option<JourneyScope<'_>> {
        let rank = rank?;
        let is_own = self.source != Source::None || CURRENT.get().is_none();
        Some(JourneyScope {
            _rank: RankScope::enter(Some(rank)),
            own: is_own.then(|| (CURRENT.replace(Some(*self)), self)),
        })
    }

    /// Makes this journey current if none is, for a request that is meant to have no rank.
    pub fn enter_unranked(&mut self) -> Option<JourneyScope<'_>> {
        (CURRENT.get().is_none()).then(|| self.replace_current(Rank::current()))
    }

    /// Makes `rank` and this journey current, whatever is so now.
    pub(crate) fn replace_current(&mut self, rank: Option<Rank>) -> JourneyScope<'_> {
        JourneyScope {
            _rank: RankScope::enter(rank),
            own: Some((CURRENT.replace(Some(*self)), self)),
        }
    }

    /// Hands a caller's cohort to the gate whose `rank_from` function is running. That function
    /// returns only a rank.
    #[inline]
    pub fn note_received(cohort: Option<Cohort>) {
        RECEIVED.set(cohort);
    }

    /// What `read` returns, and the cohort that it [received](Self::note_received).
    #[inline]
    pub(crate) fn receive<T>(read: impl FnOnce() -> T) -> (T, Option<Cohort>) {
        RECEIVED.set(None);
        (read(), RECEIVED.get())
    }
}

impl From<Option<Cohort>> for Journey {
    #[inline]
    fn from(cohort: Option<Cohort>) -> Self {
        cohort.map_or_else(Self::default, |cohort| Self {
            source: match cohort.is_session {
                true => Source::Session,
                false => Source::Chance,
            },
            number: cohort.number,
            answers: cohort.is_under_way.into(),
        })
    }
}

/// Keeps a rank and a journey current until it is dropped. The journey keeps what it learns meanwhile.
#[derive(Debug)]
pub struct JourneyScope<'a> {
    _rank: RankScope,
    own: Option<(Option<Journey>, &'a mut Journey)>,
}

impl Drop for JourneyScope<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((outer, own)) = &mut self.own {
            **own = CURRENT.replace(*outer).unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANK: Option<Rank> = Some(Rank::DEFAULT);

    fn call() -> Cohort {
        Journey::for_call().unwrap().cohort().unwrap()
    }

    #[test]
    fn a_request_keeps_its_draw_across_polls_and_inner_layers() {
        let (mut outer, mut inner) = (Journey::default(), Journey::default());
        let mut poll = |work: fn() -> Cohort| {
            let _outer = outer.enter(RANK);
            let _inner = inner.enter(RANK);
            work()
        };
        let first = poll(call);
        let second = poll(|| {
            Journey::note_answer();
            call()
        });
        assert_eq!(first.number, second.number);
        assert_eq!([first.is_under_way, second.is_under_way], [false, true]);
        assert_eq!(outer.cohort(), Some(second));
        assert!(Journey::current().is_none());
    }

    #[test]
    fn a_job_that_calls_without_end_starts_afresh() {
        let mut journey = Journey::from(Cohort::parse("000"));
        let scope = journey.enter(RANK);
        (0..256).for_each(|_| Journey::note_answer());
        drop(scope);
        assert_eq!(journey.cohort(), None);
    }
}
