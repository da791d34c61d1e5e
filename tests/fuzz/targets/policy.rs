//! A policy is refused with errors that can be shown, or else it can be enforced. A request may
//! follow it, after a line `---`.

#![no_main]

mod request;

use floodwall_core::Timestamp;
use floodwall_guard::__private::{Replay, Ruling};
use floodwall_guard::{Check};
use floodwall_http::Head;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (policy, request) = text.split_once("\n---\n").unwrap_or((text, ""));
    // A fallback's `file`, however it is spelt, would be read from this machine.
    if policy.contains("file") || policy.contains('\\') {
        return;
    }
    let check = match Check::from_toml(&format!("version = 1\n{policy}")) {
        Ok(check) => check,
        Err(errors) => return assert!(errors.to_string().contains("error: ")),
    };
    assert!(
        check
            .warnings()
            .iter()
            .all(|warning| warning.line().is_some())
    );
    let mut replay = Replay::new(&check);
    for nanos in [0, 0, 0, 1 << 30, 1 << 60, 1 << 60, u64::MAX] {
        let mut request = request::parse(request);
        let ruling = replay.decide(
            Timestamp::from_nanos(nanos),
            Head::of_mut(&mut request),
            |_| {},
        );
        if let Ruling::Admit(admitted) = ruling {
            admitted.finish(Some(401), nanos);
        }
    }
});
