//! Services that one limit for all routes would harm.

use super::case::Callers::{Patient, Poisson};
use super::case::Needs::{Between, Pool, Time, Upload};
use super::case::Target::{Answered, Goodput, Settled};
use super::case::{Case, Stream};

#[rustfmt::skip]
pub(crate) fn all() -> Vec<Case> {
    let (case, stream) = (Case::new, Stream::new);
    let steady = |rate| Poisson([rate; 2]);
    let query = Pool(0, [0.02; 2]);

    let db = stream("/db", Poisson([400.0, 2400.0]), query).wants(Goodput(93.0));
    let cache = |needs| stream("/cache", steady(1000.0), needs).wants(Answered(99.0));
    let beside = |name: &str, other| case(&format!("/db at 3×, {name}"), &[16], &[db.clone(), other]);
    let flood = beside("/cache of 1 to 50 ms", cache(Between(0.001, 0.05)));

    let search = stream("/search", steady(600.0), Pool(0, [0.01, 0.1])).wants(Goodput(85.0));
    let orders = stream("/orders", steady(1200.0), Pool(1, [0.01; 2])).wants(Answered(99.0));
    let slower = case("/search turns 10× slower", &[32, 32], &[search, orders]);

    let pay = stream("/pay", steady(400.0), query).gold().wants(Settled(99.9));
    let browse = stream("/browse", Poisson([100.0, 2000.0]), query).wants(Goodput(93.0));
    let ranked = case("gold on /pay, /browse floods their pool", &[16], &[pay, browse]);

    let ordinary = stream("/page", steady(50.0), Time(0.01)).wants(Answered(99.9));
    let idle = |name, other| Case { trouble: 120.0, settling: 40.0, ..case(name, &[], &[ordinary.clone(), other]) };

    let modest = stream("/list", steady(360.0), query).of("modest").wants(Settled(90.0));
    let costly = stream("/report", Poisson([0.0, 120.0]), Pool(0, [0.4; 2])).of("greedy");
    let tenants = case("a tenant floods with requests that cost 20×", &[16], &[modest.clone(), costly.clone()]);
    let tenant = |name, rate, share| stream("/list", Poisson([100.0, rate]), query).of(name).wants(Settled(share));

    let spread = (0..40).map(|number| stream(&format!("/page{number}"), Poisson([8.0, 55.0]), query));
    let gold = stream("/pay", steady(200.0), query).gold().wants(Settled(99.9));
    let spread: Vec<_> = [gold, Stream { path: "/db".into(), callers: steady(50.0), ..db.clone() }].into_iter().chain(spread).collect();
    vec![
        flood.clone(),
        flood.clone().on(4),
        flood.clone().on(16),
        beside("/cache of 1 ms", cache(Time(0.001))),
        beside("/cache of 50 ms", cache(Time(0.05))),
        beside("a rare, slow route", stream("/rare", steady(2.0), Time(0.15)).wants(Answered(99.0))),
        Case { calm: 0.0, settling: 15.0, ..beside("/cache, from a cold start", cache(Between(0.001, 0.05)).wants(Settled(99.0))) },
        slower.clone(),
        slower.on(4),
        ranked.clone(),
        ranked.on(4),
        case("42 routes flood one pool", &[16], &spread),
        idle("200 uploads of 30 s", stream("/upload", Patient(200), Upload(30)).wants(Answered(99.9))),
        idle("200 uploads of 30 s, on the same route", stream("/page", Patient(200), Upload(30)).wants(Answered(99.9))),
        idle("200 long polls of 25 s", stream("/poll", Patient(200), Between(25.0, 25.0)).wants(Settled(99.0))),
        idle("200 long polls of up to 25 s", stream("/poll", Patient(200), Between(0.0, 25.0)).wants(Settled(99.0))),
        tenants.clone(),
        Case { streams: vec![modest.wants(Settled(70.0)), costly], ..tenants.on(4) },
        Case { weights: vec![("large", 3.0)], ..case("two tenants flood, with weights of 3 and 1", &[16], &[tenant("large", 1200.0, 45.0), tenant("small", 1200.0, 15.0)]) },
    ]
}
