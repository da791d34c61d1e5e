//! The trees that `within` makes.

use super::Reader;
use crate::Policy;
use crate::policy::diagnostic::{Diagnostic, Setting, likely};

/// Each limit's parent. A link that is wrong is left out, so what remains has no cycle.
pub(super) fn parents(reader: &mut Reader<'_>, policy: &Policy) -> Vec<Option<usize>> {
    let name = |number| {
        policy
            .limit
            .get_index(number)
            .map_or("", |(name, _)| name.as_str())
    };
    let at = |number| Setting::top("limit").at(name(number)).at("within");
    let mut parents = Vec::new();
    for (number, limit) in policy.limit.values().enumerate() {
        let parent = limit
            .within
            .as_ref()
            .and_then(|parent| policy.limit.get_index_of(parent));
        if let (Some(written), None) = (&limit.within, parent) {
            let others = (0..policy.limit.len())
                .filter(|&other| other != number)
                .map(name);
            // Each guess looks at every name, which would be slow for thousands of mistakes.
            let guess = (reader.errors.len() < 100)
                .then(|| likely(written, others))
                .flatten();
            let error = Diagnostic::error(at(number), format!("there is no limit `{written}`"));
            reader.errors.push(error.suggesting(guess));
        }
        parents.push(parent);
    }
    for number in 0..parents.len() {
        let chain: Vec<_> = lineage(&parents, number)
            .take(Policy::MAX_DEPTH + 1)
            .collect();
        if let Some(back) = chain[1..].iter().position(|&other| other == number) {
            let names: Vec<_> = chain[..back + 2].iter().map(|&other| name(other)).collect();
            reader.error(
                at(number),
                format!("this is a cycle: {}", names.join(" is within ")),
            );
            parents[number] = None;
        }
    }
    for number in 0..parents.len() {
        if lineage(&parents, number).nth(Policy::MAX_DEPTH).is_some() {
            let message = format!(
                "a chain of `within` is at most {} limits long",
                Policy::MAX_DEPTH
            );
            reader.error(at(number), message);
            parents[number] = None;
        }
    }
    parents
}

/// The limit `number`, its parent, and so on.
pub(super) fn lineage(parents: &[Option<usize>], number: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(number), |&child| parents[child])
}
