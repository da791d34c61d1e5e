use std::convert::Infallible;

use axum::body::{Body, to_bytes};
use axum::http::{Request, Response};
use floodwall_core::{Code, Outcome, Reason, Report};
use floodwall_http::{ForHttp, Head, header};
use floodwall_rate::{Bill, Rule};
use futures_util::stream;
use tower::{Layer, ServiceExt, service_fn};

use super::*;

#[test]
fn only_listed_answers_and_hanging_up_count() {
    let answer = |code| Report::from(Outcome::Success).with_code(code);
    for algorithm in [Algorithm::TokenBucket, Algorithm::SlidingWindow] {
        for (report, remaining) in [
            (answer(Code::Http(200)), 3),
            (answer(Code::Http(401)), 2),
            (answer(Code::Grpc(0)), 3),
            (answer(Code::Grpc(16)), 2),
            (Outcome::Ignored.into(), 3),
            (Outcome::Abandoned.into(), 2),
        ] {
            let (limit, _) = start(
                config("3/min")
                    .algorithm(algorithm)
                    .count([Code::Http(401), Code::Grpc(16)]),
            );
            let mut permit = reserve(&[&limit], 1).unwrap().into_permit();
            permit.answered(&Outcome::Success.into());
            assert_eq!(left(&limit, "k"), 2);
            permit.finish(report);
            assert_eq!(left(&limit, "k"), remaining, "{report:?}");
        }
    }
}

#[test]
fn a_ban_outlasts_the_refill_and_trying_does_not_extend_it() {
    let (limit, time) = start(config("1/s").ban(ms(900_000)));
    run(&[&limit], 1).unwrap();
    assert_eq!(
        run(&[&limit], 1).unwrap_err().retry_after(),
        Some(ms(900_000))
    );
    time.set(at(600_000));
    let refusal = limit.try_acquire_for("k").unwrap_err();
    assert_eq!(
        (refusal.reason(), refusal.retry_after()),
        (Reason::Banned, Some(ms(300_000)))
    );
    time.set(at(900_000));
    assert_eq!(passing(&limit, "k", 1), 1);
}

#[test]
fn a_ban_ends_once_estimates_are_settled_for_as_much_less_as_the_refused_request_lacked() {
    for algorithm in [Algorithm::TokenBucket, Algorithm::FixedWindow] {
        let (limit, _) = start(config("100/h").algorithm(algorithm).ban(ms(900_000)));
        let [first, second] = [(); 2].map(|()| limit.try_spend("k", 45).unwrap());
        limit.try_spend("k", 45).unwrap_err();
        first.settle(11);
        assert_eq!(
            limit.try_acquire_for("k").unwrap_err().reason(),
            Reason::Banned
        );
        second.settle(44);
        assert_eq!(passing(&limit, "k", 45), 45);
    }
}

#[test]
fn a_settled_cost_can_leave_a_debt_or_give_back() {
    for algorithm in [Algorithm::TokenBucket, Algorithm::FixedWindow] {
        let (limit, time) = start(config("100/s").algorithm(algorithm));
        limit.try_spend("k", 80).unwrap().settle(30);
        limit.try_acquire_for("k").unwrap().refund();
        assert_eq!(left(&limit, "k"), 70);
        limit.try_acquire_for("k").unwrap().settle(520);
        time.set(at(4000));
        assert_eq!(left(&limit, "k"), 0, "{algorithm:?}");
        time.set(at(5000));
        assert_eq!(left(&limit, "k"), 50, "{algorithm:?}");
    }
}

/// Sends a request through `rule` to a handler that echoes its body, and keeps any bill.
async fn echo(rule: &Rule<Head>, request: Request<Body>) -> Response<Body> {
    let handler = service_fn(|request: Request<Body>| async {
        let (head, body) = request.into_parts();
        let mut response = Response::new(Body::from(to_bytes(body, usize::MAX).await.unwrap()));
        *response.extensions_mut() = head.extensions;
        Ok::<_, Infallible>(response)
    });
    let response = rule.for_server().layer(handler).oneshot(request).await;
    response.unwrap().map(Body::new)
}

