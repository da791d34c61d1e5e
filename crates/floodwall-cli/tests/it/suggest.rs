use crate::{Folder, assert_has};

const REQUESTS: u64 = 1000;

fn trace() -> String {
    let (mut random, mut millis) = (fastrand::Rng::with_seed(9), 0);
    let line = |_| {
        millis += random.u64(..40);
        format!(
            "{{\"at\": {millis}e-3, \"peer\": \"192.0.2.{}\"}}\n",
            random.u8(..3)
        )
    };
    (0..REQUESTS).map(line).collect()
}

/// Pastes the suggestion for `written` beside `other`, and replays it with each number lowered.
fn assert_lowest(written: &str, other: &str) {
    let (folder, trace) = (
        Folder::new(&format!(
            "[limit.api]\nmode = 'observe'\n{written}\n{other}"
        )),
        trace(),
    );
    let pasted = folder.ok("suggest floodwall.toml - --refuse 2%", &trace);
    let refused = |settings: &str| {
        let report = Folder::new(&format!("{settings}\n{other}")).report(&trace);
        report["total"]["refused"].as_u64().unwrap()
    };
    let count = refused(&pasted);
    assert!(count <= REQUESTS / 50, "{pasted}");
    assert_has(&pasted, &[&format!("together they refuse {count} of")]);

    let settings = &pasted[pasted.find("[limit.api]").unwrap()..];
    let numbers = settings
        .split(|c: char| !c.is_ascii_digit())
        .filter(|number| !number.is_empty() && *number != "1");
    for number in numbers {
        let (before, rest) = settings.split_at(number.as_ptr().addr() - settings.as_ptr().addr());
        let lower = format!(
            "{before}{}{}",
            number.parse::<u64>().unwrap() - 1,
            &rest[number.len()..]
        );
        assert!(refused(&lower) > REQUESTS / 50, "{lower}");
    }
}

#[test]
fn a_buckets_rate_and_burst_are_enough_and_no_lower_is() {
    assert_lowest("rate = '1/s'", "key = 'ip'");
    assert_lowest("rate = '900/s'\nburst = 300", "cost = 3");
}

#[test]
fn other_algorithms_get_their_lowest_rate() {
    assert_lowest("rate = '5/min'", "key = 'ip'\nalgorithm = 'sliding-window'");
    assert_lowest("rate = '5/s'", "algorithm = 'leaky-bucket'\nqueue = 4");
}

#[test]
fn lists_and_shares_keep_their_form() {
    let folder = Folder::new(
        "limit.all = { rate = ['1/s', '9/min'] }
         limit.one = { within = 'all', when = { ip = '192.0.2.1' }, rate = '1%' }
         limit.idle = { when = { path = '/idle' }, rate = '1/s' }",
    );
    let pasted = folder.ok("suggest floodwall.toml - --refuse 0", trace());
    assert_has(
        &pasted,
        &[
            "together they refuse 0 of",
            "/s\", \"",
            "%\"\n",
            "idle is left as it is",
        ],
    );
    assert_has(
        &folder.error("suggest floodwall.toml - --refuse 5", ""),
        &["such as 1%"],
    );
}

#[test]
fn a_selector_that_a_recording_lacks_is_named() {
    let folder = Folder::new("limit.api = { key = ['route', 'cookie:id'], rate = '1/s' }");
    let output = folder.run("suggest floodwall.toml -", r#"{"at": 1}"#);
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["Not applied", "`route`", "has `cookie:id`"],
    );
}

#[test]
fn requests_that_are_refused_for_want_of_a_key_do_not_raise_the_rate() {
    let folder = Folder::new("limit.api = { key = 'attr:user', missing = 'reject', rate = '9/s' }");
    let traffic = "{\"at\": 1}\n".repeat(5) + r#"{"at": 1, "attrs": {"user": "ann"}}"#;
    assert_has(
        &folder.ok("suggest floodwall.toml -", traffic),
        &["rate = \"1/s\"", "together they refuse 5 of 6"],
    );
}

#[test]
fn no_burst_is_added_that_would_apply_to_an_override() {
    let folder =
        Folder::new("[limit.api]\nkey = 'ip'\nrate = '1/s'\noverrides.'192.0.2.9' = '2000/s'");
    let pasted = folder.ok("suggest floodwall.toml - --refuse 2%", trace());
    assert!(
        pasted.contains("rate =") && !pasted.contains("burst ="),
        "{pasted}"
    );
}
