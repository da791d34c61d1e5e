//! What the benchmarks share: timing two things in turns, and a table of results beside targets.

use std::fmt;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use comfy_table::Table;
use tower::Service;

const ROUNDS: usize = 61;
const WINDOW: Duration = Duration::from_millis(4);

/// The median nanoseconds that one call took, for floodwall and for its peer.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// floodwall's.
    pub ours: f64,
    /// The peer's.
    pub peer: f64,
}

/// Times both in short windows that take turns, so that a noisy machine slows both alike.
pub fn interleave<A, B>(mut ours: impl FnMut() -> A, mut peer: impl FnMut() -> B) -> Timing {
    let (our_calls, peer_calls) = (calls_per_window(&mut ours), calls_per_window(&mut peer));
    let round = |_| (time(our_calls, &mut ours), time(peer_calls, &mut peer));
    let (ours, peer) = (0..ROUNDS).map(round).unzip();
    Timing {
        ours: median(ours),
        peer: median(peer),
    }
}

/// Does what axum does for each request: clones the service, readies it, calls it and awaits it.
///
/// # Panics
///
/// If the service is not ready, or does not answer at once.
#[inline]
pub fn serve<S: Service<Req> + Clone, Req>(
    service: &S,
    request: Req,
) -> Result<S::Response, S::Error> {
    let mut cx = Context::from_waker(Waker::noop());
    let mut service = service.clone();
    assert!(matches!(service.poll_ready(&mut cx), Poll::Ready(Ok(()))));
    match pin!(service.call(request)).poll(&mut cx) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("the service did not answer at once"),
    }
}

/// The middle one of `samples`, which must not be empty.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// What a [`Timing`] should show.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// floodwall is at least this many times as fast.
    Faster(f64),
    /// floodwall takes at most this many times as long.
    AtMost(f64),
}

/// Results beside their targets. It displays as a table.
#[derive(Debug, Default)]
pub struct Results {
    filter: Option<String>,
    rows: Vec<[String; 6]>,
}

impl Results {
    /// Results of the cases whose name contains `filter`, or of all.
    pub fn new(filter: Option<String>) -> Self {
        Self {
            filter,
            rows: Vec::new(),
        }
    }

    /// Runs a timed case, unless it is filtered out.
    pub fn time(&mut self, case: &str, peer: &str, target: Target, run: impl FnOnce() -> Timing) {
        if !self.starts(case) {
            return;
        }
        let timing = run();
        let speedup = timing.peer / timing.ours;
        let (ratio, target, met) = match target {
            Target::Faster(by) => (
                format!("{speedup:.2}× as fast"),
                format!("{by}× as fast"),
                speedup >= by,
            ),
            Target::AtMost(by) => {
                let share = speedup.recip();
                (
                    format!("{share:.2}× the time"),
                    format!("at most {by}× the time"),
                    share <= by,
                )
            }
        };
        let peer = format!("{:.1} ns ({peer})", timing.peer);
        self.push(
            [
                case.into(),
                format!("{:.1} ns", timing.ours),
                peer,
                ratio,
                target,
            ],
            met,
        );
    }

    /// Runs a case that gives floodwall's amount and its peer's, unless it is filtered out.
    pub fn bound(
        &mut self,
        case: &str,
        peer: &str,
        (most, unit): (f64, &str),
        run: impl FnOnce() -> (f64, f64),
    ) {
        if !self.starts(case) {
            return;
        }
        let (ours, theirs) = run();
        let cells = [
            case.into(),
            format!("{ours:.2} {unit}"),
            format!("{theirs:.2} {unit} ({peer})"),
            format!("{:.2}× as much", ours / theirs),
            format!("at most {most} {unit}"),
        ];
        self.push(cells, ours <= most);
    }

    fn starts(&self, case: &str) -> bool {
        let contains = |filter: &String| case.to_lowercase().contains(&filter.to_lowercase());
        let wanted = self.filter.as_ref().is_none_or(contains);
        if wanted {
            eprintln!("measuring: {case}");
        }
        wanted
    }

    fn push(&mut self, [case, ours, peer, ratio, target]: [String; 5], met: bool) {
        let verdict = if met { "met" } else { "MISSED" };
        self.rows
            .push([case, ours, peer, ratio, target, verdict.into()]);
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.set_header(["Case", "floodwall", "Peer", "Ratio", "Target", "Result"]);
        table.add_rows(self.rows.clone());
        table.fmt(f)
    }
}

fn calls_per_window<T>(call: &mut impl FnMut() -> T) -> u32 {
    time(10_000, call);
    (WINDOW.as_nanos() as f64 / time(10_000, call)).ceil() as u32
}

#[inline(never)]
fn time<T>(calls: u32, call: &mut impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    for _ in 0..calls {
        black_box(call());
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}
