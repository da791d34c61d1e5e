use floodwall::core::Mode;
use floodwall::guard::__private::Terms;
use floodwall::guard::Check;

use super::rig::{Rig, SECOND, get, policy};

fn check(rules: &str) -> Check {
    Check::from_toml(&policy(rules)).unwrap()
}

#[test]
fn warns_of_what_is_doubtful_and_not_of_its_remedy() {
    for (doubtful, remedy, words) in [
        (
            "admission = {}\nclass.a = { priority = 1, when.'header:x' = 'y' }",
            ("header:", "attr:"),
            "any caller can choose `header:x`",
        ),
        (
            "limit.a = { rate = '1/s', key = 'attr:user' }",
            ("user'", "user|ip'"),
            "can be absent",
        ),
        (
            "limit.a = { rate = '1/s', key = 'attr:user' }",
            (" }", ", missing = 'shared' }"),
            "can be absent",
        ),
        (
            "limit.a = { rate = '1/s', key = 'attr:user' }",
            (" }", ", when.'attr:user' = '*' }"),
            "can be absent",
        ),
        (
            "limit.a = { rate = '1/s', when.'json:/a' = 1 }",
            (" }", ", when.path = '/a' }"),
            "on every path",
        ),
        (
            "limit.a = { rate = '1/s' }\nlimit.b = { within = 'a', rate = '1/s', cost = 'form:n' }",
            ("a = {", "a = { when.path = '/a',"),
            "on every path",
        ),
        (
            "breaker.a = {}",
            ("{}", "{ key = 'route' }"),
            "covers everything",
        ),
        (
            "nodes = 10\nlimit.a = { rate = '49/s', scope = 'fleet' }",
            ("49", "50"),
            "a burst of 4",
        ),
        (
            "nodes = 2\nlimit.a = { rate = '90/s' }",
            (" }", ", scope = 'fleet' }"),
            "divides no limit",
        ),
        (
            "limit.a = { rate = '90/s', scope = 'fleet' }",
            ("limit.a", "nodes = 1\nlimit.a"),
            "the whole rate",
        ),
        (
            "limit.a = { rate = 'unlimited', ban = '1s' }",
            (" }", ", rate_from = 'attr:rate' }"),
            "does nothing",
        ),
        (
            "limit.a = { rate = '5/s', cost = 6 }",
            (" }", ", burst = 6 }"),
            "never passes",
        ),
        (
            "exempt.'header:user-agent' = 'probe*'",
            ("probe*", "image/*"),
            "compared whole",
        ),
        (
            "limit.a = { rate = '1/s', when.method = ['get'] }",
            ("'get'", "'get', 'HEAD'"),
            "for HEAD too",
        ),
        (
            "limit.a = { rate = '1/s', when = { method = 'POST', path = '/shop.Pay/{call}' } }",
            ("method = 'POST', ", ""),
            "any method",
        ),
        (
            "limit.a = { rate = '1/s', when.path = '/sales/7' }",
            ("'/sales/7'", r"{ regex = '^/sales/\+?0*7$' }"),
            "also takes `07`",
        ),
        (
            "limit.a = { rate = '1/s', when.'query:sale' = 7 }",
            ("when", "unless"),
            "also takes `07`",
        ),
        (
            "breaker.a.when.path = '/a/67e55044-10b1-426f-9247-bb680e5fe0c8'",
            ("67e55044-10b1-426f-9247-bb680e5fe0c8", "{id}"),
            "as a UUID",
        ),
        (
            "exempt.host.suffix = 'example.com'",
            ("'example", "'.example"),
            "`notexample.com`",
        ),
        (
            "exempt.path.suffix = '*.css'",
            ("*", ""),
            "stand for themselves",
        ),
        (
            "limit.a = { rate = '1/s', when = { 'json:/a' = 1, path.prefix = '/' } }",
            ("'/' ", "'/a' "),
            "on every path",
        ),
        (
            "breaker.a.key = 'ip|attr:user'",
            ("ip|attr:user", "attr:user|ip"),
            "put it last",
        ),
        (
            "tier.a = { level = 1, reads = 'fallback' }",
            (" }", ", fallback.body = '' }"),
            "no `fallback`",
        ),
    ] {
        let warned = check(doubtful);
        let [warning] = warned.warnings() else {
            panic!("{doubtful}: {:?}", warned.warnings())
        };
        assert!(
            warning.message().contains(words) && warning.line() > Some(1),
            "{warning}"
        );
        assert_eq!(check(&doubtful.replace(remedy.0, remedy.1)).warnings(), []);
    }
}

#[test]
fn shows_the_quota_tree_as_one_node_enforces_it() {
    let check = check(
        r#"
        nodes = 4
        limit.draws = { within = "app", rate = "50%", key = "ip" }
        limit.other = { concurrency = 3 }
        limit.app = { within = "sale", rate = "30%", when.path = "/app" }
        limit.sale = { key = "attr:sale", rate = "100/s", scope = "fleet", overrides = { big = "400/s", new.mode = "observe" } }
        "#,
    );
    let rate = |terms: &Terms| {
        terms
            .rates
            .iter()
            .map(ToString::to_string)
            .collect::<String>()
    };
    let lines: Vec<_> = (check.limits().iter())
        .map(|limit| {
            format!(
                "{} {} {} [{}]",
                limit.depth,
                limit.name,
                rate(&limit.terms),
                limit.key.join(" ")
            )
        })
        .collect();
    assert_eq!(
        lines,
        [
            "0 other  []",
            "0 sale 25/s [attr:sale]",
            "1 app 7.5/s [attr:sale]",
            "2 draws 3.75/s [attr:sale ip]"
        ]
    );
    let overrides = check.limits()[3].overrides.iter();
    let overrides: Vec<_> = overrides
        .map(|(value, terms)| (value.as_str(), rate(terms), terms.mode))
        .collect();
    assert_eq!(
        overrides,
        [
            ("big", "15/s".into(), Mode::Enforce),
            ("new", "3.75/s".into(), Mode::Observe)
        ]
    );
}

#[test]
fn the_stated_burst_and_most_in_a_period_are_what_a_greedy_caller_gets() {
    for algorithm in [
        "token-bucket",
        "fixed-window",
        "sliding-window",
        "smooth",
        "leaky-bucket",
    ] {
        let rules = format!(
            "nodes = 2\nlimit.a = {{ rate = '20/s', scope = 'fleet', algorithm = '{algorithm}' }}"
        );
        let stated = check(&rules).limits()[0].terms.rates[0];
        let rig = Rig::new(&rules);
        rig.time.advance(SECOND / 2);
        let passed: Vec<_> = (0..10)
            .map(|_| {
                let passed = rig.passes(30, || get("/"));
                rig.time.advance(SECOND / 10);
                passed as u64
            })
            .collect();
        assert_eq!(passed[0], stated.burst, "{algorithm}");
        // A bucket's last token comes at the very end of the period.
        let short = stated.most_in_period.checked_sub(passed.iter().sum());
        assert!(
            matches!(short, Some(0 | 1)),
            "{algorithm}: {passed:?} {stated:?}"
        );
    }
}

#[test]
fn checking_and_replaying_open_no_journal() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.toml");
    std::fs::write(&file, policy("degrade.journal = 'writes.db'")).unwrap();
    floodwall::guard::__private::Replay::new(&Check::from_file(&file).unwrap());
    assert!(!folder.path().join("writes.db").exists());
    floodwall::guard::Guard::from_file(&file).unwrap();
    assert!(folder.path().join("writes.db").exists());
}
