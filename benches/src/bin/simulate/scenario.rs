//! What a simulated service and its callers are like. Times are in seconds.

use std::f64::consts::TAU;

use fastrand::Rng;

#[derive(Clone)]
pub(crate) struct Scenario {
    pub(crate) name: String,
    /// Only the last is measured.
    pub(crate) phases: Vec<Phase>,
    /// How much of the last phase is not measured.
    pub(crate) ignore: f64,
    pub(crate) goodput_percent: f64,
    pub(crate) top_percent: f64,
    /// The most that the p99 may be, as a multiple of the idle p99.
    pub(crate) slowdown: f64,
    pub(crate) give_up_after: f64,
    pub(crate) work: Work,
    /// How many requests arrive at each instant of the Poisson process.
    pub(crate) burst: u32,
    /// Whether each further pool's worth in flight makes all work 10% slower.
    pub(crate) thrashes: bool,
    /// Responses whose head is sent and whose body never ends.
    pub(crate) streams: usize,
    /// Requests that never answer and use no worker. They start with the last phase.
    pub(crate) hung: usize,
    pub(crate) fleet: Fleet,
    pub(crate) target_latency: Option<f64>,
}

/// The replicas, each of which has its own layer and its own clock.
#[derive(Clone, Copy)]
pub(crate) struct Fleet {
    pub(crate) replicas: usize,
    /// Each clock is up to this much ahead or behind.
    pub(crate) clock_error: f64,
    /// How many times a fair share of the requests go to the first replica.
    pub(crate) first_weight: f64,
    /// The replicas restart in turn, this long apart, once measuring has begun.
    pub(crate) restart_every: Option<f64>,
    /// Only this many run until measuring begins.
    pub(crate) starts_with: Option<usize>,
    /// Whether each has a pool of its own, with its share of the workers.
    pub(crate) own_pools: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Phase {
    pub(crate) length: f64,
    pub(crate) workers: usize,
    pub(crate) mean: f64,
    /// Requests a second, as a multiple of the capacity.
    pub(crate) load: f64,
    /// No worker takes a new request.
    pub(crate) stalled: bool,
    /// Requests that need no worker, as a multiple of the capacity.
    pub(crate) instant_errors: f64,
    pub(crate) health_checks: f64,
    /// The share of the pool that other programs take, with no limit in front of them.
    pub(crate) foreign: f64,
}

/// How service times spread round their mean.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    LogNormal,
    Constant,
    /// `share` of the requests take `ratio` times as long as the others.
    Mixed {
        share: f64,
        ratio: f64,
    },
}

impl Scenario {
    pub(crate) fn new(name: &str, phases: &[Phase], ignore: f64, goodput: f64) -> Self {
        Self {
            name: name.into(),
            phases: phases.to_vec(),
            ignore,
            goodput_percent: goodput,
            top_percent: 99.9,
            slowdown: 2.0,
            give_up_after: 1.0,
            work: Work::LogNormal,
            burst: 1,
            thrashes: false,
            streams: 0,
            hung: 0,
            fleet: Fleet::of(1),
            target_latency: None,
        }
    }

    pub(crate) fn last(&self) -> Phase {
        *self.phases.last().expect("a scenario has a phase")
    }

    pub(crate) fn length(&self) -> f64 {
        self.phases.iter().map(|phase| phase.length).sum()
    }

    pub(crate) fn measured_from(&self) -> f64 {
        self.length() - self.last().length + self.ignore
    }

    /// The same, with few enough requests for a debug build.
    #[cfg(test)]
    pub(crate) fn cut_short(mut self) -> Self {
        let length_of = |phase: &Phase, requests: f64| requests / phase.rate();
        let last = self.phases.len() - 1;
        for phase in &mut self.phases[..last] {
            phase.length = phase.length.min(length_of(phase, 15_000.0).max(3.0));
        }
        let phase = &mut self.phases[last];
        let settling = length_of(phase, 30_000.0 * self.fleet.replicas as f64);
        self.ignore = self.ignore.min(settling.max(40.0 * phase.mean).max(5.0));
        // What a scale-up costs is judged as a share of the whole run.
        if self.fleet.starts_with.is_none() {
            let answers = 10_000.0 * (self.fleet.replicas as f64).min(3.0);
            let measured = answers / (phase.capacity() * phase.load.min(1.0));
            phase.length = phase
                .length
                .min(self.ignore + measured.max(100.0 * phase.mean).max(4.5));
        }
        self
    }
}

impl Fleet {
    /// Replicas with equal shares of the requests, and clocks as good as NTP keeps them.
    pub(crate) fn of(replicas: usize) -> Self {
        Self {
            replicas,
            clock_error: 0.005,
            first_weight: 1.0,
            restart_every: None,
            starts_with: None,
            own_pools: false,
        }
    }
}

impl Phase {
    pub(crate) fn new(length: f64, workers: usize, mean_millis: f64, load: f64) -> Self {
        Self {
            length,
            workers,
            mean: mean_millis / 1e3,
            load,
            stalled: false,
            instant_errors: 0.0,
            health_checks: 0.0,
            foreign: 0.0,
        }
    }

    pub(crate) fn capacity(&self) -> f64 {
        self.workers as f64 / self.mean
    }

    /// Requests of all kinds a second.
    pub(crate) fn rate(&self) -> f64 {
        (self.load + self.instant_errors + self.health_checks + self.foreign) * self.capacity()
    }
}

impl Work {
    pub(crate) fn draw(self, mean: f64, rng: &mut Rng) -> f64 {
        const SIGMA: f64 = 0.5;
        let mean = match self {
            Self::Constant => return mean,
            Self::LogNormal => mean,
            Self::Mixed { share, ratio } => {
                let quick = mean / (1.0 - share + share * ratio);
                if rng.f64() < share {
                    quick * ratio
                } else {
                    quick
                }
            }
        };
        let normal = (2.0 * exponential(rng)).sqrt() * (TAU * rng.f64()).cos();
        mean * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp()
    }
}

pub(crate) fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}
