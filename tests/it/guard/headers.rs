//! Quota headers describe the limit that matters to the caller.

use super::rig::{Rig, get, post};

/// `X-RateLimit-Limit`, `-Remaining` and `-Reset` after one request.
fn announced(limits: &str) -> [String; 3] {
    let response = Rig::new(&format!("headers = 'x-ratelimit'\n{limits}")).send(get("/"));
    ["limit", "remaining", "reset"].map(|part| {
        let value = &response.headers()[format!("x-ratelimit-{part}")];
        value.to_str().unwrap().to_owned()
    })
}

#[test]
fn headers_describe_the_limit_that_keeps_the_caller_out_longest() {
    for (first, second, expected) in [
        ("rate = '1/s'", "rate = '1/day'", ["1", "0", "86400"]),
        ("rate = '2/s'", "rate = '2/day'", ["2", "1", "43200"]),
        ("rate = '2/s'", "rate = '9/day'", ["2", "1", "1"]),
        (
            "rate = '1/s'",
            "rate = '24/day', cost = 20",
            ["24", "4", "3600"],
        ),
        (
            "rate = '4/s'",
            "rate = '24/day', cost = 10",
            ["24", "14", "3600"],
        ),
        (
            "rate = '9/s'",
            "rate = ['21/s', '24/day'], cost = 20",
            ["24", "4", "3600"],
        ),
    ] {
        for (a, b) in [(first, second), (second, first)] {
            let limits = format!("limit.a = {{ {a} }}\nlimit.b = {{ {b} }}");
            assert_eq!(announced(&limits), expected, "{limits}");
        }
    }
}

#[test]
fn a_request_that_is_shed_is_told_the_quota_that_it_still_has() {
    let limits = "limit.a.rate = '3/day'\nadmission.limit = 0";
    assert_eq!(announced(limits), ["3", "3", "0"]);
}

#[test]
fn a_limit_on_bytes_is_announced_in_bytes() {
    for (cost, policy) in [
        ("1", r#""a";q=4;w=60"#),
        ("'request-bytes'", r#""a";q=4;qu="content-bytes";w=60"#),
        ("'response-bytes'", r#""a";q=4;qu="content-bytes";w=60"#),
    ] {
        let rig = Rig::new(&format!(
            "headers = 'ietf-draft-10'\nlimit.a = {{ rate = '4/min', cost = {cost} }}"
        ));
        for _admitted_and_refused in 0..5 {
            assert_eq!(
                rig.send(post("/", "four")).headers()["ratelimit-policy"],
                policy
            );
        }
    }
}
