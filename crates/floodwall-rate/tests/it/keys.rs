use std::net::Ipv4Addr;

use floodwall_core::KeyMemory;
use floodwall_rate::Rate;

use super::*;

#[test]
fn key_parts_never_run_together() {
    let (limit, _) = start(config("1/h"));
    for joint in ["_", ":", "{", "}", " / ", "\0"] {
        assert!(limit.try_acquire_for((format!("a{joint}b"), "c")).is_ok());
        assert!(limit.try_acquire_for(("a", format!("b{joint}c"))).is_ok());
    }
}

#[test]
fn a_flood_of_new_keys_frees_no_spent_key() {
    for (algorithm, count, flood) in [
        (Algorithm::TokenBucket, 1, 100_000u32),
        (Algorithm::TokenBucket, 5, 10_000),
        (Algorithm::SlidingWindow, 1, 10_000),
    ] {
        let (limit, time) = start(
            RateLimitConfig::new(Rate::per_hour(count))
                .algorithm(algorithm)
                .max_keys(1000),
        );
        passing(&limit, "spent", count as usize);
        for key in 0..flood {
            time.advance(Duration::from_micros(1));
            limit.try_acquire_for(key).unwrap();
            if key == 5000 {
                passing(&limit, "refused mid-flood", 10);
            }
        }
        let stats = limit.stats();
        assert!(
            stats.keys <= 1000 && stats.evicted >= u64::from(flood) - 1000,
            "{stats:?}"
        );
        assert_eq!(
            passing(&limit, "spent", 1) + passing(&limit, "refused mid-flood", 1),
            0
        );
    }
}

#[test]
fn a_key_spent_between_two_floods_outlasts_the_second() {
    let (limit, time) = start(config("1/h").max_keys(100));
    let flood = |keys: std::ops::Range<u32>| keys.for_each(|key| drop(limit.try_acquire_for(key)));
    for round in 0..20 {
        let spent = format!("spent {round}");
        assert_eq!(passing(&limit, &spent, 1), 1);
        flood(round * 1000..(round + 1) * 1000);
        assert_eq!(passing(&limit, &spent, 1), 0, "round {round}");
        time.advance(ms(3_600_000));
    }
}

#[test]
fn idle_keys_go_with_no_clean_up_call() {
    let (limit, time) = start(config("1/s"));
    for key in 0..20_000u32 {
        time.advance(ms(100));
        limit.try_acquire_for(key).unwrap();
    }
    let stats = limit.stats();
    assert!(stats.keys < 1000 && stats.evicted == 0, "{stats:?}");
}

#[test]
fn a_long_key_takes_no_more_room_than_a_short_one() {
    let held = |padding: usize| {
        let (limit, _) = start(config("1/h").max_keys(100));
        let fill =
            || (0..100).for_each(|key| drop(limit.try_acquire_for(format!("{key:padding$}"))));
        limit.quota();
        allocation_counter::measure(fill).bytes_current
    };
    assert_eq!(held(10_000), held(4));
}

#[test]
fn limits_stay_within_a_shared_budget_of_memory() {
    let memory = KeyMemory::new(1 << 20);
    let settings = config("1/h").max_keys(500_000).key_memory(memory.clone());
    let limits = [Algorithm::TokenBucket, Algorithm::FixedWindow]
        .map(|algorithm| start(settings.clone().algorithm(algorithm)).0);
    let flood = || {
        for key in 0..30_000u32 {
            limits
                .iter()
                .for_each(|limit| assert!(limit.try_acquire_for(key).is_ok()));
        }
    };
    let held = allocation_counter::measure(flood).bytes_current;
    assert!((600_000..1_200_000).contains(&held), "{held}");
    drop(limits);
    assert_eq!(memory.used(), 0);
}

#[test]
fn overrides_match_text_and_addresses() {
    let settings = config("1/h").override_for("192.0.2.7", Rate::per_hour(3));
    let (limit, _) = start(settings.override_for("staff", Allowance::Unlimited));
    let address = Ipv4Addr::new(192, 0, 2, 7);
    assert_eq!(
        (0..9)
            .filter(|_| limit.try_acquire_for(("eu", address)).is_ok())
            .count(),
        3
    );
    assert_eq!(
        (passing(&limit, "staff", 9), passing(&limit, "Staff", 9)),
        (9, 1)
    );
}

#[test]
fn ignoring_case_covers_more_than_ascii() {
    let (limit, _) = start(config("1/h").ignore_case(true));
    assert_eq!(
        ["Zoë", "ZOË", "zoë"].map(|key| passing(&limit, key, 1)),
        [1, 0, 0]
    );
}

#[test]
fn an_override_can_name_an_ipv6_prefix_of_any_length() {
    let network: std::net::IpAddr = "2001:db8:100::".parse().unwrap();
    for length in [48, 56, 64, 128] {
        let written = format!("{network}/{length}");
        let (limit, _) = start(config("1/h").override_for(written, Rate::per_hour(3)));
        assert_eq!(
            limit.quota_for(network).unwrap().remaining(),
            3,
            "/{length}"
        );
    }
}

#[test]
fn ignoring_case_joins_a_capital_sharp_s_with_the_small_one() {
    let (limit, _) = start(config("1/h").ignore_case(true));
    assert_eq!(
        ["Strauß", "STRAUẞ", "STRAUSS"].map(|key| passing(&limit, key, 1)),
        [1, 0, 0]
    );
}

#[test]
fn a_limit_with_one_key_is_small_and_counts_against_the_budget() {
    let memory = KeyMemory::new(1 << 20);
    let settings = config("1/h").key_memory(memory.clone());
    let mut limits = Vec::with_capacity(2);
    let mut add = || {
        let (limit, _) = start(settings.clone());
        assert!(limit.try_acquire_for("key").is_ok());
        limits.push(limit);
    };
    // The first also pays for what the thread sets up once.
    add();
    let whole = allocation_counter::measure(add).bytes_current;
    assert!(whole <= 4096, "{whole}");

    let (limit, _) = start(settings);
    let before = memory.used();
    let for_the_key = allocation_counter::measure(|| drop(limit.try_acquire_for("key")));
    assert_eq!(memory.used() - before, for_the_key.bytes_current as usize);
}
