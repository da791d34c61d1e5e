use std::collections::HashSet;
use std::net::IpAddr;

use floodwall_core::__private::Fingerprinter;
use floodwall_core::{Key, NoKey, Selector, borrowing};

struct Job {
    tenant: String,
    queue: Option<u32>,
}

fn select(selector: &impl Selector<Job>, job: &Job) -> Result<Key<'static>, NoKey> {
    let mut key = Key::new();
    selector.select(job, &mut key)?;
    Ok(key.into_owned())
}

#[test]
fn parts_never_run_together() {
    let ip: IpAddr = "97.98.99.100".parse().unwrap();
    let keys = [
        Key::new(),
        Key::from(""),
        Key::from(("", "")),
        Key::from(("a_b", "c")),
        Key::from(("a", "b_c")),
        Key::from(("ab", "cd")),
        Key::from(("abc", "d")),
        Key::from("abcd"),
        Key::from(ip),
    ];
    let hasher = Fingerprinter::default();
    let prints: HashSet<_> = keys
        .iter()
        .map(|key| hasher.fingerprint(key.parts()))
        .collect();
    assert_eq!(prints.len(), keys.len());
}

#[test]
fn one_value_is_one_key_however_it_is_held() {
    let hasher = Fingerprinter::default();
    let ip = |text: &str| Key::from(text.parse::<IpAddr>().unwrap());
    for (one, other) in [
        (Key::from("42"), Key::from(42_u64)),
        (Key::from("tenant"), Key::from("tenant".to_owned())),
        (ip("192.0.2.1"), ip("::ffff:192.0.2.1")),
    ] {
        assert_eq!(one, other);
        assert_eq!(
            hasher.fingerprint(one.parts()),
            hasher.fingerprint(other.parts())
        );
    }
}

#[test]
fn a_pair_of_selectors_needs_both_values() {
    let both = (borrowing(|job: &Job| Some(&job.tenant)), |job: &Job| {
        job.queue
    });
    let job = |queue| Job {
        tenant: "acme".into(),
        queue,
    };
    assert_eq!(select(&both, &job(Some(7))), Ok(Key::from(("acme", "7"))));
    assert_eq!(select(&both, &job(None)), Err(NoKey::Absent));
}

#[test]
fn a_repeated_part_does_not_hide_a_missing_one() {
    struct Repeated;

    impl Selector<Job> for Repeated {
        fn select(&self, _: &Job, _: &mut Key<'_>) -> Result<(), NoKey> {
            Err(NoKey::Conflicting)
        }
    }

    let queue = |job: &Job| job.queue;
    let job = Job {
        tenant: String::new(),
        queue: None,
    };
    assert_eq!(select(&(Repeated, queue), &job), Err(NoKey::Absent));
    assert_eq!(select(&(queue, Repeated), &job), Err(NoKey::Absent));
}
