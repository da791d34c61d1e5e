//! Each decision that is compared with a peer, written once for every way of measuring it.

mod guard;
mod layers;
pub mod policies;
pub mod rate;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tower::Service;

use crate::Target;

/// A comparison's name, peer and target.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What is measured.
    pub name: &'static str,
    /// What it is compared with.
    pub peer: &'static str,
    /// The ratio to reach on one thread.
    pub target: Target,
}

/// One side of a case. Each call makes one decision, and checks it.
pub trait Contender: Sync {
    /// A caller for this thread. Different threads use different keys at any moment.
    fn caller(&self, thread: usize) -> impl FnMut();
}

/// A way of measuring: time, allocations or instructions.
pub trait Instrument {
    /// Measures floodwall and the peer that `set_up` returns, unless the case is not wanted.
    fn measure<A: Contender, B: Contender>(&mut self, case: Case, set_up: impl FnOnce() -> (A, B));
}

/// Offers every case to `instrument`.
pub fn run(instrument: &mut impl Instrument) {
    rate::run(instrument);
    layers::run(instrument);
    guard::run(instrument);
    policies::run(instrument);
}

impl<F: Fn() + Sync> Contender for F {
    fn caller(&self, _: usize) -> impl FnMut() {
        self
    }
}

/// Decides about each of its keys in turn.
struct OverKeys<K, F> {
    keys: Vec<K>,
    decide: F,
}

impl<K: Clone, F: Fn(&K)> OverKeys<K, F> {
    /// Makes every key known, and shuffles them. The order is the same for the same keys.
    fn new(keys: &[K], decide: F) -> Self {
        keys.iter().for_each(&decide);
        let mut order: Vec<_> = keys.iter().collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        // Fresh copies lie in the order they are read, as a key that was just parsed is in cache.
        let keys = order.into_iter().cloned().collect();
        Self { keys, decide }
    }
}

impl<K: Sync, F: Fn(&K) + Sync> Contender for OverKeys<K, F> {
    fn caller(&self, thread: usize) -> impl FnMut() {
        let mut keys = self.keys.iter().cycle().skip(thread * self.keys.len() / 2);
        move || (self.decide)(keys.next().unwrap())
    }
}

/// Does what axum does for each request: clones the service, readies it, calls it and awaits it.
///
/// # Panics
///
/// If the service fails, or is not ready.
#[inline]
pub fn serve<S: Service<Req> + Clone, Req>(service: &S, request: Req) -> S::Response {
    let mut cx = Context::from_waker(Waker::noop());
    let mut service = service.clone();
    assert!(matches!(service.poll_ready(&mut cx), Poll::Ready(Ok(()))));
    let mut answer = pin!(service.call(request));
    loop {
        match answer.as_mut().poll(&mut cx) {
            Poll::Ready(Ok(response)) => return response,
            Poll::Ready(Err(_)) => panic!("the service failed"),
            // A peer may wait for an asynchronous lock. Spinning spares it the cost of a scheduler.
            Poll::Pending => std::hint::spin_loop(),
        }
    }
}
