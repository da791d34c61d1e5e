use crate::deadline::Deadline;
use crate::journey::Journey;

/// What a permit makes current beside its rank.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Carried {
    pub(crate) journey: Journey,
    pub(crate) deadline: Option<Deadline>,
}

impl Carried {
    /// Takes over what a later gate's permit has.
    #[inline]
    pub(crate) fn absorb(&mut self, later: &Self) {
        if later.journey.cohort().is_some() {
            self.journey = later.journey;
        }
        if later.deadline.is_some() {
            self.deadline = later.deadline;
        }
    }
}
