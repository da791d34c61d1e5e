//! Several admissions in front of one pool. The simulation in `benches` tries many more shapes.

use std::collections::VecDeque;

use crate::*;

/// Workers that take a fixed time, in order, behind replicas that know nothing of each other.
struct Fleet {
    doors: Vec<Door>,
    workers: usize,
    /// How many milliseconds a request takes a worker, or `None` while all fail after 100 ms.
    work: Option<u32>,
    /// One request in this many takes no worker, and fails after a second.
    fails_one_in: Option<usize>,
    failing: VecDeque<(Guest, u32)>,
    started: usize,
    now: u32,
    waiting: Vec<(Guest, Rank)>,
    /// Each request, when it came and for how long it has been worked on.
    pool: VecDeque<(Guest, u32, u32)>,
}

#[derive(Debug, Default)]
struct Tally {
    answered: u32,
    high_refused: u32,
    refused: u32,
    time_in_pool: u32,
}

impl Fleet {
    fn new(replicas: usize, workers: usize, config: AdmissionConfig) -> Self {
        Self {
            doors: (0..replicas).map(|_| Door::new(config.clone())).collect(),
            workers,
            work: Some(20),
            fails_one_in: None,
            failing: VecDeque::new(),
            started: 0,
            now: 0,
            waiting: Vec::new(),
            pool: VecDeque::new(),
        }
    }

    /// A request comes every `gap` ms, to each replica in turn. One in eleven has the high rank.
    fn run(&mut self, seconds: u32, gap: u32) -> Tally {
        let mut tally = Tally::default();
        for _ in 0..1000 * seconds {
            self.now += 1;
            self.doors.iter().for_each(|door| door.clock.advance(MILLI));
            self.work(&mut tally);
            if self.now.is_multiple_of(gap) {
                let number = (self.now / gap) as usize;
                let rank = if number.is_multiple_of(11) { HIGH } else { LOW };
                self.waiting
                    .push((self.doors[number % self.doors.len()].knock(rank), rank));
            }
            for (mut guest, rank) in std::mem::take(&mut self.waiting) {
                match guest.state() {
                    'I' => self.start(guest),
                    'w' => self.waiting.push((guest, rank)),
                    _ if rank == HIGH => tally.high_refused += 1,
                    _ => tally.refused += 1,
                }
            }
        }
        tally
    }

    fn start(&mut self, guest: Guest) {
        self.started += 1;
        match self
            .fails_one_in
            .is_some_and(|every| self.started.is_multiple_of(every))
        {
            true => self.failing.push_back((guest, self.now + 1000)),
            false => self.pool.push_back((guest, self.now, 0)),
        }
    }

    fn work(&mut self, tally: &mut Tally) {
        while let Some((Guest::In(permit), _)) =
            self.failing.pop_front_if(|(_, at)| *at <= self.now)
        {
            permit.finish(Outcome::Failure);
        }
        self.pool
            .iter_mut()
            .take(self.workers)
            .for_each(|request| request.2 += 1);
        let needed = self.work.unwrap_or(100);
        while let Some((guest, came, _)) = self.pool.pop_front_if(|request| request.2 >= needed) {
            match (guest, self.work) {
                (Guest::In(permit), None) => permit.finish(Outcome::Failure),
                (guest, _) => {
                    guest.succeed();
                    tally.answered += 1;
                    tally.time_in_pool += self.now - came;
                }
            }
        }
    }
}

impl Tally {
    fn latency(&self) -> u32 {
        self.time_in_pool / self.answered
    }
}

#[test]
fn four_replicas_keep_one_pool_busy_and_its_queue_short() {
    let mut fleet = Fleet::new(4, 8, AdmissionConfig::default());
    fleet.run(5, 5);
    fleet.run(10, 1);
    let tally = fleet.run(20, 1);
    assert!(
        tally.answered > 20 * 380 && tally.latency() < 40,
        "{tally:?}"
    );
    assert_eq!(tally.high_refused, 0);
}

