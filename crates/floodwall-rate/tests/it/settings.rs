use floodwall_rate::{Override, Rate};

use super::*;

#[test]
fn rates_are_read_as_people_write_them() {
    for (texts, shown) in [
        (
            &[
                "100/s",
                "100r/s",
                " 100 / Second ",
                "100 req/sec",
                "100 per second",
            ][..],
            "100/s",
        ),
        (&["30r/m", "30/min", "30/minute", "30/60s"], "30/min"),
        (&["8_000/h", "8000/hour"], "8000/h"),
        (&["5/day", "5/d", "5/24h"], "5/day"),
        (&["1/5s", "1 / 5 seconds"], "1/5s"),
        (&["10MiB/s", "10 mib/s", "10485760/s"], "10MiB/s"),
        (&["9/month"], "9/month"),
    ] {
        for text in texts {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), shown);
        }
    }
}

#[test]
fn what_is_no_rate_is_refused() {
    for text in [
        "",
        "20",
        "/s",
        "20/",
        "20/5",
        "-1/s",
        "1.5/s",
        "NaN/s",
        "1/0s",
        "1/-1s",
        "1/2months",
        "1/99years",
    ] {
        assert_eq!(
            text.parse::<Rate>().unwrap_err().setting(),
            "rate",
            "{text}"
        );
    }
    for text in ["NaN%", "-5%", "101%"] {
        assert!(text.parse::<Allowance>().is_err(), "{text}");
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let leaky = config("1/s").algorithm(Algorithm::LeakyBucket);
    for (settings, setting) in [
        (config("1/s, 5/min").burst(2), "burst"),
        (leaky.clone().burst(2), "burst"),
        (leaky.queue(1).max_wait(ms(1)), "queue"),
        (config("1/s").warmup(ms(1)), "warmup"),
        (
            config("1/s").algorithm(Algorithm::SlidingWindow).cells(0),
            "cells",
        ),
        (config("1/month"), "rate"),
        (
            config("1/s").override_for("k", Override::new().burst(0)),
            "overrides",
        ),
        (config("1/s").nodes(0), "nodes"),
        (config("1/s").cost(0), "cost"),
        (config("1/s").max_keys(0), "max_keys"),
    ] {
        assert_eq!(settings.build().unwrap_err().setting(), setting);
    }
}
