//! Finds values in JSON without building a tree.
//!
//! Whatever an app's parser lets through must be read here too, or it would hide the value from a
//! rule. So members that no pointer names are skipped as serde skips unknown fields: to any depth,
//! and with no check of their numbers' range or their strings' encoding.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use floodwall_core::ConfigError;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

/// A JSON Pointer (RFC 6901) to something inside an object or array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pointer(Arc<Parsed>);

#[derive(Debug, PartialEq, Eq)]
struct Parsed {
    text: String,
    steps: Vec<Step>,
}

#[derive(Debug, PartialEq, Eq)]
struct Step {
    name: String,
    index: Option<usize>,
}

impl Pointer {
    pub(crate) fn as_str(&self) -> &str {
        &self.0.text
    }
}

impl FromStr for Pointer {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let error = |fix: &str| {
            ConfigError::new("selector", format!("{text:?} is not a JSON Pointer; {fix}"))
        };
        let Some(steps) = text.strip_prefix('/') else {
            let steps = text.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(error(&format!("write `/{steps}`")));
        };
        if !text
            .split('~')
            .skip(1)
            .all(|rest| rest.starts_with(['0', '1']))
        {
            return Err(error("write `~` in a name as `~0`, and `/` as `~1`"));
        }
        let steps = steps.split('/').map(|step| Step {
            name: step.replace("~1", "/").replace("~0", "~"),
            index: step
                .parse()
                .ok()
                .filter(|at: &usize| at.to_string() == step),
        });
        Ok(Self(Arc::new(Parsed {
            text: text.into(),
            steps: steps.collect(),
        })))
    }
}

/// The text of every value at one pointer. There are several if a member is repeated.
#[derive(Clone, Debug, Default)]
pub(crate) struct Copies {
    text: Vec<u8>,
    ends: SmallVec<[usize; 1]>,
    has_gap: bool,
}

impl Copies {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts
            .zip(&self.ends)
            .map(|(start, &end)| &self.text[start..end])
    }

    /// Whether some copy of a member on the way leads to no value.
    pub(crate) fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// The bytes it holds to count towards `body_memory`. One short value is too little to count.
    pub(super) fn extra_size(&self) -> usize {
        (self.text.len() + self.ends.len() * size_of::<usize>()).saturating_sub(256)
    }

    fn push(&mut self, json: &str) {
        match json.as_bytes().first() {
            Some(b'"') => match Text.deserialize(&mut serde_json::Deserializer::from_str(json)) {
                Ok(text) => self.text.extend_from_slice(&text),
                Err(_) => return,
            },
            Some(b't' | b'f') => self.text.extend_from_slice(json.as_bytes()),
            Some(b'-' | b'0'..=b'9') => write_number(json, &mut self.text),
            _ => return,
        }
        self.ends.push(self.text.len());
    }
}

/// The values at each of `pointers`. A malformed body has none.
pub(super) fn find(body: &[u8], pointers: &[Pointer]) -> Vec<Copies> {
    let mut found = vec![Copies::default(); pointers.len()];
    let walk = Walk {
        pointers,
        found: &mut found,
        wanted: &(0..pointers.len()).collect::<Wanted>(),
        depth: 0,
    };
    if walk.over(&String::from_utf8_lossy(body)).is_err() {
        found.fill(Copies::default());
    }
    found
}

/// Positions in the list of pointers.
type Wanted = SmallVec<[usize; 8]>;

/// Visits one object or array. It recurses only as deep as a pointer goes.
struct Walk<'a> {
    pointers: &'a [Pointer],
    found: &'a mut [Copies],
    /// The pointers that lead here.
    wanted: &'a [usize],
    depth: usize,
}

impl Walk<'_> {
    fn over(self, json: &str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_any(self)?;
        parser.end()
    }

    fn leading_on(&self, fits: impl Fn(&Step) -> bool) -> Wanted {
        let wanted = self.wanted.iter().copied();
        wanted
            .filter(|&at| fits(&self.pointers[at].0.steps[self.depth]))
            .collect()
    }

    fn enter<E: de::Error>(&mut self, json: &str, wanted: &[usize]) -> Result<(), E> {
        let depth = self.depth + 1;
        let before: Wanted = wanted.iter().map(|&at| self.found[at].ends.len()).collect();
        let mut deeper = Wanted::new();
        for &at in wanted {
            match self.pointers[at].0.steps.len() == depth {
                true => self.found[at].push(json),
                false => deeper.push(at),
            }
        }
        if !deeper.is_empty() && json.starts_with(['{', '[']) {
            let walk = Walk {
                pointers: self.pointers,
                found: self.found,
                wanted: &deeper,
                depth,
            };
            walk.over(json).map_err(E::custom)?;
        }
        for (&at, before) in wanted.iter().zip(before) {
            self.found[at].has_gap |= self.found[at].ends.len() == before;
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key_seed(Text)? {
            let wanted = self.leading_on(|step| step.name.as_bytes() == &*name);
            if wanted.is_empty() {
                members.next_value::<IgnoredAny>()?;
            } else {
                self.enter(members.next_value::<&RawValue>()?.get(), &wanted)?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(element) = elements.next_element::<&RawValue>()? {
            let wanted = self.leading_on(|step| step.index == Some(index));
            self.enter(element.get(), &wanted)?;
            index += 1;
        }
        Ok(())
    }
}

/// Unescapes a string. As bytes, so that half a surrogate pair is no error.
struct Text;

impl<'de> DeserializeSeed<'de> for Text {
    type Value = Cow<'de, [u8]>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(bytes.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(bytes.to_vec().into())
    }
}

/// Writes all spellings of a number alike: `42.0` and `4.2e1` as `42`. Integers keep every digit.
fn write_number(json: &str, text: &mut Vec<u8>) {
    let is_integer = !json.contains(['.', 'e', 'E']);
    // Writing to a `Vec` cannot fail.
    let _ = match json.parse::<f64>() {
        Ok(0.0) => text.write_all(b"0"),
        Ok(number) if !is_integer => match (1e-7..1e21).contains(&number.abs()) {
            true => write!(text, "{number}"),
            false => write!(text, "{number:e}"),
        },
        _ => text.write_all(json.as_bytes()),
    };
}
