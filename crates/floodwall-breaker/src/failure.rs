use std::fmt;
use std::str::FromStr;

use floodwall_core::{Code, ConfigError};

/// gRPC's status names, by code.
const GRPC_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// A kind of answer that counts against a service.
///
/// As text it is an HTTP status (`429`), a class of them (`5xx`), a gRPC status (`UNAVAILABLE`), or
/// `transport` for an error in place of an answer or of the rest of one. Letter case is ignored.
///
/// ```
/// use floodwall_breaker::Failure;
/// use floodwall_core::Code;
///
/// assert!("5xx".parse::<Failure>()?.matches(Code::Http(502)));
/// assert!("NotFound".parse::<Failure>()?.matches(Code::Grpc(5)));
/// # Ok::<(), floodwall_core::ConfigError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Failure(Kind);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Status(u16),
    Class(u16),
    Grpc(u8),
    Transport,
}

impl Failure {
    /// Whether an answer with `code` is of this kind.
    #[inline]
    pub fn matches(self, code: Code) -> bool {
        match (self.0, code) {
            (Kind::Status(listed), Code::Http(status)) => listed == status,
            (Kind::Class(class), Code::Http(status)) => class == status / 100,
            (Kind::Grpc(listed), Code::Grpc(status)) => listed == status,
            (Kind::Transport, Code::Transport) => true,
            _ => false,
        }
    }
}

/// An HTTP status, from 100 to 599.
impl TryFrom<u16> for Failure {
    type Error = ConfigError;

    fn try_from(status: u16) -> Result<Self, ConfigError> {
        let problem = match GRPC_NAMES.get(usize::from(status)) {
            _ if (100..600).contains(&status) => return Ok(Self(Kind::Status(status))),
            Some(name) => format!("{status} is no HTTP status; for gRPC's, write \"{name}\""),
            None => format!("{status} is no HTTP status: they run from 100 to 599"),
        };
        Err(ConfigError::new("failures", problem))
    }
}

impl FromStr for Failure {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if let Ok(status) = text.trim().parse::<u16>() {
            return status.try_into();
        }
        let word = letters(text);
        let kind = match word.as_bytes() {
            [class @ b'1'..=b'5', b'X', b'X'] => Some(Kind::Class(u16::from(class - b'0'))),
            b"TRANSPORT" => Some(Kind::Transport),
            b"CANCELED" => Some(Kind::Grpc(1)),
            _ => (0..)
                .zip(GRPC_NAMES)
                .find_map(|(code, name)| (letters(name) == word).then_some(Kind::Grpc(code))),
        };
        kind.map(Self).ok_or_else(|| {
            let problem = format!(
                "{text:?} is not an HTTP status (429), a class (\"5xx\"), a gRPC status \
                 (\"UNAVAILABLE\") or \"transport\""
            );
            ConfigError::new("failures", problem)
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Status(status) => write!(f, "{status}"),
            Kind::Class(class) => write!(f, "{class}xx"),
            Kind::Grpc(code) => f.write_str(GRPC_NAMES[usize::from(code)]),
            Kind::Transport => f.write_str("transport"),
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `name` in capitals, without what separates its words.
fn letters(name: &str) -> String {
    let joined = name.trim().replace(['_', '-', ' '], "");
    joined.to_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_mean_the_same() {
        for (text, shown) in [
            ("5XX", "5xx"),
            (" 429 ", "429"),
            ("Transport", "transport"),
            ("deadline-exceeded", "DEADLINE_EXCEEDED"),
            ("DeadlineExceeded", "DEADLINE_EXCEEDED"),
            ("canceled", "CANCELLED"),
        ] {
            assert_eq!(text.parse::<Failure>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn what_is_no_status_is_refused_with_advice() {
        for text in ["", "6xx", "600", "-1", "50x", "timeout"] {
            assert_eq!(text.parse::<Failure>().unwrap_err().setting(), "failures");
        }
        let error = "14".parse::<Failure>().unwrap_err();
        assert!(error.problem().contains("UNAVAILABLE"), "{error}");
    }
}
