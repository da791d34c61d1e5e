//! One run of one case, through the real HTTP layer. The replicas' clocks agree.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use floodwall::core::{Clock, ManualClock, Mode, Timestamp};
use floodwall::prelude::*;
use floodwall::priority::{Admission, AdmissionConfig, AdmissionStats};
use futures_util::stream;
use http::{Request, Response, Uri};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use tower::{Layer, ServiceExt, service_fn};

use super::case::{Callers, Case, Needs};
use crate::backend::{Backend, Job, Kind};
use crate::scenario::exponential;
use crate::tasks::Tasks;

const GIVES_UP_AFTER: Duration = Duration::from_secs(1);
const ASKS_AGAIN_AFTER: Duration = Duration::from_secs(1);

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// What became of one stream's requests in the trouble: in all of it, and once it had settled.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) sent: [u32; 2],
    pub(crate) answered: [u32; 2],
    /// The workers' time that the settled answers took, in seconds.
    pub(crate) work: f64,
}

pub(crate) struct Outcome {
    pub(crate) streams: Vec<Tally>,
    /// The first replica's, as the trouble ends.
    #[cfg_attr(not(test), expect(dead_code))]
    pub(crate) stats: AdmissionStats,
}

#[derive(Clone, Copy)]
struct Sent {
    stream: usize,
    at: Timestamp,
    work: f64,
}

#[derive(Clone, Copy)]
struct Caller {
    tenant: Option<&'static str>,
    is_gold: bool,
}

struct World<'a> {
    case: &'a Case,
    uris: Vec<Uri>,
    clock: ManualClock,
    /// When the trouble begins, and when it has settled.
    marks: [Timestamp; 2],
    replicas: Vec<Admission>,
    /// The case's pools, and then one with no bound.
    pools: Vec<Rc<RefCell<Backend>>>,
    tasks: Tasks<(Sent, bool)>,
    deadlines: VecDeque<(Timestamp, u64)>,
    requests: u64,
    rng: Rng,
    tallies: Vec<Tally>,
    trace: bool,
}

pub(crate) fn run(case: &Case, mode: Mode, seed: u64, trace: bool) -> Outcome {
    let (clock, mut rng) = (ManualClock::new(), Rng::with_seed(seed));
    // Probes follow the wall clock, so each seed starts at another time of day.
    clock.advance(seconds(86_400.0 * rng.f64()));
    let config = AdmissionConfig::new()
        .mode(mode)
        .weights(case.weights.clone());
    let replica = |_| {
        config
            .clone()
            .build_with_clock(&clock)
            .expect("valid settings")
    };
    let begins = clock.now() + seconds(case.calm);
    let mut world = World {
        case,
        uris: (case.streams.iter())
            .map(|it| it.path.parse().expect("a path"))
            .collect(),
        marks: [begins, begins + seconds(case.settling)],
        replicas: (0..case.replicas).map(replica).collect(),
        clock,
        pools: (0..=case.pools.len()).map(|_| Rc::default()).collect(),
        tasks: Tasks::new(),
        deadlines: VecDeque::new(),
        requests: 0,
        rng,
        tallies: vec![Tally::default(); case.streams.len()],
        trace,
    };
    world.until(begins, Some(0));
    for (stream, kind) in case.streams.iter().enumerate() {
        if let Callers::Patient(callers) = kind.callers {
            (0..callers).for_each(|_| world.send(stream, 1));
        }
    }
    let ends = begins + seconds(case.trouble);
    world.until(ends, Some(1));
    let stats = world.replicas[0].stats();
    world.until(ends + GIVES_UP_AFTER, None);
    Outcome {
        streams: world.tallies,
        stats,
    }
}

