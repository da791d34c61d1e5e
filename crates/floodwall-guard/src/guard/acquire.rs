use std::mem;

use floodwall_core::{Permit, Protocol, Rejection};
use floodwall_http::{Head, Server};
use http::{Request, Response};
use http_body::Body;

use super::Guard;
use crate::decide::{Caller, Pipeline, RequestFacts, Step};

impl Guard {
    /// Decides about `request` with no tower, for a queue consumer or a proxy. It waits as a
    /// server's layer would, and dropping the future gives back all that it has taken.
    ///
    /// Keep the permit while the work runs, and [`finish`](Permit::finish) it with the outcome, from
    /// which breakers, admission and limits with `count` learn. To `count`, a success is a 200 unless
    /// it is given [a status](floodwall_core::Report::with_code). [`Permit::cancel`] is for work that
    /// never started, and gives its charge back.
    ///
    /// A proxy answers a refusal with [`Server::refusal_for`]. Only refusals have quota headers then.
    ///
    /// A tier ranks the request and can be switched off, but gives no substitute and has no timeout.
    ///
    /// ```
    /// use floodwall_core::{Outcome, Reason};
    /// use floodwall_guard::Guard;
    /// use floodwall_http::Attrs;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), floodwall_core::BoxError> {
    /// let guard = Guard::from_toml(r#"
    ///     version = 1
    ///     limit.mail = { when.path = "/mail", key = "attr:tenant", missing = "reject", rate = "1/min" }
    /// "#)?;
    /// let tenant = Attrs::new().with("tenant", "acme");
    /// let mut job = http::Request::post("/mail").extension(tenant).body(String::new())?;
    ///
    /// let permit = guard.acquire(&mut job).await?;
    /// // Send the mail, and then:
    /// permit.finish(Outcome::Success);
    ///
    /// assert_eq!(guard.acquire(&mut job).await.unwrap_err().reason(), Reason::RateLimited);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If a rule refuses the request. Nothing is charged then.
    pub async fn acquire<B: Body + 'static>(
        &self,
        request: &mut Request<B>,
    ) -> Result<Permit, Rejection> {
        let (policy, mut pipeline) = (self.0.live.load_full(), Pipeline::default());
        let (mut server, mut waited) = (Server::new(), None);
        loop {
            let call = Protocol::<_, Response<B>, ()>::begin(&mut server, request);
            let step = {
                let mut facts = RequestFacts::new(Head::of_mut(request), call, Caller::Direct);
                match waited.take() {
                    None => pipeline.advance(&policy, &mut facts),
                    Some(waited) => pipeline.resume(&policy, &mut facts, waited),
                }
            };
            match step {
                Step::Admit => break,
                Step::Wait(wait) => {
                    let since = policy.clock.now();
                    waited = Some(wait.await);
                    let time = policy.clock.now().since(since);
                    Protocol::<_, Response<B>, ()>::waited(&server, request, time);
                }
                Step::Reject(rejection) | Step::Substitute(rejection) => {
                    mem::take(&mut pipeline.permit).cancel();
                    return Err(rejection);
                }
            }
        }
        pipeline.tier.iter().for_each(|tier| tier.served());
        let mut permit = mem::take(&mut pipeline.permit);
        pipeline
            .rank
            .into_iter()
            .for_each(|rank| permit.set_rank(rank));
        permit.set_cohort(pipeline.journey.cohort());
        // The work runs elsewhere, so admission must not take its time for time that blocks a thread.
        permit.first_polled();
        Ok(permit)
    }
}
