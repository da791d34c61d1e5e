use std::thread;

use floodwall_core::{Decision, Gate, Missing, Mode, QuotaHeaders, Reason};
use floodwall_rate::__private::Verdict;
use floodwall_rate::{Limits, Rule};

use super::*;

fn all<const N: usize>(configs: [RateLimitConfig; N]) -> ([RateLimit; N], ManualClock) {
    let time = ManualClock::new();
    (
        configs.map(|config| config.build_with_clock(&time).unwrap()),
        time,
    )
}

fn admitted<Req: Clone>(gate: &impl Gate<Req>, request: Req, times: usize) -> usize {
    let admits = |_: &usize| matches!(gate.admit(&mut request.clone(), SERVER), Decision::Admit(_));
    (0..times).filter(admits).count()
}

#[test]
fn a_refusal_by_one_limit_charges_no_other() {
    for order in [[0, 1], [1, 0]] {
        let (limits, _) = all([config("10/min"), config("30/h")]);
        let ordered = order.map(|index| &limits[index]);
        assert_eq!((0..31).filter(|_| run(&ordered, 1).is_ok()).count(), 10);
        assert_eq!(left(&limits[1], "k"), 20);
    }
}

#[test]
fn racing_threads_are_charged_to_all_or_none() {
    for algorithm in [Algorithm::TokenBucket, Algorithm::SlidingWindow] {
        let ([wide, narrow], _) = all([config("5000/h"), config("1000/h").algorithm(algorithm)]);
        let passed: usize = thread::scope(|scope| {
            let orders = [[&wide, &narrow], [&narrow, &wide]].repeat(4).into_iter();
            let race = |order: [_; 2]| {
                scope.spawn(move || (0..400).filter(|_| run(&order, 1).is_ok()).count())
            };
            let threads: Vec<_> = orders.map(race).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .sum()
        });
        assert_eq!((passed, left(&wide, "k")), (1000, 4000));
    }
}

#[test]
fn waits_do_not_add_up_and_the_longest_refusal_is_named() {
    let ([a, b], _) = all([
        config("1/s").name("a").max_wait(ms(1000)),
        config("1/3s").name("b").max_wait(ms(3000)),
    ]);
    assert_eq!(
        [(); 2].map(|()| run(&[&a, &b], 1).unwrap()),
        [ms(0), ms(3000)]
    );
    let refusal = run(&[&a, &b], 1).unwrap_err();
    assert_eq!(
        (refusal.rule(), refusal.retry_after()),
        (Some("b"), Some(ms(3000)))
    );
}

#[test]
fn a_delayed_request_counts_in_the_window_in_which_it_runs() {
    let ([slow, window], time) = all([
        config("1/s").max_wait(ms(5000)),
        config("2/s").algorithm(Algorithm::FixedWindow),
    ]);
    run(&[&slow], 1).unwrap();
    assert_eq!(run(&[&slow, &window], 1).unwrap(), ms(1000));
    assert_eq!(left(&window, "k"), 2);
    time.set(at(1000));
    assert_eq!(left(&window, "k"), 1);
}

#[test]
fn an_observed_limit_affects_nothing_and_hides_nothing() {
    for order in [[0, 1], [1, 0]] {
        let (limits, _) = all([config("1/h").mode(Mode::Observe), config("3/h")]);
        let ordered = order.map(|index| &limits[index]);
        assert_eq!((0..5).filter(|_| run(&ordered, 1).is_ok()).count(), 3);
        let [shadow, real] = limits.map(|limit| limit.stats());
        assert_eq!((shadow.refused, shadow.would_have_refused), (0, 4));
        assert_eq!(
            (real.admitted, real.refused, real.would_have_refused),
            (3, 2, 0)
        );
    }
}

#[test]
fn each_limit_gives_its_own_verdict() {
    let ([spent, fresh, off], time) =
        all([config("1/s"), config("1/s"), config("0/s").mode(Mode::Off)]);
    run(&[&spent], 1).unwrap();
    let mut charge = Charge::new();
    for limit in [&spent, &fresh, &off] {
        charge.add(Claim::new(limit, "k"));
    }
    charge.reserve(SERVER, time.now()).unwrap_err();
    let refuse = Verdict::Refuse {
        reason: Reason::RateLimited,
        retry_after: Some(ms(1000)),
    };
    let verdicts: Vec<_> = charge.verdicts().map(|(.., verdict)| verdict).collect();
    assert_eq!(
        verdicts,
        [refuse, Verdict::Admit { wait: ms(0) }, Verdict::Skipped]
    );
}

#[test]
fn cancelling_gives_the_whole_charge_back() {
    let (limits, _) = all(ALGORITHMS.map(|algorithm| config("5/s").algorithm(algorithm)));
    let before = limits.each_ref().map(|limit| left(limit, "k"));
    reserve(&limits.each_ref(), 5).unwrap().cancel();
    assert_eq!(limits.each_ref().map(|limit| left(limit, "k")), before);
}

#[test]
fn cancelling_a_known_keys_usual_cost_gives_it_back() {
    let (limits, _) = all([config("10/h").cost(3), config("10/h")]);
    run(&limits.each_ref(), 1).unwrap();
    reserve(&limits.each_ref(), 1).unwrap().cancel();
    assert_eq!(limits.each_ref().map(|limit| left(limit, "k")), [7, 9]);
}

#[test]
fn two_claims_on_one_key_add_up() {
    let (limit, _) = start(config("5/h"));
    assert_eq!(
        (0..5).filter(|_| run(&[&limit, &limit], 1).is_ok()).count(),
        2
    );
}

