//! The sessions that this replica has served lately, whose journeys are likely to be under way.

use std::time::Duration;

use floodwall_core::__private::Cohort;
use floodwall_core::Timestamp;

/// A session is remembered for one to two of these.
const GENERATION: Duration = Duration::from_secs(15);
/// A generation has one bit for each value of a session's hash. When many are set, newcomers pass for
/// known sessions, and the order falls back to that of the cohorts alone.
const WORDS: usize = 4096;
/// A known session stays first while it is among this many cohorts that have just been sent to the back.
const GRACE: u8 = 8;

/// It takes no memory until it meets a session.
#[derive(Debug, Default)]
pub(crate) struct RecentSessions {
    /// The current generation, and the one before.
    generations: [Vec<u64>; 2],
    began: Timestamp,
}

impl RecentSessions {
    #[inline]
    pub(crate) fn served(&mut self, cohort: Option<Cohort>, now: Timestamp) {
        if let Some(session) = cohort.and_then(|cohort| cohort.session) {
            let (word, bit) = self.place(session, now);
            self.generations[0][word] |= bit;
        }
    }

    /// Moves a known session up, so that a small fall of the cutoff refuses only newcomers.
    pub(crate) fn favor(&mut self, cohort: &mut Option<Cohort>, now: Timestamp) {
        let Some(Cohort {
            session: Some(session),
            number,
            ..
        }) = cohort
        else {
            return;
        };
        let (word, bit) = self.place(*session, now);
        if self.generations.iter().any(|words| words[word] & bit != 0) {
            *number = match *number > u8::MAX - GRACE {
                true => 0,
                false => *number - *number / 4,
            };
        }
    }

    fn place(&mut self, session: u32, now: Timestamp) -> (usize, u64) {
        let age = now.since(self.began);
        if age >= 2 * GENERATION || self.generations[0].is_empty() {
            self.generations.iter_mut().for_each(clear);
            self.began = now;
        } else if age >= GENERATION {
            self.generations.swap(0, 1);
            clear(&mut self.generations[0]);
            self.began = now;
        }
        (
            (session / u64::BITS) as usize % WORDS,
            1 << (session % u64::BITS),
        )
    }
}

fn clear(words: &mut Vec<u64>) {
    words.clear();
    words.resize(WORDS, 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_session_that_was_served_lately_moves_up() {
        let cohort = |session, number| {
            let session = Some(session);
            Cohort::parse("000s").map(|cohort| Cohort {
                number,
                session,
                ..cohort
            })
        };
        let mut recent = RecentSessions::default();
        recent.served(cohort(7, 100), Timestamp::EPOCH);
        for (session, number, generations, expected) in [
            (7, 100, 0, 75),
            (8, 100, 0, 100),
            (7, 255, 1, 0),
            (7, 100, 2, 100),
        ] {
            let mut cohort = cohort(session, number);
            recent.favor(&mut cohort, Timestamp::EPOCH + generations * GENERATION);
            assert_eq!(cohort.unwrap().number, expected);
        }
    }
}
