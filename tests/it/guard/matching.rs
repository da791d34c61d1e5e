//! Exemptions, the index, and when a body is read.

use floodwall::core::{Condition, Timestamp};
use floodwall::guard::__private::Replay;
use floodwall::guard::Check;
use floodwall::http::{Field, When};
use floodwall_tests::open_body;
use http::Request;

use super::rig::{Rig, SECOND, get, policy, post, settle};

#[test]
fn exempt_requests_pass_when_all_else_is_refused_and_count_for_nothing() {
    let rig = Rig::new(
        r#"
        exempt = [{ path = ["/healthz", "/grpc.health.v1.Health/Check"] }, { method = "POST", "header:x-probe" = "yes" }]
        limit.a = { key = "ip", missing = "reject", rate = "1/h" }
        breaker.b.consecutive_failures = 1
        admission.limit = 1
        "#,
    );
    assert_eq!(rig.status(get("/healthz").answered(500)), 500);
    assert_eq!(rig.status(get("/").peer("192.0.2.1").answered(500)), 500);
    let _slot = rig.guard.admission().unwrap().try_acquire().unwrap();
    rig.guard.degrade().set_keep(0, None).unwrap();
    let counts = || {
        let stats = rig.guard.stats();
        (
            stats.limits,
            stats.admission.unwrap().admitted,
            stats.degrade.no_tier,
        )
    };
    let before = counts();
    for request in [
        get("/healthz"),
        post("/grpc.health.v1.Health/Check", ""),
        post("/", "").header("x-probe", "yes"),
    ] {
        assert_eq!(rig.status(request), 200);
    }
    assert_eq!(counts(), before);
    assert_eq!(rig.status(get("/healthz-x")), 400);
    assert_eq!(
        rig.status(
            post("/", "")
                .header("x-probe", "yes")
                .header("x-probe", "no")
        ),
        400
    );
}

