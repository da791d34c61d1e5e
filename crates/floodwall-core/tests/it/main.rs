//! floodwall-core, as a gate's author uses it.

mod clock;
mod keys;
mod permits;
mod plumbing;

use std::sync::{Arc, Mutex};

use floodwall_core::__private::{PermitData, PermitOwner};
use floodwall_core::{Outcome, Permit, Report, Until};

/// Notes how each of its permits ends.
#[derive(Debug, Default)]
struct Endings(Mutex<Vec<(u64, Outcome)>>);

impl Endings {
    fn permit(self: &Arc<Self>, id: u64, until: Until) -> Permit {
        Permit::new(self.clone(), [id, 0, 0], until)
    }

    fn take(&self) -> Vec<(u64, Outcome)> {
        std::mem::take(&mut *self.0.lock().unwrap())
    }
}

impl PermitOwner for Endings {
    fn finish(&self, [id, ..]: PermitData, report: &Report) {
        self.0.lock().unwrap().push((id, report.outcome()));
    }
}
