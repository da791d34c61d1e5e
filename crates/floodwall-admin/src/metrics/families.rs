//! Every metric. A label's value is a name that the policy or the app gave, or one of our own words.

use std::time::UNIX_EPOCH;

use floodwall_core::Mode;

use super::sheet::Sheet;
use crate::Status;
use crate::status::{
    AdmissionStatus, BreakerStatus, DegradeStatus, LimitStatus, PolicyStatus, StoreStatus, ThrottleStatus,
};

pub(super) fn all(sheet: &mut Sheet<'_>, status: &Status) {
    let traffic = status.traffic;
    for (outcome, count) in [
        ("admitted", traffic.admitted),
        ("degraded", traffic.degraded),
        ("refused", traffic.refused),
    ] {
        sheet.with("outcome", outcome).counter("requests", "Requests, by what became of them.", count);
    }
    sheet.gauge("overrides", "Settings that are made by hand.", status.overrides.len() as u64);
    status.policy.iter().for_each(|one| policy(sheet, one));
    status.limits.iter().for_each(|one| limit(&mut sheet.with("limit", &one.name), one));
    status.admissions.iter().for_each(|one| admission(&mut sheet.with("admission", &one.name), one));
    status.breakers.iter().for_each(|one| breaker(&mut sheet.with("breaker", &one.name), one));
    status.throttles.iter().for_each(|one| throttle(&mut sheet.with("throttle", &one.name), one));
    if let Some(degrade) = &status.degrade {
        tiers(sheet, degrade);
        cache_and_journal(sheet, degrade);
    }
    status.store.iter().for_each(|one| store(sheet, one));
}

fn policy(sheet: &mut Sheet<'_>, policy: &PolicyStatus) {
    let loaded = policy.loaded_at.duration_since(UNIX_EPOCH).unwrap_or_default();
    sheet.real("policy_loaded_timestamp_seconds", "When the policy in force was applied.", loaded.as_secs_f64());
    sheet.gauge("policy_last_reload_successful", "Whether the latest reload worked.", policy.last_error.is_none().into());
    for (result, count) in [
        ("applied", policy.reloads),
        ("refused", policy.failed_reloads),
    ] {
        sheet.with("result", result).counter("policy_reloads", "New policies.", count);
    }
    sheet.gauge("key_memory_bytes", "Memory that remembered keys take.", policy.key_memory_used);
    sheet.gauge("body_memory_bytes", "Memory that request bodies read by rules take.", policy.body_memory_used);
}

fn limit(sheet: &mut Sheet<'_>, limit: &LimitStatus) {
    sheet.counter("limit_admitted", "Requests that a limit let go ahead.", limit.admitted);
    sheet.counter("limit_delayed", "Requests that a limit made wait.", limit.delayed);
    sheet.counter("limit_refused", "Requests that a limit refused.", limit.refused);
    sheet.counter("limit_would_have_refused", "Requests that an observing limit would have refused.", limit.would_have_refused);
    for mode in [Mode::Enforce, Mode::Observe, Mode::Off] {
        sheet.with("mode", mode.as_str()).gauge("limit_mode", "Whether a limit is in this mode.", (limit.mode == mode).into());
    }
    if let Some(rate) = &limit.rate {
        if let Some(quota) = rate.node_quota_per_second {
            sheet.real("limit_quota_per_second", "The rate that one key can sustain on this node.", quota);
        }
        sheet.gauge("limit_peak_per_second", "The most requests admitted in one second.", rate.peak_per_second);
        sheet.gauge("limit_keys", "Keys that a limit remembers.", rate.keys);
        sheet.counter("limit_evicted_keys", "Live keys forgotten for lack of room.", rate.evicted);
        sheet.counter("limit_bans", "Bans begun.", rate.bans);
    }
    if let Some(slots) = &limit.concurrency {
        if let Some(limit) = slots.limit {
            sheet.gauge("limit_concurrency", "The most requests in flight for one key.", limit);
        }
        sheet.gauge("limit_in_flight", "Requests that hold one of a limit's slots.", slots.in_flight);
        sheet.gauge("limit_queued", "Requests that wait for one of a limit's slots.", slots.queued);
    }
}

fn admission(sheet: &mut Sheet<'_>, admission: &AdmissionStatus) {
    sheet.gauge("admission_limit", "The most work in flight that is admitted now.", admission.limit);
    sheet.counter("admission_delayed", "Requests that had to wait for a slot.", admission.delayed);
    if let Some(latency) = admission.latency {
        sheet.real("admission_latency_seconds", "The recent mean time to a good answer.", latency.as_secs_f64());
    }
    if let Some(baseline) = admission.baseline {
        sheet.real("admission_baseline_seconds", "The time to an answer when nothing queues.", baseline.as_secs_f64());
    }
    for pressure in &admission.pressures {
        let sheet = &mut sheet.with("resource", &pressure.name);
        sheet.real("admission_pressure_ratio", "The share of a resource in use.", pressure.used);
    }
    for rank in &admission.ranks {
        let sheet = &mut sheet.with("rank", rank.rank);
        sheet.gauge("admission_in_flight", "Requests that hold a slot.", rank.in_flight);
        sheet.gauge("admission_queued", "Requests that wait for a slot.", rank.queued);
        sheet.counter("admission_admitted", "Requests that were given a slot.", rank.admitted);
        sheet.counter("admission_refused", "Requests that were refused a slot.", rank.refused);
    }
}

