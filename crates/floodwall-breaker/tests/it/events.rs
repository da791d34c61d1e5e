use std::io;
use std::sync::Mutex;

use floodwall_breaker::{BreakerConfig, Force};
use floodwall_core::Outcome::{Failure, Success};

use crate::{SECOND, build};

static LOG: Mutex<String> = Mutex::new(String::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *LOG.lock().unwrap() += &String::from_utf8_lossy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn each_change_is_one_event_with_its_key_escaped_and_refusals_are_none() {
    // A subscriber of this thread alone would miss the events that another test reaches first.
    let subscriber = tracing_subscriber::fmt().with_writer(|| Log);
    (subscriber.without_time().with_target(false))
        .with_ansi(false)
        .init();
    let config = BreakerConfig::default().name("logged");
    let (breaker, clock) = build(config.consecutive_failures(1).probes(1));
    let call = || breaker.try_acquire_for("a\nb");

    call().unwrap().finish(Failure);
    (0..10).for_each(|_| assert!(call().is_err()));
    clock.advance(5 * SECOND);
    call().unwrap().finish(Success);
    breaker.circuit("a\nb").unwrap().force(Force::Open, None);
    breaker.on_change(|_| panic!("in a listener"));
    breaker.reset();

    let log = LOG.lock().unwrap().clone();
    let lines = log.lines().filter(|line| line.contains("logged"));
    let fields = r#"breaker="logged" key="a\nb" mode="enforce""#;
    assert_eq!(
        Vec::from_iter(lines.map(|line| line.trim().replace(fields, ".."))),
        [
            "WARN circuit is open .. from=closed cause=consecutive-failures",
            "INFO circuit is half-open .. from=open cause=open-time-ended",
            "INFO circuit is closed .. from=half-open cause=probes-succeeded",
            "WARN circuit is open .. from=closed cause=forced",
            "INFO circuit is closed .. from=open cause=reset",
            r#"ERROR a circuit's listener panicked breaker="logged""#,
        ]
    );
}
