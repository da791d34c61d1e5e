//! The shell round the scheduler: its lock, its clock, and the futures that wait for it.

use std::ops::DerefMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use floodwall_concurrency::__private::slots::{SlotOwner, Slots, Waiter, WaiterId, Waiters};
use floodwall_concurrency::Pressure;
use floodwall_core::__private::{Fingerprinter, PermitData, PermitOwner};
use floodwall_core::{
    Clock, Decision, KeyPart, Outcome, Permit, Rank, Reason, Rejection, Report, Timestamp, Until,
    Wait,
};

use crate::arrival::{Arrival, Ask};
use crate::record::SlotRecord;
use crate::scheduler::{Placement, Scheduler};
use crate::sync::{self, Mutex};
use crate::{AdmissionConfig, AdmissionStats, PressureStats, blocking};

/// How often pressure is read and changes are logged.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);
/// How long strain lasts after its last sign.
const STRAIN_LINGERS: Duration = Duration::from_secs(1);

pub(crate) struct SharedScheduler {
    scheduler: Mutex<Slots<Scheduler>>,
    clock: Clock,
    fingerprinter: Fingerprinter,
    next_upkeep: AtomicU64,
    strained_until: AtomicU64,
}

/// How an admitted request starts.
#[derive(Clone, Copy)]
struct Start {
    hold: Until,
    yields: bool,
}

