//! Signs that a resource is running short.

#[cfg(feature = "pressure")]
mod affinity;
mod ceiling;
#[cfg(feature = "pressure")]
mod cgroup;
#[cfg(feature = "pressure")]
mod machine;
#[cfg(feature = "pressure")]
mod mounts;

use std::fmt;
use std::sync::Arc;

use floodwall_core::{ConfigError, Name};

pub use self::ceiling::Ceiling;

/// How much of a resource is in use, and the share above which admission should lower its limit.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// use floodwall_concurrency::Pressure;
///
/// let busy = Arc::new(AtomicU32::new(45));
/// let pool = Pressure::new("pool", 0.8, move || f64::from(busy.load(Relaxed)) / 50.0)?;
/// assert_eq!(pool.read(), 0.9);
/// # Ok::<_, floodwall_core::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Pressure {
    name: Name,
    threshold: f64,
    signal: Arc<dyn Fn() -> f64 + Send + Sync>,
}

impl Pressure {
    /// A signal of your own, from 0 (idle) to 1 (used up). It must be quick: a request calls it, at
    /// most ten times a second and under no lock.
    ///
    /// # Errors
    ///
    /// Unless `threshold` is above 0 and at most 1.
    pub fn new(
        name: impl Into<Name>,
        threshold: f64,
        signal: impl Fn() -> f64 + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        check_threshold("threshold", threshold)?;
        Ok(Self {
            name: name.into(),
            threshold,
            signal: Arc::new(signal),
        })
    }

    /// CPU use as a share of the container's quota, or of the processors that the process may run
    /// on if those are fuller.
    ///
    /// One thread samples CPU and memory for the whole process, four times a second, and ends when
    /// the last signal that uses it is dropped. Requests only read its latest result.
    ///
    /// # Errors
    ///
    /// Unless `threshold` is above 0 and at most 1, or if sampling cannot be started.
    #[cfg(feature = "pressure")]
    pub fn spawn_cpu(threshold: f64) -> Result<Self, ConfigError> {
        Self::of_machine("cpu", threshold, machine::Machine::cpu)
    }

    /// Memory use as a share of the container's limit, or of the machine if that is fuller. File
    /// cache that the kernel can drop does not count. It shares [`spawn_cpu`](Self::spawn_cpu)'s thread.
    ///
    /// # Errors
    ///
    /// Unless `threshold` is above 0 and at most 1, or if sampling cannot be started.
    #[cfg(feature = "pressure")]
    pub fn spawn_memory(threshold: f64) -> Result<Self, ConfigError> {
        Self::of_machine("memory", threshold, machine::Machine::memory)
    }

    /// The resource's name: `cpu`, `memory` or your own.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The share above which the limit is lowered.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The share in use now, from 0 to 1. A signal that is not a number reads as 0.
    pub fn read(&self) -> f64 {
        let share = (self.signal)();
        if share.is_nan() {
            0.0
        } else {
            share.clamp(0.0, 1.0)
        }
    }

    /// How far the resource is now from its threshold (0) to being used up (1).
    #[doc(hidden)]
    pub fn excess(&self) -> f64 {
        match self.read() {
            1.0 => 1.0,
            share => ((share - self.threshold) / (1.0 - self.threshold)).max(0.0),
        }
    }

    #[cfg(feature = "pressure")]
    fn of_machine(
        name: &'static str,
        threshold: f64,
        read: fn(&machine::Machine) -> f64,
    ) -> Result<Self, ConfigError> {
        check_threshold(name, threshold)?;
        let machine = machine::Machine::shared()
            .map_err(|error| ConfigError::new(name, format!("it cannot be sampled: {error}")))?;
        Self::new(name, threshold, move || read(&machine))
    }
}

/// Two are equal if one is a clone of the other.
impl PartialEq for Pressure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.signal, &other.signal)
    }
}

impl fmt::Debug for Pressure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pressure")
            .field("name", &self.name)
            .field("threshold", &self.threshold)
            .finish_non_exhaustive()
    }
}

fn check_threshold(setting: &'static str, threshold: f64) -> Result<(), ConfigError> {
    if threshold > 0.0 && threshold <= 1.0 {
        return Ok(());
    }
    let problem = format!("{threshold} is not a fraction above 0 and up to 1, such as 0.8");
    Err(ConfigError::new(setting, problem))
}
