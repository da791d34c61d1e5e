use std::fs;

use floodwall::guard::{Check, Guard, Policy, PolicyError};

use super::rig::policy;

fn refused(rules: &str) -> PolicyError {
    Guard::from_toml(&policy(rules)).expect_err(rules)
}

#[test]
fn an_error_shows_file_line_column_text_and_the_likely_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.toml");
    fs::write(
        &file,
        "version = 1\n\n[limit.api]\nrate = '5/s'\n  brust = 20\n",
    )
    .unwrap();
    let expected = format!(
        "{}:5:3: error: limit.api.brust: unknown setting `brust`; did you mean `burst`?\n    \
         5 |   brust = 20\n      |   ^^^^^",
        file.display()
    );
    assert_eq!(Guard::from_file(&file).unwrap_err().to_string(), expected);
}

#[test]
fn a_mistake_in_a_text_match_is_shown_in_its_place() {
    for (entry, text, words) in [
        (
            "path = { regex = ['a', 'b('] }",
            "'b('",
            "unclosed group, at character 2",
        ),
        (
            "path = ['/a', { regex = '(a{999}){999}' }]",
            "'(a{999}){999}'",
            "too large",
        ),
        (r#"path.regex = "\bbot""#, r#""\bbot""#, "single quotes"),
        (
            "path = { Prefix = '/a' }",
            "Prefix",
            "did you mean `prefix`",
        ),
        (
            "path = { starts_with = '/a' }",
            "starts_with",
            "choose from prefix, suffix",
        ),
        (
            "path = { prefix = '/a', suffix = 'b' }",
            "'b'",
            "a table has one of",
        ),
        ("path = { ignore_case = true }", "path", "write one of"),
        ("path.prefix = 'api/'", "'api/'", "starts with `/`"),
        ("path.contains = '?a='", "'?a='", "query:NAME"),
        ("path.contains = []", "[]", "the list is empty"),
        ("'header:a'.contains = ''", "''", "in every value"),
        ("ip.prefix = '10.'", "'10.'", "write a range"),
        ("host.suffix = '*.a.test'", "'*.a.test'", "part of no host"),
        ("host = '*.a.test'", "'*.a.test'", "{ suffix = "),
    ] {
        let error = refused(&format!("exempt.{entry}"));
        let [one] = error.diagnostics() else {
            panic!("{error}")
        };
        assert_eq!(one.text(), Some(text), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn all_the_regexes_of_a_policy_have_one_bound() {
    let large = "[02468acegikmoqsuwyACEGIKMOQSUWY]{3000}";
    let rule = |name, count| {
        format!(
            "breaker.{name}.when.path.regex = {:?}\n",
            vec![large; count]
        )
    };
    let error = refused(&(rule("a", 10) + &rule("b", 75)));
    assert_eq!(error.diagnostics().len(), 1, "{error}");
    assert!(error.to_string().contains("together"), "{error}");
}

#[test]
fn all_errors_come_at_once_and_none_is_an_echo() {
    let error = refused(
        r#"[limit."café"]
key = ["ip", "heder:x"]
algorithm = "leaky-buket"
queue = 5
rate = ["1/s", "fast"]
[limit.child]
within = "cafe"
rate = "10%"
when = [{ path = "/a" }, { path = ["/b", "c"] }]
[braker.x]
[tier.t]
levle = 1
[breaker.b]
probes = 0
"#,
    );
    let found: Vec<_> = (error.diagnostics().iter())
        .map(|one| {
            (
                one.line().unwrap(),
                one.column().unwrap(),
                one.text().unwrap(),
                one.suggestion(),
            )
        })
        .collect();
    let expected = [
        (3, 14, "\"heder:x\"", None),
        (4, 13, "\"leaky-buket\"", Some("leaky-bucket")),
        (6, 16, "\"fast\"", None),
        (8, 10, "\"cafe\"", Some("café")),
        (10, 42, "\"c\"", None),
        (11, 2, "braker", Some("breaker")),
        (13, 1, "levle", Some("level")),
        (15, 10, "0", None),
    ];
    assert_eq!(found, expected, "{error}");
    assert!(error.to_string().contains("did you mean `header`?"));
}

#[test]
fn a_setting_that_cannot_take_effect_is_an_error_in_its_place() {
    for (rules, setting) in [
        ("nodes = 0", "nodes"),
        ("max_body = '1GiB'", "body_memory"),
        ("body_timeout = 10", "body_timeout"),
        ("key_memory = 0", "key_memory"),
        ("exempt = [{}]", "exempt"),
        ("exempt.path = []", "exempt.path"),
        ("refusal.status = 99", "refusal.status"),
        ("refusal.content_type = 'text/html'", "refusal.content_type"),
        ("store.url = 'store.invalid'", "store.url"),
        ("client_ip = []", "client_ip"),
        ("client_ip.header = 'forwarded'", "client_ip.header"),
        (
            "client_ip = { trusted_hops = 1, trusted_proxies = '10.0.0.1' }",
            "client_ip.trusted_hops",
        ),
        (
            "client_ip = { header = 'forwarded', trusted_proxies = [] }",
            "client_ip.header",
        ),
        (
            "client_ip = { header = 'forwarded', trusted_hops = 0 }",
            "client_ip.header",
        ),
        ("exempt.method = 'GET, HEAD'", "exempt.method"),
        ("exempt.method = ['GET', 'PUT|POST']", "exempt.method"),
        ("exempt.host = '*.example.com'", "exempt.host"),
        ("exempt.host = 'https://example.com'", "exempt.host"),
        ("exempt.route = '/users/:id'", "exempt.route"),
        ("limit.a = { rate = '1/s', key = [] }", "limit.a.key"),
        ("breaker.a.key = []", "breaker.a.key"),
        ("breaker.a.key = 'attr:user, ip'", "breaker.a.key"),
        ("breaker.a.key = 'attr:user or ip'", "breaker.a.key"),
        ("breaker.a.key = 'path|ip'", "breaker.a.key"),
        ("exempt.path = '/a, /b'", "exempt.path"),
        ("exempt.path = '/a '", "exempt.path"),
        (
            "limit.a = { rate = '1/s', key = 'attr:user|ip', overrides.'10.0.0.0/8' = '2/s' }",
            "limit.a.overrides.\"10.0.0.0/8\"",
        ),
        (
            "limit.a = { rate = '1/s', key = 'path', overrides.'/{id}' = '2/s' }",
            "limit.a.overrides.\"/{id}\"",
        ),
        (
            "limit.a = { rate = '1/s', key = 'path', overrides.x = {} }",
            "limit.a.overrides.x",
        ),
        (
            "limit.a = { rate = '1/s', key = 'path', overrides.x = { rate = 'unlimited', burst = 2 } }",
            "limit.a.overrides.x.burst",
        ),
        ("limit.a = {}", "limit.a.rate"),
        ("limit.'' = { rate = '1/s' }", "limit.\"\""),
        ("limit.a.rate = 100", "limit.a.rate"),
        ("limit.a.rate = []", "limit.a.rate"),
        ("limit.a.rate = '30%'", "limit.a.rate"),
        ("limit.a.rate = '1/month'", "limit.a.rate"),
        ("limit.a = { rate = '1/s', when = [] }", "limit.a.when"),
        ("limit.a = { rate = '1/s', cells = 5 }", "limit.a.cells"),
        ("limit.a = { rate = '1/s', burst = -1 }", "limit.a.burst"),
        (
            "limit.a = { rate = ['1/s', '9/h'], burst = 5 }",
            "limit.a.burst",
        ),
        (
            "limit.a.rate = ['1/s', '9/h']\nlimit.b = { within = 'a', rate = '5%', burst = 5 }",
            "limit.b.burst",
        ),
        (
            "limit.a.concurrency = 1\nlimit.b = { within = 'a', rate = '5%' }",
            "limit.b.rate",
        ),
        (
            "limit.a = { rate = '1/s', algorithm = 'leaky-bucket', queue = 1, max_wait = '1s' }",
            "limit.a.queue",
        ),
        ("limit.a = { rate = '1/s', hold = 'head' }", "limit.a.hold"),
        ("limit.a = { rate = '1/s', cost = 0 }", "limit.a.cost"),
        (
            "limit.a = { rate = '1/s', default_cost = 2 }",
            "limit.a.default_cost",
        ),
        ("limit.a = { rate = '1/s', count = 4010 }", "limit.a.count"),
        (
            "limit.a = { rate = '1/s', missing = 'skip' }",
            "limit.a.missing",
        ),
        (
            "limit.a = { rate = '1/s', overrides.x = '2/s' }",
            "limit.a.overrides",
        ),
        (
            "limit.a = { rate = '1/s', key = 'ip', overrides.x = '2/s' }",
            "limit.a.overrides.x",
        ),
        (
            "limit.a = { rate = '1/s', key = 'path', overrides.x.rat = '2/s' }",
            "limit.a.overrides.x.rat",
        ),
        (
            "limit.a = { rate = '1/s', key = 'host', overrides = { x = '2/s', X = '3/s' } }",
            "limit.a.overrides.X",
        ),
        (
            "limit.a = { rate = '1/s', rate_from = 'header:x-rate' }",
            "limit.a.rate_from",
        ),
        ("limit.a = { concurrency = 1, ban = '1s' }", "limit.a.ban"),
        (
            "limit.a = { concurrency = 1, scope = 'fleet' }",
            "limit.a.scope",
        ),
        ("limit.a = { rate = '1/s', within = 'a' }", "limit.a.within"),
        ("admission = { limit = 5, max = 9 }", "admission.max"),
        ("admission = { min = 5, max = 4 }", "admission.max"),
        ("admission.hold = 'body'", "admission.hold"),
        ("admission.limit = 'auto'", "admission.limit"),
        ("admission = {}\nclass.a = {}", "class.a.priority"),
        ("admission = {}\nclass.a.priority = 10", "class.a.priority"),
        (
            "admission = {}\nclass = { a = { priority = 1, reserve = 0.6 }, b = { priority = 2, reserve = 0.6 } }",
            "class.b.reserve",
        ),
        (
            "class.a = { priority = 1, reserve = 0.1 }",
            "class.a.reserve",
        ),
        ("pressure.cpu = 0.8", "pressure"),
        ("admission = {}\npressure.cpu = 80", "pressure.cpu"),
        ("breaker.a.slow_rate = 0.5", "breaker.a.slow_rate"),
        ("breaker.a.window = 5", "breaker.a.min_calls"),
        ("breaker.a.failures = ['6xx']", "breaker.a.failures"),
        (
            "tier.a = { level = 1, max_stale = '1s' }",
            "tier.a.max_stale",
        ),
        (
            "tier.a = { level = 1, fallback.body = 'x' }",
            "tier.a.fallback",
        ),
        ("tier.a = { level = 1, writes = 'defer' }", "tier.a.writes"),
        (
            "tier.a = { level = 1, reads = 'fallback', fallback.file = 'not/there' }",
            "tier.a.fallback.file",
        ),
        (
            "tier.a = { level = 1, reads = 'fallback', fallback = { status = 204, body = 'x' } }",
            "tier.a.fallback.status",
        ),
        ("degrade.keep = 12", "degrade.keep"),
        ("degrade.journal_size = '1MiB'", "degrade.journal_size"),
    ] {
        let error = refused(rules);
        let settings: Vec<_> = error
            .diagnostics()
            .iter()
            .map(|one| one.setting().unwrap())
            .collect();
        assert_eq!(settings, [setting], "{error}");
    }
}

#[test]
fn a_setting_in_the_wrong_place_is_told_the_right_one() {
    for (rules, words) in [
        ("[limit.a]\nrate = '1/s'\nnodes = 3", "belongs at the top"),
        (
            "[client_ip]\nheaders = 'forwarded'",
            "did you mean `header`?",
        ),
        ("[limit]\nrate = '1/s'", "`[limit.NAME]`"),
        ("[[breaker]]\nprobes = 1", "`[breaker.NAME]`"),
    ] {
        let error = refused(rules).to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_cycle_is_spelt_out() {
    let error = refused(
        "limit.a = { rate = '1/s', within = 'b' }\nlimit.b = { rate = '1/s', within = 'a' }",
    );
    assert_eq!(
        error.diagnostics()[0].message(),
        "this is a cycle: a is within b is within a"
    );
}

#[test]
fn a_rule_written_twice_is_an_error_in_any_format() {
    let error = refused("[limit.api]\nrate = '1/s'\n[limit.api]\nrate = '2/s'");
    assert!(
        error
            .to_string()
            .starts_with("line 4, column 8: error: `api` is written twice"),
        "{error}"
    );

    let json = r#"{"version": 1, "limit": {"api": {"rate": "1/s"}, "api": {"rate": "2/s"}}}"#;
    assert!(
        serde_json::from_str::<Policy>(json)
            .unwrap_err()
            .to_string()
            .contains("`api` is written twice")
    );
}

#[test]
fn a_fallback_function_needs_its_tier() {
    let builder = Guard::builder().fallback("serch", async |_| Err("unused".into()));
    let error = builder
        .load_toml(&policy("tier.search.level = 1"))
        .unwrap_err();
    assert_eq!(error.diagnostics()[0].suggestion(), Some("search"));
}

#[test]
fn only_version_one_is_a_policy() {
    for text in ["", "# nothing yet\n", "[limit.a]\nrate = '1/s'"] {
        assert!(
            Guard::from_toml(text)
                .unwrap_err()
                .to_string()
                .contains("`version = 1`")
        );
    }
    let error = Guard::from_toml("version = 2\nnovelty = true").unwrap_err();
    assert_eq!(error.diagnostics().len(), 1);
    assert_eq!(error.diagnostics()[0].text(), Some("2"));
    assert!(Guard::from_policy(serde_json::from_str(r#"{"version": 2}"#).unwrap()).is_err());
}

#[test]
fn a_policy_past_a_bound_is_refused() {
    let padded = format!("version = 1\n#{}", " ".repeat(Policy::MAX_FILE_SIZE));
    assert!(
        Guard::from_toml(&padded)
            .unwrap_err()
            .to_string()
            .contains("8 MiB")
    );

    let mut many = Policy::default();
    many.breaker = (0..=Policy::MAX_RULES)
        .map(|number| (number.to_string(), Default::default()))
        .collect();
    assert!(
        Guard::from_policy(many)
            .unwrap_err()
            .to_string()
            .contains("10001 rules")
    );

    let chain = |length| {
        let link = |n: usize| format!("limit.l{n} = {{ rate = '50%', within = 'l{}' }}\n", n - 1);
        policy("limit.l0.rate = '1/s'\n") + &(1..length).map(link).collect::<String>()
    };
    Guard::from_toml(&chain(16)).unwrap();
    assert!(
        Guard::from_toml(&chain(17))
            .unwrap_err()
            .to_string()
            .contains("at most 16")
    );

    let nested = format!("exempt = {}", "[".repeat(100_000));
    assert!(refused(&nested).to_string().len() < 1000);
    let unknown: String = (0..500).map(|number| format!("x{number} = 1\n")).collect();
    assert_eq!(refused(&unknown).diagnostics().len(), 100);
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_typed() {
    let clean = "version = 1\n[limit.a]\nrate = '5/s'\nalgorithm = 'sliding-window'\ncells = 5\nmax_wait = '90s'\n";
    let typed = clean
        .replace("sliding-window", "Sliding_Window")
        .replace("= 5", "= '5'")
        .replace("90s", "1.5 Min");
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(clean.encode_utf16())
        .flat_map(u16::to_le_bytes);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("policy.toml");
    for bytes in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        typed.into(),
        utf16.collect(),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_eq!(
            Check::from_file(&file).unwrap().policy(),
            Check::from_toml(clean).unwrap().policy()
        );
    }
    fs::write(&file, b"version = 1\n[limit.'caf\xe9']").unwrap();
    assert!(
        Check::from_file(&file)
            .unwrap_err()
            .to_string()
            .contains(":2:12: error: this is not UTF-8")
    );
}

#[test]
fn a_pasted_space_or_quote_is_named() {
    for (rules, code) in [
        ("nodes =\u{a0}2", "U+00A0"),
        ("nodes\u{a0}= 2", "U+00A0"),
        ("nodes = 2\u{a0}", "U+00A0"),
        ("\u{a0}nodes = 2", "U+00A0"),
        ("[limit.a]\u{a0}", "U+00A0"),
        ("[limit.a]\nrate\u{a0}=\u{a0}'1/s'", "U+00A0"),
        ("limit.a = { rate\u{202f}= '1/s' }", "U+202F"),
        ("limit.a.rate = '1/s'\u{a0}# the usual", "U+00A0"),
        ("exempt.'header:x'\u{a0}= 'y'", "U+00A0"),
        ("headers = “none”", "U+201C"),
    ] {
        let error = refused(rules);
        let first = &error.diagnostics()[0];
        assert!(first.message().starts_with(code), "{error}");
        assert!(!first.text().unwrap().is_ascii(), "{error}");
    }
    let in_a_comment = refused("nodes = two # \u{a0}").to_string();
    assert!(!in_a_comment.contains("U+"), "{in_a_comment}");
}

#[test]
fn an_error_passes_no_control_characters_to_the_terminal() {
    assert!(!refused("\"\\u001b[2J\" = 1").to_string().contains('\u{1b}'));
}

#[test]
fn settings_that_could_only_be_ignored_are_errors() {
    let tier = "[tier.a]\nlevel = 3\nreads = 'cache'\n";
    let child = "limit.p = { key = 'header:x', missing = 'skip', ignore_case = true, rate = '1/s' }\n\
                 [limit.c]\nwithin = 'p'\nrate = '1/s'\n";
    for (rules, setting) in [
        (format!("{tier}when = {{}}"), "tier.a.when"),
        (format!("{tier}read_when = {{}}"), "tier.a.read_when"),
        (format!("{tier}on = 'timeout'"), "tier.a.on"),
        ("[admission]\n[pressure]".into(), "pressure"),
        (format!("{child}ignore_case = false"), "limit.c.ignore_case"),
        (format!("{child}missing = 'reject'"), "limit.c.missing"),
        (
            format!("{child}[limit.g]\nwithin = 'c'\nrate = '1/s'\nmissing = 'reject'"),
            "limit.g.missing",
        ),
    ] {
        let error = refused(&rules).to_string();
        assert!(error.contains(&format!("error: {setting}")), "{error}");
    }
}
