//! Regular expressions, any number of them in one pass over a value.
//!
//! This calls the regex crate's engine directly, because `RegexSet` allocates to say which matched.

use std::cell::Cell;

use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::{Input, MatchKind, PatternSet, meta};

use super::Pattern;
use super::regex::parse;

/// The most memory that one thread keeps of one set's automaton.
const MAX_CACHE: usize = 64 << 20;

thread_local! {
    /// Where a search notes its matches. It is as large as the largest set so far.
    static MATCHED: Cell<Option<PatternSet>> = const { Cell::new(None) };
}

pub(super) struct Regexes {
    automaton: meta::Regex,
    numbers: Vec<usize>,
    has_one_number: bool,
}

impl Regexes {
    /// The set of these numbered patterns, unless there are none.
    pub(super) fn new(patterns: &[(usize, Pattern)]) -> Option<Self> {
        const CHECKED: &str = "each has been compiled, and their total size is bounded";
        let (first, _) = patterns.first()?;
        let (mut parsed, mut cache) = (Vec::new(), 256 << 10);
        for (_, pattern) in patterns {
            parsed.push(parse(&pattern.text, pattern.ignores_case).expect(CHECKED));
            // With too small a cache, the engine falls back to stepping every expression.
            cache += (32 << 10) + 4 * pattern.compiled_size;
        }
        let config = meta::Config::new()
            .match_kind(MatchKind::All)
            .which_captures(WhichCaptures::None)
            // Each of these takes far longer to build than all the rest.
            .auto_prefilter(false)
            .dfa(false)
            .nfa_size_limit(None)
            .hybrid_cache_capacity(cache.min(MAX_CACHE));
        let mut builder = meta::Builder::new();
        let automaton = builder.configure(config).build_many_from_hir(&parsed);
        Some(Self {
            automaton: automaton.expect(CHECKED),
            numbers: patterns.iter().map(|(number, _)| *number).collect(),
            has_one_number: patterns.iter().all(|(number, _)| number == first),
        })
    }

    /// Whether `wanted` accepts the number of an expression that matches.
    pub(super) fn any(&self, value: &[u8], wanted: &mut impl FnMut(usize) -> bool) -> bool {
        // `.` matches no stray byte, so one of those would be a way round `a.*b`.
        let text =
            str::from_utf8(value).map_or_else(|_| String::from_utf8_lossy(value), Into::into);
        if !self.automaton.is_match(&*text) {
            return false;
        }
        if self.has_one_number {
            return wanted(self.numbers[0]);
        }
        let count = self.numbers.len();
        let kept = MATCHED.take().filter(|set| set.capacity() >= count);
        let mut matched = kept.unwrap_or_else(|| PatternSet::new(count));
        (self.automaton).which_overlapping_matches(&Input::new(&*text), &mut matched);
        let is_found = (matched.iter().take(matched.len())).any(|id| wanted(self.numbers[id]));
        matched.clear();
        MATCHED.set(Some(matched));
        is_found
    }
}
