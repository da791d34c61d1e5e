use std::fmt;
use std::sync::Arc;

use floodwall_core::KeyPart;
use smallvec::SmallVec;

use super::pattern_set::PatternSet;
use super::{Field, Pattern, Source, Strictness, decode, path};
use crate::{Head, ip};

/// Finds which of any number of patterns a field's value fits. Clones share the patterns.
#[derive(Clone)]
pub struct Matcher {
    pub(super) field: Field,
    /// One for each of the field's choices.
    sets: Arc<[PatternSet]>,
}

impl Matcher {
    /// A matcher for patterns that were made for `field`, each with a number that others may share.
    pub fn new<'a>(field: Field, patterns: impl IntoIterator<Item = (usize, &'a Pattern)>) -> Self {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let choices = field.choices.iter();
        let sets = choices.map(|choice| PatternSet::new(choice, &patterns));
        Self {
            sets: sets.collect(),
            field,
        }
    }

    /// The field that it tests.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The numbers of the patterns that may fit, ascending.
    pub fn matches(&self, head: &Head) -> SmallVec<[usize; 16]> {
        let mut numbers = SmallVec::new();
        self.find(head, &mut numbers);
        numbers
    }

    /// Puts what [`matches`](Self::matches) gives in `numbers`, and says whether the value has one
    /// copy and one spelling. If so, a matcher of any one of those patterns would accept it too.
    #[inline]
    pub fn find(&self, head: &Head, numbers: &mut SmallVec<[usize; 16]>) -> bool {
        let mut note = |number| {
            // One text can be found any number of times in a long value.
            if numbers.last().is_none_or(|&last| last < number) {
                numbers.push(number);
            } else if let Err(at) = numbers.binary_search(&number) {
                numbers.insert(at, number);
            }
            false
        };
        let plain = self.plain(head);
        match plain {
            Some(value) => self.any_plain(value, Strictness::Loose, &mut note),
            None => self.any_copy(head, Strictness::Loose, &mut note),
        };
        plain.is_some()
    }

    /// Whether the value fits a pattern whose number `wanted` accepts.
    #[inline]
    pub(super) fn any(
        &self,
        head: &Head,
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        match self.plain(head) {
            Some(value) => self.any_plain(value, strictness, wanted),
            None => self.any_copy(head, strictness, wanted),
        }
    }

    #[inline]
    fn plain<'a>(&self, head: &'a Head) -> Option<&'a [u8]> {
        let value = self.field.choices[0].source.plain(head);
        value.filter(|_| !self.sets[0].has_final_slash)
    }

    #[inline]
    fn any_plain(
        &self,
        value: &[u8],
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        let set = &self.sets[0];
        set.present.iter().any(|&number| wanted(number)) || set.any(value, strictness, wanted)
    }

    fn any_copy(
        &self,
        head: &Head,
        strictness: Strictness,
        wanted: &mut impl FnMut(usize) -> bool,
    ) -> bool {
        for (choice, set) in self.field.choices.iter().zip(&*self.sets) {
            let source = &choice.source;
            let (mut any, mut every, mut is_present) = (false, true, false);
            source.visit(head, |copy| {
                let fits = set.present.iter().any(|&number| wanted(number))
                    || fits(set, source, &copy, head, strictness, wanted);
                (any, every, is_present) = (any | fits, every & fits, true);
            });
            match strictness {
                _ if !is_present => {}
                Strictness::Loose => return any,
                Strictness::Strict => return every && !source.has_gap(head),
            }
        }
        false
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matcher({})", self.field)
    }
}

/// Whether one copy fits, in any of its spellings.
#[inline]
fn fits(
    set: &PatternSet,
    source: &Source,
    copy: &KeyPart<'_>,
    head: &Head,
    strictness: Strictness,
    wanted: &mut impl FnMut(usize) -> bool,
) -> bool {
    if let Some(address) = copy.as_ip() {
        let embedded = ip::embedded_ipv4(address).filter(|_| strictness == Strictness::Loose);
        return set.any_address(address, wanted)
            || embedded.is_some_and(|address| set.any_address(address.into(), wanted));
    }
    let value = copy.as_bytes().unwrap_or_default();
    let mut fits = |value: &[u8]| set.any(value, strictness, wanted);
    match (source, strictness) {
        (Source::Path, Strictness::Loose) => path::possibly(head, set.has_final_slash, &mut fits),
        (Source::Path, Strictness::Strict) => path::surely(head, &mut fits),
        (Source::Host, _) => {
            let (name, port) = decode::split_port(value);
            fits(value) || (!port.is_empty() && fits(name))
        }
        _ => fits(value),
    }
}
