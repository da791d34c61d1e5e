use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use floodwall_concurrency::Pressure;

use crate::*;

/// Requests that take 10 ms each.
#[derive(Default)]
struct Traffic {
    /// Each guest, its label, when it came and for how long it has been in.
    guests: Vec<(Guest, usize, u32, u32)>,
    now: u32,
    /// For each label: how long each answer took, and each refusal.
    answers: [Vec<u32>; 2],
    refusals: [Vec<u32>; 2],
}

impl Traffic {
    /// Runs for `millis`. Label 0 comes every `gaps[0]` ms, and label 1 every `gaps[1]`.
    fn run(&mut self, door: &Door, millis: u32, gaps: [u32; 2], knock: impl Fn(usize) -> Guest) {
        (self.answers, self.refusals) = Default::default();
        for _ in 0..millis {
            self.now += 1;
            door.clock.advance(MILLI);
            for (mut guest, label, came, worked) in std::mem::take(&mut self.guests) {
                match guest.state() {
                    'I' if worked == 9 => {
                        guest.succeed();
                        self.answers[label].push(self.now - came);
                    }
                    'x' => self.refusals[label].push(self.now - came),
                    state => {
                        self.guests
                            .push((guest, label, came, worked + u32::from(state == 'I')))
                    }
                }
            }
            for label in (0..2).filter(|label| self.now.is_multiple_of(gaps[*label])) {
                self.guests.push((knock(label), label, self.now, 0));
            }
        }
    }
}

fn longest(times: &[u32]) -> u32 {
    *times.iter().max().unwrap()
}

#[test]
fn a_standing_queue_serves_the_newest_and_refuses_early_until_the_overload_ends() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    let knock = |label| door.knock([HIGH, LOW][label]);
    traffic.run(&door, 1000, [50, 1], knock);
    traffic.run(&door, 1000, [50, 1], knock);
    assert!(traffic.refusals[0].is_empty() && door.admission.is_strained());
    assert!(longest(&traffic.answers[1]) <= 15 && longest(&traffic.refusals[1]) <= 15);

    traffic.run(&door, 1500, [50, 50], knock);
    assert!(!door.admission.is_strained());
    drop(traffic);
    assert_eq!(serve_all(door.crowd(5, LOW)), [0, 1, 2, 3, 4]);
}

#[test]
fn a_rank_behind_a_standing_one_is_refused_at_once() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    traffic.run(&door, 1000, [1, 1], |_| door.knock(HIGH));
    assert_eq!(door.knock(LOW).state(), 'x');
}

#[test]
fn a_surge_is_refused_early_from_its_start() {
    // The low rank gets half of the slots, or none.
    for high_gap in [10, 5] {
        let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
        traffic.run(&door, 1000, [high_gap, 1], |label| {
            door.knock([HIGH, LOW][label])
        });
        assert!(traffic.refusals[0].is_empty());
        assert!(longest(&traffic.refusals[1]) <= 150, "{high_gap}");
    }
}

#[test]
fn a_rank_is_not_kept_waiting_while_an_earlier_one_is_in_and_out_of_overload() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    let knock = |label| door.knock([HIGH, LOW][label]);
    traffic.run(&door, 1000, [1, 20], knock);
    for high_gap in [5, 1, 5, 1] {
        traffic.run(&door, 1000, [high_gap, 20], knock);
        assert!(longest(&traffic.refusals[1]) <= 20, "{high_gap}");
    }
}

#[test]
fn a_burst_that_can_be_served_in_time_is() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    let knock = |label| door.knock([HIGH, LOW][label]);
    for (millis, gaps) in [(40, [1, 10]), (1000, [50, 50])] {
        traffic.run(&door, millis, gaps, knock);
    }
    let stats = door.admission.stats();
    assert_eq!((stats.refused, stats.queued), (0, 0));
}

