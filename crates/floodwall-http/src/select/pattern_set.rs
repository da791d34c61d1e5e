use std::net::IpAddr;

use smallvec::SmallVec;

use super::choice::Choice;
use super::path_tree::{Map, PathTree};
use super::regexes::Regexes;
use super::substrings::Substrings;
use super::{Pattern, PatternKind, Source, Strictness, decode, path};
use crate::IpRange;

type Numbers = SmallVec<[usize; 1]>;

/// Numbered patterns for the values from one place, arranged so that they are not tried in turn.
#[derive(Default)]
pub(super) struct PatternSet {
    /// The patterns that accept any value.
    pub(super) present: Numbers,
    /// Whether a path's pattern ends with a slash.
    pub(super) has_final_slash: bool,
    addresses: Map<IpAddr, Numbers>,
    ranges: Vec<(IpRange, usize)>,
    cased: Texts,
    /// These are folded, and compared with the folded value.
    caseless: Option<Box<Texts>>,
    regexes: Option<Regexes>,
    /// The paths that were written with escapes, without them.
    decoded: Option<Box<Self>>,
}

#[derive(Default)]
struct Texts {
    exact: Map<Box<[u8]>, Numbers>,
    templates: Option<PathTree>,
    substrings: Vec<Substrings>,
}

impl PatternSet {
    /// It leaves out the patterns that are meant for another of the field's choices.
    pub(super) fn new(choice: &Choice, patterns: &[(usize, &Pattern)]) -> Self {
        let own = |&(number, pattern): &(usize, &Pattern)| (number, adapted(pattern, choice));
        let patterns: Vec<_> = patterns.iter().map(own).collect();
        match choice.source {
            Source::Ip(_) => Self::of_addresses(patterns),
            Source::Path => Self::of_paths(patterns),
            _ => Self::of_texts(patterns),
        }
    }

    /// Whether `wanted` accepts the number of a pattern that `value` fits.
    #[inline]
    pub(super) fn any(
        &self,
        value: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        let has_more = self.caseless.is_some() || self.regexes.is_some() || self.decoded.is_some();
        self.cased.any(value, strictness, wanted)
            || (has_more && self.any_other(value, strictness, wanted))
    }

    /// Whether `wanted` accepts the number of an address or range that has `ip`.
    pub(super) fn any_address(&self, ip: IpAddr, wanted: &mut impl FnMut(usize) -> bool) -> bool {
        (self.addresses.get(&ip).into_iter().flatten()).any(|&number| wanted(number))
            || (self.ranges.iter()).any(|(range, number)| range.contains(ip) && wanted(*number))
    }

    fn any_other(
        &self,
        value: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        let decoded = self.decoded.as_ref();
        let decoded = decoded.filter(|_| strictness == Strictness::Loose);
        (self.caseless.as_ref())
            .is_some_and(|texts| texts.any(&decode::folded_bytes(value), strictness, wanted))
            || (self.regexes.as_ref()).is_some_and(|regexes| regexes.any(value, wanted))
            || decoded.is_some_and(|decoded| decoded.any(value, strictness, wanted))
    }

    fn of_addresses(patterns: Vec<(usize, Pattern)>) -> Self {
        let mut set = Self::default();
        for (number, pattern) in patterns {
            match (pattern.kind, pattern.text.parse::<IpRange>()) {
                (PatternKind::Present, _) => set.present.push(number),
                (PatternKind::Exact, Ok(range)) => match range.single() {
                    Some(ip) => set.addresses.entry(ip).or_default().push(number),
                    None => set.ranges.push((range, number)),
                },
                _ => {}
            }
        }
        set
    }

    fn of_paths(patterns: Vec<(usize, Pattern)>) -> Self {
        let (mut decoded, mut has_final_slash) = (Vec::new(), false);
        for (number, pattern) in &patterns {
            if pattern.kind == PatternKind::Regex {
                continue;
            }
            has_final_slash |= pattern.text.len() > 1 && pattern.text.ends_with('/');
            if let Ok(text) = str::from_utf8(&path::segments_decoded(pattern.text.as_bytes()))
                && *text != *pattern.text
            {
                let mut pattern = pattern.clone();
                pattern.text = text.into();
                decoded.push((*number, pattern));
            }
        }
        Self {
            has_final_slash,
            decoded: (!decoded.is_empty()).then(|| Box::new(Self::of_texts(decoded))),
            ..Self::of_texts(patterns)
        }
    }

    fn of_texts(patterns: Vec<(usize, Pattern)>) -> Self {
        let mut present = Numbers::new();
        let (mut cased, mut caseless, mut regexes) = (Vec::new(), Vec::new(), Vec::new());
        for (number, mut pattern) in patterns {
            match pattern.kind {
                PatternKind::Present => present.push(number),
                PatternKind::Regex => regexes.push((number, pattern)),
                kind if kind.operator().is_some() && pattern.text.is_empty() => {
                    present.push(number)
                }
                _ if pattern.ignores_case => {
                    pattern.text = decode::fold_text(&pattern.text).into();
                    caseless.push((number, pattern));
                }
                _ => cased.push((number, pattern)),
            }
        }
        Self {
            present,
            cased: Texts::new(&cased),
            caseless: (!caseless.is_empty()).then(|| Box::new(Texts::new(&caseless))),
            regexes: Regexes::new(&regexes),
            ..Self::default()
        }
    }
}

impl Texts {
    fn new(patterns: &[(usize, Pattern)]) -> Self {
        use PatternKind::{Contains, Exact, Prefix, Suffix, Template};
        let of_kind = |kind| {
            let patterns = patterns.iter().filter(move |(_, it)| it.kind == kind);
            patterns.map(|(number, pattern)| (*number, &*pattern.text))
        };
        let mut texts = Self::default();
        for (number, text) in of_kind(Exact) {
            let numbers = texts.exact.entry(text.as_bytes().into()).or_default();
            numbers.push(number);
        }
        for (number, text) in of_kind(Template) {
            if let Ok(pattern) = text.parse() {
                (texts.templates.get_or_insert_default()).insert(pattern, number);
            }
        }
        let sets = [Prefix, Suffix, Contains].map(|kind| Substrings::new(kind, of_kind(kind)));
        texts.substrings.extend(sets.into_iter().flatten());
        texts
    }

    #[inline]
    fn any(
        &self,
        value: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        (self.exact.get(value)).is_some_and(|numbers| numbers.iter().any(|&number| wanted(number)))
            || (self.templates.as_ref()).is_some_and(|tree| tree.any(value, strictness, wanted))
            || self.substrings.iter().any(|set| set.any(value, wanted))
    }
}

/// `pattern` in the form in which `choice` gives its values.
fn adapted(pattern: &Pattern, choice: &Choice) -> Pattern {
    let mut pattern = pattern.clone();
    pattern.ignores_case |= choice.folds_case;
    if pattern.kind == PatternKind::Template && !matches!(choice.source, Source::Path) {
        pattern.kind = PatternKind::Exact;
    }
    match (pattern.kind, &choice.source) {
        (PatternKind::Exact, source) | (PatternKind::Suffix, source @ Source::Host) => {
            pattern.text = source.value_of(&pattern.text).to_string().into();
        }
        (_, Source::Host | Source::Method) => pattern.ignores_case = true,
        _ => {}
    }
    pattern
}
