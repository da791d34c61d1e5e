//! What happens to a charge after its request is admitted.

use std::cmp::Ordering;

use floodwall_core::{Ledger, Outcome, Permit, Report, Ticket, Until};

use super::{Inner, RateLimit};
use crate::algorithm::Debts;

/// One request's charge to one limit. It fits in a [`Ticket`], so a permit allocates nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stub {
    pub(crate) fingerprint: u64,
    pub(crate) cost: u64,
    /// When the request runs, in UTC.
    pub(crate) runs: u64,
    flags: u8,
}

const COST_BITS: u32 = 56;
const MAX_COST: u64 = (1 << COST_BITS) - 1;

impl Stub {
    /// Only some answers count, and this request's is not known yet.
    pub(crate) const COUNTED: u8 = 1;
    /// The response's bytes are charged.
    pub(crate) const RESPONSE_BYTES: u8 = 2;
    /// The cost may grow, so the account is kept until the request ends.
    pub(crate) const OPEN: u8 = 4;
    /// The upstream's `Retry-After` pauses the key.
    pub(crate) const LISTENING: u8 = 8;
    /// The answer does not count, so nothing more is charged.
    const WAIVED: u8 = 16;
    /// The charge is in a shared store, and not in the key's account.
    pub(crate) const SHARED: u8 = 32;

    #[inline]
    pub(crate) fn new(fingerprint: u64, cost: u64, runs: u64) -> Self {
        Self {
            fingerprint,
            cost,
            runs,
            flags: 0,
        }
    }

    #[inline]
    pub(crate) fn listening(fingerprint: u64) -> Self {
        Self::new(fingerprint, 0, 0).with(Self::LISTENING, true)
    }

    #[inline]
    pub(crate) fn with(mut self, flag: u8, on: bool) -> Self {
        self.flags |= if on { flag } else { 0 };
        self
    }

    #[inline]
    pub(crate) fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// A permit that reports to `limit`, if there is anything it needs to hear.
    #[inline]
    pub(crate) fn into_permit(self, limit: &RateLimit) -> Permit {
        match self.flags {
            0 => Permit::empty(),
            _ => Permit::new(limit.0.clone(), self.into(), Until::Body),
        }
    }

    /// Makes `cost` the request's whole cost. Only what is noted in `debts` can be taken back out of
    /// later windows.
    pub(crate) fn settle(&mut self, limit: &Inner, cost: u64, debts: Option<&mut Debts>) {
        if self.has(Self::WAIVED) {
            return;
        }
        match cost.cmp(&self.cost) {
            _ if self.has(Self::SHARED) => {}
            Ordering::Equal => {}
            Ordering::Greater => limit.with_account(self.fingerprint, |account, now| {
                account.owe(cost - self.cost, now, debts);
            }),
            Ordering::Less => limit.with_account(self.fingerprint, |account, now| {
                let back = self.cost - cost;
                let forgiven = debts.map_or(0, |debts| account.forgive(back, debts, now));
                account.refund_late(back - forgiven, self.cost, self.runs, now);
            }),
        }
        self.cost = cost;
    }

    pub(crate) fn add(&mut self, limit: &Inner, cost: u64, debts: Option<&mut Debts>) {
        self.settle(limit, self.cost.saturating_add(cost), debts);
    }

    pub(crate) fn answered(&mut self, limit: &Inner, report: &Report, debts: Option<&mut Debts>) {
        // A gRPC call has no status until its end.
        if report.code().is_some() {
            self.judge(limit, report, debts);
        }
    }

    pub(crate) fn streamed(&mut self, limit: &Inner, bytes: u64, debts: Option<&mut Debts>) {
        if self.has(Self::RESPONSE_BYTES) {
            self.add(limit, bytes, debts);
        }
    }

    #[inline]
    pub(crate) fn finish(&mut self, limit: &Inner, report: &Report, debts: Option<&mut Debts>) {
        self.judge(limit, report, debts);
        if self.has(Self::OPEN) && !self.has(Self::SHARED) {
            limit.with_account(self.fingerprint, |account, _| account.close());
        }
    }

    #[inline]
    fn judge(&mut self, limit: &Inner, report: &Report, debts: Option<&mut Debts>) {
        if let Some(asked) = report.retry_after().filter(|_| self.has(Self::LISTENING)) {
            let at_most = limit.settings.load().config.respect_retry_after;
            limit.pause(self.fingerprint, asked.min(at_most));
        }
        if self.has(Self::COUNTED) && !counts(limit, report) {
            self.settle(limit, 0, debts);
            self.flags |= Self::WAIVED;
        }
        self.flags &= !(Self::COUNTED | Self::LISTENING);
    }
}

fn counts(limit: &Inner, report: &Report) -> bool {
    match (&limit.settings.load().config.count, report.code()) {
        (None, _) => true,
        (Some(codes), Some(code)) => codes.contains(&code),
        // With no answer, the charge stands: hanging up must be no way round the limit.
        (Some(_), None) => matches!(report.outcome(), Outcome::Abandoned | Outcome::Failure),
    }
}

impl From<Stub> for Ticket {
    #[inline]
    fn from(stub: Stub) -> Self {
        let cost_and_flags = stub.cost.min(MAX_COST) | u64::from(stub.flags) << COST_BITS;
        [stub.fingerprint, cost_and_flags, stub.runs]
    }
}

impl From<Ticket> for Stub {
    #[inline]
    fn from([fingerprint, cost_and_flags, runs]: Ticket) -> Self {
        Self {
            fingerprint,
            cost: cost_and_flags & MAX_COST,
            runs,
            flags: (cost_and_flags >> COST_BITS) as u8,
        }
    }
}

impl Ledger for Inner {
    fn finish(&self, ticket: Ticket, report: &Report) {
        Stub::from(ticket).finish(self, report, None);
    }

    fn answered(&self, ticket: &mut Ticket, report: &Report) {
        let mut stub = Stub::from(*ticket);
        stub.answered(self, report, None);
        *ticket = stub.into();
    }

    fn streamed(&self, ticket: &mut Ticket, bytes: u64) {
        let mut stub = Stub::from(*ticket);
        stub.streamed(self, bytes, None);
        *ticket = stub.into();
    }
}
