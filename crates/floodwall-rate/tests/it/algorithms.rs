use floodwall_core::Reason;
use floodwall_rate::{Align, Rate};

use super::*;

#[test]
fn a_second_refills_exactly_the_count() {
    for (rate, burst, refill) in [("20/s", 60, 20), ("3/s", 3, 3)] {
        let (limit, time) = start(config(rate).burst(burst));
        assert_eq!(passing(&limit, "k", 100) as u64, burst);
        time.advance(ms(1000) - Duration::from_nanos(1));
        assert_eq!(passing(&limit, "k", 100), refill - 1);
        time.advance(Duration::from_nanos(1));
        assert_eq!(passing(&limit, "k", 100), 1);
    }
}

#[test]
fn rates_are_exact_from_one_a_day_to_gigabytes_a_second() {
    for rate in ["1/day", "10GiB/s", "10000000019/s", "67108859/s"] {
        let (limit, time) = start(config(rate));
        let rate: Rate = rate.parse().unwrap();
        time.set(at(1_800_000_000_000));
        for _ in 0..200 {
            limit.try_spend("k", rate.count()).unwrap();
            time.advance(rate.period() - Duration::from_nanos(1));
            let early = limit.try_spend("k", rate.count()).unwrap_err();
            assert_eq!(early.retry_after(), Some(Duration::from_nanos(1)), "{rate}");
            time.advance(Duration::from_nanos(1));
        }
    }
}

#[test]
fn idling_saves_up_no_more_than_the_burst() {
    for burst in [5, 1] {
        let (limit, time) = start(config("10/s").burst(burst));
        for _ in 0..2 {
            for remaining in (0..burst).rev() {
                limit.try_acquire_for("k").unwrap();
                assert_eq!(left(&limit, "k"), remaining);
            }
            assert_eq!(passing(&limit, "k", 5), 0);
            time.advance(ms(100));
            assert_eq!(passing(&limit, "k", 5), 1);
            time.advance(ms(3_600_000));
        }
    }
}

#[test]
fn a_clock_that_steps_back_creates_no_quota() {
    for algorithm in [
        Algorithm::TokenBucket,
        Algorithm::FixedWindow,
        Algorithm::SlidingWindow,
    ] {
        let (limit, time) = start(config("5/s").algorithm(algorithm));
        let passed = [10_000, 8400].into_iter().cycle().take(20).map(|now| {
            time.set(at(now));
            passing(&limit, "k", 1)
        });
        assert_eq!(passed.sum::<usize>(), 5, "{algorithm:?}");
    }
}

#[test]
fn high_rates_keep_their_pace_refusing_or_waiting() {
    for count in [750, 1500, 5000] {
        let settings = RateLimitConfig::new(Rate::per_second(count)).burst(10);
        let (limit, time) = start(settings.clone());
        let mut passed = 0;
        for _ in 0..10_000 {
            time.advance(ms(1));
            passed += (0..).take_while(|_| limit.try_acquire().is_ok()).count() as u64;
        }
        assert!(passed.abs_diff(10 * count) <= 10, "{passed} at {count}/s");

        let (limit, _) = start(settings.max_wait(ms(10_000)));
        let waited = (0..).take_while(|_| run(&[&limit], 1).is_ok()).count() as u64;
        assert_eq!(waited, 10 * count + 10);
    }
}

#[test]
fn a_count_of_zero_refuses_at_once_and_for_good() {
    for algorithm in ALGORITHMS {
        let (limit, _) = start(
            config("0/s")
                .algorithm(algorithm)
                .max_wait(Duration::MAX)
                .nodes(7),
        );
        assert_eq!(run(&[&limit], 1).unwrap_err().retry_after(), None);
        assert_eq!(passing(&limit, "k", 1), 0);
    }
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    for algorithm in ALGORITHMS {
        for rate in [
            "18446744073709551615/1ns",
            "18446744073709551615/3650day",
            "1/3650day",
        ] {
            let settings = config(rate)
                .algorithm(algorithm)
                .ban(Duration::MAX)
                .nodes(u32::MAX);
            let (limit, time) = start(settings);
            limit.try_acquire_for("k").unwrap().settle(u64::MAX);
            assert!(
                limit.try_spend("k", u64::MAX).is_err(),
                "{algorithm:?} {rate}"
            );
            time.set(Timestamp::MAX);
            passing(&limit, "k", 2);
            limit.reconfigure(config("1/s")).unwrap();
        }
    }
}

