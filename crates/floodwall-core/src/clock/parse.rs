use std::time::Duration;

const MAX_LENGTH: usize = 64;
const MAX_DIGITS: usize = 10;

/// Reads a length of time in lower case, such as `1h 30min`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // humantime panics on a sum that is exactly 2⁶⁴ seconds. Text within these bounds is far below.
    let compact: String = text.split_whitespace().collect();
    let mut numbers = compact.split(|c: char| !c.is_ascii_digit());
    let is_nanos = compact
        .strip_suffix("ns")
        .is_some_and(|nanos| nanos.parse::<u64>().is_ok());
    let is_short = compact.len() <= MAX_LENGTH && numbers.all(|number| number.len() <= MAX_DIGITS);
    (is_nanos || is_short).then(|| humantime::parse_duration(text).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_that_overflows_is_unreadable() {
        assert_eq!(parse_duration("18446744073709551615s 1000000000ns"), None);
        assert_eq!(parse_duration("1844674407 3709551615s 1000000000ns"), None);
        assert_eq!(parse_duration("1h 30min"), Some(Duration::from_mins(90)));
        assert_eq!(
            parse_duration("90000000000ns"),
            Some(Duration::from_secs(90))
        );
    }
}
