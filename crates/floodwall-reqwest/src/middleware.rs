use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use floodwall_core::{CallContext, Error};
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next};
use tokio::sync::{mpsc, oneshot};
use tower_layer::Layer;
use tower_service::Service;

use crate::ReqwestLayer;

type Answer = reqwest_middleware::Result<Response>;

#[async_trait::async_trait]
impl<L> Middleware for ReqwestLayer<L>
where
    // The compiler quotes this to whoever passes another layer: use `for_reqwest()`.
    Self: Layer<Handoff> + Send + Sync + 'static,
    <Self as Layer<Handoff>>::Service:
        Service<Request, Response = Response, Error = Error, Future: Send> + Send,
{
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Answer {
        let (calls, mut admitted) = mpsc::unbounded_channel();
        let mut service = self.layer(Handoff { calls });
        let guarded = async move {
            poll_fn(|cx| service.poll_ready(cx)).await?;
            service.call(request).await
        };
        let rest_of_chain = async {
            while let Some(call) = admitted.recv().await {
                call.run(next.clone(), extensions).await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            answer = guarded => answer.map_err(into_middleware_error),
            never = rest_of_chain => never,
        }
    }
}

/// Gives the chain's own errors back as they were, so that `is_timeout` and the like still work.
fn into_middleware_error(error: Error) -> reqwest_middleware::Error {
    let Error::Inner(inner) = error else {
        return reqwest_middleware::Error::middleware(error);
    };
    match inner.downcast() {
        Ok(error) => *error,
        Err(inner) => match inner.downcast() {
            Ok(error) => reqwest_middleware::Error::Reqwest(*error),
            Err(inner) => reqwest_middleware::Error::middleware(Error::Inner(inner)),
        },
    }
}

/// Stands for the rest of a middleware chain. The chain is only borrowed, while a tower layer must
/// own what it wraps, so this passes each request back to the code that holds the borrow.
#[derive(Clone, Debug)]
pub struct Handoff {
    calls: mpsc::UnboundedSender<Call>,
}

impl Service<Request> for Handoff {
    type Response = Response;
    type Error = reqwest_middleware::Error;
    type Future = HandoffFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> HandoffFuture {
        let (reply, answer) = oneshot::channel();
        // If the chain is gone, `reply` is dropped with the message, and the future says so.
        let _ = self.calls.send(Call {
            request,
            context: CallContext::current(),
            reply,
        });
        HandoffFuture(answer)
    }
}

/// A request on its way from the layer to the rest of the chain.
struct Call {
    request: Request,
    /// The chain runs outside the layer's future, and so outside the rank that the layer set.
    context: CallContext,
    reply: oneshot::Sender<Answer>,
}

impl Call {
    /// Ends early if the layer gives the call up, so that its next attempt does not wait for it.
    async fn run(mut self, next: Next<'_>, extensions: &mut Extensions) {
        let answer = (self.context).scope(async { next.run(self.request, extensions).await });
        tokio::select! {
            biased;
            () = self.reply.closed() => {}
            answer = answer => drop(self.reply.send(answer)),
        }
    }
}

/// The answer of a [`Handoff`].
#[derive(Debug)]
pub struct HandoffFuture(oneshot::Receiver<Answer>);

impl Future for HandoffFuture {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let answer = ready!(Pin::new(&mut self.0).poll(cx));
        Poll::Ready(answer.map_err(reqwest_middleware::Error::middleware)?)
    }
}