#[test]
fn children_inherit_key_rate_mode_and_nodes() {
    type Draw = (&'static str, bool);
    let parent = config("100/s").nodes(10).ignore_case(true);
    let parent = parent
        .override_for("Big", "200/s".parse::<Allowance>().unwrap())
        .override_for("new", Mode::Observe);
    let ([campaign, app, web], _) = all([parent, config("30%"), config("100%")]);
    let campaign = campaign.per(|draw: &Draw| draw.0);
    let limits = (app.within(&campaign).when(|draw: &Draw| draw.1))
        .and(web.within(&campaign).unless(|draw: &Draw| draw.1));

    assert_eq!(admitted(&limits, ("a", true), 50), 3);
    assert_eq!(admitted(&limits, ("A", true), 50), 0);
    assert_eq!(admitted(&limits, ("a", false), 50), 7);
    assert_eq!(admitted(&limits, ("BIG", true), 50), 6);
    assert_eq!(admitted(&limits, ("new", true), 50), 50);
}

#[test]
fn a_nodes_share_of_a_bucket_is_exact_and_its_burst_at_least_one() {
    let (limit, _) = start(config("3/s").nodes(10));
    run(&[&limit], 1).unwrap();
    assert_eq!(
        run(&[&limit], 1).unwrap_err().retry_after(),
        Some(Duration::from_nanos(3_333_333_334))
    );
    assert_eq!(limit.stats().node_rates, ["3/10s".parse().unwrap()]);
}

#[test]
fn requests_without_a_key_share_skip_or_are_refused() {
    for (missing, mode, passes) in [
        (Missing::Shared, Mode::Enforce, 2),
        (Missing::Skip, Mode::Enforce, 5),
        (Missing::Reject, Mode::Enforce, 0),
        (Missing::Reject, Mode::Observe, 5),
    ] {
        let rule = start(config("2/h").mode(mode))
            .0
            .per(|user: &Option<u32>| *user)
            .missing(missing);
        assert_eq!(admitted(&rule, None, 5), passes, "{missing:?}");
    }
}

#[test]
fn the_app_can_supply_the_rate_and_the_cost() {
    type Job = (&'static str, &'static str, &'static str);
    let rule = start(config("4/h")).0.per(|job: &Job| job.0);
    let rule = rule
        .rate_from(|job: &Job| job.1)
        .cost_from(|job: &Job| job.2);
    assert_eq!(admitted(&rule, ("a", "9/h", "3"), 20), 3);
    assert_eq!(admitted(&rule, ("a", "12/h", "1"), 20), 3);
    assert_eq!(admitted(&rule, ("b", "lots", "-7"), 20), 4);
    assert_eq!(admitted(&rule, ("c", "", "99999999999999999999999"), 20), 0);
}

#[test]
fn the_limit_with_least_left_is_announced() {
    let (limits, _) =
        all(["9/s", "5/s, 3/min"].map(|rate| config(rate).headers(QuotaHeaders::XRateLimit)));
    let permit = reserve(&limits.each_ref(), 1).unwrap().into_permit();
    let quota = permit.quota().unwrap();
    assert_eq!(
        (quota.limit(), quota.remaining(), quota.reset()),
        (3, 2, ms(20_000))
    );
}

#[test]
fn admitting_a_known_key_under_eight_limits_allocates_nothing() {
    let algorithms = ALGORITHMS
        .into_iter()
        .filter(|&algorithm| algorithm != Algorithm::LeakyBucket);
    let time = ManualClock::new();
    let rule = |algorithm| -> Rule<u32> {
        let limit = config("1000/s")
            .algorithm(algorithm)
            .build_with_clock(&time)
            .unwrap();
        limit.per(|user: &u32| *user)
    };
    let limits: Limits<u32> = algorithms.cycle().take(8).map(rule).collect();
    let single = rule(Algorithm::TokenBucket);
    let admit = || assert_eq!(admitted(&limits, 7, 10) + admitted(&single, 7, 10), 20);
    admit();
    assert_eq!(allocation_counter::measure(admit).count_total, 0);
}

#[test]
fn repeating_one_part_of_a_key_does_not_excuse_the_lack_of_another() {
    use floodwall_core::{Decision, Gate, Missing, Reason};
    use floodwall_http::{Head, header};

    let limit = || start(config("9/s")).0;
    let flat = limit().per(header("a")).per(header("b"));
    let child = limit().within(limit().per(header("a"))).per(header("b"));
    for rule in [flat, child] {
        let request = axum::http::Request::get("/")
            .header("a", "1")
            .header("a", "2");
        let mut request = request.body(String::new()).unwrap();
        let head = Head::of_mut(&mut request);
        let decision = rule.missing(Missing::Reject).admit(head, SERVER);
        assert!(matches!(decision, Decision::Reject(why) if why.reason() == Reason::MissingKey));
    }
}

#[test]
fn a_job_with_no_tower_waits_for_all_its_limits_or_is_charged_to_none() {
    let ([each, total], time) = all([config("1/s").max_wait(ms(1000)), config("3/h")]);
    let limits = each.per(|tenant: &u32| *tenant).and(&total);
    let charge = |mut tenant| {
        let limits = limits.clone();
        tokio_test::task::spawn(async move { limits.charge(&mut tenant).await.map(drop) })
    };
    tokio_test::assert_ready_ok!(charge(1).poll());
    let mut second = charge(1);
    tokio_test::assert_pending!(second.poll());
    tokio_test::assert_ready_err!(charge(1).poll());
    assert_eq!(total.quota().unwrap().remaining(), 1);
    time.advance(ms(1000));
    tokio_test::assert_ready_ok!(second.poll());
}