fn chunks() -> Request<Body> {
    Request::new(Body::from_stream(stream::iter(
        ["twelve bytes"; 5].map(Ok::<_, Infallible>),
    )))
}

#[tokio::test]
async fn request_bytes_are_charged_in_advance_or_as_they_pass() {
    let (limit, _) = start(config("100B/s"));
    let rule = Rule::from(&limit).request_bytes();
    assert_eq!(
        echo(&rule, Request::new("x".repeat(101).into()))
            .await
            .status(),
        429
    );
    assert_eq!(echo(&rule, chunks()).await.status(), 200);
    assert_eq!(limit.quota().unwrap().remaining(), 40);
    assert_eq!(echo(&rule, chunks()).await.status(), 200);
    assert_eq!(echo(&rule, chunks()).await.status(), 429);
}

#[tokio::test]
async fn a_response_over_the_quota_is_whole_and_leaves_a_debt() {
    let (limit, time) = start(config("20B/s"));
    let rule = Rule::from(&limit).response_bytes();
    let body = echo(&rule, chunks()).await.into_body();
    assert_eq!(to_bytes(body, usize::MAX).await.unwrap().len(), 60);
    time.set(at(2000));
    assert_eq!(echo(&rule, chunks()).await.status(), 429);
    time.set(at(2050));
    assert_eq!(echo(&rule, chunks()).await.status(), 200);
}

#[tokio::test]
async fn the_app_settles_until_the_response_ends() {
    let (limit, _) = start(config("1000/min").cost(100));
    let response = echo(&Rule::from(&limit).settled(), chunks()).await;
    let bill = response.extensions().get::<Bill>().unwrap().clone();
    bill.settle(40);
    bill.add(2);
    drop(response);
    bill.settle(900);
    assert_eq!(limit.quota().unwrap().remaining(), 958);
}

#[tokio::test]
async fn stating_two_costs_is_no_way_round() {
    let rule = Rule::from(start(config("10/s")).0).cost_from(header("x-cost"));
    let request = Request::get("/")
        .header("x-cost", "500")
        .header("x-cost", "1");
    assert_eq!(
        echo(&rule, request.body(Body::empty()).unwrap())
            .await
            .status(),
        429
    );
}

#[test]
fn lowering_a_bill_takes_back_its_own_debt_and_nothing_else() {
    for algorithm in [
        Algorithm::TokenBucket,
        Algorithm::FixedWindow,
        Algorithm::SlidingWindow,
    ] {
        // What the key has left, now and as any debt is paid.
        let quotas = |totals: &[u64]| {
            let (limit, time) = start(config("100/s, 5000/min").algorithm(algorithm));
            limit.try_spend("k", 50).unwrap();
            let mut charge = Charge::new();
            charge.add(Claim::new(&limit, "k").cost(10).settled());
            let mut reservation = charge.reserve(SERVER, time.now()).unwrap();
            let bill = reservation.bill().unwrap();
            let _permit = reservation.into_permit();
            totals.iter().for_each(|&total| bill.settle(total));
            [0, 1150, 2350, 3550, 4750, 9000].map(|now| {
                time.set(at(now));
                left(&limit, "k")
            })
        };
        for total in [0, 10, 30, 120, 275] {
            assert_eq!(
                quotas(&[40, 800, 801, total]),
                quotas(&[total]),
                "{algorithm:?} {total}"
            );
        }
    }
}

#[test]
fn holding_requests_open_saves_up_no_failed_logins() {
    let answer = |status| Report::from(Outcome::Success).with_code(Code::Http(status));
    let (limit, time) = start(config("5/min").count([Code::Http(401)]));
    let hold = |_| {
        time.advance(ms(12_000));
        reserve(&[&limit], 1).unwrap().into_permit()
    };
    let held: Vec<_> = (0..100).map(hold).collect();
    time.advance(ms(61_000));
    let mut guesses = 0;
    for permit in held {
        while let Ok(guess) = reserve(&[&limit], 1) {
            guess.into_permit().finish(answer(401));
            guesses += 1;
        }
        permit.finish(answer(400));
    }
    assert_eq!(guesses, 5);
}
