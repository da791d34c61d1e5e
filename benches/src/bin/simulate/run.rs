//! One run of one scenario.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use floodwall::core::Timestamp;
use floodwall::priority::AdmissionConfig;

use crate::backend::{Backend, Job, Kind};
use crate::figures::{Figures, Tally};
use crate::replica::Replica;
use crate::scenario::{Phase, Scenario, exponential};

pub(crate) fn run(scenario: &Scenario, config: AdmissionConfig, seed: u64, trace: bool) -> Figures {
    let mut run = Run::new(scenario, config, seed, trace);
    let _streams: Vec<_> = (0..scenario.streams)
        .map(|_| run.replicas[0].open_stream())
        .collect();
    let mut end = 0.0;
    for (index, phase) in scenario.phases.iter().enumerate() {
        if index + 1 == scenario.phases.len() {
            (0..scenario.hung).for_each(|_| run.send(Kind::Hangs, true));
        }
        end += phase.length;
        run.until(at(end), phase);
    }
    let drain = Phase {
        load: 0.0,
        instant_errors: 0.0,
        health_checks: 0.0,
        ..scenario.last()
    };
    run.until(at(end + scenario.give_up_after), &drain);
    run.tally.figures(scenario, &mut run.rng)
}

struct Run<'a> {
    scenario: &'a Scenario,
    now: Timestamp,
    measured_from: Timestamp,
    replicas: Vec<Replica>,
    /// How many of the replicas get requests.
    serving: usize,
    restarts: usize,
    backends: Vec<Rc<RefCell<Backend>>>,
    rng: Rng,
    /// When each caller gives up.
    deadlines: VecDeque<(Timestamp, u64)>,
    requests: u64,
    tally: Tally,
    trace: bool,
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario, config: AdmissionConfig, seed: u64, trace: bool) -> Self {
        let (fleet, mut rng) = (scenario.fleet, Rng::with_seed(seed));
        let config = config.target_latency(scenario.target_latency.map(Duration::from_secs_f64));
        let pools = if fleet.own_pools { fleet.replicas } else { 1 };
        let backends: Vec<_> = (0..pools).map(|_| Rc::default()).collect();
        // Probes follow the wall clock, so each seed starts at another time of day.
        let start = 86_400.0 * (1.0 + rng.f64());
        let replica = |index: usize| {
            let offset = start + fleet.clock_error * (2.0 * rng.f64() - 1.0);
            let backend = Rc::clone(&backends[index % pools]);
            Replica::new(config.clone(), Duration::from_secs_f64(offset), backend)
        };
        Self {
            scenario,
            now: Timestamp::EPOCH,
            measured_from: at(scenario.measured_from()),
            replicas: (0..fleet.replicas).map(replica).collect(),
            serving: fleet.starts_with.unwrap_or(fleet.replicas),
            restarts: 0,
            backends,
            rng,
            deadlines: VecDeque::new(),
            requests: 0,
            tally: Tally::default(),
            trace,
        }
    }

    fn until(&mut self, end: Timestamp, phase: &Phase) {
        let mut arrival = self.next_arrival(phase);
        let mut look = self.now;
        loop {
            self.settle(phase);
            let finishes = self.backends.iter().map(|pool| pool.borrow().next_finish());
            let wakeups = self.replicas.iter().map(|replica| replica.next_wakeup);
            let deadline = self.deadlines.front().map(|(deadline, _)| *deadline);
            let timers = finishes.chain(wakeups).chain([deadline]).flatten();
            self.now = timers.fold(arrival.min(look).min(end), Timestamp::min);
            if self.now == end {
                return;
            }
            if self.now == arrival {
                (0..self.scenario.burst).for_each(|_| self.arrive(phase));
                arrival = self.next_arrival(phase);
            }
            if self.now == look {
                self.deploy();
                self.look();
                look += Duration::from_millis(250);
            }
        }
    }

    /// Does all that is due at this instant.
    fn settle(&mut self, phase: &Phase) {
        let now = self.now;
        for pool in 0..self.backends.len() {
            while let Some(id) = { self.backends[pool].borrow_mut().finish(now) } {
                self.replicas[self.replica_of(id)].wake(id);
                self.run_replica(self.replica_of(id));
            }
        }
        while let Some((_, id)) = self.deadlines.pop_front_if(|(due, _)| *due <= now) {
            let replica = self.replica_of(id);
            self.replicas[replica].cancel(id, now);
            self.run_replica(replica);
        }
        for replica in 0..self.replicas.len() {
            if self.replicas[replica]
                .next_wakeup
                .is_some_and(|at| at <= now)
            {
                self.run_replica(replica);
            }
        }
        let workers = if phase.stalled { 0 } else { phase.workers };
        for backend in &self.backends {
            let share = workers / self.backends.len();
            backend
                .borrow_mut()
                .start(share, self.scenario.thrashes, now);
        }
    }

    fn run_replica(&mut self, replica: usize) {
        self.replicas[replica].run(self.now, |answer| {
            if matches!(answer.job.kind, Kind::Work(_)) && answer.sent >= self.measured_from {
                let latency = self.now.since(answer.sent);
                self.tally.latencies.push(latency.as_secs_f64());
                self.tally.top_answered += u32::from(answer.job.top);
            }
        });
    }

    fn next_arrival(&mut self, phase: &Phase) -> Timestamp {
        let gap = exponential(&mut self.rng) * f64::from(self.scenario.burst) / phase.rate();
        self.now + Duration::try_from_secs_f64(gap).unwrap_or(Duration::MAX)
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
        if pick < phase.instant_errors + phase.health_checks + phase.foreign {
            let id = self.next_id(0);
            return self.backends[0].borrow_mut().push(id, work);
        }
        self.send(Kind::Work(work), top);
    }

    fn send(&mut self, kind: Kind, top: bool) {
        let first_share = self.scenario.fleet.first_weight / self.serving as f64;
        let replica = match self.rng.f64() < first_share {
            true => 0,
            false => self.rng.usize(1..self.serving),
        };
        let id = self.next_id(replica);
        let measured = matches!(kind, Kind::Work(_)) && self.now >= self.measured_from;
        self.tally.offered += u32::from(measured);
        self.tally.top_offered += u32::from(measured && top);
        if kind != Kind::Hangs {
            let patience = Duration::from_secs_f64(self.scenario.give_up_after);
            self.deadlines.push_back((self.now + patience, id));
        }
        self.replicas[replica].send(Job { id, top, kind }, self.now);
        self.run_replica(replica);
    }

    /// An id from which [`replica_of`](Self::replica_of) gives `replica` back.
    fn next_id(&mut self, replica: usize) -> u64 {
        self.requests += 1;
        self.requests * self.replicas.len() as u64 + replica as u64
    }

    fn replica_of(&self, id: u64) -> usize {
        (id % self.replicas.len() as u64) as usize
    }

    /// Starts the replicas that are due to start or to restart.
    fn deploy(&mut self) {
        if self.now < self.measured_from {
            return;
        }
        for replica in &mut self.replicas[self.serving..] {
            replica.restart(self.now);
        }
        self.serving = self.replicas.len();
        let elapsed = self.now.since(self.measured_from).as_secs_f64();
        let every = self.scenario.fleet.restart_every;
        if every.is_some_and(|every| elapsed >= every * self.restarts as f64) {
            self.replicas[self.restarts % self.serving].restart(self.now);
            self.restarts += 1;
        }
    }

    fn look(&mut self) {
        for replica in 0..self.serving {
            let stats = self.replicas[replica].stats(self.now);
            self.run_replica(replica);
            if self.now >= self.measured_from {
                self.tally.limits.push(stats.limit);
            }
            if self.trace {
                println!(
                    "{:.2?}, replica {replica}: limit {}, in flight {}, queued {}, refused {}, latency {:.1?}, baseline {:.1?}",
                    self.now.since(Timestamp::EPOCH),
                    stats.limit,
                    stats.in_flight,
                    stats.queued,
                    stats.refused,
                    stats.latency.unwrap_or_default(),
                    stats.baseline.unwrap_or_default(),
                );
            }
        }
    }
}

fn at(seconds: f64) -> Timestamp {
    Timestamp::EPOCH + Duration::from_secs_f64(seconds)
}
