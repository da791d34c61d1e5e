use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::sleep;
use tower::Service;

const CHARGE_TIME: Duration = Duration::from_millis(2);
const TIME_TO_FAIL: Duration = Duration::from_secs(5);

/// A request to take payment for an order.
pub(crate) struct Charge;

/// Another company's service. While it is down, calls hang and then fail.
#[derive(Clone, Default)]
pub(crate) struct PaymentProvider {
    down: Arc<AtomicBool>,
}

impl PaymentProvider {
    pub(crate) fn set_down(&self, down: bool) {
        self.down.store(down, Ordering::Relaxed);
    }
}

impl Service<Charge> for PaymentProvider {
    type Response = ();
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Charge) -> Self::Future {
        let down = self.down.load(Ordering::Relaxed);
        Box::pin(async move {
            if down {
                sleep(TIME_TO_FAIL).await;
                return Err(io::ErrorKind::TimedOut.into());
            }
            sleep(CHARGE_TIME).await;
            Ok(())
        })
    }
}
