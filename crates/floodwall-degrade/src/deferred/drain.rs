//! Starts the turns of deferred writes. Each tier has a pace of its own, so none holds up another.

use std::collections::HashMap;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use floodwall_core::{BoxError, Name, Timestamp};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::deferrals::Setup;
use super::growth::Growth;
use super::pace::{Health, Pace, SLOW};
use super::turn::{Ask, Turn};
use crate::journal::storage::{Next, TierBacklog};
use crate::substitute::BoxFuture;
use crate::switches::WRITES;
use crate::{Degrade, Writes};

/// How often the journal is asked what it has, which is how another replica's writes are found.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// How often writes that have been set aside too long are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Counts as one who drains the journal for as long as it lives.
pub(super) struct Drainer {
    degrade: Degrade,
    new_ask: Box<dyn Fn() -> Ask + Send>,
    tiers: HashMap<Name, TierDrain>,
    events: FuturesUnordered<BoxFuture<Event>>,
    /// It is the last time there is while a survey is under way.
    next_survey: Timestamp,
    next_sweep: Timestamp,
}

#[derive(Default)]
struct TierDrain {
    pace: Pace,
    growth: Growth,
    /// When the journal may next have a write to run.
    due: Timestamp,
    is_claiming: bool,
    /// Whether this process has had the tier, in which case it may run the writes after a rename.
    was_own: bool,
    /// Whether only other processes have it. They may be another service.
    is_foreign: bool,
    last_claim: Timestamp,
}

enum Event {
    Surveyed(Result<Vec<TierBacklog>, BoxError>),
    /// With the time at which the claim was asked for.
    Claimed(Name, Arc<Setup>, Timestamp, Result<Next, BoxError>),
    /// With the time at which the turn started, and its caller.
    Ended(Name, (Timestamp, u64), Health),
    Swept,
}

impl Drainer {
    pub(super) fn new(degrade: Degrade, new_ask: Box<dyn Fn() -> Ask + Send>) -> Self {
        (degrade.shared().deferrals.drainers).fetch_add(1, Ordering::AcqRel);
        Self {
            degrade,
            new_ask,
            tiers: HashMap::new(),
            events: FuturesUnordered::new(),
            next_survey: Timestamp::EPOCH,
            next_sweep: Timestamp::EPOCH,
        }
    }

    pub(super) async fn run(mut self) {
        let shared = Arc::clone(self.degrade.shared());
        let (clock, deferrals) = (&shared.clock, &shared.deferrals);
        let _running = deferrals.running.read().await;
        loop {
            let mut reconfigured = pin!(deferrals.reconfigured.notified());
            if deferrals.has_stopped() {
                break;
            }
            let Some(setup) = deferrals.setup() else {
                tokio::select! {
                    Some(event) = self.events.next() => self.handle(event),
                    () = reconfigured => {}
                }
                continue;
            };
            let storage = &setup.journal.storage;
            let mut changed = pin!(storage.changed().notified());
            self.resume(&setup);
            loop {
                let wake_at = self.start_what_is_due(&setup, clock.now());
                let sleep = async {
                    match wake_at {
                        Timestamp::MAX => pending().await,
                        time => clock.sleep_until(time).await,
                    }
                };
                tokio::select! {
                    () = &mut reconfigured => break,
                    () = &mut changed => {
                        changed.set(storage.changed().notified());
                        self.tiers.values_mut().for_each(TierDrain::wake);
                    }
                    Some(event) = self.events.next() => self.handle(event),
                    () = sleep => {}
                }
            }
        }
        while self.tiers.values().any(|tier| tier.busy() > 0)
            && let Some(event) = self.events.next().await
        {
            self.handle(event);
        }
    }

    /// Looks at everything afresh.
    fn resume(&mut self, setup: &Setup) {
        for name in &setup.tiers {
            let tier = self.tiers.entry(name.clone()).or_default();
            (tier.was_own, tier.is_foreign) = (true, false);
        }
        for tier in self.tiers.values_mut() {
            tier.pace.resume();
            tier.wake();
        }
        if self.next_survey != Timestamp::MAX {
            self.next_survey = Timestamp::EPOCH;
        }
    }

    /// It gives the time at which something more may be due.
    fn start_what_is_due(&mut self, setup: &Arc<Setup>, now: Timestamp) -> Timestamp {
        self.start_chores(setup, now);
        let mut busy: usize = self.tiers.values().map(TierDrain::busy).sum();
        let stuck_at = self.tiers.values().map(TierDrain::stuck_at).max();
        let mut tiers: Vec<_> = self.tiers.iter_mut().collect();
        tiers.retain(|(name, tier)| {
            !tier.is_claiming && !tier.is_foreign && is_on(&self.degrade, name)
        });
        tiers.sort_by_key(|(_, tier)| (tier.busy(), tier.last_claim));
        let mut wake_at = self.next_survey;
        for (name, tier) in tiers {
            let room_at = match (busy < setup.concurrency, tier.busy()) {
                (true, _) => Timestamp::EPOCH,
                // Writes that hang in other tiers may not keep this one from running any.
                (false, 0) => stuck_at.unwrap_or_default(),
                (false, _) => Timestamp::MAX,
            };
            let start_at = tier.due.max(tier.pace.ready_at()).max(room_at);
            if start_at > now {
                wake_at = wake_at.min(start_at);
                continue;
            }
            (tier.is_claiming, tier.due, tier.last_claim) = (true, Timestamp::MAX, now);
            busy += 1;
            let (name, setup) = (name.clone(), Arc::clone(setup));
            self.events.push(Box::pin(async move {
                let next = setup.journal.storage.claim(&name, setup.lease).await;
                Event::Claimed(name, setup, now, next)
            }));
        }
        wake_at
    }