#[test]
fn the_index_finds_exactly_the_rules_whose_conditions_hold() {
    const VALUES: [(&str, &[&str]); 7] = [
        (
            "path",
            &[
                "/",
                "/a",
                "/a/",
                "/a/b",
                "/a/{x}",
                "/{x}/b",
                "/a/{*r}",
                "/{*r}",
                "/a/v{x}",
                "/{x}/{y}/c",
                "*",
            ],
        ),
        ("method", &["GET", "post"]),
        ("host", &["a.test", "a.test:8080", "B.test"]),
        ("header:x", &["1", "2", "*"]),
        ("query:q|header:x", &["1", "2"]),
        ("json:/k", &["1", "2", "*"]),
        ("json:/m", &["1", "2"]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let (mut rules, mut conditions) = (String::new(), Vec::new());
    for number in 0..150 {
        let (mut texts, mut tables) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..3) {
            let (mut text, mut entries) = (Vec::new(), Vec::new());
            let length = random.usize(1..4);
            for (selector, values) in random.choose_multiple(VALUES, length) {
                let length = random.usize(1..3);
                let values = random.choose_multiple(values, length);
                text.push(format!("{selector:?} = {values:?}"));
                entries.push(
                    selector
                        .parse::<Field>()
                        .unwrap()
                        .matches_any(values)
                        .unwrap(),
                );
            }
            texts.push(format!("{{ {} }}", text.join(", ")));
            tables.push(When::all(entries));
        }
        rules += &format!(
            "limit.r{number} = {{ rate = '1/s', when = [{}] }}\n",
            texts.join(", ")
        );
        conditions.push(When::any(tables));
    }
    let mut replay = Replay::new(&Check::from_toml(&policy(&rules)).unwrap());
    for _ in 0..400 {
        let mut pick = |values: &[&'static str]| values[random.usize(..values.len())];
        let path = pick(&[
            "/", "/a", "/a/", "/a/b", "/%61/b", "/z/b", "/a/v1", "/a/b/c", "//b",
        ]);
        let request = Request::builder()
            .method(pick(&["GET", "POST", "PUT"]))
            .uri(format!("{path}{}", pick(&["", "?q=1", "?q=2&q=1"])))
            .header("host", pick(&["a.test", "A.test:8080", "b.test:1"]))
            .header(pick(&["x", "y"]), pick(&["1", "2", "3"]))
            .header(pick(&["x", "y"]), pick(&["1", "2", "3"]))
            .body(
                pick(&[
                    "",
                    r#"{"k":1}"#,
                    r#"{"k":"2","m":1}"#,
                    r#"{"k":1,"k":2,"m":2}"#,
                ])
                .to_owned(),
            )
            .unwrap();
        let mut found = Vec::new();
        drop(replay.decide(
            Timestamp::EPOCH,
            floodwall::http::Head::of_mut(&mut request.clone()),
            |limit| found.push(limit.index),
        ));
        let mut read = request.clone();
        let mut holds = |when: &When| {
            when.prepare(floodwall::http::Head::of_mut(&mut read))
                .is_ok()
                && when.may_hold(floodwall::http::Head::of(&read))
        };
        let expected: Vec<_> = (0..conditions.len())
            .filter(|&number| holds(&conditions[number]))
            .collect();
        assert_eq!(found, expected, "{request:?}");
    }
}

#[test]
fn a_policy_can_look_inside_values() {
    let rig = Rig::new(
        r#"
        exempt.path = ["/healthz", { suffix = [".css", ".js"] }]
        limit.crawlers = { rate = "0/s", when."header:user-agent" = { contains = "bot", ignore_case = true } }
        limit.tenants = { rate = "0/s", when.host.suffix = ".example.com", unless.path.prefix = "/open/" }
        limit.exports = { rate = "0/s", when.path.regex = '^/reports/\d+\.csv$' }
        "#,
    );
    for (request, rule) in [
        (
            get("/").header("user-agent", "Mozilla/5.0 (GPTBot/1.2)"),
            Some("crawlers"),
        ),
        (get("/a.js").header("user-agent", "bot"), None),
        (get("/").header("user-agent", "curl/8"), None),
        (
            get("/").header("host", "A.example.com:8080"),
            Some("tenants"),
        ),
        (get("/open/a").header("host", "a.example.com"), None),
        (
            get("/open/../a").header("host", "a.example.com"),
            Some("tenants"),
        ),
        (get("/reports/%37.csv"), Some("exports")),
        (get("/reports/x.csv"), None),
    ] {
        let sent = format!("{:?}", request.0);
        assert_eq!(rig.refused_by(request).as_deref(), rule, "{sent}");
    }
}

#[test]
fn a_thousand_rules_that_look_inside_a_value_are_told_apart_without_allocating() {
    let rule = |number: usize| {
        let text = match number % 4 {
            0 => format!("prefix = '<{number}>'"),
            1 => format!("suffix = '<{number}>'"),
            2 => format!("contains = '<{number}>', ignore_case = true"),
            _ => format!("regex = '<0*{number}>'"),
        };
        format!("limit.r{number} = {{ rate = '9/s', when.'header:a' = {{ {text} }} }}\n")
    };
    let rules: String = (0..1000).map(rule).collect();
    let mut replay = Replay::new(&Check::from_toml(&policy(&rules)).unwrap());
    let mut request = get("/")
        .header("a", "<400> <4> <5> <998> <007> <999> <6> <1>")
        .0;
    let mut decide = |found: &mut Vec<usize>| {
        found.clear();
        let head = floodwall::http::Head::of_mut(&mut request);
        drop(replay.decide(Timestamp::EPOCH, head, |limit| found.push(limit.index)));
    };
    let mut found = Vec::new();
    decide(&mut found);
    let counted = allocation_counter::measure(|| decide(&mut found));
    assert_eq!(found, [1, 6, 7, 400, 998, 999]);
    assert_eq!(counted.count_total, 0);
}

#[test]
fn a_tier_on_a_path_that_browsers_escape_has_its_requests() {
    let rig = Rig::new("tier.menu = { level = 1, when.path = '/café' }\ndegrade.keep = 1");
    assert_eq!(rig.status(get("/caf%C3%A9")), 200);
    assert_eq!(rig.status(get("/%63af%C3%A9")), 503);
}

#[test]
fn a_body_is_read_only_for_a_rule_whose_other_conditions_hold() {
    let rule = |number| {
        format!(
            "[limit.c{number}]\nrate = '0/s'\nunless.'header:x-staff' = '*'\n\
             when = [{{ path = '/c/{{id}}', 'query:q' = '*', 'json:/id' = {number} }}, {{ path = '/c/closed' }}]\n"
        )
    };
    for count in [1, 5] {
        let rig = Rig::new(&(0..count).map(rule).collect::<String>());
        let waits_for_body = |uri, header| {
            let (_sender, body) = open_body();
            let (mut call, served) = (rig.start(post(uri, body).header(header, "1")), rig.served());
            settle(&mut call).is_none() && rig.served() == served
        };
        assert!(waits_for_body("/c/1?q", "x"));
        for (uri, header) in [
            ("/other?q", "x"),
            ("/c/1", "x"),
            ("/c/1?q", "x-staff"),
            ("/c/closed?q", "x"),
        ] {
            assert!(!waits_for_body(uri, header), "{uri} {header}");
        }
    }
}

#[test]
fn a_slow_body_is_charged_once_and_reaches_the_app_whole() {
    let rig = Rig::new("limit.all.rate = '9/h'\nlimit.a = { key = 'json:/id', rate = '1/h' }");
    for expected in [200, 429] {
        let (sender, body) = open_body();
        let mut call = rig.start(post("/", body));
        for piece in [r#"{"id""#, ": 7}"] {
            assert!(settle(&mut call).is_none());
            sender.data(piece);
        }
        drop(sender);
        let response = settle(&mut call).unwrap();
        assert_eq!(
            (
                response.status().as_u16(),
                response.body() == r#"{"id": 7}"#
            ),
            (expected, expected == 200)
        );
    }
    assert_eq!(
        rig.guard
            .limit("all")
            .unwrap()
            .rate()
            .quota()
            .unwrap()
            .remaining(),
        8
    );
}

#[test]
fn a_body_past_a_bound_is_refused_unless_the_rules_only_observe() {
    let rules = |mode| {
        let rule = |id| {
            format!("limit.c{id} = {{ when.'json:/id' = {id}, rate = '9/s', mode = '{mode}' }}\n")
        };
        format!(
            "max_body = 64\nbody_memory = 100\nbody_timeout = '1s'\n{}{}",
            rule(1),
            rule(2)
        )
    };
    let padded = |length| format!("{{{}}}", " ".repeat(length));
    assert_eq!(
        Rig::new(&rules("observe")).status(post("/", padded(70))),
        200
    );

    let rig = Rig::new(&rules("enforce"));
    assert_eq!(rig.status(post("/", padded(70))), 413);
    assert_eq!(
        rig.status(post("/", "{}").header("content-encoding", "gzip")),
        415
    );
    let mut unfinished = [(); 2].map(|()| {
        let (sender, body) = open_body();
        sender.data(padded(58));
        (sender, rig.start(post("/", body)))
    });
    assert!(settle(&mut unfinished[0].1).is_none());
    assert_eq!(settle(&mut unfinished[1].1).unwrap().status(), 503);
    rig.time.advance(SECOND);
    assert_eq!(settle(&mut unfinished[0].1).unwrap().status(), 408);
}
