//! What is wrong with a policy, or doubtful about it, and where.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, iter};

/// Why a policy cannot be used: every error in it, in the order of the file.
#[derive(Clone, PartialEq, Eq)]
pub struct PolicyError(Arc<[Diagnostic]>);

impl PolicyError {
    pub(crate) fn new(mut errors: Vec<Diagnostic>) -> Self {
        errors.sort_by_key(|error| (error.line(), error.column()));
        errors.dedup();
        Self(errors.into())
    }

    /// The errors, of which there is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for PolicyError {
    fn from(error: Diagnostic) -> Self {
        Self::new(vec![error])
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = iter::once("").chain(iter::repeat("\n"));
        separators
            .zip(&*self.0)
            .try_for_each(|(separator, error)| write!(f, "{separator}{error}"))
    }
}

/// The same as `Display`, since this is what `?` in `main` and `unwrap` show.
impl fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for PolicyError {}

/// One error or warning. As text it shows the line, and marks the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub(crate) is_warning: bool,
    pub(crate) setting: Setting,
    pub(crate) message: String,
    pub(crate) suggestion: Option<String>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) excerpt: Option<Box<Excerpt>>,
}

impl Diagnostic {
    pub(crate) fn error(setting: Setting, message: impl Into<String>) -> Self {
        Self {
            is_warning: false,
            setting,
            message: message.into(),
            suggestion: None,
            file: None,
            excerpt: None,
        }
    }

    pub(crate) fn warning(setting: Setting, message: impl Into<String>) -> Self {
        Self {
            is_warning: true,
            ..Self::error(setting, message)
        }
    }

    pub(crate) fn suggesting(mut self, name: Option<&str>) -> Self {
        self.suggestion = name.map(str::to_owned);
        self
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The setting it is about, such as `limit.api.rate`.
    pub fn setting(&self) -> Option<String> {
        (!self.setting.0.is_empty()).then(|| self.setting.to_string())
    }

    /// For a misspelt name, the likely one.
    pub fn suggestion(&self) -> Option<&str> {
        self.suggestion.as_deref()
    }

    /// The policy file, if the policy came from one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The line, counted from 1, if the policy came from text.
    pub fn line(&self) -> Option<usize> {
        Some(self.excerpt.as_ref()?.line)
    }

    /// The column in characters, counted from 1, if the policy came from text.
    pub fn column(&self) -> Option<usize> {
        Some(self.excerpt.as_ref()?.column)
    }

    /// The offending text, up to the end of its first line and at most 80 characters.
    pub fn text(&self) -> Option<&str> {
        Some(&self.excerpt.as_ref()?.text)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, &self.excerpt) {
            (Some(file), Some(at)) => write!(f, "{}:{}:{}: ", file.display(), at.line, at.column)?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(at)) => write!(f, "line {}, column {}: ", at.line, at.column)?,
            (None, None) => {}
        }
        f.write_str(if self.is_warning {
            "warning: "
        } else {
            "error: "
        })?;
        if let Some(setting) = self.setting() {
            write!(f, "{}: ", printable(&setting))?;
        }
        f.write_str(&printable(&self.message))?;
        if let Some(name) = &self.suggestion {
            write!(f, "; did you mean `{}`?", printable(name))?;
        }
        self.excerpt
            .iter()
            .try_for_each(|excerpt| write!(f, "\n{excerpt}"))
    }
}

/// A place in a policy's text, with what stands round it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Excerpt {
    pub(crate) line: usize,
    pub(crate) column: usize,
    pub(crate) before: String,
    pub(crate) text: String,
    pub(crate) after: String,
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, text, after] = [&self.before, &self.text, &self.after].map(|s| printable(s));
        let indent = " ".repeat(before.chars().count());
        let marks = "^".repeat(text.chars().count().max(1));
        writeln!(f, "{:>5} | {before}{text}{after}", self.line)?;
        write!(f, "      | {indent}{marks}")
    }
}

/// `text` with nothing in it that a terminal would act on.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The way to a setting from the top of a policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Setting(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// The value of this name.
    Value(String),
    /// This name itself.
    Name(String),
    /// An item of a list. Where one value stands for the list, that value.
    Item(usize),
}

impl Setting {
    pub(crate) const TOP: Self = Self(Vec::new());

    pub(crate) fn top(name: &str) -> Self {
        Self::TOP.at(name)
    }

    pub(crate) fn at(&self, name: &str) -> Self {
        self.then(Step::Value(name.to_owned()))
    }

    pub(crate) fn name(&self, name: &str) -> Self {
        self.then(Step::Name(name.to_owned()))
    }

    pub(crate) fn item(&self, index: usize) -> Self {
        self.then(Step::Item(index))
    }

    /// Whether `inner` is this setting or a part of it.
    pub(crate) fn contains(&self, inner: &Self) -> bool {
        let mut inner = inner.names();
        self.names().all(|name| inner.next() == Some(name))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Value(name) | Step::Name(name) => Some(name.as_str()),
            Step::Item(_) => None,
        })
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let separators = iter::once("").chain(iter::repeat("."));
        separators
            .zip(self.names())
            .try_for_each(
                |(separator, name)| match !name.is_empty() && name.chars().all(is_bare) {
                    true => write!(f, "{separator}{name}"),
                    false => write!(f, "{separator}{name:?}"),
                },
            )
    }
}

/// The one of `names` that `written` was most likely meant to be, if any is close.
pub(crate) fn likely<'a>(
    written: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    // Comparing is quadratic in the length, and no name that long is a slip of the finger.
    let written: String = written.to_lowercase().chars().take(64).collect();
    let closeness = |name: &str| strsim::jaro_winkler(&written, &name.to_lowercase());
    let scored = names.into_iter().map(|name| (closeness(name), name));
    let close = scored.filter(|(score, _)| *score >= 0.8);
    close
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, name)| name)
}
