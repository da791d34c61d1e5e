//! What admission tells the operator.

use floodwall_core::Mode;

use crate::RouteStats;
use crate::scheduler::Changes;

/// No line lists more routes than this.
const MOST_LISTED: usize = 20;

pub(crate) fn changes(rule: Option<&str>, changes: &Changes) {
    if changes.has_override_expired {
        tracing::info!(rule, "the override of admission's mode has expired");
    }
    if let Some(baseline) = changes.too_slow {
        tracing::warn!(
            rule,
            ?baseline,
            "the service is too slow for `target_latency` even with no queue, so admission finds its own target"
        );
    }
    if let Some(limit) = changes.limit {
        tracing::debug!(rule, limit, "the admission limit has moved");
    }
    if let Some(overload) = changes.overload.filter(|_| changes.mode == Mode::Observe) {
        let confidence = overload.confidence.as_str();
        tracing::warn!(
            rule,
            confidence,
            "admission is observing, and sees an overload"
        );
    }
    match &changes.routes {
        Some(routes) if routes.iter().all(|route| route.held) => {
            tracing::info!(rule, "every route counts against the admission limit");
        }
        // As `Debug`, since a route can hold a caller's text.
        Some(routes) => tracing::info!(
            rule,
            held = ?list(routes, true),
            left_alone = ?list(routes, false),
            "admission holds only some routes to be behind the bottleneck"
        ),
        None => {}
    }
}

fn list(routes: &[RouteStats], held: bool) -> Vec<String> {
    let describe = |route: &RouteStats| {
        let (name, evidence) = (&route.route, route.evidence.as_str());
        match route.latency.zip(route.baseline) {
            Some((now, usual)) => format!("{name} ({evidence}: {now:.1?}, usually {usual:.1?})"),
            None => format!("{name} ({evidence})"),
        }
    };
    let routes = routes.iter().filter(|route| route.held == held);
    routes.take(MOST_LISTED).map(describe).collect()
}
