//! The fixed window: a request counts until the end of the window it runs in.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

/// The window that holds `at`, among those of this length of which one starts at `origin`.
pub(super) fn span(period: u64, origin: u64, at: u64) -> Range<u64> {
    let into = (at % period + period - origin % period) % period;
    at.saturating_sub(into)..at.saturating_add(period - into)
}

/// The calendar month that holds `at`, in UTC.
pub(super) fn month(at: u64) -> Range<u64> {
    let midnight = |date: Date| {
        let time = Offset::UTC.to_timestamp(date.into()).ok()?;
        u64::try_from(time.as_nanosecond()).ok()
    };
    let month = Timestamp::from_nanosecond(at.into()).ok().and_then(|time| {
        let first = Offset::UTC.to_datetime(time).date().first_of_month();
        Some(midnight(first)?..midnight(first.saturating_add(1.month()))?)
    });
    month.unwrap_or(at..u64::MAX)
}