#[test]
fn more_replicas_than_workers_each_get_a_fraction_of_a_slot_unless_min_forbids_it() {
    let latency = |config| {
        let mut fleet = Fleet::new(16, 2, config);
        fleet.run(20, 20);
        fleet.run(20, 4);
        let tally = fleet.run(20, 4);
        assert!(tally.answered > 20 * 85, "{tally:?}");
        tally.latency()
    };
    assert!(latency(AdmissionConfig::default()) < 80);
    assert!(latency(AdmissionConfig::default().min(1)) >= 160);
}

#[test]
fn replicas_steer_to_a_target_latency_and_do_not_probe() {
    for target in [30, 100] {
        let mut fleet = Fleet::new(
            4,
            8,
            AdmissionConfig::default().target_latency(target * MILLI),
        );
        fleet.run(10, 1);
        let tally = fleet.run(10, 1);
        assert!(tally.answered >= 10 * 399, "{tally:?}");
        assert!(
            (target * 8 / 10..=target * 11 / 10).contains(&tally.latency()),
            "{tally:?}"
        );
    }
}

#[test]
fn a_target_latency_that_the_service_cannot_meet_does_not_shut_it() {
    let config = AdmissionConfig::default().target_latency(5 * MILLI);
    let mut fleet = Fleet::new(2, 8, config);
    assert_eq!(fleet.run(5, 5).refused, 0);
    fleet.run(10, 1);
    let tally = fleet.run(10, 1);
    assert!(
        tally.answered > 10 * 370 && tally.latency() < 40,
        "{tally:?}"
    );
}

#[test]
fn a_target_latency_of_zero_is_an_error() {
    let config = AdmissionConfig::default().target_latency(Duration::ZERO);
    assert!(
        config
            .validate()
            .unwrap_err()
            .to_string()
            .contains("target_latency")
    );
}

#[test]
fn a_quiet_service_is_served_again_soon_after_an_outage() {
    let mut fleet = Fleet::new(1, 100, AdmissionConfig::default());
    fleet.run(10, 100);
    fleet.work = None;
    fleet.run(60, 100);
    fleet.work = Some(20);
    fleet.run(5, 100);
    assert_eq!(fleet.run(10, 100).answered, 100);
}

#[test]
fn a_calm_service_that_turns_slower_refuses_nobody() {
    let mut fleet = Fleet::new(4, 100, AdmissionConfig::default());
    fleet.run(10, 5);
    for work in [35, 100, 20] {
        fleet.work = Some(work);
        let tally = fleet.run(20, 5);
        assert_eq!(tally.refused + tally.high_refused, 0, "at {work} ms");
    }
}

#[test]
fn slow_failures_beside_prompt_answers_refuse_nobody() {
    for (gap, every) in [(5, 50), (5, 5), (5, 2), (100, 5)] {
        let mut fleet = Fleet::new(1, 100, AdmissionConfig::default());
        fleet.run(5, gap);
        fleet.fails_one_in = Some(every);
        assert_eq!(fleet.run(20, gap).refused, 0, "one in {every}");
    }
}

#[test]
fn a_service_that_slows_to_its_target_latency_or_far_past_it_is_served_in_full() {
    for work in [55, 100] {
        let mut fleet = Fleet::new(
            4,
            100,
            AdmissionConfig::default().target_latency(60 * MILLI),
        );
        fleet.run(5, 5);
        fleet.work = Some(work);
        fleet.run(20, 5);
        assert_eq!(fleet.run(10, 5).refused, 0, "at {work} ms");
    }
}

#[test]
fn what_a_fixed_limit_refused_does_not_count_once_it_is_adaptive() {
    let mut fleet = Fleet::new(1, 100, fixed(0));
    fleet.run(5, 5);
    fleet.doors[0]
        .admission
        .reconfigure(AdmissionConfig::default())
        .unwrap();
    assert_eq!(fleet.run(10, 5).refused, 0);
}
