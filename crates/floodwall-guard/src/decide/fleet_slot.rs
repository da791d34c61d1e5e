//! A request's wait for a slot that a store has a say in.

use floodwall_core::Decision;
use floodwall_rate::__private::Reservation;

use super::wait::{Progress, Resume, Stop};

/// The request keeps its quota and its other slots for as long as the store takes to `answer`, and
/// gives them up with `queue` only if it then has to queue. `order` is the slot's place.
#[cold]
pub(super) fn wait_for(
    answer: impl Future<Output = Decision> + Send + 'static,
    order: usize,
    quota: Reservation<'static>,
    progress: Progress,
    queue: fn(&mut Progress, usize),
) -> Stop {
    let mut progress = Box::new(progress);
    Stop::Wait(Box::pin(async move {
        let slot = match answer.await {
            Decision::Admit(slot) => {
                progress.quota = Some(Box::new(quota));
                slot
            }
            other => {
                quota.into_permit().cancel();
                queue(&mut progress, order);
                other.in_turn().await?
            }
        };
        progress.slots.push((order, slot));
        Ok(Resume::Progress(progress))
    }))
}
