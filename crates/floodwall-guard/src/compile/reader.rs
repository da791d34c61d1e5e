use std::str::FromStr;

use floodwall_core::ConfigError;
use floodwall_http::__private::FieldKind;
use floodwall_http::{BodyReader, ClientIp, Field, Fields};
use http::{HeaderValue, StatusCode};

use crate::policy::diagnostic::{Diagnostic, Setting};
use crate::policy::input::Input;
use crate::policy::{List, Text};

const MAX_NAME: usize = 200;

/// Turns settings into the mechanisms' own values. It notes what is wrong, and goes on.
pub(super) struct Reader<'a> {
    pub(super) input: &'a Input,
    pub(super) body: &'a BodyReader,
    pub(super) client_ip: ClientIp,
    /// The memory that the regular expressions so far compile to, until that is too much.
    pub(super) regex_size: Option<usize>,
    pub(super) errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
}

impl Reader<'_> {
    pub(super) fn error(&mut self, at: Setting, message: impl Into<String>) {
        self.errors.push(Diagnostic::error(at, message));
    }

    pub(super) fn warn(&mut self, at: Setting, message: impl Into<String>) {
        self.warnings.push(Diagnostic::warning(at, message));
    }

    /// Whether every setting in `section` could be read. If not, what seems to be missing from it
    /// or to clash in it may be only an echo of that.
    pub(super) fn is_whole(&self, section: &Setting) -> bool {
        let mut unread = self.input.draft.errors.iter();
        !unread.any(|error| section.contains(&error.setting))
    }

    /// Whether no error at all has been found in `section` so far.
    pub(super) fn is_faultless(&self, section: &Setting) -> bool {
        // A file with hundreds of errors is refused anyway, and should be refused quickly.
        self.errors.len() < 500
            && !self
                .errors
                .iter()
                .any(|error| section.contains(&error.setting))
    }

    /// Notes that the settings of `section` do not go together, and blames the one called `name`.
    pub(super) fn clash(&mut self, section: &Setting, name: &str, message: impl Into<String>) {
        if self.is_whole(section) {
            self.error(section.at(name), message);
        }
    }

    /// Notes that a setting is there although it would do nothing without `needs`.
    pub(super) fn needs<T>(
        &mut self,
        section: &Setting,
        name: &str,
        value: &Option<T>,
        needs: &str,
    ) {
        if value.is_some() {
            self.clash(section, name, format!("it does nothing without {needs}"));
        }
    }

    /// Notes a mechanism's verdict on the settings of `section`.
    pub(super) fn validated<T>(
        &mut self,
        section: &Setting,
        verdict: Result<T, ConfigError>,
    ) -> Option<T> {
        verdict
            .map_err(|error| self.clash(section, error.setting(), error.problem()))
            .ok()
    }

    pub(super) fn parsed<T>(&mut self, at: Setting, parsed: Result<T, ConfigError>) -> Option<T> {
        parsed.map_err(|error| self.error(at, error.problem())).ok()
    }

    /// The items that can be parsed.
    pub(super) fn list<T: FromStr<Err = ConfigError>>(
        &mut self,
        at: &Setting,
        list: &[Text],
    ) -> Vec<T> {
        let items = list.iter().enumerate();
        items
            .filter_map(|(index, text)| self.parsed(at.item(index), text.parse()))
            .collect()
    }

    pub(super) fn not_empty<T>(&mut self, at: &Setting, list: &[T]) {
        if list.is_empty() {
            self.error(
                at.clone(),
                "the list is empty: add to it, or leave the setting out",
            );
        }
    }

    /// The place of the rule `name` in `section`.
    pub(super) fn rule(&mut self, section: &str, name: &str) -> Setting {
        if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
            let message = format!("a name is 1 to {MAX_NAME} bytes of printable text");
            self.error(Setting::top(section).name(name), message);
        }
        Setting::top(section).at(name)
    }

    pub(super) fn field(&mut self, at: Setting, text: &str) -> Option<Field> {
        let field: Field = self.parsed(at.clone(), text.parse())?;
        self.check_selector(at, text, &field);
        Some(
            field
                .with_client_ip(&self.client_ip)
                .with_body_reader(self.body),
        )
    }

    /// Finds a part of a selector that would never be looked at.
    fn check_selector(&mut self, at: Setting, text: &str, field: &Field) {
        let is_selector = |text: &str| text.parse::<Field>().is_ok();
        if [",", " or ", " and "]
            .iter()
            .any(|mark| text.split(mark).skip(1).any(is_selector))
        {
            let message = "write \"a|b\" for the first that is present, or [\"a\", \"b\"] for both";
            return self.error(at, message);
        }
        for kind in field.kinds().take(field.kinds().len() - 1) {
            let message = || format!("`{kind}` is always present, so put it last");
            match kind {
                FieldKind::Method | FieldKind::Path | FieldKind::Route => {
                    self.error(at.clone(), message())
                }
                // Not quite always: a Unix socket has no address.
                FieldKind::Ip => self.warn(at.clone(), message()),
                _ => {}
            }
        }
    }

    pub(super) fn fields(&mut self, at: &Setting, list: Option<&List<Text>>) -> Fields {
        let Some(list) = list else {
            return Fields::default();
        };
        self.not_empty(at, list);
        (list.iter().enumerate())
            .filter_map(|(index, text)| self.field(at.item(index), text))
            .collect()
    }

    /// The `key` of the rule at `rule`.
    pub(super) fn key(
        &mut self,
        rule: &Setting,
        key: Option<&List<Text>>,
        ignore_case: Option<bool>,
    ) -> Fields {
        let fields = self.fields(&rule.at("key"), key);
        match ignore_case {
            Some(true) => fields.ignore_case(),
            _ => fields,
        }
    }

    pub(super) fn status(&mut self, at: Setting, status: u16) -> Option<StatusCode> {
        let known = StatusCode::from_u16(status)
            .ok()
            .filter(|_| (200..600).contains(&status));
        if known.is_none() {
            self.error(at, format!("{status} is not a status from 200 to 599"));
        }
        known
    }

    pub(super) fn content_type(&mut self, at: Setting, text: &str) -> Option<HeaderValue> {
        let value = text.trim().parse().ok().filter(|_| text.contains('/'));
        if value.is_none() {
            self.error(
                at,
                format!("{text:?} is not a content type, such as \"text/plain\""),
            );
        }
        value
    }
}
