//! One server: a real admission layer, its clock, and the requests that it is handling.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use floodwall::core::{ManualClock, Timestamp};
use floodwall::prelude::*;
use floodwall::priority::{Admission, AdmissionConfig, AdmissionStats};
use futures_util::{FutureExt, stream};
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};

use crate::backend::{Backend, Job, Kind};
use crate::tasks::Tasks;

/// Its methods take the true time, and set its clock from that.
pub(crate) struct Replica {
    /// When one of its waiters next has to be woken.
    pub(crate) next_wakeup: Option<Timestamp>,
    admission: Admission,
    clock: ManualClock,
    /// How far its clock is ahead of the true time.
    offset: Duration,
    backend: Rc<RefCell<Backend>>,
    tasks: Tasks<Option<Answer>>,
}

/// A good answer.
pub(crate) struct Answer {
    pub(crate) sent: Timestamp,
    pub(crate) job: Job,
}

impl Replica {
    pub(crate) fn new(
        config: AdmissionConfig,
        offset: Duration,
        backend: Rc<RefCell<Backend>>,
    ) -> Self {
        let clock = ManualClock::new();
        clock.advance(offset);
        Self {
            next_wakeup: None,
            admission: config.build_with_clock(&clock).expect("valid settings"),
            clock,
            offset,
            backend,
            tasks: Tasks::new(),
        }
    }

    /// Replaces the layer with one that has learnt nothing. The old one finishes its requests.
    pub(crate) fn restart(&mut self, now: Timestamp) {
        self.clock.set(now + self.offset);
        let fresh = self.admission.config().build_with_clock(&self.clock);
        self.admission = fresh.expect("valid settings");
    }

    pub(crate) fn send(&mut self, job: Job, sent: Timestamp) {
        let backend = self.backend.clone();
        let backend = service_fn(move |job| Backend::call(backend.clone(), job));
        let admission = self.admission.class(1, |job: &Job| job.top);
        let service = admission.for_service().layer(backend);
        self.tasks.spawn(job.id, async move {
            let mut answer = service.clone().oneshot(job).await;
            while job.kind == Kind::Hangs && answer.is_err() {
                // It was refused. It is there to hold a slot, so it asks until it has one.
                answer = service.clone().oneshot(job).await;
            }
            answer.is_ok().then_some(Answer { sent, job })
        });
    }

    pub(crate) fn wake(&self, id: u64) {
        self.tasks.wake(id);
    }

    pub(crate) fn cancel(&mut self, id: u64, now: Timestamp) {
        self.clock.set(now + self.offset);
        self.tasks.cancel(id);
    }

    /// Runs the requests that can make progress.
    pub(crate) fn run(&mut self, now: Timestamp, mut answered: impl FnMut(Answer)) {
        self.clock.set(now + self.offset);
        while let Some(output) = self.tasks.next_output() {
            output.into_iter().for_each(&mut answered);
        }
        self.next_wakeup = self.clock.next_wakeup().map(|at| at - self.offset);
    }

    pub(crate) fn stats(&self, now: Timestamp) -> AdmissionStats {
        self.clock.set(now + self.offset);
        self.admission.stats()
    }

    /// A response whose head has been sent, and whose body goes on for as long as it is kept.
    pub(crate) fn open_stream(&self) -> impl Sized + use<> {
        let endless = service_fn(|_: Request<Body>| async {
            let body = Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
            Ok::<_, Infallible>(Response::new(body))
        });
        let service = self.admission.for_server().layer(endless);
        let call = service.oneshot(Request::default());
        call.now_or_never().expect("an open stream holds no slot")
    }
}
