use std::str::FromStr;

use floodwall_core::ConfigError;

use crate::IpRange;

/// Some hosts: a name such as `stock.internal`, all names under one such as `*.svc.cluster.local`, or
/// [a range of addresses](IpRange).
///
/// It is compared with the host in a call's URI, whatever the port. Names are not resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPattern(Kind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Name(Box<str>),
    /// It starts with a dot.
    Suffix(Box<str>),
    Range(IpRange),
}

impl HostPattern {
    pub(crate) fn matches(&self, host: &str) -> bool {
        let name = host.strip_suffix('.').unwrap_or(host).as_bytes();
        match &self.0 {
            Kind::Name(wanted) => name.eq_ignore_ascii_case(wanted.as_bytes()),
            Kind::Suffix(suffix) => (name.len().checked_sub(suffix.len()))
                .is_some_and(|start| name[start..].eq_ignore_ascii_case(suffix.as_bytes())),
            Kind::Range(range) => {
                (host.trim_matches(['[', ']']).parse()).is_ok_and(|ip| range.contains(ip))
            }
        }
    }
}

impl FromStr for HostPattern {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if let Ok(range) = text.parse() {
            return Ok(Self(Kind::Range(range)));
        }
        let pattern = text.trim().strip_suffix('.').unwrap_or(text.trim());
        let is_label = |label: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            !label.is_empty() && label.bytes().all(is_allowed)
        };
        let name = pattern.strip_prefix("*.").unwrap_or(pattern);
        if !name.split('.').all(is_label) {
            let problem = format!(
                "{text:?} names no hosts; write one such as `stock.internal`, `*.internal` or \
                 `10.0.0.0/8`, with no scheme or port"
            );
            return Err(ConfigError::new("hosts", problem));
        }
        Ok(Self(match pattern.strip_prefix('*') {
            Some(suffix) => Kind::Suffix(suffix.into()),
            None => Kind::Name(pattern.into()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_labels_and_addresses() {
        for (pattern, host, matches) in [
            ("stock.internal", "Stock.Internal.", true),
            ("stock.internal", "a.stock.internal", false),
            ("*.internal", "a.b.INTERNAL", true),
            ("*.internal", "internal", false),
            ("*.internal", "notinternal", false),
            ("*.internal", "a.internal.example", false),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("10.0.0.0/8", "10.1.2.3.example", false),
            ("fd00::/8", "[fd00::1]", true),
        ] {
            let found = pattern.parse::<HostPattern>().unwrap().matches(host);
            assert_eq!(found, matches, "{pattern} {host}");
        }
    }

    #[test]
    fn what_could_never_match_is_an_error() {
        for text in [
            "",
            "*",
            "*.",
            "a.*",
            "a..b",
            "a:80",
            "http://a",
            "10.0.0.0/33",
        ] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
