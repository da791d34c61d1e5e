use std::fmt;
use std::sync::Arc;

use super::{Field, Matcher, Pattern, Strictness};
use crate::Head;

/// One line of a [`When`](super::When): a field, and the values that it may have.
#[derive(Clone)]
pub struct FieldMatch {
    pub(super) matcher: Matcher,
    patterns: Arc<[Pattern]>,
}

impl FieldMatch {
    /// Holds if the value fits any of `patterns`, which were made for `field`.
    pub fn new(field: Field, patterns: Vec<Pattern>) -> Self {
        Self {
            matcher: Matcher::new(field, patterns.iter().map(|pattern| (0, pattern))),
            patterns: patterns.into(),
        }
    }

    /// The field that it tests.
    #[inline]
    pub fn field(&self) -> &Field {
        &self.matcher.field
    }

    /// What it accepts, as that was written.
    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    pub(super) fn holds(&self, head: &Head, strictness: Strictness) -> bool {
        self.matcher.any(head, strictness, &mut |_| true)
    }
}

impl PartialEq for FieldMatch {
    fn eq(&self, other: &Self) -> bool {
        (self.field(), &self.patterns) == (other.field(), &other.patterns)
    }
}

impl Eq for FieldMatch {}

/// Such as `method = "GET"` or `path = ["/cart", "/pay"]`.
impl fmt::Display for FieldMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.patterns {
            [one] => write!(f, "{} = {one:?}", self.field()),
            list => write!(f, "{} = {list:?}", self.field()),
        }
    }
}

impl fmt::Debug for FieldMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
