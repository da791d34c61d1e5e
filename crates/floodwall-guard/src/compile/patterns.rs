//! The values in conditions.

use floodwall_http::__private::{FieldKind, PathPattern, Pattern, PatternKind, UNMATCHED_ROUTE};
use floodwall_http::Field;

use super::Reader;
use crate::policy::TextMatch;
use crate::policy::diagnostic::Setting;

impl Reader<'_> {
    /// A value that is written as plain text.
    pub(super) fn value(&mut self, at: Setting, field: &Field, text: &str) -> Option<Pattern> {
        let pattern = self.parsed(at.clone(), Pattern::parse(field, text))?;
        if let Some(kind) = only_kind(field) {
            self.check_value(at, kind, text);
        }
        Some(pattern)
    }

    /// The patterns of a table such as `{ prefix = "/api/" }`.
    pub(super) fn text_match(
        &mut self,
        at: Setting,
        field: &Field,
        table: &TextMatch,
    ) -> Vec<Pattern> {
        let operators = [
            (PatternKind::Prefix, &table.prefix),
            (PatternKind::Suffix, &table.suffix),
            (PatternKind::Contains, &table.contains),
            (PatternKind::Regex, &table.regex),
        ];
        let mut written = (operators.into_iter())
            .filter_map(|(kind, texts)| Some((kind, at.at(kind.operator()?), texts.as_ref()?)));
        let Some((kind, place, texts)) = written.next() else {
            if self.is_whole(&at) {
                let message = "write one of `prefix`, `suffix`, `contains` and `regex`";
                self.error(at.clone(), message);
            }
            return Vec::new();
        };
        if let Some((_, second, _)) = written.next() {
            let message = "a table has one of `prefix`, `suffix`, `contains` and `regex`; write a \
                           list of tables for either, or one `regex` for both";
            self.error(second, message);
        }
        self.not_empty(&place, texts);
        let ignores_case = table.ignore_case == Some(true);
        let mut patterns = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            // A policy that is past the bound is refused, and should be refused quickly.
            let Some(size) = &mut self.regex_size else {
                return Vec::new();
            };
            let pattern = Pattern::new(field, kind, text, ignores_case);
            let counted = pattern.iter().try_for_each(|it| it.count_towards(size));
            if self.parsed(place.item(index), counted).is_none() {
                self.regex_size = None;
            } else if let Some(pattern) = self.parsed(place.item(index), pattern) {
                self.check_part(place.item(index), only_kind(field), &pattern);
                patterns.push(pattern);
            }
        }
        patterns
    }

    /// Finds a text that is in every value or in none, or in more than was meant.
    fn check_part(&mut self, at: Setting, place: Option<FieldKind>, pattern: &Pattern) {
        use FieldKind::{Host, Path};
        use PatternKind::{Prefix, Regex, Suffix};
        let text = pattern.text();
        match (place, pattern.kind()) {
            _ if text.is_empty() => {
                self.error(at, "an empty text is in every value; write \"*\" for that");
            }
            (_, Regex) if text.contains('\u{8}') => {
                let message = "between double quotes `\\b` is a backspace; use single quotes";
                self.error(at, message);
            }
            (_, Regex) => {}
            (Some(Path), Prefix) if !text.starts_with('/') => {
                self.error(at, format!("{text:?}: a path starts with `/`"));
            }
            (Some(Path), _) if text.contains('?') => {
                let problem = "a path has no query; match that with `query:NAME`";
                self.error(at, format!("{text:?}: {problem}"));
            }
            (Some(Path), _) if text.contains(['{', '*']) => {
                self.warn(at, "`*` and `{` stand for themselves here; use a `regex`");
            }
            (Some(Host), _) if !is_made_of(text, HOST_MARKS) => {
                let problem = "is part of no host; write one such as \".example.com\"";
                self.error(at, format!("{text:?} {problem}"));
            }
            (Some(Host), Suffix) if text.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
                let message =
                    format!("`not{text}` ends with this too; write \".{text}\" for subdomains");
                self.warn(at, message);
            }
            _ if has_wildcard(text) => self.warn(at, "`*` stands for itself here; leave it out"),
            _ => {}
        }
    }

    /// Finds a value that no request has, such as a list or a wildcard written as one text.
    fn check_value(&mut self, at: Setting, kind: FieldKind, value: &str) {
        let problem = match kind {
            _ if value == "*" => return,
            FieldKind::Path | FieldKind::Route if value.trim_end() != value => "ends with a space",
            FieldKind::Path | FieldKind::Route
                if [",/", "|/", " /"].iter().any(|mark| value.contains(mark)) =>
            {
                "is not one path; write several as a list, such as [\"/a\", \"/b\"]"
            }
            FieldKind::Ip | FieldKind::Path => return,
            FieldKind::Method if value.is_empty() || !is_made_of(value, "-_") => {
                "is not one method; write several as a list, such as [\"GET\", \"POST\"]"
            }
            FieldKind::Host if !is_made_of(value, HOST_MARKS) => {
                "is not one host, such as \"example.com\" or \"example.com:8443\"; write several \
                 as a list, and subdomains as { suffix = \".example.com\" }"
            }
            FieldKind::Route if value != UNMATCHED_ROUTE => {
                self.parsed(at, value.parse::<PathPattern>());
                return;
            }
            _ if has_wildcard(value) => {
                let message = "a value is compared whole, so `*` is a wildcard only on its own; \
                               write { prefix = .. }, { suffix = .. } or { contains = .. }";
                return self.warn(at, message);
            }
            _ => return,
        };
        self.error(at, format!("{value:?} {problem}"));
    }
}

/// What a host can have beside letters and digits.
const HOST_MARKS: &str = "-_.:[]";

fn only_kind(field: &Field) -> Option<FieldKind> {
    field.kinds().next().filter(|_| field.kinds().len() == 1)
}

fn is_made_of(text: &str, marks: &str) -> bool {
    (text.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn has_wildcard(text: &str) -> bool {
    // An `Accept` header really holds values such as `image/*`.
    let is_media_range = (text.strip_suffix("/*")).is_some_and(|kind| !kind.contains('/'));
    !is_media_range && (text.starts_with('*') || text.ends_with('*'))
}
