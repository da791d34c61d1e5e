use floodwall_core::__private::Effect;
use floodwall_core::Unready;
use floodwall_http::__private::FieldMatch;
use floodwall_http::{Head, When};

/// A rule's `when` and `unless`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) when: Option<When>,
    pub(crate) unless: Option<When>,
    pub(super) effect: Effect,
    /// The part of `unless` that needs no body, if it can save reading one.
    unless_by_head: Option<When>,
}

impl Scope {
    pub(crate) fn new(when: Option<When>, unless: Option<When>, effect: Effect) -> Self {
        let reads_body = when.as_ref().is_some_and(When::reads_body);
        Self {
            unless_by_head: unless
                .as_ref()
                .filter(|_| reads_body)
                .map(tables_without_body),
            when,
            unless,
            effect,
        }
    }

    /// The requests for which all of `table` holds.
    pub(crate) fn of_table(table: &[FieldMatch], effect: Effect) -> Self {
        Self::new(Some(all_of(table)), None, effect)
    }

    pub(crate) fn reads_body(&self) -> bool {
        self.when.iter().chain(&self.unless).any(When::reads_body)
    }

    /// Whether the request is covered. The body is read only if the rest leaves that open.
    pub(crate) fn covers(&self, head: &mut Head) -> Result<bool, Unready> {
        let effect = self.effect;
        Ok(effect.covers(None, &self.unless_by_head, head)?
            && effect.covers(&self.when, &self.unless, head)?)
    }

    /// The same, for a request that `when` is known to hold for.
    pub(super) fn escapes_unless(&self, head: &mut Head) -> Result<bool, Unready> {
        self.effect.covers(None, &self.unless, head)
    }

    /// The requests for which the body has to be read to test `table`, a table of `when`.
    pub(super) fn needs_body_for(&self, table: &[FieldMatch]) -> Self {
        let rest = table.iter().filter(|entry| !entry.field().reads_body());
        let settled = [&self.when, &self.unless]
            .into_iter()
            .flatten()
            .map(tables_without_body);
        Self::new(
            Some(all_of(rest)),
            Some(When::any(settled)),
            Effect::Restricts,
        )
    }
}

fn tables_without_body(condition: &When) -> When {
    let tables = condition.tables();
    When::any(
        tables
            .filter(|table| !table.iter().any(|entry| entry.field().reads_body()))
            .map(all_of),
    )
}

fn all_of<'a>(entries: impl IntoIterator<Item = &'a FieldMatch>) -> When {
    When::all(entries.into_iter().cloned().map(When::from))
}
