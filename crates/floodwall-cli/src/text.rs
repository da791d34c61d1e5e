//! Text for people. What a caller wrote never reaches a terminal as it is.

use std::time::Duration;

use floodwall_core::Timestamp;
use floodwall_http::__private::secrets::secret_words;
use indicatif::HumanCount;

/// The most characters of a caller's text that are shown.
const MAX_SHOWN: usize = 100;

/// `text` with an escape for each character that moves the cursor, hides or reorders text.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let is_invisible = matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
        match is_invisible || character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

pub(crate) fn shortened(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN) {
        text.replace_range(end.., "…");
    }
    text
}

/// The start of a line, up to where a credential may follow.
pub(crate) fn excerpt(line: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&line[..line.len().min(4 * MAX_SHOWN + 4)]).into_owned();
    if let Some(end) = end_of_secret_word(&text) {
        text.replace_range(end.., "…");
    }
    shortened(printable(&text))
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    end_of_secret_word(name).is_some()
}

fn end_of_secret_word(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    secret_words()
        .filter_map(|word| Some(text.find(word)? + word.len()))
        .min()
}

/// Such as `1 line` or `1,200 lines`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// A share that is never rounded to none or to all.
pub(crate) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        ..0.01 => "<0.01%".to_owned(),
        share @ ..1.0 => format!("{share:.2}%"),
        share => format!("{:.1}%", share.min(99.9)),
    }
}

pub(crate) fn utc(at: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(at.as_nanos().into()).expect("jiff goes past the year 2554")
}

/// Such as `2025-10-10 13:55:36`, in UTC.
pub(crate) fn date_time(at: Timestamp) -> String {
    utc(at).strftime("%F %T").to_string()
}

/// Such as `1m 30s`: to the millisecond below a minute, and to the second above.
pub(crate) fn span(duration: Duration) -> String {
    let rounded = match duration.as_secs() {
        ..60 => Duration::from_millis(duration.as_micros().div_ceil(1000) as u64),
        seconds => Duration::from_secs(seconds),
    };
    humantime::format_duration(rounded).to_string()
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}
