//! How much of the service's time each value of `fair_by` has had of late. Times are in seconds.

use std::collections::HashMap;
use std::time::Duration;

use floodwall_core::Timestamp;

use crate::record::{FlowId, NO_FLOW};

/// A flow has one of the `WAYS` places of one set. The flow that has used least makes way, so the
/// heavy ones, which are those that matter, are remembered however many others there are.
const PLACES: usize = 1024;
const WAYS: usize = 4;

/// Use fades over this many latencies, and no less than this time.
const MEMORY_LATENCIES: f64 = 40.0;
const SHORTEST_MEMORY: f64 = 1.0;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// Empty until a request has a value.
    flows: Vec<Flow>,
    /// By the fingerprint of the tenant.
    weights: HashMap<u64, f64>,
    latency: f64,
    fading: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Flow {
    name: u64,
    tenant: u64,
    in_flight: u32,
    used: f64,
    /// How many of its requests have started, and how many were refused. These fade too.
    started: f32,
    refused: f32,
    updated: Timestamp,
}

impl Usage {
    pub(crate) fn set_weights(&mut self, weights: HashMap<u64, f64>) {
        self.weights = weights;
    }

    pub(crate) fn set_latency(&mut self, latency: Duration) {
        self.latency = latency.as_secs_f64();
        self.fading = (MEMORY_LATENCIES * self.latency)
            .max(SHORTEST_MEMORY)
            .recip();
    }

    #[inline]
    pub(crate) fn start(&mut self, name: u64, tenant: u64, now: Timestamp) -> FlowId {
        if self.flows.is_empty() {
            if name == 0 {
                return NO_FLOW;
            }
            self.flows = vec![Flow::default(); PLACES];
        }
        let id = self
            .find(name)
            .unwrap_or_else(|| self.replace(name, tenant, now)) as FlowId;
        self.resume(id, now);
        id
    }

    #[inline]
    pub(crate) fn resume(&mut self, id: FlowId, now: Timestamp) {
        if let Some(flow) = self.flows.get_mut(usize::from(id)) {
            flow.advance(now, self.fading);
            flow.in_flight += 1;
            flow.started += 1.0;
        }
    }

    /// A wait inside the service used none of it, and is taken off again.
    #[inline]
    pub(crate) fn end(&mut self, id: FlowId, waited: impl FnOnce() -> f64, now: Timestamp) {
        if let Some(flow) = self.flows.get_mut(usize::from(id)) {
            flow.advance(now, self.fading);
            flow.used = (flow.used - waited()).max(0.0);
            flow.in_flight -= 1;
        }
    }

    pub(crate) fn refused(&mut self, name: u64) {
        if let Some(at) = self.find(name) {
            self.flows[at].refused += 1.0;
        }
    }

    /// What the flow would have had for each unit of its weight, if it had never been refused.
    pub(crate) fn wanted_by(&self, name: u64, now: Timestamp) -> f64 {
        let excess = |at: usize| self.flows[at].refused / self.flows[at].started.max(1.0);
        self.of(name, now) * (1.0 + f64::from(self.find(name).map_or(0.0, excess)))
    }

    /// What the flow has had for each unit of its weight. Requests that have just started count a little.
    pub(crate) fn of(&self, name: u64, now: Timestamp) -> f64 {
        let Some(flow) = self.find(name).map(|at| &self.flows[at]) else {
            return 0.0;
        };
        let used = flow.used_by(now, self.fading) + 0.1 * f64::from(flow.in_flight) * self.latency;
        used / self.weights.get(&flow.tenant).unwrap_or(&1.0)
    }

    #[inline]
    fn find(&self, name: u64) -> Option<usize> {
        let first = first_place(name);
        let set = self.flows.get(first..first + WAYS)?;
        Some(first + set.iter().position(|flow| flow.name == name)?)
    }

    /// If every place in the set is in use, two flows share one.
    fn replace(&mut self, name: u64, tenant: u64, now: Timestamp) -> usize {
        let cost = |at: &usize| {
            let flow = &self.flows[*at];
            (flow.in_flight, flow.used_by(now, self.fading).to_bits())
        };
        let first = first_place(name);
        let at = (first..first + WAYS).min_by_key(cost).unwrap_or(first);
        if self.flows[at].in_flight == 0 {
            self.flows[at] = Flow {
                name,
                tenant,
                ..Flow::default()
            };
        }
        at
    }
}

impl Flow {
    #[inline]
    fn advance(&mut self, now: Timestamp, fading: f64) {
        let elapsed = now.as_nanos().saturating_sub(self.updated.as_nanos()) as f64 * 1e-9;
        let kept = (1.0 + elapsed * fading).recip();
        self.used = kept * (self.used + f64::from(self.in_flight) * elapsed);
        self.started *= kept as f32;
        self.refused *= kept as f32;
        self.updated = now;
    }

    fn used_by(mut self, now: Timestamp, fading: f64) -> f64 {
        self.advance(now, fading);
        self.used
    }
}

#[inline]
fn first_place(name: u64) -> usize {
    name as usize % (PLACES / WAYS) * WAYS
}
