//! One decision: lock every key's shard, ask every limit, and charge all or none.

use std::cmp::Reverse;
use std::time::Duration;
use std::{mem, ptr};

use floodwall_core::{Call, Mode, Quota, QuotaHeaders, Rejection, Side, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::fleet::Fleet;
use super::line::Line;
use super::reservation::{Booking, Reservation};
use super::{Charge, Claim, INLINE, Metering, Verdict};
use crate::algorithm::{Now, saturate};
use crate::limit::Stub;
use crate::settings::fold_case;
use crate::store::{Account, Shard};

type Lines = SmallVec<[Line; INLINE]>;
type Locks<'a> = SmallVec<[MutexGuard<'a, Shard>; INLINE]>;

/// How often a retry time is moved past windows that waiters have filled in advance.
const RETRY_PROBES: usize = 16;

/// Books `charge` in `reservation` or refuses it. It gives `None` if the settings that it read
/// have since been replaced.
pub(super) fn rule<'l>(
    charge: &mut Charge<'l, '_>,
    call: Call,
    at: Timestamp,
    reservation: &mut Reservation<'l>,
) -> Option<Result<(), Rejection>> {
    let Some(first) = charge.claims.first() else {
        return Some(Ok(()));
    };
    let now = Now::at(at, first.limit.clock());
    let timeout = call
        .timeout()
        .map_or(u64::MAX, |timeout| saturate(timeout.as_nanos()));

    let mut lines = Lines::new();
    read_settings(&mut charge.claims, &mut lines, at);
    let mut locks = lock(&charge.claims, &mut lines);
    open_accounts(charge, &mut lines, &mut locks, now)?;
    let is_shared = |line: &Line| line.settings.config.store.is_some();
    let mut fleet = None;
    if lines.iter().any(is_shared) && !charge.alone {
        let replied = mem::take(&mut charge.replied);
        fleet = Some(Fleet::open(charge, replied, &mut lines, now, timeout));
    }
    let mut wait = ask(&mut lines, now, timeout);
    if let Some(mut fleet) = fleet.take_if(|fleet| fleet.must_ask(&lines, wait, now)) {
        fleet.restore(&mut lines);
        close_accounts(&mut lines, locks, now);
        for (claim, line) in charge.claims.iter_mut().zip(&lines) {
            claim.outcome = (line.terms.mode, Verdict::Skipped);
        }
        reservation.pending = Some(fleet.into_pending(charge, &lines, call));
        return Some(Ok(()));
    }
    if let Some(fleet) = &mut fleet {
        wait = fleet.conclude(&mut lines, wait);
    }
    for (line, shard) in locked(&mut lines) {
        line.note_refusal(&mut locks[shard].counts, now);
    }
    let refusal = match wait {
        Some(wait) => {
            reservation.wait = Duration::from_nanos(wait);
            book(
                &charge.claims,
                &mut lines,
                &mut locks,
                reservation,
                call,
                now,
            );
            None
        }
        None => refuse(&charge.claims, &lines, now, timeout),
    };
    if let Some(fleet) = &mut fleet {
        fleet.restore(&mut lines);
    }
    close_accounts(&mut lines, locks, now);

    for (claim, line) in charge.claims.iter_mut().zip(&lines) {
        claim.outcome = (line.terms.mode, line.verdict());
        if line.answer.is_err() {
            claim.limit.0.hot_keys.record(line.fingerprint, &claim.key);
        }
    }
    if let Some(fleet) = fleet {
        fleet.locate_refused(&charge.claims, &lines);
    }
    if call.side() == Side::Client && !reservation.wait.is_zero() {
        reservation.again = Some(Box::new((charge.save(), call)));
    }
    Some(refusal.map_or(Ok(()), Err))
}

