//! The thread that samples CPU and memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use floodwall_core::Clock;
use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, System};

use super::affinity::Affinity;
use super::cgroup::Cgroups;

const INTERVAL: Duration = Duration::from_millis(250);
/// An orchestrator can move a running process to other processors.
const SAMPLES_PER_AFFINITY: u32 = 20;

/// The latest shares in use, as the bits of an `f64`.
#[derive(Default)]
pub(super) struct Machine {
    cpu: AtomicU64,
    memory: AtomicU64,
}

impl Machine {
    /// The process's one sampler, which is started if nothing holds it yet.
    pub(super) fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Machine>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        if let Some(machine) = shared.upgrade() {
            return Ok(machine);
        }
        let system = System::new().map_err(|error| io::Error::other(error.to_string()))?;
        let machine = Arc::new(Self::default());
        let weak = Arc::downgrade(&machine);
        let sampler = thread::Builder::new().name("floodwall-pressure".into());
        sampler.spawn(move || sample_until_dropped(&weak, system))?;
        *shared = Arc::downgrade(&machine);
        Ok(machine)
    }

    pub(super) fn cpu(&self) -> f64 {
        f64::from_bits(self.cpu.load(Relaxed))
    }

    pub(super) fn memory(&self) -> f64 {
        f64::from_bits(self.memory.load(Relaxed))
    }
}

/// A container can run short of its own allowance or of the machine, so the worse of the two counts.
fn sample_until_dropped(machine: &Weak<Machine>, mut system: System) {
    let clock = Clock::system();
    let mut cgroups = Cgroups::of_this_process();
    system.refresh_cpu_usage();
    cgroups.cpu(clock.now());
    let mut affinity = Affinity::default();
    for sample in (0..SAMPLES_PER_AFFINITY).cycle() {
        thread::sleep(INTERVAL);
        let Some(machine) = machine.upgrade() else {
            return;
        };
        system.refresh_cpu_usage();
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        if sample == 0 {
            affinity = Affinity::of_this_process(system.cpus().len());
        }
        let each = (system.cpus().iter()).map(|cpu| (cpu.name(), cpu.usage().into()));
        let percent = (affinity.mean(each)).unwrap_or_else(|| system.global_cpu_usage().into());
        let cpu = percent / 100.0;
        let memory = 1.0 - system.available_memory() as f64 / system.total_memory() as f64;
        machine
            .cpu
            .store(cpu.max(cgroups.cpu(clock.now())).to_bits(), Relaxed);
        machine
            .memory
            .store(memory.max(cgroups.memory()).to_bits(), Relaxed);
    }
}
