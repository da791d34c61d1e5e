//! One run of one scenario.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use fastrand::Rng;
use floodwall::core::{ManualClock, Timestamp};
use floodwall::prelude::*;
use floodwall::priority::{Admission, AdmissionConfig};
use futures_util::{FutureExt, stream};
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};

use crate::backend::{Backend, Job, Kind};
use crate::scenario::{Phase, Scenario, exponential};
use crate::tasks::Tasks;

/// What was measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figures {
    /// Timely answers over the lesser of demand and capacity.
    pub(crate) goodput: f64,
    /// The share of the top class that was answered in time.
    pub(crate) top: f64,
    /// The p99 of the answers over the idle p99.
    pub(crate) slowdown: f64,
    pub(crate) mean_limit: f64,
}

impl Figures {
    pub(crate) fn meet(&self, scenario: &Scenario) -> bool {
        100.0 * self.goodput >= scenario.goodput_percent
            && self.top >= 0.999
            && self.slowdown <= scenario.slowdown
    }

    pub(crate) fn worse(self, other: Self) -> Self {
        Self {
            goodput: self.goodput.min(other.goodput),
            top: self.top.min(other.top),
            slowdown: self.slowdown.max(other.slowdown),
            mean_limit: self.mean_limit.max(other.mean_limit),
        }
    }
}

pub(crate) fn run(scenario: &Scenario, config: AdmissionConfig, seed: u64, trace: bool) -> Figures {
    let clock = ManualClock::new();
    let admission = config.build_with_clock(&clock).expect("valid settings");
    let _streams: Vec<_> = (0..scenario.streams)
        .map(|_| open_stream(&admission))
        .collect();
    let mut run = Run {
        scenario,
        clock,
        admission,
        backend: Rc::default(),
        tasks: Tasks::new(),
        rng: Rng::with_seed(seed),
        deadlines: VecDeque::new(),
        requests: 0,
        tally: Tally::default(),
        trace,
    };
    let mut end = 0.0;
    for (index, phase) in scenario.phases.iter().enumerate() {
        if index + 1 == scenario.phases.len() {
            (0..scenario.hung).for_each(|_| run.send(Kind::Hangs, true));
        }
        end += phase.length;
        run.until(end, phase);
    }
    let drain = Phase {
        load: 0.0,
        instant_errors: 0.0,
        health_checks: 0.0,
        ..scenario.last()
    };
    run.until(end + scenario.give_up_after, &drain);
    run.figures()
}

struct Run<'a> {
    scenario: &'a Scenario,
    clock: ManualClock,
    admission: Admission,
    backend: Rc<RefCell<Backend>>,
    tasks: Tasks<Option<Answer>>,
    rng: Rng,
    /// When each caller gives up.
    deadlines: VecDeque<(Timestamp, u64)>,
    requests: u64,
    tally: Tally,
    trace: bool,
}

/// A good answer to a request that is measured.
struct Answer {
    sent: Timestamp,
    top: bool,
}

#[derive(Default)]
struct Tally {
    offered: u32,
    top_offered: u32,
    top_answered: u32,
    latencies: Vec<f64>,
    limits: Vec<usize>,
}