#[test]
fn a_crowd_of_tenants_is_refused_early_beside_a_noisy_one() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    let knock = |label: usize| {
        let tenant = [door.clock.now().as_nanos(), 0][label];
        door.knock_with(LOW, &[tenant.into()], CALL)
    };
    traffic.run(&door, 1000, [1, 1], knock);
    traffic.run(&door, 1000, [1, 1], knock);
    assert!(longest(&traffic.refusals[0]) <= 100);
}

#[test]
fn a_quiet_tenant_does_not_notice_a_noisy_one() {
    let (door, mut traffic) = (Door::new(fixed(2)), Traffic::default());
    let knock = |label: usize| door.knock_with(LOW, &[label.into()], CALL);
    traffic.run(&door, 3000, [20, 1], knock);
    assert!(traffic.refusals[0].is_empty() && traffic.refusals[1].len() > 2000);
    assert!(longest(&traffic.answers[0]) <= 25);
}

#[test]
fn pressure_sheds_by_rank_and_then_lets_go() {
    let squeezed = Arc::new(AtomicBool::new(true));
    let signal = squeezed.clone();
    let pressure = Pressure::new("pool", 0.8, move || f64::from(signal.load(Relaxed))).unwrap();
    let (door, mut traffic) = (
        Door::new(AdmissionConfig::default().pressure(pressure)),
        Traffic::default(),
    );
    let knock = |label| door.knock([HIGH, LOW][label]);
    traffic.run(&door, 12_000, [5, 1], knock);
    for _ in 0..20 {
        traffic.run(&door, 250, [5, 1], knock);
        assert!(traffic.refusals[0].is_empty() && !traffic.refusals[1].is_empty());
        assert_eq!(door.admission.stats().limit, 7);
    }
    squeezed.store(false, Relaxed);
    traffic.run(&door, 15_000, [5, 1], knock);
    let stats = door.admission.stats();
    assert!(
        !stats.strained && stats.pressure_share == 1.0 && stats.limit > 12,
        "{stats:?}"
    );
}

#[test]
fn the_limit_grows_to_demand_under_slight_pressure_but_not_under_heavy() {
    for (used, expected) in [(0.86, 250..=320), (1.0, 7..=7)] {
        let pressure = Pressure::new("memory", 0.85, move || used).unwrap();
        let door = Door::new(AdmissionConfig::default().pressure(pressure));
        // 300 at a time, each for 10 ms.
        for _ in 0..1500 {
            let mut guests = door.crowd(300, LOW);
            guests.retain_mut(|guest| guest.state() == 'I');
            door.clock.advance(10 * MILLI);
            guests.into_iter().for_each(Guest::succeed);
        }
        let stats = door.admission.stats();
        assert!(expected.contains(&stats.limit), "{stats:?}");
    }
}

#[test]
fn hung_requests_do_not_use_up_their_priority_s_reserve() {
    let door = Door::new(AdmissionConfig::default().reserve(HIGH.priority(), 0.25));
    let hung = door.crowd(16, HIGH);
    door.clock.advance(3000 * MILLI);
    assert_eq!(states(&mut door.crowd(64, LOW)).matches('I').count(), 48);
    drop(hung);
    assert_eq!(door.admission.stats().in_flight, 0);
}

#[test]
fn hung_requests_stop_counting_against_an_adaptive_limit_but_not_against_its_max() {
    let door = Door::new(AdmissionConfig::default().max(100));
    let mut hung = door.crowd(64, LOW);
    assert_eq!(door.knock(LOW).state(), 'w');
    door.clock.advance(3000 * MILLI);
    assert_eq!(states(&mut door.crowd(64, LOW)).matches('I').count(), 36);
    assert_eq!(
        (door.admission.stats().overdue, states(&mut hung)),
        (64, "I".repeat(64))
    );
    drop(hung);
    assert_eq!(
        (
            door.admission.stats().overdue,
            door.admission.stats().in_flight
        ),
        (0, 0)
    );
}

#[test]
fn hung_requests_keep_their_slots_of_a_fixed_limit() {
    let door = Door::new(fixed(1));
    let _hung = door.knock(LOW);
    door.clock.advance(3_600_000 * MILLI);
    assert_eq!(door.knock(LOW).state(), 'w');
}
