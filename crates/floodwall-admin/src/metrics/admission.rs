//! The metrics of admission's mode and of its routes.

use floodwall_core::Mode;

use super::exposition::Exposition;
use crate::status::AdmissionStatus;

pub(super) fn modes_and_routes(exposition: &mut Exposition<'_>, admission: &AdmissionStatus) {
    for mode in [Mode::Enforce, Mode::Observe, Mode::Off] {
        exposition.with("mode", mode.as_str()).gauge("admission_mode", "Whether admission is in this mode.", (admission.mode == mode).into());
    }
    exposition.gauge("admission_uploading", "Requests that wait for their callers' bodies, with no slot.", admission.uploading);
    for rank in &admission.ranks {
        let exposition = &mut exposition.with("rank", rank.rank);
        exposition.counter("admission_would_have_refused", "Requests that observing admission would have refused.", rank.would_have_refused);
    }
    for route in &admission.routes {
        let exposition = &mut exposition.with("route", &route.route);
        exposition.gauge("admission_route_held", "Whether a route counts against the limit.", route.held.into());
        exposition.counter("admission_route_refused", "A route's requests that were refused a slot.", route.refused);
        if let Some((latency, baseline)) = route.latency.zip(route.baseline) {
            exposition.real("admission_route_delay_seconds", "How much longer a route takes than with no queue.", latency.saturating_sub(baseline).as_secs_f64());
        }
    }
}
