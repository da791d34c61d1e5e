use foldhash::{HashMap, HashSet};

use super::path_tree::Map;
use super::{FieldMatch, Matcher, Pattern};
use crate::Head;

/// Finds the few tables of a long [`When`](super::When) that are worth testing, by one entry of each.
pub(super) struct TableIndex {
    matchers: Vec<Matcher>,
    has_empty_table: bool,
}

impl TableIndex {
    #[allow(
        clippy::mutable_key_type,
        reason = "a field is hashed by what it selects"
    )]
    pub(super) fn new(tables: &[Vec<FieldMatch>]) -> Self {
        let mut variety = HashMap::<_, HashSet<&Pattern>>::default();
        for entry in tables.iter().flatten() {
            let patterns = variety.entry(entry.field()).or_default();
            patterns.extend(entry.patterns());
        }
        let mut by_field = Map::<_, Vec<_>>::default();
        for (number, table) in tables.iter().enumerate() {
            if let Some(entry) = table.iter().max_by_key(|it| variety[it.field()].len()) {
                let patterns = entry.patterns().iter().map(|pattern| (number, pattern));
                by_field.entry(entry.field()).or_default().extend(patterns);
            }
        }
        let matchers = by_field.into_iter();
        Self {
            matchers: (matchers.map(|(field, all)| Matcher::new(field.clone(), all))).collect(),
            has_empty_table: tables.iter().any(Vec::is_empty),
        }
    }

    /// Whether a table holds. `holds` is asked once about each that may.
    pub(super) fn any(&self, head: &Head, mut holds: impl FnMut(usize) -> bool) -> bool {
        self.has_empty_table
            || (self.matchers.iter()).any(|it| it.matches(head).into_iter().any(&mut holds))
    }
}
