//! A request whose body is watched, and which holds a slot only while it is not waiting for that.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;

use floodwall_concurrency::__private::slots::{SlotOwner, Waiter};
use floodwall_core::__private::{PermitData, PermitOwner, UploadWatcher};
use floodwall_core::{Outcome, Report};
use parking_lot::Mutex;

use crate::blocking;
use crate::record::SlotRecord;
use crate::shared::SharedScheduler;

/// It owns the request's permit in the scheduler's place, since the slot changes as the request goes.
pub(crate) struct WatchedSlot {
    shared: Arc<SharedScheduler>,
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
enum State {
    /// It has not been admitted yet, or has ended.
    Outside,
    Working(SlotRecord),
    /// It has no slot. This is the one that it last had.
    Suspended(SlotRecord),
}

impl WatchedSlot {
    pub(crate) fn new(shared: Arc<SharedScheduler>) -> Arc<Self> {
        let state = Mutex::new(State::Outside);
        Arc::new(Self { shared, state })
    }

    pub(crate) fn admitted(&self, record: SlotRecord) {
        *self.state.lock() = State::Working(record);
    }

    fn suspended(&self) -> Option<SlotRecord> {
        match *self.state.lock() {
            State::Suspended(record) => Some(record),
            _ => None,
        }
    }

    /// Takes a new slot, unless the request has ended or got one meanwhile.
    fn adopt(&self, record: SlotRecord) {
        let mut state = self.state.lock();
        if matches!(*state, State::Suspended(_)) {
            *state = State::Working(record);
            self.shared.end_upload();
            blocking::first_polled(&record);
        } else {
            drop(state);
            self.shared.finish(record.into(), &Outcome::Ignored.into());
        }
    }

    /// Takes a slot whether there is room or not.
    fn force(&self) {
        if let Some(old) = self.suspended() {
            let now = self.shared.now();
            self.adopt(
                self.shared
                    .update(|scheduler, _| scheduler.restart(old, now)),
            );
        }
    }

    fn change_record(&self, change: impl FnOnce(&mut PermitData)) {
        if let State::Working(record) = &mut *self.state.lock() {
            let mut data = (*record).into();
            change(&mut data);
            *record = data.into();
        }
    }
}

impl UploadWatcher for WatchedSlot {
    fn waits(&self) {
        let mut state = self.state.lock();
        // A slot that outlasts the answer's head is held for the stream.
        if let State::Working(record) = *state
            && record.answered.get().is_none()
            && self.shared.begin_upload()
        {
            *state = State::Suspended(record);
            drop(state);
            let now = self.shared.now();
            self.shared
                .update(|scheduler, waiters| scheduler.suspend(&record, now, waiters));
        }
    }

    fn arrived(self: Arc<Self>) -> Option<Pin<Box<dyn Future<Output = ()> + Send>>> {
        let (old, now) = (self.suspended()?, self.shared.now());
        match self
            .shared
            .update(|scheduler, waiters| scheduler.resume(old, now, waiters))
        {
            Ok(record) => {
                self.adopt(record);
                None
            }
            Err((id, deadline)) => {
                let mut waiter = Waiter::new(self.shared.clone(), id);
                Some(Box::pin(async move {
                    match waiter.verdict(self.shared.clock(), deadline).await {
                        Ok(data) => self.adopt(data.into()),
                        Err(_) => self.force(),
                    }
                }))
            }
        }
    }

    fn dropped(&self) {
        self.force();
    }
}

impl PermitOwner for WatchedSlot {
    fn finish(&self, _: PermitData, report: &Report) {
        let state = mem::replace(&mut *self.state.lock(), State::Outside);
        match state {
            State::Working(record) => self.shared.finish(record.into(), report),
            State::Suspended(_) => self.shared.end_upload(),
            State::Outside => {}
        }
    }

    fn first_polled(&self, _: &mut PermitData) {
        self.change_record(|data| self.shared.first_polled(data));
    }

    fn answered(&self, _: &mut PermitData, report: &Report) {
        self.force();
        self.change_record(|data| self.shared.answered(data, report));
    }
}
