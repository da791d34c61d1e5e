use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use floodwall_core::__private::{PermitData, PermitOwner};
use floodwall_core::Outcome::{Abandoned, Failure, Ignored, Success};
use floodwall_core::{
    Decision, Permit, Quota, QuotaHeaders, Reason, Rejection, Report, Until, Wait,
};
use tokio_test::{assert_ready_err, task};

use crate::Endings;

fn joined(endings: &Arc<Endings>, holds: &[Until]) -> Permit {
    let mut permit = Permit::empty();
    for (id, until) in (0..).zip(holds) {
        permit.join(endings.permit(id, *until));
    }
    permit
}

#[test]
fn each_hold_ends_once_at_its_own_moment() {
    let endings = Arc::default();
    let mut permit = joined(
        &endings,
        &[Until::Head, Until::Body, Until::Head, Until::Body],
    );
    permit.answered(&Success.into());
    assert_eq!(endings.take(), [(2, Success), (0, Success)]);
    assert!(!permit.is_empty());
    permit.finish(Failure);
    assert_eq!(endings.take(), [(3, Failure), (1, Failure)]);
}

#[test]
fn a_dropped_permit_is_abandoned_and_a_panic_is_a_failure() {
    let endings = Arc::default();
    drop(joined(&endings, &[Until::Body; 2]));
    assert_eq!(endings.take(), [(1, Abandoned), (0, Abandoned)]);

    let crash = catch_unwind(AssertUnwindSafe(|| {
        let _permit = endings.permit(0, Until::Body);
        panic!("the handler crashed");
    }));
    assert!(crash.is_err());
    assert_eq!(endings.take(), [(0, Failure)]);
}

#[test]
fn an_owner_that_panics_does_not_keep_the_others_from_ending() {
    struct Broken;
    impl PermitOwner for Broken {
        fn finish(&self, _: PermitData, _: &Report) {
            panic!("the owner crashed");
        }
    }
    let endings = Arc::default();
    let mut permit = joined(&endings, &[Until::Body]);
    permit.join(Permit::new(
        Arc::new(Broken),
        PermitData::default(),
        Until::Body,
    ));
    assert!(catch_unwind(AssertUnwindSafe(|| permit.finish(Success))).is_err());
    assert_eq!(endings.take(), [(0, Failure)]);
}

#[test]
fn a_later_refusal_cancels_an_earlier_permit() {
    let endings = Arc::<Endings>::default();
    let full = || Rejection::new(Reason::Overloaded);

    let _refused = Decision::Reject(full()).after(endings.permit(0, Until::Body));
    assert_eq!(endings.take(), [(0, Ignored)]);

    let queued = Decision::Wait(Wait::new(std::future::ready(Err(full()))));
    let Decision::Wait(wait) = queued.after(endings.permit(1, Until::Body)) else {
        panic!("a wait stays a wait");
    };
    assert_eq!(endings.take(), []);
    assert_ready_err!(task::spawn(wait).poll());
    assert_eq!(endings.take(), [(1, Ignored)]);
}

#[test]
fn the_quota_with_least_left_is_announced_and_none_outlives_its_permit() {
    let mut permit = Permit::empty();
    for remaining in [5, 2, 9] {
        let quota = Quota::new(QuotaHeaders::XRateLimit, 10, Duration::from_secs(1));
        let mut other = Permit::empty();
        other.set_quota(quota.with_remaining(remaining, Duration::ZERO));
        permit.join(other);
    }
    assert_eq!(permit.quota().unwrap().remaining(), 2);
    drop(permit);
    assert_eq!(joined(&Arc::default(), &[Until::Body; 2]).quota(), None);
}

#[test]
fn joining_many_permits_allocates_only_the_first_time() {
    let endings = Arc::<Endings>::default();
    endings.0.lock().unwrap().reserve(64);
    let round = || joined(&endings, &[Until::Body; 10]).finish(Success);
    round();
    assert_eq!(allocation_counter::measure(round).count_total, 0);
}

#[test]
fn a_cached_owner_hears_only_its_own_permits_and_is_let_go() {
    #[derive(Default)]
    struct Ends(std::sync::Mutex<Vec<u64>>);
    impl PermitOwner for Ends {
        fn finish(&self, [id, ..]: PermitData, _: &Report) {
            self.0.lock().unwrap().push(id);
        }
    }
    let owners = [(); 2].map(|()| Arc::new(Ends::default()));
    let clones = owners.clone();
    let thread = std::thread::spawn(move || {
        for (id, owner) in (0..).zip([0, 0, 1, 0, 1, 1]) {
            drop(Permit::with_cached_owner(
                &clones[owner],
                [id, 0, 0],
                Until::Body,
            ));
        }
    });
    thread.join().unwrap();
    let heard = owners.map(|owner| Arc::into_inner(owner).unwrap().0.into_inner().unwrap());
    assert_eq!(heard, [[0, 1, 3], [2, 4, 5]]);
}

#[test]
fn a_listener_hears_once_how_its_request_ended() {
    let (sender, heard) = std::sync::mpsc::channel();
    let permit = |until| {
        let sender = sender.clone();
        Permit::on_finish(until, move |report| sender.send(report.outcome()).unwrap())
    };
    for until in [Until::Head, Until::Body] {
        let mut permit = permit(until);
        permit.answered(&Success.into());
        permit.finish(Failure);
    }
    permit(Until::Body).cancel();
    drop(permit(Until::Body));
    assert!(heard.try_iter().eq([Success, Failure, Ignored, Abandoned]));
}