impl Run<'_> {
    fn until(&mut self, end: f64, phase: &Phase) {
        let mut arrival = self.next_arrival(phase);
        let mut look = self.clock.now();
        loop {
            self.settle(phase);
            let deadline = self.deadlines.front().map(|(deadline, _)| *deadline);
            let timers = [
                self.backend.borrow().next_finish(),
                self.clock.next_wakeup(),
                deadline,
            ];
            let now = timers
                .into_iter()
                .flatten()
                .fold(arrival.min(look), Timestamp::min);
            self.clock.set(now.min(at(end)));
            if now >= at(end) {
                return;
            }
            if now == arrival {
                (0..self.scenario.burst).for_each(|_| self.arrive(phase));
                arrival = self.next_arrival(phase);
            }
            if now == look {
                self.look();
                look += Duration::from_millis(250);
            }
        }
    }

    /// Does all that is due at this instant.
    fn settle(&mut self, phase: &Phase) {
        let now = self.clock.now();
        while let Some(id) = self.backend.borrow_mut().finish(now) {
            self.tasks.wake(id);
        }
        while let Some(&(_, id)) = self.deadlines.front().filter(|(due, _)| *due <= now) {
            self.deadlines.pop_front();
            self.tasks.cancel(id);
        }
        while let Some(output) = self.tasks.next_output() {
            let Some(answer) = output else { continue };
            self.tally
                .latencies
                .push(now.since(answer.sent).as_secs_f64());
            self.tally.top_answered += u32::from(answer.top);
        }
        let workers = if phase.stalled { 0 } else { phase.workers };
        self.backend
            .borrow_mut()
            .start(workers, self.scenario.thrashes, now);
    }

    fn next_arrival(&mut self, phase: &Phase) -> Timestamp {
        let gap = exponential(&mut self.rng) * f64::from(self.scenario.burst) / phase.rate();
        self.clock.now() + Duration::try_from_secs_f64(gap).unwrap_or(Duration::MAX)
    }

    fn arrive(&mut self, phase: &Phase) {
        let pick = self.rng.f64() * phase.rate() / phase.capacity();
        if pick < phase.instant_errors {
            return self.send(Kind::InstantError, false);
        }
        if pick < phase.instant_errors + phase.health_checks {
            return self.send(Kind::HealthCheck, true);
        }
        // The top class sends a quarter of the capacity, or of the load if that is less.
        let top = self.rng.f64() < 0.25 / phase.load.max(1.0);
        let work = self.scenario.work.draw(phase.mean, &mut self.rng);
        self.send(Kind::Work(work), top);
    }

    fn send(&mut self, kind: Kind, top: bool) {
        self.requests += 1;
        let (id, sent) = (self.requests, self.clock.now());
        let measured = matches!(kind, Kind::Work(_)) && sent >= at(self.scenario.measured_from());
        self.tally.offered += u32::from(measured);
        self.tally.top_offered += u32::from(measured && top);
        if kind != Kind::Hangs {
            let patience = Duration::from_secs_f64(self.scenario.give_up_after);
            self.deadlines.push_back((sent + patience, id));
        }
        let backend = self.backend.clone();
        let backend = service_fn(move |job| Backend::call(backend.clone(), job));
        let admission = self.admission.class(1, |job: &Job| job.top);
        let service = admission.for_service().layer(backend);
        self.tasks.spawn(id, async move {
            let job = Job { id, top, kind };
            let mut answer = service.clone().oneshot(job).await;
            while kind == Kind::Hangs && answer.is_err() {
                // It was refused. It is there to hold a slot, so it asks until it has one.
                answer = service.clone().oneshot(job).await;
            }
            (answer.is_ok() && measured).then_some(Answer { sent, top })
        });
    }

    fn look(&mut self) {
        let (now, stats) = (self.clock.now(), self.admission.stats());
        if now >= at(self.scenario.measured_from()) {
            self.tally.limits.push(stats.limit);
        }
        if self.trace {
            println!(
                "{:.2?}: limit {}, in flight {}, queued {}, refused {}, latency {:.1?}, baseline {:.1?}",
                now.since(Timestamp::EPOCH),
                stats.limit,
                stats.in_flight,
                stats.queued,
                stats.refused,
                stats.latency.unwrap_or_default(),
                stats.baseline.unwrap_or_default(),
            );
        }
    }

    fn figures(mut self) -> Figures {
        let (scenario, last, tally) = (self.scenario, self.scenario.last(), self.tally);
        let idle = (0..20_000).map(|_| scenario.work.draw(last.mean, &mut self.rng));
        let capacity = last.capacity() * (last.length - scenario.ignore);
        Figures {
            goodput: tally.latencies.len() as f64 / capacity.min(tally.offered.into()),
            top: f64::from(tally.top_answered) / f64::from(tally.top_offered),
            slowdown: p99(tally.latencies) / p99(idle.collect()),
            mean_limit: tally.limits.iter().sum::<usize>() as f64 / tally.limits.len() as f64,
        }
    }
}

/// A response whose head has been sent, and whose body goes on for as long as it is kept.
fn open_stream(admission: &Admission) -> impl Sized + use<> {
    let endless = service_fn(|_: Request<Body>| async {
        let body = Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
        Ok::<_, Infallible>(Response::new(body))
    });
    let call = admission
        .for_server()
        .layer(endless)
        .oneshot(Request::default());
    call.now_or_never().expect("an open stream holds no slot")
}

fn at(seconds: f64) -> Timestamp {
    Timestamp::EPOCH + Duration::from_secs_f64(seconds)
}

fn p99(mut times: Vec<f64>) -> f64 {
    times.sort_unstable_by(f64::total_cmp);
    times
        .get(times.len() * 99 / 100)
        .copied()
        .unwrap_or(f64::INFINITY)
}
