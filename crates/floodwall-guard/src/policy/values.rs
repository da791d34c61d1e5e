//! Single values, in the spellings that people use for them.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A string, a number or a boolean, as its text. `42`, `42.0` and `"42"` are all the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Text(pub String);

schema!(Text, |_| { "type": ["string", "number", "boolean"] });

impl Text {
    /// The text as keywords are spelt.
    pub fn keyword(&self) -> String {
        self.trim().to_lowercase().replace(['_', ' '], "-")
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Text, E> {
            Ok(Text(value.to_string()))
        }
    )*};
}

impl Visitor<'_> for TextVisitor {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value")
    }

    visit_as_text!(visit_str: &str, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_bool: bool);
}

/// A length of time, which needs a unit: `500ms`, `1.5s`, `15 min`, `1h 30min`, `1day`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub Duration);

schema!(Time, |_| { "type": "string", "examples": ["500ms", "10s", "15min", "1h", "1day"] });

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text
            .parse::<f64>()
            .is_ok_and(|number| number.is_finite() && number > 0.0)
        {
            return Err(format!(
                "`{text}` needs a unit, such as \"{text}s\" or \"{text}ms\""
            ));
        }
        if text
            .split(|c: char| !c.is_alphabetic())
            .any(|unit| unit == "M")
        {
            return Err(format!("`{text}` could be minutes or months: write `min`"));
        }
        let spelt = text
            .to_lowercase()
            .replace("millisecond", "millis")
            .replace("milliss", "millis");
        floodwall_core::__private::parse_duration(&spelt)
            .map(Self)
            .ok_or_else(|| {
                format!("`{text}` is not a length of time, such as \"500ms\", \"10s\" or \"15min\"")
            })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// The longest wait: a [`Time`], or `forever`, which is [`Duration::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MaxWait(pub Duration);

schema!(MaxWait, |_| { "type": "string", "examples": ["500ms", "10s", "forever"] });

impl From<Duration> for MaxWait {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for MaxWait {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self(Duration::MAX));
        }
        text.parse().map(|Time(duration)| Self(duration))
    }
}

impl fmt::Display for MaxWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Duration::MAX => f.write_str("forever"),
            duration => Time(duration).fmt(f),
        }
    }
}

/// A whole number, or a size in bytes: `20`, `"64MiB"`, `"1.5 GB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Amount(pub u64);

schema!(Amount, |_| { "type": ["integer", "string"], "minimum": 0, "examples": [100, "64MiB"] });

impl Amount {
    /// The amount as a size in memory, or the largest there is.
    pub(crate) fn as_usize(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl From<u64> for Amount {
    fn from(amount: u64) -> Self {
        Self(amount)
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        text.parse()
            .map(|ByteSize(bytes)| Self(bytes))
            .map_err(|_| {
                format!("`{text}` is neither a whole number from 0 up nor a size such as \"64MiB\"")
            })
    }
}

/// A part of a whole: `0.25` or `"25%"`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct Fraction(pub f64);

schema!(Fraction, |_| {
    "type": ["number", "string"], "minimum": 0, "maximum": 1, "examples": [0.25, "25%"],
});

impl From<f64> for Fraction {
    fn from(fraction: f64) -> Self {
        Self(fraction)
    }
}

impl FromStr for Fraction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (number, whole) = text
            .strip_suffix('%')
            .map_or((text, 1.0), |n| (n.trim(), 100.0));
        match number.parse::<f64>().map(|number| number / whole) {
            Ok(fraction @ 0.0..=1.0) => Ok(Self(fraction)),
            _ => Err(format!(
                "`{text}` is not a fraction from 0 to 1, such as 0.25 or \"25%\""
            )),
        }
    }
}

macro_rules! deserialize_from_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Text::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

deserialize_from_text!(Time, MaxWait, Amount, Fraction);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for MaxWait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_their_usual_spellings() {
        for text in [
            "90s",
            " 90 S ",
            "1.5min",
            "1m30s",
            "1 Minute 30 seconds",
            "90000 milliseconds",
        ] {
            assert_eq!(text.parse(), Ok(Time(Duration::from_secs(90))), "{text}");
        }
    }

    #[test]
    fn a_time_that_could_mean_two_things_is_refused() {
        assert!("5".parse::<Time>().unwrap_err().contains("needs a unit"));
        assert!(
            "5M".parse::<Time>()
                .unwrap_err()
                .contains("minutes or months")
        );
        for text in ["", "-1s", "soon", "1,5s"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_are_numbers_or_sizes() {
        for text in ["1048576", "1MiB", "1 mib", "1024KiB"] {
            assert_eq!(text.parse(), Ok(Amount(1 << 20)), "{text}");
        }
        for text in ["", "-1", "1.5", "1,000", "many"] {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }

    #[test]
    fn fractions_are_numbers_or_percentages() {
        for text in ["0.25", "25%", " 25 % "] {
            assert_eq!(text.parse(), Ok(Fraction(0.25)), "{text}");
        }
        for text in ["25", "101%", "-0.1", "NaN"] {
            assert!(text.parse::<Fraction>().is_err(), "{text}");
        }
    }
}
