//! `when`, `unless`, `read_when` and `exempt`.

use floodwall_http::{FieldKind, PathPattern, UNMATCHED_ROUTE, When};

use super::Reader;
use crate::diagnostic::Setting;
use crate::matching::{Effect, Scope};
use crate::policy::{Condition, List, Text};

impl Reader<'_> {
    /// The `when` and `unless` of the rule at `rule`.
    pub(super) fn scope(
        &mut self,
        rule: &Setting,
        when: Option<&List<Condition>>,
        unless: Option<&List<Condition>>,
        effect: Effect,
    ) -> Scope {
        let when = when.map(|when| {
            self.not_empty(&rule.at("when"), when);
            self.conditions(&rule.at("when"), when)
        });
        let unless = unless.map(|unless| self.conditions(&rule.at("unless"), unless));
        Scope::new(when, unless, effect)
    }

    /// Any of `list`. An empty condition is surely a slip.
    pub(super) fn conditions(&mut self, at: &Setting, list: &[Condition]) -> When {
        if let Some(index) = list
            .iter()
            .position(Condition::is_empty)
            .filter(|_| self.is_whole(at))
        {
            self.error(at.item(index), "an empty condition holds for every request");
        }
        When::any(list.iter().enumerate().map(|(index, condition)| {
            let (at, entries) = (at.item(index), condition.iter());
            When::all(entries.filter_map(|(selector, values)| self.entry(&at, selector, values)))
        }))
    }

    /// Warns if the rule at `rule` reads the body whatever the path. `scopes` are its own and those
    /// it is within, and `reads_body` is about its other settings.
    pub(super) fn check_body_rule(&mut self, rule: &Setting, scopes: &[&Scope], reads_body: bool) {
        let reads_body = reads_body || scopes[0].reads_body();
        let mut conditions = scopes.iter().filter_map(|scope| scope.when.as_ref());
        if reads_body && !conditions.any(names_paths) {
            let message = "it reads the body on every path, so uploads are held in memory and \
                           large ones refused; add a `path` to `when`";
            self.warn(rule.clone(), message);
        }
    }

    fn entry(&mut self, at: &Setting, selector: &str, values: &[Text]) -> Option<When> {
        let field = self.field(at.name(selector), selector)?;
        let at = at.at(selector);
        self.not_empty(&at, values);
        let entry = field
            .clone()
            .matches_any(values.iter().map(|value| &**value));
        if entry.is_err() {
            for (index, value) in values.iter().enumerate() {
                self.parsed(at.item(index), field.clone().matches(&**value));
            }
        }
        for (index, value) in values.iter().enumerate() {
            if let (Ok(_), [kind]) = (&entry, &*field.kinds().collect::<Vec<_>>()) {
                self.check_value(at.item(index), *kind, value);
            }
        }
        entry.ok()
    }

    /// Finds a value that no request has, such as a list or a wildcard written as one text.
    fn check_value(&mut self, at: Setting, kind: FieldKind, value: &str) {
        let is_of = |others: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
            value.chars().all(is_allowed)
        };
        let problem = match kind {
            _ if value == "*" => return,
            FieldKind::Path | FieldKind::Route if value.trim_end() != value => "ends with a space",
            FieldKind::Path | FieldKind::Route
                if [",/", "|/", " /"].iter().any(|mark| value.contains(mark)) =>
            {
                "is not one path; write several as a list, such as [\"/a\", \"/b\"]"
            }
            FieldKind::Ip | FieldKind::Path => return,
            FieldKind::Method if value.is_empty() || !is_of("-_") => {
                "is not one method; write several as a list, such as [\"GET\", \"POST\"]"
            }
            FieldKind::Host if !is_of("-_.:[]") => {
                "is not one host, such as \"example.com\" or \"example.com:8443\"; there are no \
                 wildcards, so write several as a list"
            }
            FieldKind::Route if value != UNMATCHED_ROUTE => {
                self.parsed(at, value.parse::<PathPattern>());
                return;
            }
            _ if !is_media_range(value) && (value.starts_with('*') || value.ends_with('*')) => {
                let message = "a value is compared whole, so `*` is a wildcard only on its own";
                return self.warn(at, message);
            }
            _ => return,
        };
        self.error(at, format!("{value:?} {problem}"));
    }
}

/// Such as `image/*`, which an `Accept` header really holds.
fn is_media_range(value: &str) -> bool {
    value
        .strip_suffix("/*")
        .is_some_and(|kind| !kind.contains('/'))
}

fn names_paths(when: &When) -> bool {
    let is_path = |kind| matches!(kind, FieldKind::Path | FieldKind::Route);
    let is_any = |pattern: &str| pattern == "*" || pattern.starts_with("/{*");
    when.tables().all(|table| {
        (table.iter())
            .any(|entry| entry.field().kinds().all(is_path) && !entry.written().any(is_any))
    })
}
