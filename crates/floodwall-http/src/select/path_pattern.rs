use std::str::FromStr;

use floodwall_core::ConfigError;

/// A path as axum's router writes it: `/health`, `/users/{id}` or `/files/{*rest}`.
#[derive(Clone, Debug)]
pub struct PathPattern {
    pub(super) segments: Vec<Segment>,
}

/// What stands between two slashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Segment {
    Literal(String),
    Parameter { prefix: String, suffix: String },
    CatchAll { prefix: String },
}

impl FromStr for PathPattern {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let error = |problem: &str| ConfigError::new("path", format!("{text:?}: {problem}"));
        if let Some(mistake) = mistake(text) {
            return Err(error(mistake));
        }
        let inserted = matchit::Router::new().insert(text, ());
        inserted.map_err(|problem| error(&problem.to_string().to_lowercase()))?;
        let segments = text.split('/').skip(1).map(Segment::new).collect();
        Ok(Self { segments })
    }
}

impl Segment {
    /// Reads a segment that the router accepts. A doubled brace stands for itself.
    fn new(text: &str) -> Self {
        let (mut prefix, mut name, mut suffix) = (String::new(), String::new(), String::new());
        let (mut is_opened, mut is_closed) = (false, false);
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let is_brace = matches!(c, '{' | '}') && chars.next_if_eq(&c).is_none();
            match c {
                '{' if is_brace => is_opened = true,
                '}' if is_brace => is_closed = true,
                _ if is_closed => suffix.push(c),
                _ if is_opened => name.push(c),
                _ => prefix.push(c),
            }
        }
        match is_opened {
            false => Self::Literal(prefix),
            true if name.starts_with('*') => Self::CatchAll { prefix },
            true => Self::Parameter { prefix, suffix },
        }
    }
}

/// What is wrong with a pattern that the router would take, but that would not match as meant.
fn mistake(text: &str) -> Option<&'static str> {
    let has_segment = |start| text.split('/').any(|segment| segment.starts_with(start));
    if !text.starts_with('/') {
        Some("a path starts with `/`")
    } else if text.contains(['?', '#']) {
        Some("a path has no query; match that with `query:NAME`")
    } else if has_segment(':') {
        Some("write a parameter in braces, as in `/users/{id}`")
    } else if has_segment('*') || text.ends_with('*') {
        Some("write the rest of a path as `{*rest}`, as in `/files/{*rest}`")
    } else if text.matches('{').count() > 25 {
        // matchit panics on more.
        Some("a path has at most 25 parameters")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_parameters_are_an_error() {
        let pattern = |count| {
            (0..count)
                .map(|n| format!("/{{p{n}}}"))
                .collect::<String>()
                .parse::<PathPattern>()
        };
        assert_eq!(pattern(25).unwrap().segments.len(), 25);
        assert!(pattern(26).unwrap_err().problem().contains("at most 25"));
    }
}
