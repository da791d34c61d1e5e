/// The count, mean and variance of some latencies, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moments {
    pub(super) count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline]
    pub(super) fn add(&mut self, time: f64, count: f64) {
        self.count += count;
        self.sum += count * time;
        self.squares += count * time * time;
    }

    /// Takes in `newer`. The older ones count for no more than `memory` samples.
    pub(super) fn merge(&mut self, newer: Self, memory: f64) {
        let kept = (memory / self.count).min(1.0);
        self.count = kept * self.count + newer.count;
        self.sum = kept * self.sum + newer.sum;
        self.squares = kept * self.squares + newer.squares;
    }

    pub(super) fn is_empty(self) -> bool {
        self.count == 0.0
    }

    /// Zero if there are none.
    pub(super) fn mean(self) -> f64 {
        self.sum / self.count.max(1e-9)
    }

    /// A few samples can be alike by chance, so those are taken to vary as latencies usually do.
    pub(super) fn variance(self) -> f64 {
        let squared_mean = self.mean().powi(2);
        let seen = self.squares / self.count.max(1e-9) - squared_mean;
        seen.max(squared_mean * (0.01 + 2.0 / (self.count + 4.0)).min(0.3))
    }

    /// The standard error of the difference between the means, if single times have this `variance`.
    pub(super) fn error_beside(self, other: Self, variance: f64) -> f64 {
        (variance * (self.count.recip() + other.count.recip())).sqrt()
    }
}
