use std::fmt;

use floodwall_core::{ConfigError, KeyPart};
use foldhash::HashSet;

use super::choice::Choice;
use super::{Field, PathPattern, Source, When, written_in_code};
use crate::{Head, IpRange};

/// The conditions that can be made from a field.
impl Field {
    /// Holds if the value is exactly `value`. For an address, `value` can also be a CIDR range.
    ///
    /// # Panics
    ///
    /// If the field selects only addresses and `value` is none. [`matches`](Self::matches) returns
    /// that as an error.
    #[track_caller]
    pub fn is(self, value: impl AsRef<str>) -> When {
        self.is_any([value])
    }

    /// Holds if the value [`is`](Self::is) any of `values`.
    ///
    /// # Panics
    ///
    /// As [`is`](Self::is).
    #[track_caller]
    pub fn is_any(self, values: impl IntoIterator<Item: AsRef<str>>) -> When {
        written_in_code(Entry::new(self, values, Syntax::Literal)).into()
    }

    /// Holds if the request has the value, even an empty one.
    pub fn is_present(self) -> When {
        written_in_code(self.matches("*"))
    }

    /// Holds if the value fits `pattern`, read as the policy file reads it: `*` for present, axum's
    /// patterns for a path, a CIDR range for an address, and otherwise the value itself.
    ///
    /// # Errors
    ///
    /// If a path's pattern or an address is malformed.
    pub fn matches(self, pattern: impl AsRef<str>) -> Result<When, ConfigError> {
        self.matches_any([pattern])
    }

    /// Holds if the value [`matches`](Self::matches) any of `patterns`.
    ///
    /// # Errors
    ///
    /// As [`matches`](Self::matches).
    pub fn matches_any(
        self,
        patterns: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<When, ConfigError> {
        Entry::new(self, patterns, Syntax::Patterns).map(When::from)
    }
}

/// One line of a [`When`]: a field, and the values that it may have.
#[derive(Clone)]
pub struct Entry {
    pub(super) field: Field,
    written: Vec<Box<str>>,
    accepts_all: bool,
    values: HashSet<KeyPart<'static>>,
    ranges: Vec<IpRange>,
    patterns: Vec<PathPattern>,
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Literal,
    Patterns,
}

/// How many copies of a value must fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    Any,
    Every,
}

impl Entry {
    fn new(
        field: Field,
        texts: impl IntoIterator<Item: AsRef<str>>,
        syntax: Syntax,
    ) -> Result<Self, ConfigError> {
        let mut entry = Self {
            field: field.clone(),
            written: Vec::new(),
            accepts_all: false,
            values: HashSet::default(),
            ranges: Vec::new(),
            patterns: Vec::new(),
        };
        for text in texts {
            let text = text.as_ref();
            entry.written.push(text.into());
            if syntax == Syntax::Patterns && text == "*" {
                entry.accepts_all = true;
                continue;
            }
            // In `attr:user|ip`, a user's name need not also be an address.
            let choices = field.choices.iter();
            let added = choices.map(|choice| entry.add(choice, text, syntax));
            added.reduce(Result::or).transpose()?;
        }
        Ok(entry)
    }

    /// The field that it tests.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// Its values and patterns, as they were written.
    pub fn written(&self) -> impl ExactSizeIterator<Item = &str> {
        self.written.iter().map(|text| &**text)
    }

    /// The values that it accepts, unless it also has a `*`, a range or a path with parameters.
    ///
    /// It can then hold only if [`Field::for_each_value`] shows one of these.
    pub fn exact_values(&self) -> Option<impl Iterator<Item = &KeyPart<'static>>> {
        let is_exact = !self.accepts_all
            && self.ranges.is_empty()
            && self.patterns.iter().all(PathPattern::is_literal);
        is_exact.then(|| self.values.iter())
    }

    /// The patterns that it accepts, literal ones too, if it tests the path against nothing else.
    ///
    /// It can then hold only if [`Field::for_each_value`] shows a path that fits one of these.
    pub fn path_patterns(&self) -> Option<&[PathPattern]> {
        let is_all = self.field.choices.len() == 1 && self.patterns.len() == self.written.len();
        (is_all && !self.patterns.is_empty()).then_some(&self.patterns)
    }

    pub(super) fn holds(&self, head: &Head, copies: Copies) -> bool {
        if let Some(value) = self.field.choices[0].plain(head) {
            return self.accepts(&value.into());
        }
        for choice in &self.field.choices {
            // The router goes by the path as sent, so only that earns a privilege.
            let tries_alias = copies == Copies::Any || !matches!(choice.source, Source::Path);
            let (mut any, mut every) = (false, true);
            let is_present = choice.visit(head, |copy| {
                let fits = self.accepts(&copy)
                    || (tries_alias && choice.alias(&copy).is_some_and(|a| self.accepts(&a)));
                any |= fits;
                every &= fits;
            });
            match copies {
                _ if !is_present => {}
                Copies::Any => return any,
                Copies::Every => return every && !choice.source.has_gap(head),
            }
        }
        false
    }

    fn accepts(&self, value: &KeyPart<'_>) -> bool {
        let values: &HashSet<KeyPart<'_>> = &self.values;
        let is_listed = match values.len() {
            // A comparison or two is quicker than a hash.
            ..=2 => values.iter().any(|listed| listed == value),
            _ => values.contains(value),
        };
        if self.accepts_all || is_listed {
            return true;
        }
        if let Some(ip) = value.as_ip() {
            return self.ranges.iter().any(|range| range.contains(ip));
        }
        let mut patterns = self.patterns.iter().filter(|pattern| !pattern.is_literal());
        let path = value.as_bytes().unwrap_or_default();
        // Checking is several times as quick as a lossy conversion that finds nothing to replace.
        let text =
            || str::from_utf8(path).map_or_else(|_| String::from_utf8_lossy(path), Into::into);
        patterns.any(|pattern| pattern.matches(&text()))
    }

    fn add(&mut self, choice: &Choice, text: &str, syntax: Syntax) -> Result<(), ConfigError> {
        let value = choice.value_of(text).into_owned();
        let exact = match choice.source {
            Source::Ip(_) => {
                let range: IpRange = text.parse()?;
                self.ranges
                    .extend(range.single().is_none().then_some(range));
                range.single().map(KeyPart::from)
            }
            Source::Path if syntax == Syntax::Patterns => {
                let pattern: PathPattern = value.to_string().parse()?;
                let exact = pattern.is_literal().then_some(value);
                self.patterns.push(pattern);
                exact
            }
            _ => Some(value),
        };
        self.values.extend(exact);
        Ok(())
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.field, &self.written, self.accepts_all, &self.values)
            == (
                &other.field,
                &other.written,
                other.accepts_all,
                &other.values,
            )
    }
}

impl Eq for Entry {}

/// Such as `method = "GET"` or `path = ["/cart", "/pay"]`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.written {
            [one] => write!(f, "{} = {one:?}", self.field),
            list => write!(f, "{} = {list:?}", self.field),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
