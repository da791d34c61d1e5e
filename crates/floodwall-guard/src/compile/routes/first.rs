use floodwall_core::__private::Effect;
use floodwall_core::Unready;
use floodwall_http::Head;

use super::{Index, Scope};

/// Rules of which the first that covers a request decides: exemptions, tiers and classes.
#[derive(Debug)]
pub(crate) struct FirstOf<T> {
    rules: Vec<(Scope, T)>,
    /// The rules that need no body, and the others, which one of those can make needless.
    by_head: Index,
    by_body: Index,
    first_by_body: usize,
}

impl<T> FirstOf<T> {
    pub(crate) fn new(rules: impl IntoIterator<Item = (Scope, T)>) -> Self {
        let rules: Vec<_> = rules.into_iter().collect();
        let scopes = rules.iter().map(|(scope, _)| scope).enumerate();
        let (by_body, by_head): (Vec<_>, Vec<_>) =
            scopes.partition(|(_, scope)| scope.reads_body());
        Self {
            first_by_body: by_body.first().map_or(usize::MAX, |(number, _)| *number),
            by_head: Index::new(by_head),
            by_body: Index::new(by_body),
            rules,
        }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.rules.iter().map(|(_, value)| value)
    }

    /// The first rule that covers the request. A body that cannot be read earns no privilege, and
    /// is an error only for a rule that restricts.
    #[inline]
    pub(crate) fn find(&self, head: &mut Head) -> Result<Option<&T>, Unready> {
        let mut first = usize::MAX;
        if !self.by_head.is_empty() {
            first = self.first_before(first, &self.by_head, head)?;
        }
        if self.first_by_body < first {
            first = self.first_before(first, &self.by_body, head)?;
        }
        Ok(self.rules.get(first).map(|(_, value)| value))
    }

    fn first_before(&self, end: usize, index: &Index, head: &mut Head) -> Result<usize, Unready> {
        let candidates = index.candidates(head).map_err(Unready::Pending)?;
        for &number in candidates.iter().take_while(|&&number| number < end) {
            let (scope, _) = &self.rules[number];
            match scope.covers(head) {
                Ok(true) => return Ok(number),
                Ok(false) => {}
                Err(Unready::Failed(_)) if scope.effect == Effect::Grants => {}
                Err(unready) => return Err(unready),
            }
        }
        Ok(end)
    }
}