impl SharedScheduler {
    pub(crate) fn new(config: AdmissionConfig, clock: Clock) -> Self {
        let scheduler = Scheduler::new(Arc::new(config), clock.now());
        Self {
            scheduler: Mutex::new(Slots::new(scheduler)),
            clock,
            fingerprinter: Fingerprinter::default(),
            next_upkeep: AtomicU64::new(0),
            strained_until: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) fn admit(
        self: &Arc<Self>,
        rank: Rank,
        fair_key: &[KeyPart<'_>],
        ask: Ask,
        now: Timestamp,
    ) -> Decision {
        self.upkeep_if_due(now);
        let flow = match fair_key {
            [] => 0,
            parts => self.fingerprinter.fingerprint(parts),
        };
        let arrival = Arrival { rank, flow, ask };
        let (entry, start) = self.update(|scheduler, waiters| {
            let hold = scheduler.hold(ask);
            let yields = matches!(ask, Ask::Layer(_)) && scheduler.should_yield();
            (
                scheduler.arrive(arrival, now, waiters),
                Start { hold, yields },
            )
        });
        match entry {
            Placement::Started(record) if !start.yields => {
                Decision::Admit(self.permit(record, start.hold))
            }
            Placement::Started(record) => {
                let slot = Unstarted::new(self.clone(), record);
                Decision::Wait(Wait::new(async move { Ok(slot.start(start).await) }))
            }
            Placement::Queued(id, deadline) => {
                let waiter = Waiter::new(self.clone(), id);
                Decision::Wait(Wait::new(wait(waiter, deadline, start)))
            }
            Placement::Refused(reason) => Decision::Reject(self.rejection(reason)),
        }
    }

    pub(crate) fn is_strained(&self) -> bool {
        self.now().as_nanos() < self.strained_until.load(Relaxed)
    }

    pub(crate) fn config(&self) -> Arc<AdmissionConfig> {
        self.update(|scheduler, _| scheduler.config().clone())
    }

    pub(crate) fn reconfigure(&self, config: AdmissionConfig) {
        tracing::debug!(rule = config.name.as_deref(), limit = ?config.limit, "admission reconfigured");
        let (config, now) = (Arc::new(config), self.now());
        // The old signals of pressure are the user's code, so they are dropped outside the lock.
        let _old = self.update(|scheduler, waiters| scheduler.reconfigure(config, now, waiters));
    }

    pub(crate) fn stats(&self) -> AdmissionStats {
        self.upkeep_if_due(self.now());
        let read = |pressure: &Pressure| PressureStats {
            name: pressure.name().clone(),
            used: pressure.read(),
            threshold: pressure.threshold(),
        };
        AdmissionStats {
            strained: self.is_strained(),
            pressures: self.config().pressures.iter().map(read).collect(),
            ..self.update(|scheduler, _| scheduler.stats())
        }
    }

    #[inline]
    fn permit(self: &Arc<Self>, record: SlotRecord, hold: Until) -> Permit {
        let mut permit = Permit::new(self.clone(), record.into(), hold);
        permit.set_rank(record.rank);
        permit
    }

    fn rejection(&self, reason: Reason) -> Rejection {
        let name = self.config().name.clone();
        if reason == Reason::Overloaded && self.note_strain(self.now()) {
            tracing::warn!(
                rule = name.as_deref(),
                "admission has begun to shed requests"
            );
        }
        Rejection::new(reason).with_rule(name)
    }

    /// Returns whether the strain is new.
    fn note_strain(&self, now: Timestamp) -> bool {
        let until = (now + STRAIN_LINGERS).as_nanos();
        self.strained_until.swap(until, Relaxed) <= now.as_nanos()
    }

    #[inline]
    fn upkeep_if_due(&self, now: Timestamp) {
        let due = self.next_upkeep.load(Relaxed);
        if now.as_nanos() < due {
            return;
        }
        let next = (now + UPKEEP_INTERVAL).as_nanos();
        if self
            .next_upkeep
            .compare_exchange(due, next, Relaxed, Relaxed)
            .is_ok()
        {
            self.upkeep(now);
        }
    }

    /// Runs what must not run under the lock: the user's signals, and logging.
    #[cold]
    fn upkeep(&self, now: Timestamp) {
        let config = self.config();
        let rule = config.name.as_deref();
        let excess = config
            .pressures
            .iter()
            .map(Pressure::excess)
            .fold(0.0, f64::max);
        let utc = self.clock.utc(now);
        let changes = self.update(|scheduler, waiters| scheduler.upkeep(excess, now, utc, waiters));
        if excess > 0.0 && self.note_strain(now) {
            tracing::warn!(rule, "pressure is lowering the admission limit");
        }
        if let Some(baseline) = changes.too_slow {
            tracing::warn!(
                rule,
                ?baseline,
                "the service is too slow for `target_latency` even with no queue, so admission finds its own target"
            );
        }
        if let Some(limit) = changes.limit {
            tracing::debug!(rule, limit, "the admission limit has moved");
        }
    }
}

impl PermitOwner for SharedScheduler {
    fn finish(&self, ticket: PermitData, report: &Report) {
        let (record, now) = (SlotRecord::from(ticket), self.now());
        let outcome = match report.outcome() {
            Outcome::Abandoned if !record.layered => Outcome::Success,
            outcome => outcome,
        };
        let was_answered = matches!(outcome, Outcome::Success | Outcome::Failure);
        let answered = record
            .answered
            .get()
            .map_or(now, |after| record.granted + after);
        let kept_thread =
            (record.layered && was_answered).then(|| blocking::kept_thread(&record, answered));
        self.update(|scheduler, waiters| {
            if let Some(time) = kept_thread {
                scheduler.kept_thread(time);
            }
            scheduler.finish(record, outcome, now, waiters);
        });
    }

    fn first_polled(&self, ticket: &mut PermitData) {
        let mut record = SlotRecord::from(*ticket);
        record.first_polled = record.offset(self.now());
        blocking::first_polled(&record);
        *ticket = record.into();
    }

    fn answered(&self, ticket: &mut PermitData, _: &Report) {
        let mut record = SlotRecord::from(*ticket);
        record.answered = record.offset(self.now());
        *ticket = record.into();
    }
}

impl SlotOwner for SharedScheduler {
    type State = Scheduler;

    #[inline]
    fn lock(&self) -> impl DerefMut<Target = Slots<Scheduler>> {
        sync::lock(&self.scheduler)
    }

    fn leave(&self, scheduler: &mut Scheduler, id: WaiterId, _: &mut Waiters) {
        scheduler.leave(id);
    }

    fn expire(&self, scheduler: &mut Scheduler, id: WaiterId) -> Reason {
        scheduler.expire(id, self.now())
    }
}

async fn wait(
    mut waiter: Waiter<SharedScheduler>,
    deadline: Timestamp,
    start: Start,
) -> Result<Permit, Rejection> {
    let shared = waiter.owner().clone();
    match waiter.verdict(&shared.clock, deadline).await {
        Ok(ticket) => Ok(Unstarted::new(shared, ticket.into()).start(start).await),
        Err(reason) => Err(shared.rejection(reason)),
    }
}

/// A slot whose request has not reached the service. Dropping it says nothing about the service.
struct Unstarted {
    shared: Arc<SharedScheduler>,
    record: SlotRecord,
    started: bool,
}

impl Unstarted {
    fn new(shared: Arc<SharedScheduler>, record: SlotRecord) -> Self {
        let started = false;
        Self {
            shared,
            record,
            started,
        }
    }

    async fn start(mut self, start: Start) -> Permit {
        if start.yields {
            tokio::task::yield_now().await;
        }
        self.record.called = self.record.offset(self.shared.now());
        self.started = true;
        self.shared.permit(self.record, start.hold)
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if !self.started {
            self.shared
                .finish(self.record.into(), &Outcome::Ignored.into());
        }
    }
}
