//! Parses one regular expression, within bounds.

use floodwall_core::ConfigError;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::syntax;
use regex_syntax::hir::Hir;

/// The most memory that one expression may compile to.
const MAX_SIZE: usize = 1 << 20;

const MAX_LENGTH: usize = 16 << 10;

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

pub(super) fn parse(text: &str, ignores_case: bool) -> Result<Hir, ConfigError> {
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