fn read_settings(claims: &mut [Claim<'_, '_>], lines: &mut Lines, at: Timestamp) {
    for (index, claim) in claims.iter_mut().enumerate() {
        let limit = &claim.limit.0;
        limit.peak.observe(&limit.store, at);
        let settings = limit.settings.load();
        let parent = claim
            .parent_before(index)
            .map(|parent| &lines[parent].terms);
        let (terms, usual_cost) = match settings.outdates(claim.made_for.as_deref()) {
            None => (
                settings.terms(&claim.key, &claim.rates, parent),
                settings.config.cost,
            ),
            Some(earlier) => {
                let terms = earlier.terms(&claim.key, &claim.rates, parent);
                (terms.carried_over(), earlier.config.cost)
            }
        };
        fold_case(&mut claim.key, terms.folded);
        lines.push(Line {
            fingerprint: limit.store.fingerprint(claim.key.parts()),
            cost: claim.cost.unwrap_or(usual_cost),
            settings,
            terms,
            lock: None,
            account: Account::default(),
            max_wait: 0,
            answer: Ok(0),
            skew: None,
            tab: None,
            is_unavailable: false,
            is_counted_out: false,
        });
    }
}

/// Locks each shard once, in the order of their addresses so that no two charges deadlock.
/// Claims on the same key of the same limit become one, with the sum of their costs.
fn lock<'a>(claims: &'a [Claim<'_, '_>], lines: &mut Lines) -> Locks<'a> {
    let mut wanted = SmallVec::<[(&Mutex<Shard>, u64, usize); INLINE]>::new();
    for (index, (claim, line)) in claims.iter().zip(&*lines).enumerate() {
        if line.terms.mode != Mode::Off {
            wanted.push((
                claim.limit.0.store.shard(line.fingerprint),
                line.fingerprint,
                index,
            ));
        }
    }
    wanted.sort_unstable_by_key(|&(shard, key, index)| {
        (
            ptr::from_ref(shard),
            key,
            Reverse(lines[index].terms.mode),
            index,
        )
    });
    let mut locks = Locks::new();
    for same_shard in wanted.chunk_by(|a, b| ptr::eq(a.0, b.0)) {
        for same_key in same_shard.chunk_by(|a, b| a.1 == b.1) {
            let first = same_key[0].2;
            let alike = same_key.iter().map(|&(.., index)| &lines[index]);
            let alike = alike.filter(|line| line.terms.mode == lines[first].terms.mode);
            lines[first].cost = alike.map(|line| line.cost).fold(0, u64::saturating_add);
            lines[first].lock = Some(locks.len());
        }
        locks.push(same_shard[0].0.lock());
    }
    locks
}

fn open_accounts(
    charge: &Charge<'_, '_>,
    lines: &mut Lines,
    locks: &mut Locks<'_>,
    now: Now,
) -> Option<()> {
    if !locked(lines).all(|(line, shard)| locks[shard].catch_up(&line.settings, now)) {
        return None;
    }
    for (line, shard) in locked(lines) {
        line.account = locks[shard].take(line.fingerprint);
        line.account
            .follow(&line.settings.plans_for(&line.terms), now);
        line.allow_wait(charge.patient, charge.waited);
    }
    Some(())
}

#[inline]
fn close_accounts(lines: &mut Lines, mut locks: Locks<'_>, now: Now) {
    for (line, shard) in locked(lines) {
        locks[shard].put(line.fingerprint, mem::take(&mut line.account), now);
    }
}

/// Sets each line's answer, and gives the request's wait unless it is refused.
fn ask(lines: &mut [Line], now: Now, timeout: u64) -> Option<u64> {
    for (line, _) in locked(lines) {
        line.answer = line.ask(now, 0, timeout);
    }
    let mut enforced = lines.iter().filter(|line| line.is_enforced());
    let mut wait = enforced.try_fold(0, |wait, line| Some(line.answer.ok()?.max(wait)))?;
    // A delayed request counts in the window in which it runs, and waiters may have filled that.
    let mut checked = 0;
    while checked < wait {
        checked = wait;
        for (line, _) in locked(lines) {
            if line.answer.is_err() || !line.account.has_windows() {
                continue;
            }
            let answer = line.ask(now, wait, timeout);
            if answer.ok() != Some(wait) {
                line.answer = answer;
            }
            if line.is_enforced() {
                wait = answer.ok()?;
            }
        }
    }
    Some(wait)
}

