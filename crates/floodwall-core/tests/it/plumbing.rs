use std::collections::VecDeque;
use std::future::{pending, ready};
use std::io;
use std::sync::{Arc, Mutex};

use floodwall_core::Outcome::{Abandoned, Failure, Ignored, Overloaded, Success};
use floodwall_core::{
    Call, Decision, Error, Gate, Gated, Pause, Permit, Plain, Rank, Reason, Rejection, Until, Wait,
};
use tower::{Service, ServiceExt, service_fn};

use crate::Endings;

/// Gives the decisions it was built with, in order.
#[derive(Clone)]
struct Scripted(Arc<Mutex<VecDeque<Decision>>>);

impl<Req> Gate<Req> for Scripted {
    fn admit(&self, _: &mut Req, _: Call) -> Decision {
        self.0.lock().unwrap().pop_front().expect("asked too often")
    }
}

fn scripted(decisions: impl IntoIterator<Item = Decision>) -> Scripted {
    Scripted(Arc::new(Mutex::new(decisions.into_iter().collect())))
}

fn gated<S>(inner: S, decisions: impl IntoIterator<Item = Decision>) -> Gated<S, Scripted, Plain> {
    Gated::new(inner, scripted(decisions), Plain::new())
}

#[tokio::test]
async fn a_gate_is_asked_again_until_it_decides() {
    let endings = Arc::<Endings>::default();
    let decisions = [
        Decision::AskAgain(Pause::new(tokio::task::yield_now())),
        Decision::AskAgain(Pause::new(ready(()))),
        Decision::Wait(Wait::new(ready(Ok(endings.permit(0, Until::Body))))),
    ];
    let double = service_fn(|number: u32| ready(io::Result::Ok(2 * number)));
    assert_eq!(gated(double, decisions).oneshot(21).await.unwrap(), 42);
    assert_eq!(endings.take(), [(0, Success)]);
}

#[tokio::test]
async fn stacked_layers_give_one_error_with_the_services_own_inside() {
    let endings = Arc::<Endings>::default();
    let admit = |id| [Decision::Admit(endings.permit(id, Until::Body))];
    let broken = service_fn(|()| ready(Err::<(), _>(io::Error::from(io::ErrorKind::BrokenPipe))));

    let error = gated(gated(broken, admit(0)), admit(1))
        .oneshot(())
        .await
        .unwrap_err();
    assert!(matches!(&error, Error::Inner(inner) if inner.is::<io::Error>()));
    assert_eq!(
        error.find::<io::Error>().unwrap().kind(),
        io::ErrorKind::BrokenPipe
    );
    assert_eq!(endings.take(), [(0, Failure), (1, Failure)]);
}

#[tokio::test]
async fn a_refusal_further_in_is_not_the_services_failure() {
    let endings = Arc::<Endings>::default();
    let service = service_fn(|()| ready(io::Result::Ok(())));
    let inner = gated(
        service,
        [Decision::Reject(Rejection::new(Reason::Overloaded))],
    );
    let wrapped = inner.map_err(io::Error::other);
    let outer = gated(wrapped, [Decision::Admit(endings.permit(0, Until::Body))]);

    let error = outer.oneshot(()).await.unwrap_err();
    assert_eq!(error.rejection().unwrap().reason(), Reason::Overloaded);
    assert_eq!(endings.take(), [(0, Ignored)]);
}

#[tokio::test]
async fn the_users_function_judges_answers() {
    let endings = Arc::<Endings>::default();
    let protocol = Plain::new().classify_with(|result: Result<&&str, _>| match result {
        Ok(&"busy") => Overloaded,
        _ => Success,
    });
    let gate = scripted([Decision::Admit(endings.permit(0, Until::Body))]);
    let busy = service_fn(|()| ready(io::Result::Ok("busy")));
    Gated::new(busy, gate, protocol).oneshot(()).await.unwrap();
    assert_eq!(endings.take(), [(0, Overloaded)]);
}

#[test]
fn a_future_that_is_never_polled_gives_its_permit_back() {
    let endings = Arc::<Endings>::default();
    let hang = service_fn(|()| pending::<io::Result<()>>());
    drop(gated(hang, [Decision::Admit(endings.permit(0, Until::Body))]).call(()));
    assert_eq!(endings.take(), [(0, Abandoned)]);
}

#[tokio::test]
async fn the_service_works_at_the_permits_rank() {
    let mut permit = Permit::empty();
    permit.set_rank(Rank::FIRST);
    let service = service_fn(|()| {
        let when_called = Rank::current();
        async move {
            tokio::task::yield_now().await;
            io::Result::Ok([when_called, Rank::current()])
        }
    });
    let seen = gated(service, [Decision::Admit(permit)]).oneshot(()).await;
    assert_eq!(seen.unwrap(), [Some(Rank::FIRST); 2]);
    assert_eq!(Rank::current(), None);
}
