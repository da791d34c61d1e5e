//! Turns the scheduler's answer to an arrival into a gate's decision.

use std::mem;
use std::sync::Arc;

use floodwall_concurrency::__private::slots::{SlotOwner, Waiter};
use floodwall_core::__private::{Journey, PermitOwner, Upload, UploadWatcher};
use floodwall_core::{Decision, Outcome, Permit, Rejection, Timestamp, Until, Wait};

use crate::arrival::{Applicant, Arrival, Ask};
use crate::record::SlotRecord;
use crate::scheduler::Placement;
use crate::shared::SharedScheduler;
use crate::upload::WatchedSlot;

/// A decision, and who must hear of the waits for the request's body, if anyone.
pub type Entry = (Decision, Option<Arc<dyn UploadWatcher>>);

/// How an admitted request starts.
struct Start {
    hold: Until,
    yields: bool,
    watched: Option<Arc<WatchedSlot>>,
}

/// A permit that is given at once may take over what `earlier` holds.
pub(crate) fn admit(
    shared: &Arc<SharedScheduler>,
    applicant: &Applicant<'_>,
    ask: Ask,
    now: Timestamp,
    earlier: &mut Permit,
) -> Entry {
    shared.upkeep_if_due(now);
    let rank = applicant.rank;
    if shared.is_off() {
        let mut permit = Permit::empty();
        permit.set_rank(rank);
        return (Decision::Admit(permit), None);
    }
    let (flow, tenant) = shared.flow_of(applicant.fair_key);
    let route = (shared.hash_of(applicant.route), &applicant.route);
    let arrival = Arrival {
        rank,
        cohort: applicant.cohort.or_else(Journey::current_cohort),
        flow,
        tenant,
        route: 0,
        uploads: match applicant.upload {
            Upload::None => 0,
            _ => shared.uploads(),
        },
        ask,
    };
    let (placement, hold, yields, watches) = shared.update(|scheduler, waiters| {
        let yields = matches!(ask, Ask::Layer(_)) && scheduler.should_yield();
        let (hold, watches) = (scheduler.hold(ask), scheduler.watches(applicant.upload));
        (
            scheduler.arrive(arrival, route, now, waiters),
            hold,
            yields,
            watches,
        )
    });
    match placement {
        Placement::Started(mut record) if !yields && !watches => {
            record.unwatched = applicant.upload != Upload::None;
            let mut permit = mem::take(earlier).and(shared.clone(), record.into(), hold);
            permit.set_rank(rank);
            (Decision::Admit(permit), None)
        }
        Placement::Refused(reason) => (Decision::Reject(shared.rejection(reason)), None),
        placement => {
            let watched = watches.then(|| WatchedSlot::new(shared.clone()));
            let watcher = watched.clone().map(|it| it as Arc<dyn UploadWatcher>);
            let start = Start {
                hold,
                yields,
                watched,
            };
            (start.decision(shared, placement), watcher)
        }
    }
}

impl Start {
    #[inline(never)]
    fn decision(self, shared: &Arc<SharedScheduler>, placement: Placement) -> Decision {
        match placement {
            Placement::Started(record) if !self.yields => {
                Decision::Admit(self.permit(shared, record))
            }
            Placement::Started(record) => {
                let slot = Unstarted::new(shared.clone(), record);
                Decision::Wait(Wait::new(async move { Ok(slot.start(self).await) }))
            }
            Placement::Queued(id, deadline) => Decision::Wait(Wait::new(
                self.wait(Waiter::new(shared.clone(), id), deadline),
            )),
            Placement::Refused(reason) => Decision::Reject(shared.rejection(reason)),
        }
    }

    async fn wait(
        self,
        mut waiter: Waiter<SharedScheduler>,
        deadline: Timestamp,
    ) -> Result<Permit, Rejection> {
        let shared = waiter.owner().clone();
        match waiter.verdict(shared.clock(), deadline).await {
            Ok(data) => Ok(Unstarted::new(shared, data.into()).start(self).await),
            Err(reason) => Err(shared.rejection(reason)),
        }
    }

    fn permit(self, shared: &Arc<SharedScheduler>, record: SlotRecord) -> Permit {
        let owner: Arc<dyn PermitOwner> = match self.watched {
            Some(watched) => {
                watched.admitted(record);
                watched
            }
            None => shared.clone(),
        };
        let mut permit = Permit::new(owner, record.into(), self.hold);
        permit.set_rank(record.rank);
        permit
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
        start.permit(&self.shared, self.record)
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