fn book<'l>(
    claims: &[Claim<'l, '_>],
    lines: &mut Lines,
    locks: &mut Locks<'_>,
    reservation: &mut Reservation<'l>,
    call: Call,
    now: Now,
) {
    for (claim, line) in claims.iter().zip(lines.iter_mut()) {
        let Some(shard) = line.lock else { continue };
        line.note_admission(&mut locks[shard].counts);
        let Ok(own_wait) = line.answer else { continue };
        let wait = own_wait.max(saturate(reservation.wait.as_nanos()));
        let turns = line.account.book(line.cost, line.time(now), wait);
        if let Some(tab) = &mut line.tab {
            tab.delay(wait);
        }
        let is_open = claim.metering != Metering::default();
        if is_open {
            line.account.open = Some(line.account.open.unwrap_or(0).saturating_add(1));
        }
        let config = &line.settings.config;
        let listens = call.side() == Side::Client && !config.respect_retry_after.is_zero();
        reservation.bookings.push(Booking {
            limit: claim.limit.clone(),
            stub: Stub::new(line.fingerprint, line.cost, now.plus(wait).utc)
                .with(Stub::COUNTED, config.count.is_some())
                .with(Stub::RESPONSE_BYTES, claim.metering.response_bytes)
                .with(Stub::OPEN, is_open)
                .with(Stub::LISTENING, listens),
            metering: claim.metering,
            enforced: line.is_enforced(),
            turns,
            tab: line.tab.take(),
        });
    }
    let runs = now.plus(saturate(reservation.wait.as_nanos()));
    let charged = |(claim, line)| Some(announced(claim, line, runs)?.with_charge(line.cost));
    let quotas = claims.iter().zip(&*lines).filter_map(charged);
    reservation.quota = quotas.min_by_key(Quota::tightness);
}

fn refuse(claims: &[Claim<'_, '_>], lines: &Lines, now: Now, timeout: u64) -> Option<Rejection> {
    let enforced = claims
        .iter()
        .zip(lines)
        .filter(|(_, line)| line.is_enforced());
    let refusals = enforced.filter_map(|(claim, line)| Some((claim, line, line.answer.err()?)));
    let (claim, line, refusal) = refusals.min_by_key(|&(claim, _, refusal)| {
        (
            Reverse(refusal.retry_after.unwrap_or(u64::MAX)),
            claim.position,
        )
    })?;
    let retry_after = refusal
        .retry_after
        .map(|first| retry_time(lines, now, first, timeout));
    let mut rejection = line.settings.rejection(refusal.reason, retry_after);
    let others = claims.iter().zip(lines);
    let others = others.filter_map(|(claim, line)| announced(claim, line, now));
    if let Some(quota) = announced(claim, line, now).or_else(|| others.min_by_key(Quota::tightness))
    {
        rejection = rejection.with_quota(quota);
    }
    Some(rejection)
}

/// When all limits would accept the request, given that none of those that refuse is later than
/// `retry`. A bucket only gets fuller, but a later window may be booked up.
fn retry_time(lines: &Lines, now: Now, mut retry: u64, timeout: u64) -> u64 {
    let enforced = || lines.iter().filter(|line| line.is_enforced());
    if !enforced().any(|line| line.account.has_windows()) {
        return retry;
    }
    for _ in 0..RETRY_PROBES {
        let longest = |after| {
            enforced().try_fold(after, |wait: u64, line| {
                line.ask(now.plus(retry), after, timeout)
                    .map(|own| own.max(wait))
            })
        };
        let mut wait = 0;
        let refusal = loop {
            match longest(wait) {
                Ok(same) if same == wait => return retry,
                Ok(longer) => wait = longer,
                Err(refusal) => break refusal,
            }
        };
        retry = retry.saturating_add(refusal.retry_after.unwrap_or(0));
    }
    retry
}

fn announced(claim: &Claim<'_, '_>, line: &Line, now: Now) -> Option<Quota> {
    if !line.is_enforced() || line.settings.config.headers == QuotaHeaders::None {
        return None;
    }
    let quota = (line.account).quota(&line.settings.config, line.cost, line.time(now))?;
    Some(quota.in_bytes(claim.is_bytes))
}

/// The lines that have an account, each with the index of its lock.
fn locked(lines: &mut [Line]) -> impl Iterator<Item = (&mut Line, usize)> {
    lines
        .iter_mut()
        .filter_map(|line| line.lock.map(|shard| (line, shard)))
}
