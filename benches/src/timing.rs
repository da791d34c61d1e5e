use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

const ROUNDS: usize = 61;
const WINDOW: Duration = Duration::from_millis(3);

/// The median nanoseconds that one call took, for floodwall and for its peer.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// floodwall's.
    pub ours: f64,
    /// The peer's.
    pub peer: f64,
}

/// Times both in short windows that take turns, so that a noisy machine slows both alike.
///
/// Each of the threads makes a caller of its own, given its number, and all work on one side at once.
pub fn interleave<A: FnMut(), B: FnMut()>(
    threads: usize,
    ours: impl Fn(usize) -> A + Sync,
    peer: impl Fn(usize) -> B + Sync,
) -> Timing {
    let turn = Barrier::new(threads);
    let take_turns = |thread| {
        let (mut ours, mut peer) = (ours(thread), peer(thread));
        let round = |_| (window(&turn, &mut ours), window(&turn, &mut peer));
        (0..ROUNDS).map(round).collect::<Vec<_>>()
    };
    let (ours, peer) = thread::scope(|scope| {
        let start = |thread| scope.spawn(move || take_turns(thread));
        let workers: Vec<_> = (0..threads).map(start).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .unzip()
    });
    Timing {
        ours: median(ours),
        peer: median(peer),
    }
}

/// The middle one of `samples`, which must not be empty.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Nanoseconds for each call, over one window.
#[inline(never)]
fn window(turn: &Barrier, call: &mut impl FnMut()) -> f64 {
    const BATCH: u32 = 500;
    turn.wait();
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < WINDOW {
        (0..BATCH).for_each(|_| black_box(&mut *call)());
        calls += BATCH;
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}