impl World<'_> {
    /// With no `phase`, nothing more is sent.
    fn until(&mut self, end: Timestamp, phase: Option<usize>) {
        let rate = |callers| match (callers, phase) {
            (Callers::Poisson(rates), Some(phase)) => rates[phase],
            _ => 0.0,
        };
        let rates: Vec<f64> = self
            .case
            .streams
            .iter()
            .map(|it| rate(it.callers))
            .collect();
        let total: f64 = rates.iter().sum();
        let mut look = self.clock.now();
        let mut arrival = look + seconds(exponential(&mut self.rng) / total);
        loop {
            self.settle(phase.is_some());
            let finishes = self.pools.iter().map(|pool| pool.borrow().next_finish());
            let deadline = self.deadlines.front().map(|(deadline, _)| *deadline);
            let timers = finishes
                .chain([deadline, self.clock.next_wakeup()])
                .flatten();
            let now = timers.fold(arrival.min(look).min(end), Timestamp::min);
            self.clock.set(now);
            if now == end {
                return;
            }
            if let (true, Some(phase)) = (now == arrival, phase) {
                let mut pick = self.rng.f64() * total;
                let is_picked = |rate: &f64| {
                    pick -= rate;
                    pick < 0.0
                };
                self.send(rates.iter().position(is_picked).unwrap_or(0), phase);
                arrival = now + seconds(exponential(&mut self.rng) / total);
            }
            if now == look {
                self.look();
                look += Duration::from_millis(250);
            }
        }
    }

    /// Does all that is due at this instant.
    fn settle(&mut self, asks_again: bool) {
        let now = self.clock.now();
        for pool in &self.pools {
            while let Some(id) = { pool.borrow_mut().finish(now) } {
                self.tasks.wake(id);
            }
        }
        while let Some((_, id)) = self.deadlines.pop_front_if(|(due, _)| *due <= now) {
            self.tasks.cancel(id);
        }
        while let Some((sent, is_answered)) = self.tasks.next_output() {
            let tally = &mut self.tallies[sent.stream];
            for (answered, mark) in tally.answered.iter_mut().zip(self.marks) {
                *answered += u32::from(is_answered && sent.at >= mark);
            }
            if is_answered && sent.at >= self.marks[1] {
                tally.work += sent.work;
            }
            if matches!(self.case.streams[sent.stream].callers, Callers::Patient(_)) {
                self.count_sent(sent);
                if asks_again {
                    self.send(sent.stream, 1);
                }
            }
        }
        let workers = self.case.pools.iter().chain([&usize::MAX]);
        for (pool, workers) in self.pools.iter().zip(workers) {
            pool.borrow_mut().start(*workers, false, now);
        }
    }

    fn send(&mut self, number: usize, phase: usize) {
        let (stream, at) = (&self.case.streams[number], self.clock.now());
        let (work, id) = (stream.needs.draw(phase, &mut self.rng), self.requests);
        self.requests += 1;
        let sent = Sent {
            stream: number,
            at,
            work,
        };
        let is_patient = matches!(stream.callers, Callers::Patient(_));
        if !is_patient {
            self.count_sent(sent);
            self.deadlines.push_back((at + GIVES_UP_AFTER, id));
        }
        let clock = Clock::from(&self.clock);
        let mut request = Request::new(match stream.needs {
            Needs::Upload(pieces) => slow_body(clock.clone(), pieces),
            _ => Body::default(),
        });
        *request.uri_mut() = self.uris[number].clone();
        let (tenant, is_gold) = (stream.tenant, stream.is_gold);
        request.extensions_mut().insert(Caller { tenant, is_gold });

        let pool = self.pools[stream.pool().unwrap_or(self.case.pools.len())].clone();
        let (top, kind) = (is_gold, Kind::Work(work));
        let handler = service_fn(move |request: Request<Body>| {
            let pool = pool.clone();
            async move {
                let _ = request.into_body().collect().await;
                let done = Backend::call(pool, Job { id, top, kind }).await;
                done.map(|()| Response::new(Body::default()))
            }
        });
        let caller = |head: &Head| head.extensions().get::<Caller>().copied();
        let admission = self.replicas[self.rng.usize(..self.replicas.len())]
            .class(1, move |head: &Head| {
                caller(head).is_some_and(|it| it.is_gold)
            })
            .fair_by(move |head: &Head| caller(head)?.tenant);
        let answer = admission.for_server().layer(handler).oneshot(request);
        self.tasks.spawn(id, async move {
            let is_answered = answer
                .await
                .is_ok_and(|answer| answer.status().is_success());
            if is_patient && !is_answered {
                clock.sleep_until(clock.now() + ASKS_AGAIN_AFTER).await;
            }
            (sent, is_answered)
        });
    }

    fn count_sent(&mut self, sent: Sent) {
        for (count, mark) in self.tallies[sent.stream].sent.iter_mut().zip(self.marks) {
            *count += u32::from(sent.at >= mark);
        }
    }

    fn look(&self) {
        let stats: Vec<_> = self.replicas.iter().map(Admission::stats).collect();
        if self.trace {
            let time = self
                .clock
                .now()
                .since(self.marks[0] - seconds(self.case.calm));
            let AdmissionStats {
                limit,
                queued,
                baseline,
                routes,
                ..
            } = &stats[0];
            println!("{time:.2?}: limit {limit}, queued {queued}, baseline {baseline:.1?}");
            for route in routes {
                println!(
                    "    {} {} {}: in flight {}, refused {}, latency {:.1?}, baseline {:.1?}",
                    route.route,
                    if route.held { "held" } else { "left alone" },
                    route.evidence.as_str(),
                    route.in_flight,
                    route.refused,
                    route.latency.unwrap_or_default(),
                    route.baseline.unwrap_or_default(),
                );
            }
        }
    }
}

fn slow_body(clock: Clock, pieces: u32) -> Body {
    let next = move |left: u32| {
        let sleep = clock.sleep_until(clock.now() + Duration::from_secs(1));
        async move {
            let left = left.checked_sub(1)?;
            sleep.await;
            Some((Ok(Frame::data(Bytes::from_static(b"piece"))), left))
        }
    };
    StreamBody::new(stream::unfold(pieces, next)).boxed_unsync()
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