#[test]
fn only_the_fixed_window_lets_a_rush_straddle_two_minutes() {
    // The minutes have 94 and 92 requests, of which 142 come in the minute around their edge.
    let halves = [(0, 22), (30_000, 72), (60_000, 70), (90_000, 22)];
    let around_the_edge = |algorithm| {
        let (limit, time) = start(config("100/min").algorithm(algorithm));
        let passed = halves.map(|(from, requests)| {
            let each = (0..requests).map(|request| {
                time.set(at(from + request * 30_000 / requests));
                passing(&limit, "k", 1)
            });
            each.sum::<usize>()
        });
        passed[1] + passed[2]
    };
    assert_eq!(around_the_edge(Algorithm::FixedWindow), 142);
    assert!((90..=100).contains(&around_the_edge(Algorithm::SlidingWindow)));
}

#[test]
fn a_greedy_caller_gets_the_count_in_any_minute_or_the_burst_on_top() {
    let busiest_minute = |algorithm| {
        let (limit, time) = start(config("15/min").algorithm(algorithm));
        let seconds = (0..600).map(|second| {
            time.set(at(second * 1000));
            if second % 200 < 130 {
                passing(&limit, "k", 20)
            } else {
                0
            }
        });
        let seconds: Vec<_> = seconds.collect();
        seconds
            .windows(61)
            .map(|span| span.iter().sum::<usize>())
            .max()
    };
    assert_eq!(busiest_minute(Algorithm::SlidingWindow), Some(15));
    assert_eq!(busiest_minute(Algorithm::TokenBucket), Some(30));
}

#[test]
fn a_window_can_start_with_the_first_request() {
    let (limit, time) = start(
        config("1/min")
            .algorithm(Algorithm::FixedWindow)
            .align(Align::FirstRequest),
    );
    for first in [50_000, 125_000] {
        time.set(at(first));
        run(&[&limit], 1).unwrap();
        time.advance(ms(20_000));
        assert_eq!(
            run(&[&limit], 1).unwrap_err().retry_after(),
            Some(ms(40_000))
        );
    }
}

#[test]
fn a_month_is_the_calendars() {
    const DAY: u64 = 86_400_000;
    const FEBRUARY_2024: u64 = 19_754 * DAY;
    let (limit, time) = start(config("1/month").algorithm(Algorithm::FixedWindow));
    time.set(at(FEBRUARY_2024 - 1));
    run(&[&limit], 1).unwrap();
    time.set(at(FEBRUARY_2024));
    run(&[&limit], 1).unwrap();
    assert_eq!(
        run(&[&limit], 1).unwrap_err().retry_after(),
        Some(ms(29 * DAY))
    );
}

#[test]
fn a_leaky_bucket_spaces_its_queue() {
    let (limit, _) = start(config("4/s").algorithm(Algorithm::LeakyBucket).queue(2));
    let waits = [(); 4].map(|()| run(&[&limit], 1).ok());
    assert_eq!(waits, [Some(ms(0)), Some(ms(250)), Some(ms(500)), None]);
}

#[test]
fn warming_up_goes_from_three_intervals_to_one() {
    let smooth = config("2/s")
        .algorithm(Algorithm::Smooth)
        .max_wait(Duration::MAX);
    let waits = |settings| {
        let (limit, _) = start(settings);
        [(); 7].map(|()| run(&[&limit], 1).unwrap().as_millis())
    };
    assert_eq!(
        waits(smooth.clone().warmup(ms(4000))),
        [0, 1375, 2500, 3375, 4000, 4500, 5000]
    );
    assert_eq!(waits(smooth.clone().warmup(ms(0))), waits(smooth));
}

#[test]
fn a_cost_that_can_never_fit_is_refused_without_waiting() {
    let (limit, _) = start(config("10/s").max_wait(Duration::MAX));
    let refusal = run(&[&limit], 11).unwrap_err();
    assert_eq!(
        (refusal.reason(), refusal.retry_after()),
        (Reason::TooCostly, None)
    );
    limit.try_spend("k", 8).unwrap();
    assert_eq!(
        limit.try_spend("k", 5).unwrap_err().reason(),
        Reason::RateLimited
    );
    assert_eq!(passing(&limit, "k", 5), 2);
}

#[test]
fn a_debt_fills_whole_calendar_months() {
    const DAY: u64 = 86_400_000;
    // The day of 1970 on which five months' worth is spent, and the first day with room again.
    for (spent, free) in [(0, 151), (30, 151), (181, 334)] {
        let (limit, time) = start(config("10/month").algorithm(Algorithm::FixedWindow));
        time.set(at(spent * DAY));
        limit.try_spend("k", 10).unwrap().settle(50);
        let retry = limit.try_acquire_for("k").unwrap_err().retry_after();
        assert_eq!(retry, Some(ms((free - spent) * DAY)), "day {spent}");
        limit.try_acquire_for("all").unwrap().settle(u64::MAX);
        assert_eq!(left(&limit, "all"), 0);
    }
}
