use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{List, Table, Text};

/// Selectors and the values they must have. All entries must hold; of a list, any value will do.
pub type Condition = Table<List<Accepted>>;

/// One thing that a condition accepts for a selector.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Accepted {
    /// A whole value, `*`, a path's pattern or a range of addresses.
    Value(Text),
    /// Any value that has a certain text in it.
    Match(TextMatch),
}

schema!(Accepted, |generator| {
    "anyOf": [generator.subschema_for::<Text>(), generator.subschema_for::<TextMatch>()],
});

section! {
    /// Looks inside a value, by one of `prefix`, `suffix`, `contains` and `regex`.
    TextMatch {
        /// The value starts with this, or with any of these.
        prefix: List<Text>,
        /// The value ends with this, or with any of these.
        suffix: List<Text>,
        /// This, or any of these, is somewhere in the value.
        contains: List<Text>,
        /// This regular expression, or any of these, matches somewhere in the value.
        regex: List<Text>,
        /// Whether letter case does not matter.
        ignore_case: bool,
    }
}

// `#[serde(untagged)]` would do, but it hides which value was wrong, and why.
impl<'de> Deserialize<'de> for Accepted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AcceptedVisitor)
    }
}

struct AcceptedVisitor;

macro_rules! visit_value {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Accepted, E> {
            Text::deserialize(value.into_deserializer()).map(Accepted::Value)
        }
    )*};
}

impl<'de> Visitor<'de> for AcceptedVisitor {
    type Value = Accepted;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value, or a table such as { prefix = \"/api/\" }")
    }

    visit_value!(visit_str: &str, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_bool: bool);

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Accepted, A::Error> {
        TextMatch::deserialize(MapAccessDeserializer::new(entries)).map(Accepted::Match)
    }
}