    fn start_chores(&mut self, setup: &Arc<Setup>, now: Timestamp) {
        if now >= self.next_survey {
            self.next_survey = Timestamp::MAX;
            let setup = Arc::clone(setup);
            (self.events).push(Box::pin(async move {
                Event::Surveyed(setup.journal.storage.survey(&setup.tiers).await)
            }));
        }
        if now >= self.next_sweep && setup.journal.stats().set_aside > 0 {
            self.next_sweep = Timestamp::MAX;
            let (setup, shared) = (Arc::clone(setup), Arc::clone(self.degrade.shared()));
            self.events.push(Box::pin(async move {
                let oldest = setup.journal.now() - setup.keep_set_aside;
                if let Ok(count @ 1..) = setup.journal.drop_set_aside(oldest).await {
                    shared.deferrals.dropped.fetch_add(count, Ordering::Relaxed);
                    tracing::error!(count, "writes are dropped unrun, after `keep_set_aside`");
                }
                Event::Swept
            }));
        }
    }

    fn handle(&mut self, event: Event) {
        let shared = Arc::clone(self.degrade.shared());
        let now = shared.clock.now();
        match event {
            Event::Swept => self.next_sweep = now + SWEEP_INTERVAL,
            Event::Surveyed(waiting) => {
                self.next_survey = now + SURVEY_INTERVAL;
                waiting.into_iter().for_each(|it| self.surveyed(it, now));
            }
            Event::Ended(name, started, health) => {
                let most = shared.deferrals.setup().map_or(1, |it| it.concurrency);
                let tier = self.tiers.entry(name).or_default();
                tier.pace.end(started, health, most, now);
                tier.wake();
            }
            Event::Claimed(name, setup, asked_at, next) => {
                let may_run = !shared.deferrals.has_stopped() && is_on(&self.degrade, &name);
                let tier = self.tiers.entry(name.clone()).or_default();
                tier.is_claiming = false;
                match next {
                    Ok(Next::Claimed(claim)) => {
                        let caller = claim.stored.write.caller;
                        // One caller's writes that hang may not take every place.
                        let has_share =
                            tier.pace.slow_writes(caller, now) >= setup.concurrency.div_ceil(2);
                        let ask = match (may_run, has_share) {
                            (true, false) => Ok((self.new_ask)()),
                            (true, true) => Err(SLOW),
                            (false, _) => Err(Duration::ZERO),
                        };
                        tier.pace.start(now, caller);
                        tier.wake();
                        let turn = Turn::new(shared, setup, claim, asked_at);
                        let turn = turn.take(ask);
                        let ended = async move { Event::Ended(name, (now, caller), turn.await) };
                        self.events.push(Box::pin(ended));
                    }
                    Ok(Next::DueIn(wait)) => tier.due = tier.due.min(now + wait),
                    // The next survey wakes it.
                    Ok(Next::Empty) | Err(_) => {}
                }
            }
        }
    }

    fn surveyed(&mut self, waiting: Vec<TierBacklog>, now: Timestamp) {
        for backlog in &waiting {
            let tier = self.tiers.entry(backlog.tier.clone()).or_default();
            tier.is_foreign = backlog.is_attended && !tier.was_own;
            tier.wake();
        }
        let waiting: HashMap<_, _> = waiting
            .into_iter()
            .map(|it| (it.tier, it.waiting))
            .collect();
        self.tiers.retain(|name, tier| {
            let waiting = waiting.get(name).copied().unwrap_or(0);
            if tier.growth.observe(waiting, now) {
                let tier = name.as_str();
                tracing::warn!(tier, waiting, "writes are deferred faster than they run");
            }
            waiting > 0 || tier.busy() > 0 || self.degrade.tier(name).is_some()
        });
        let is_growing = self.tiers.values().any(|tier| tier.growth.is_growing());
        (self.degrade.shared().deferrals.is_growing).store(is_growing, Ordering::Relaxed);
    }
}

impl Drop for Drainer {
    fn drop(&mut self) {
        (self.degrade.shared().deferrals.drainers).fetch_sub(1, Ordering::AcqRel);
    }
}

impl TierDrain {
    fn wake(&mut self) {
        self.due = Timestamp::EPOCH;
    }

    fn busy(&self) -> usize {
        self.pace.running() + usize::from(self.is_claiming)
    }

    fn stuck_at(&self) -> Timestamp {
        match self.is_claiming {
            true => Timestamp::MAX,
            false => self.pace.stuck_at(),
        }
    }
}

/// Whether the switches let writes of the tier with this name run. If there is none any more, its
/// writes find their tier as they run.
fn is_on(degrade: &Degrade, name: &str) -> bool {
    if (degrade.shared().switches.holds_draining).load(Ordering::Acquire) {
        return false;
    }
    let is_read_only = degrade.shared().off().contains(WRITES);
    match degrade.tier(name) {
        Some(tier) => {
            (tier.is_on() || !tier.acts())
                && (!is_read_only || tier.settings().writes == Writes::Allow)
        }
        None => !is_read_only,
    }
}
