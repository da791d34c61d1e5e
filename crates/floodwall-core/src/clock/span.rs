use std::fmt;
use std::time::Duration;

/// An `Option<Duration>` in one word, for values that are passed about with every request. It holds
/// up to 584 years, as a [`Timestamp`](super::Timestamp) does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MaybeSpan(u64);

impl MaybeSpan {
    pub(crate) const NONE: Self = Self(u64::MAX);
    const LONGEST: u64 = u64::MAX - 1;

    #[inline]
    pub(crate) const fn new(span: Option<Duration>) -> Self {
        match span {
            Some(span) if span.as_nanos() < Self::LONGEST as u128 => Self(span.as_nanos() as u64),
            Some(_) => Self(Self::LONGEST),
            None => Self::NONE,
        }
    }

    /// Whatever was too long to hold comes back as [`Duration::MAX`].
    #[inline]
    pub(crate) const fn get(self) -> Option<Duration> {
        match self.0 {
            u64::MAX => None,
            Self::LONGEST => Some(Duration::MAX),
            nanos => Some(Duration::from_nanos(nanos)),
        }
    }
}

impl fmt::Debug for MaybeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_comes_back_exactly_unless_it_is_centuries_long() {
        let back = |span| MaybeSpan::new(span).get();
        for span in [Duration::ZERO, Duration::new(86_400, 1), Duration::MAX] {
            assert_eq!(back(Some(span)), Some(span));
        }
        assert_eq!(back(None), None);
        assert_eq!(
            back(Some(Duration::from_nanos(u64::MAX))),
            Some(Duration::MAX)
        );
    }
}
