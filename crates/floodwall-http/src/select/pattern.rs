use std::fmt;
use std::str::FromStr;

use floodwall_core::ConfigError;

/// A path as axum's router writes it: `/health`, `/users/{id}` or `/files/{*rest}`.
#[derive(Clone)]
pub struct PathPattern {
    text: Box<str>,
    /// `None` if the text is all there is to match.
    router: Option<Box<matchit::Router<()>>>,
}

impl PathPattern {
    /// Whether the whole of `path` fits.
    #[inline]
    pub fn matches(&self, path: &str) -> bool {
        match &self.router {
            Some(router) => router.at(path).is_ok(),
            None => *self.text == *path,
        }
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it matches only its own text.
    pub fn is_literal(&self) -> bool {
        self.router.is_none()
    }

    /// What every path that it matches starts with.
    pub fn literal_prefix(&self) -> &str {
        self.text.split(['{', '}']).next().unwrap_or_default()
    }
}

impl FromStr for PathPattern {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let error = |problem: &str| ConfigError::new("path", format!("{text:?}: {problem}"));
        if let Some(mistake) = mistake(text) {
            return Err(error(mistake));
        }
        let mut router = matchit::Router::new();
        let inserted = router.insert(text, ());
        inserted.map_err(|problem| error(&problem.to_string().to_lowercase()))?;
        Ok(Self {
            text: text.into(),
            router: text.contains(['{', '}']).then(|| Box::new(router)),
        })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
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
        assert!(pattern(25).unwrap().matches(&"/x".repeat(25)));
        assert!(pattern(26).unwrap_err().problem().contains("at most 25"));
    }
}
