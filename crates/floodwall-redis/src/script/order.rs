use bytes::BufMut;
use floodwall_core::Timestamp;
use floodwall_rate::__private::backend::{Address, KeyRequest, RemoteRate};
use floodwall_rate::{Algorithm, Align};
use smallvec::{SmallVec, smallvec};

use super::answer::micro;
use super::{Booking, MICRO, Order, PLAN_FIELDS, TURN_BYTES};

/// The nanoseconds in which the age of a limit's rates is told. The way to the store blurs it anyway,
/// and orders that are alike cost the store less.
const AGE_STEP: u64 = 1_000_000;

/// What the script is to do. All but a charge take one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Charges all keys or none, for a request that runs no sooner than the delay.
    Charge = 1,
    /// Takes a batch that lasts for the delay.
    Lease,
    /// Charges units whether or not they fit.
    Owe,
    /// Gives back the charge of a request that has not run.
    Refund,
    /// Moves a booking to the window that is later by the delay.
    Postpone,
    Unban,
    Reset,
    /// Gives back units that a request which has run paid in advance. The delay is its whole cost.
    Lower,
    /// Gives back units that were owed.
    Forgive,
    /// Gives back the charge of a request that went ahead and was never served.
    Cancel,
    /// Holds an answer that counted against its key, for a ban.
    Count,
    /// Lets nothing through for the delay.
    Pause,
}

impl Order {
    /// An order for `keys` keys, which [`with`](Self::with) adds. `time` stands in for the store's
    /// clock, and `delay` is in nanoseconds.
    pub(crate) fn new(action: Action, time: Option<Timestamp>, delay: u64, keys: usize) -> Self {
        let mut order = Self {
            keys: SmallVec::new(),
            body: Vec::with_capacity(32 + 152 * keys),
            age_step: if time.is_some() { 1 } else { AGE_STEP },
        };
        let time = time.map_or(0, |time| time.as_nanos() / MICRO);
        order.put([action as u64, time, delay, keys as u64]);
        order
    }

    /// Adds a key, with the booking that is to be corrected. One that the store lacks is left out
    /// unless it `may_create` it.
    pub(crate) fn with(
        mut self,
        entry: &KeyRequest,
        units: u64,
        booking: &Booking,
        may_create: bool,
    ) -> Self {
        self.keys.push(entry.address.clone());
        let rates_age = entry.rates_age - entry.rates_age % self.age_step;
        self.put([
            units,
            entry.pause,
            entry.rates.len() as u64,
            may_create.into(),
            entry.enforced.into(),
            entry.max_wait,
            entry.timeout,
            entry.ban.div_ceil(MICRO),
            entry.bans_by_answers.into(),
            rates_age / MICRO,
            booking.runs,
            (booking.turns.len() / TURN_BYTES) as u64,
        ]);
        for field in entry.rates.iter().flat_map(plan) {
            self.body.put_f64_le(field as f64);
        }
        self.body.put_slice(&booking.turns);
        self
    }

    /// An order of only these numbers, for a script other than that of the limits.
    pub(crate) fn of_numbers<const N: usize>(key: Address, numbers: [u64; N]) -> Self {
        let mut order = Self {
            keys: smallvec![key],
            body: Vec::with_capacity(8 * N),
            age_step: 1,
        };
        order.put(numbers);
        order
    }

    fn put<const N: usize>(&mut self, fields: [u64; N]) {
        for field in fields {
            self.body.put_f64_le(field as f64);
        }
    }
}

fn plan(rate: &RemoteRate) -> [u128; PLAN_FIELDS] {
    let (kind, detail) = match rate.algorithm() {
        Algorithm::LeakyBucket => (2, 0),
        Algorithm::Smooth => (3, rate.ticks(rate.warmup())),
        Algorithm::FixedWindow if rate.is_monthly() => (6, 0),
        Algorithm::FixedWindow if rate.align() == Align::FirstRequest => (5, 0),
        Algorithm::FixedWindow => (4, 0),
        Algorithm::SlidingWindow => (7, rate.cells().into()),
        _ => (1, 0),
    };
    let (micro, unit) = (micro(rate), rate.price(1));
    [
        kind,
        detail,
        rate.period().div_ceil(MICRO).into(),
        rate.capacity().into(),
        micro,
        unit / micro,
        unit % micro,
    ]
}
