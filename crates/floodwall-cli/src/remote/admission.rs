//! What the status says of admission's mode and routes, in words.

use floodwall_admin::status::{AdmissionStatus, RouteStatus};
use floodwall_core::Mode;

/// A line for each thing that an operator would not expect.
pub(super) fn notes(admission: &AdmissionStatus) -> Vec<String> {
    let mut notes = Vec::new();
    match admission.mode {
        Mode::Off => notes.push("It is off.".into()),
        Mode::Observe => {
            let count = admission.would_have_refused;
            notes.push(format!("It is observing, and would have refused {count}."));
            notes.extend(admission.overloads.iter().map(|overload| {
                let time = humantime::format_rfc3339_seconds;
                format!(
                    "Overload from {} to {}: would have refused {}, with {} confidence.",
                    time(overload.began),
                    time(overload.last_seen),
                    overload.would_have_refused,
                    overload.confidence,
                )
            }));
        }
        _ => {}
    }
    notes
}

/// The routes to list: all of them once there is a difference between them, or a refusal.
pub(super) fn routes(admission: &AdmissionStatus) -> impl Iterator<Item = &RouteStatus> {
    let is_notable =
        |route: &RouteStatus| !route.held || route.refused + route.would_have_refused > 0;
    let is_listed = admission.routes.len() > 1 && admission.routes.iter().any(is_notable);
    admission.routes.iter().filter(move |_| is_listed)
}
