//! From the policy's values to those of the mechanisms.

use std::time::Duration;

use floodwall_core::{Mode, OnError, Rank, Until};

use super::reader::Reader;
use crate::policy::diagnostic::Setting;
use crate::policy::{self, Amount, Fraction, MaxWait, Time};

/// A `level` or a `priority`, which is required.
pub(super) fn place(reader: &mut Reader<'_>, rule: &Setting, name: &str, value: Option<u8>) -> u8 {
    let Some(value) = value else {
        reader.clash(
            rule,
            name,
            "it is required: write a number from 1 (first) to 9",
        );
        return 1;
    };
    let checked = reader.parsed(rule.at(name), Rank::new(value, value));
    checked.map_or(1, Rank::level)
}

pub(super) fn mode(mode: policy::Mode) -> Mode {
    match mode {
        policy::Mode::Enforce => Mode::Enforce,
        policy::Mode::Observe => Mode::Observe,
        policy::Mode::Off => Mode::Off,
    }
}

pub(super) fn duration(Time(duration): Time) -> Duration {
    duration
}

pub(super) fn number(Amount(number): Amount) -> u64 {
    number
}

pub(super) fn share(Fraction(share): Fraction) -> f64 {
    share
}

pub(super) fn wait(MaxWait(wait): MaxWait) -> Duration {
    wait
}

pub(super) fn count(count: u32) -> usize {
    count as usize
}

pub(super) fn hold(hold: policy::Hold) -> Until {
    match hold {
        policy::Hold::Head => Until::Head,
        policy::Hold::Body => Until::Body,
    }
}

pub(super) fn on_error(on_error: policy::OnError) -> OnError {
    match on_error {
        policy::OnError::Local => OnError::Local,
        policy::OnError::Allow => OnError::Allow,
        policy::OnError::Reject => OnError::Reject,
    }
}