fn breaker(sheet: &mut Sheet<'_>, breaker: &BreakerStatus) {
    sheet.counter("breaker_admitted", "Calls that a breaker let through.", breaker.admitted);
    sheet.counter("breaker_refused", "Calls that a breaker refused.", breaker.refused);
    sheet.counter("breaker_would_have_refused", "Calls that an observing breaker would have refused.", breaker.would_have_refused);
    sheet.counter("breaker_failed", "Calls that failed or hung.", breaker.failed);
    sheet.counter("breaker_slow", "Calls that were slow.", breaker.slow);
    sheet.counter("breaker_opened", "Times that a circuit opened.", breaker.opened);
    for (state, count) in [
        ("closed", breaker.closed),
        ("open", breaker.open),
        ("half-open", breaker.half_open),
    ] {
        sheet.with("state", state).gauge("breaker_circuits", "Circuits in each state.", count);
    }
}

fn throttle(sheet: &mut Sheet<'_>, throttle: &ThrottleStatus) {
    sheet.counter("throttle_admitted", "Calls that a throttle sent.", throttle.admitted);
    sheet.counter("throttle_refused", "Calls that a throttle refused.", throttle.refused);
    sheet.counter("throttle_would_have_refused", "Calls that an observing throttle would have refused.", throttle.would_have_refused);
    sheet.counter("throttle_refused_upstream", "Calls that the upstream refused.", throttle.refused_upstream);
    sheet.real("throttle_refusing_ratio", "The greatest share of calls being refused.", throttle.refusing);
}

fn tiers(sheet: &mut Sheet<'_>, degrade: &DegradeStatus) {
    sheet.gauge("read_only", "Whether writes are off.", degrade.read_only.into());
    for switch in &degrade.levels {
        sheet.with("level", switch.level).gauge("level_on", "Whether a level is switched on.", switch.on.into());
    }
    for tier in degrade.all_tiers() {
        let sheet = &mut sheet.with("tier", &tier.name);
        for (outcome, count) in [
            ("live", tier.live),
            ("cache", tier.cached),
            ("fallback", tier.fallbacks),
            ("deferred", tier.deferred),
            ("refused", tier.refused),
            ("failed", tier.failed),
        ] {
            sheet.with("outcome", outcome).counter("tier_requests", "A tier's requests, by their answer.", count);
        }
    }
}

fn cache_and_journal(sheet: &mut Sheet<'_>, DegradeStatus { cache, journal, .. }: &DegradeStatus) {
    sheet.gauge("cache_entries", "Requests with a stored response.", cache.entries);
    sheet.gauge("cache_size_bytes", "Memory that stored responses take.", cache.bytes);
    sheet.gauge("cache_capacity_bytes", "Memory that stored responses may take.", cache.capacity);
    sheet.counter("cache_hits", "Degraded reads that found a copy.", cache.hits);
    sheet.counter("cache_misses", "Degraded reads that found no copy.", cache.misses);
    let Some(journal) = journal else { return };
    for (state, count) in [
        ("waiting", journal.waiting),
        ("set-aside", journal.set_aside),
    ] {
        sheet.with("state", state).gauge("journal_writes", "Writes in the journal.", count);
    }
    sheet.gauge("journal_size_bytes", "The size of the writes in the journal.", journal.bytes);
    sheet.gauge("journal_capacity_bytes", "The most that the journal takes.", journal.capacity);
    sheet.gauge("journal_draining", "Whether deferred writes are being run.", journal.draining.into());
    sheet.counter("journal_completed", "Deferred writes that ran to success.", journal.completed);
    sheet.counter("journal_refused", "Writes that the journal could not take.", journal.refused);
}

fn store(sheet: &mut Sheet<'_>, store: &StoreStatus) {
    sheet.gauge("store_up", "Whether all servers of the shared store answer.", (store.health == "up").into());
    sheet.gauge("store_nodes", "Nodes that share the store.", store.nodes.into());
    sheet.counter("store_calls", "Calls to the store that have ended.", store.calls);
    sheet.counter("store_errors", "Calls to the store that failed or timed out.", store.errors);
    sheet.counter("store_fallbacks", "Decisions that on_error made for the store.", store.fallbacks);
    sheet.counter("store_lost_corrections", "Refunds, costs and resets that may be lost.", store.lost_corrections);
}
