use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::PatternKind;

/// Prefixes, or suffixes, or texts to find anywhere: any number of them in one pass over a value.
pub(super) struct Substrings {
    kind: PatternKind,
    automaton: AhoCorasick,
    numbers: Vec<usize>,
}

impl Substrings {
    /// The set of these numbered texts, unless there are none.
    pub(super) fn new<'a>(
        kind: PatternKind,
        texts: impl Iterator<Item = (usize, &'a str)>,
    ) -> Option<Self> {
        let (numbers, texts): (Vec<_>, Vec<_>) = texts.unzip();
        if texts.is_empty() {
            return None;
        }
        let automaton = AhoCorasick::builder()
            // A DFA would take up to a kilobyte for each byte of text.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(texts);
        Some(Self {
            kind,
            automaton: automaton.expect("the texts are shorter than a gigabyte"),
            numbers,
        })
    }

    /// Whether `wanted` accepts the number of a text that is in its place in `value`.
    pub(super) fn any(&self, value: &[u8], wanted: &mut impl FnMut(usize) -> bool) -> bool {
        let reach = self.automaton.max_pattern_len().min(value.len());
        let part = match self.kind {
            PatternKind::Prefix => &value[..reach],
            PatternKind::Suffix => &value[value.len() - reach..],
            _ => value,
        };
        self.automaton.find_overlapping_iter(part).any(|found| {
            let is_in_place = match self.kind {
                PatternKind::Prefix => found.start() == 0,
                PatternKind::Suffix => found.end() == part.len(),
                _ => true,
            };
            is_in_place && wanted(self.numbers[found.pattern()])
        })
    }
}
