use std::time::Duration;

const MAX_LENGTH: usize = 64;
const MAX_DIGITS: usize = 10;

/// Reads a length of time in lower case, such as `1h 30min`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // humantime panics on a sum of exactly 2⁶⁴ seconds. A sum within these bounds is far below that.
    let compact: String = text.split_whitespace().collect();
    let numbers = || {
        compact
            .split(char::is_alphabetic)
            .filter(|number| !number.is_empty())
    };
    let is_short =
        compact.len() <= MAX_LENGTH && numbers().all(|number| number.len() <= MAX_DIGITS);
    (numbers().count() == 1 || is_short).then(|| humantime::parse_duration(text).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_that_overflows_is_unreadable() {
        assert_eq!(parse_duration("18446744073709551615s 1000000000ns"), None);
        assert_eq!(parse_duration("1844674407 3709551615s 1000000000ns"), None);
        assert_eq!(parse_duration("1h 30min"), Some(Duration::from_mins(90)));
    }

    #[test]
    fn one_number_can_be_of_any_length() {
        assert_eq!(
            parse_duration("63115332060ms"),
            Some(Duration::from_millis(63_115_332_060))
        );
        assert_eq!(
            parse_duration("90000000000ns"),
            Some(Duration::from_secs(90))
        );
    }
}
