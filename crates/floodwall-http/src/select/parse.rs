//! Fields as the policy file writes them.

use std::fmt;
use std::str::FromStr;

use floodwall_core::ConfigError;

use super::{Field, FieldKind, Source};
use crate::ClientIp;

/// Each kind, its name, and an example of what follows the colon if anything does.
const KINDS: [(FieldKind, &str, Option<&str>); 11] = [
    (FieldKind::Ip, "ip", None),
    (FieldKind::Method, "method", None),
    (FieldKind::Host, "host", None),
    (FieldKind::Path, "path", None),
    (FieldKind::Route, "route", None),
    (FieldKind::Header, "header", Some("x-api-key")),
    (FieldKind::Cookie, "cookie", Some("session")),
    (FieldKind::Query, "query", Some("user")),
    (FieldKind::Json, "json", Some("/user/id")),
    (FieldKind::Form, "form", Some("user")),
    (FieldKind::Attr, "attr", Some("user")),
];

impl FromStr for Field {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.split_once('|') {
            Some((first, rest)) => rest
                .split('|')
                .try_fold(choice(first)?, |field, next| Ok(field.or(choice(next)?))),
            None => choice(text),
        }
    }
}

/// The policy file's text, such as `attr:user|ip`. Case folding is a setting apart, so not shown.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for choice in &self.choices {
            write!(f, "{separator}{}", choice.source.kind())?;
            if let Some(argument) = choice.source.argument() {
                write!(f, ":{argument}")?;
            }
            separator = "|";
        }
        Ok(())
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({self})")
    }
}

/// The name that the policy file has for it, such as `header`.
impl fmt::Display for FieldKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = KINDS.iter().filter(|(kind, ..)| kind == self);
        own.try_for_each(|(_, name, _)| f.pad(name))
    }
}

fn choice(text: &str) -> Result<Field, ConfigError> {
    let (name, argument) = text.split_once(':').unwrap_or((text, ""));
    let (name, argument) = (name.trim().to_ascii_lowercase(), argument.trim());
    let Some(&(kind, _, example)) = KINDS.iter().find(|(_, known, _)| *known == name) else {
        return Err(error(unknown(&name)));
    };
    match (example, argument) {
        (Some(example), "") => Err(error(format!(
            "`{name}` must say which value it selects, as in `{name}:{example}`"
        ))),
        (None, "") | (Some(_), _) => source(kind, argument).map(Field::new),
        (None, _) => Err(error(format!(
            "`{name}` takes nothing after it; write `{name}` alone"
        ))),
    }
}

fn source(kind: FieldKind, argument: &str) -> Result<Source, ConfigError> {
    Ok(match kind {
        FieldKind::Ip => Source::Ip(ClientIp::default()),
        FieldKind::Method => Source::Method,
        FieldKind::Host => Source::Host,
        FieldKind::Path => Source::Path,
        FieldKind::Route => Source::Route,
        FieldKind::Header => Source::header(argument)?,
        FieldKind::Cookie => Source::Cookie(argument.into()),
        FieldKind::Query => Source::Query(argument.into()),
        FieldKind::Json => Source::json(argument)?,
        FieldKind::Form => Source::form(argument),
        FieldKind::Attr => Source::Attr(argument.into()),
    })
}

fn unknown(name: &str) -> String {
    let is_near = |known: &str| {
        strsim::damerau_levenshtein(name, known) <= known.len() / 3
            || name.split(['_', '-', '.']).any(|word| word == known)
    };
    match KINDS.iter().find(|(_, known, _)| is_near(known)) {
        Some((_, known, _)) => format!("{name:?} is not a selector; did you mean `{known}`?"),
        None => format!(
            "{name:?} is not a selector; write `ip`, `method`, `host`, `path`, `route`, \
             `header:NAME`, `cookie:NAME`, `query:NAME`, `json:POINTER`, `form:NAME` or `attr:NAME`"
        ),
    }
}

fn error(problem: String) -> ConfigError {
    ConfigError::new("selector", problem)
}
