//! A service whose routes use different resources. Times are in seconds.

use fastrand::Rng;

use crate::scenario::Work;

/// A calm time, and then one of trouble.
#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) replicas: usize,
    /// How many workers each pool has.
    pub(crate) pools: Vec<usize>,
    pub(crate) streams: Vec<Stream>,
    pub(crate) calm: f64,
    pub(crate) trouble: f64,
    /// How much of the trouble is left out of goodput. The share answered leaves out none.
    pub(crate) settling: f64,
    pub(crate) weights: Vec<(&'static str, f64)>,
}

/// Requests of one kind. Each pair is for the calm and for the trouble.
#[derive(Clone)]
pub(crate) struct Stream {
    pub(crate) path: String,
    pub(crate) tenant: Option<&'static str>,
    pub(crate) is_gold: bool,
    pub(crate) callers: Callers,
    pub(crate) needs: Needs,
    pub(crate) target: Option<Target>,
}

#[derive(Clone, Copy)]
pub(crate) enum Callers {
    /// This many requests a second, whose callers give up after a second.
    Poisson([f64; 2]),
    /// This many, who all begin with the trouble, wait for ever, and then ask again.
    Patient(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Needs {
    /// A worker of this pool, for these mean times.
    Pool(usize, [f64; 2]),
    /// Only time: about this long.
    Time(f64),
    /// Only time: anything in this range.
    Between(f64, f64),
    /// Its body, which comes in a piece each second.
    Upload(u32),
}

/// In percent.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// Of the stream's requests, from the first moment of the trouble.
    Answered(f64),
    /// The same, once it has settled.
    Settled(f64),
    /// Of what its pool can do, for all the streams that use the pool.
    Goodput(f64),
}

impl Case {
    pub(crate) fn new(name: &str, pools: &[usize], streams: &[Stream]) -> Self {
        Self {
            name: name.into(),
            replicas: 1,
            pools: pools.to_vec(),
            streams: streams.to_vec(),
            calm: 10.0,
            trouble: 60.0,
            settling: 5.0,
            weights: Vec::new(),
        }
    }

    pub(crate) fn on(self, replicas: usize) -> Self {
        Self {
            name: format!("{}; {replicas} replicas", self.name),
            replicas,
            settling: 20.0,
            trouble: 80.0,
            ..self
        }
    }

    /// The same, with few enough requests for a debug build.
    #[cfg(test)]
    pub(crate) fn cut_short(mut self) -> Self {
        if !(self.streams.iter()).any(|stream| matches!(stream.callers, Callers::Patient(_))) {
            self.calm = self.calm.min(4.0);
            self.trouble = self.settling + 9.0;
        }
        self
    }
}

impl Stream {
    pub(crate) fn new(path: &str, callers: Callers, needs: Needs) -> Self {
        Self {
            path: path.into(),
            tenant: None,
            is_gold: false,
            callers,
            needs,
            target: None,
        }
    }

    pub(crate) fn gold(self) -> Self {
        Self {
            is_gold: true,
            ..self
        }
    }

    pub(crate) fn of(self, tenant: &'static str) -> Self {
        Self {
            tenant: Some(tenant),
            ..self
        }
    }

    pub(crate) fn wants(self, target: Target) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    pub(crate) fn pool(&self) -> Option<usize> {
        match self.needs {
            Needs::Pool(pool, _) => Some(pool),
            _ => None,
        }
    }
}

impl Needs {
    /// How long one request takes in `phase`, once its body has come and it has a worker.
    pub(crate) fn draw(self, phase: usize, rng: &mut Rng) -> f64 {
        match self {
            Self::Pool(_, means) => Work::LogNormal.draw(means[phase], rng),
            Self::Time(mean) => Work::LogNormal.draw(mean, rng),
            Self::Between(least, most) => least + rng.f64() * (most - least),
            Self::Upload(_) => Work::LogNormal.draw(0.005, rng),
        }
    }
}
