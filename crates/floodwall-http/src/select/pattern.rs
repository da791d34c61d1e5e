use std::fmt;

use floodwall_core::ConfigError;

use super::{Field, FieldKind, PathPattern, regex};
use crate::IpRange;

/// The most memory that all the regular expressions of one list or policy may compile to.
const MAX_TOTAL_SIZE: usize = 64 << 20;

/// One of the values that a condition accepts, as it was written.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub(super) kind: PatternKind,
    pub(super) text: Box<str>,
    pub(super) ignores_case: bool,
    pub(super) compiled_size: usize,
}

/// How a [`Pattern`] is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PatternKind {
    /// The value is the text, or an address in the range that the text is.
    Exact,
    /// Any value will do.
    Present,
    /// The path fits the text, which has parameters.
    Template,
    /// The value starts with the text.
    Prefix,
    /// The value ends with the text.
    Suffix,
    /// The text is somewhere in the value.
    Contains,
    /// The text is a regular expression that matches somewhere in the value.
    Regex,
}

/// What counts as a match when a request can be read in several ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strictness {
    /// For a restriction: any copy of the value, in any spelling that the app may take it for.
    Loose,
    /// For a privilege: every copy, as it stands.
    Strict,
}

impl Pattern {
    /// A pattern for `field`.
    ///
    /// # Errors
    ///
    /// If `text` is malformed, or `field` has no values of this kind.
    pub fn new(
        field: &Field,
        kind: PatternKind,
        text: &str,
        ignores_case: bool,
    ) -> Result<Self, ConfigError> {
        // In `attr:user|ip`, a user's name need not also be an address.
        let verdicts = field.kinds().map(|place| kind.check(place, text));
        verdicts.reduce(Result::or).transpose()?;
        let compiled_size = match kind {
            PatternKind::Regex => regex::compiled_size(text, ignores_case)?,
            _ => 0,
        };
        Ok(Self {
            kind,
            text: text.into(),
            ignores_case,
            compiled_size,
        })
    }

    /// The pattern that a plain value in the policy file stands for.
    ///
    /// # Errors
    ///
    /// If a path's pattern or an address is malformed.
    pub fn parse(field: &Field, text: &str) -> Result<Self, ConfigError> {
        if text == "*" {
            return Self::new(field, PatternKind::Present, text, false);
        }
        let mut pattern = Self::new(field, PatternKind::Template, text, false)?;
        if !text.contains(['{', '}']) || !field.kinds().any(|kind| kind == FieldKind::Path) {
            pattern.kind = PatternKind::Exact;
        }
        Ok(pattern)
    }

    /// How it is compared.
    pub fn kind(&self) -> PatternKind {
        self.kind
    }

    /// What it is compared with.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds the memory that it compiles to to `total`, which is that of a list or a policy.
    ///
    /// # Errors
    ///
    /// If that takes the total past its bound.
    pub fn count_towards(&self, total: &mut usize) -> Result<(), ConfigError> {
        *total += self.compiled_size;
        if self.compiled_size == 0 || *total <= MAX_TOTAL_SIZE {
            return Ok(());
        }
        let most = MAX_TOTAL_SIZE >> 20;
        let problem =
            format!("the regexes are too large: together they compile to over {most} MiB");
        Err(ConfigError::new("regex", problem))
    }
}

impl PatternKind {
    /// The policy file's name for it, if it is one that looks inside a value.
    pub fn operator(self) -> Option<&'static str> {
        match self {
            Self::Exact | Self::Present | Self::Template => None,
            Self::Prefix => Some("prefix"),
            Self::Suffix => Some("suffix"),
            Self::Contains => Some("contains"),
            Self::Regex => Some("regex"),
        }
    }

    fn check(self, place: FieldKind, text: &str) -> Result<(), ConfigError> {
        match (place, self) {
            (FieldKind::Ip, Self::Exact | Self::Template) => text.parse::<IpRange>().map(drop),
            (FieldKind::Ip, _) if self.operator().is_some() => Err(ConfigError::new(
                "ip",
                "an address is not matched as text; write a range such as `10.0.0.0/8`",
            )),
            (FieldKind::Path, Self::Template) => text.parse::<PathPattern>().map(drop),
            _ => Ok(()),
        }
    }
}

/// As the policy file has it, such as `"GET"` or `{ suffix = ".css" }`.
impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = &self.text;
        match (self.kind.operator(), self.ignores_case) {
            (None, _) => write!(f, "{text:?}"),
            (Some(name), false) => write!(f, "{{ {name} = {text:?} }}"),
            (Some(name), true) => write!(f, "{{ {name} = {text:?}, ignore_case = true }}"),
        }
    }
}
