//! `when`, `unless`, `read_when` and `exempt`.

use floodwall_core::__private::Effect;
use floodwall_http::__private::{FieldKind, FieldMatch, Pattern, PatternKind};
use floodwall_http::{Field, When, method, path};

use super::Reader;
use crate::compile::routes::Scope;
use crate::policy::diagnostic::Setting;
use crate::policy::{Accepted, Condition, List};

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
            if effect == Effect::Restricts {
                self.check_other_spellings(&rule.at("when"), when);
            }
            self.conditions(&rule.at("when"), when)
        });
        let unless = unless.map(|unless| self.conditions(&rule.at("unless"), unless));
        when.iter().chain(&unless).for_each(When::build_index);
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

    fn entry(&mut self, at: &Setting, selector: &str, values: &[Accepted]) -> Option<When> {
        let field = self.field(at.name(selector), selector)?;
        let at = at.at(selector);
        self.not_empty(&at, values);
        let mut patterns = Vec::new();
        for (index, value) in values.iter().enumerate() {
            let at = at.item(index);
            match value {
                Accepted::Value(text) => patterns.extend(self.value(at, &field, text)),
                Accepted::Match(table) => patterns.extend(self.text_match(at, &field, table)),
            }
        }
        (!patterns.is_empty()).then(|| FieldMatch::new(field, patterns).into())
    }

    /// Warns of what a restriction names in one way, and an app also accepts in another.
    fn check_other_spellings(&mut self, at: &Setting, list: &[Condition]) {
        let mut values = Vec::new();
        for (index, condition) in list.iter().enumerate() {
            for (selector, accepted) in condition.iter() {
                let field = selector.parse::<Field>().ok();
                let Some(kind) = field.and_then(|field| field.kinds().next()) else {
                    continue;
                };
                for (item, value) in accepted.iter().enumerate() {
                    if let Accepted::Value(text) = value {
                        values.push((at.item(index).at(selector).item(item), kind, &**text));
                    }
                }
            }
        }
        self.check_grpc_methods(at, list);
        let is_method =
            |kind, text: &str, name| kind == FieldKind::Method && text.eq_ignore_ascii_case(name);
        let has_head = (values.iter()).any(|&(_, kind, text)| is_method(kind, text, "HEAD"));
        for (at, kind, text) in values {
            let message = match kind {
                _ if is_method(kind, text, "GET") && !has_head => Some(
                    "axum runs a GET handler for HEAD too, which this does not cover; write \
                     [\"GET\", \"HEAD\"]"
                        .to_owned(),
                ),
                FieldKind::Path => text.split('/').find_map(other_spelling),
                FieldKind::Query | FieldKind::Form => other_spelling(text),
                _ => None,
            };
            message.into_iter().for_each(|it| self.warn(at.clone(), it));
        }
    }

    /// Warns of a `method` beside the path of a gRPC service.
    fn check_grpc_methods(&mut self, at: &Setting, list: &[Condition]) {
        let is = |selector: &str, field: Field| selector.parse().ok() == Some(field);
        for (index, condition) in list.iter().enumerate() {
            let paths = condition
                .iter()
                .filter(|(selector, _)| is(selector, path()));
            let is_grpc = paths
                .flat_map(|(_, values)| values.iter())
                .any(|value| match value {
                    Accepted::Value(text) => is_grpc_path(text),
                    Accepted::Match(table) => table
                        .prefix
                        .iter()
                        .flat_map(|list| list.iter())
                        .any(|text| is_grpc_path(text)),
                });
            let selector = condition.keys().find(|selector| is(selector, method()));
            if let (true, Some(selector)) = (is_grpc, selector) {
                let message = "tonic runs a call with any method, which is a way round this; \
                               leave `method` out";
                self.warn(at.item(index).at(selector), message);
            }
        }
    }
}

/// Whether `text` starts as `/package.Service/` does.
fn is_grpc_path(text: &str) -> bool {
    let service = text.strip_prefix('/').and_then(|text| text.split_once('/'));
    let name = service.and_then(|(service, _)| service.rsplit_once('.'));
    name.is_some_and(|(package, name)| !package.is_empty() && name.starts_with(char::is_uppercase))
}

/// A warning, if `text` is a number or a UUID, which extractors read in more than one spelling.
fn other_spelling(text: &str) -> Option<String> {
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let (what, other, regex) = if is_uuid {
        let regex = format!("(?i){}", text.replace('-', "-?"));
        ("UUID", text.replace('-', ""), regex)
    } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        ("number", format!("0{text}"), format!("\\+?0*{text}"))
    } else {
        return None;
    };
    Some(format!(
        "an app that reads `{text}` as a {what} also takes `{other}`, which this does not cover; \
         write a `regex` with `{regex}` in its place"
    ))
}

fn names_paths(when: &When) -> bool {
    let is_path = |kind| matches!(kind, FieldKind::Path | FieldKind::Route);
    let is_any = |pattern: &Pattern| match pattern.kind() {
        PatternKind::Present => true,
        PatternKind::Template => pattern.text().starts_with("/{*"),
        PatternKind::Prefix | PatternKind::Contains => pattern.text() == "/",
        _ => false,
    };
    when.tables().all(|table| {
        (table.iter())
            .any(|entry| entry.field().kinds().all(is_path) && !entry.patterns().iter().any(is_any))
    })
}
