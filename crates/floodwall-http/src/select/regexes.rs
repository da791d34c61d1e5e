//! Regular expressions, any number of them in one pass over a value.
//!
//! This calls the regex crate's engine directly, because `RegexSet` allocates to say which matched.

use std::cell::Cell;

use floodwall_core::ConfigError;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::syntax;
use regex_automata::{Input, MatchKind, PatternSet, meta};
use regex_syntax::hir::Hir;

use super::Pattern;

/// The most memory that one expression may compile to.
const MAX_SIZE: usize = 1 << 20;
const MAX_LENGTH: usize = 16 << 10;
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

/// The memory that `text` compiles to, if it is a regular expression within the bounds.
pub(super) fn compiled_size(text: &str, ignores_case: bool) -> Result<usize, ConfigError> {
    let config = thompson::Config::new()
        .which_captures(WhichCaptures::None)
        .nfa_size_limit(Some(MAX_SIZE));
    let parsed = parse(text, ignores_case)?;
    match (thompson::Compiler::new().configure(config)).build_from_hir(&parsed) {
        Ok(automaton) => Ok(automaton.memory_usage()),
        Err(_) => Err(error(format!(
            "the regex is too large: it compiles to more than {} MiB; repeat less, or write \
             `[a-z0-9_]` for `\\w`, which takes in all of Unicode",
            MAX_SIZE >> 20
        ))),
    }
}

fn parse(text: &str, ignores_case: bool) -> Result<Hir, ConfigError> {
    if text.len() > MAX_LENGTH {
        let most = MAX_LENGTH >> 10;
        return Err(error(format!(
            "the regex is too large: it is longer than {most} KiB; write several as a list"
        )));
    }
    // A decoded value can hold a line break, which must be no way round `.*`.
    let config = syntax::Config::new()
        .case_insensitive(ignores_case)
        .dot_matches_new_line(true);
    syntax::parse_with(text, &config).map_err(|mistake| {
        let (problem, span) = match &mistake {
            regex_syntax::Error::Parse(it) => (it.kind().to_string(), it.span()),
            regex_syntax::Error::Translate(it) => (it.kind().to_string(), it.span()),
            other => return error(other.to_string()),
        };
        let place = text[..span.start.offset].chars().count() + 1;
        error(format!(
            "`{text}` is not a regex: {problem}, at character {place}"
        ))
    })
}

fn error(problem: String) -> ConfigError {
    ConfigError::new("regex", problem)
}
