//! The cohort of a session, which every replica works out alike.

use std::hash::Hasher;
use std::net::IpAddr;
use std::time::Duration;

use siphasher::sip::SipHasher13;

use crate::cohort::Cohort;
use crate::{KeyPart, Timestamp};

/// A session moves steadily towards the first cohort, and then starts again from the last. One that
/// has only just got in therefore becomes safer with each request.
const ROTATION: Duration = Duration::from_secs(120);

/// Gives sessions their draws. The hash is the same in every process and release.
#[derive(Clone, Copy, Default)]
pub struct SessionHasher(SipHasher13);

/// A session's hash, which says where in the rotation it stands. A request with no session has none.
#[derive(Clone, Copy, Debug)]
pub struct SessionDraw(Option<u64>);

impl SessionHasher {
    /// One whose draws cannot be worked out without `secret`.
    pub fn with_secret(secret: &str) -> Self {
        let half = |number| SipHasher13::new_with_keys(number, 0).hash(secret.as_bytes());
        Self(SipHasher13::new_with_keys(half(0), half(1)))
    }

    /// The draw of the session with this value. No parts, or only empty ones, stand for no session.
    pub fn draw(&self, value: &[KeyPart<'_>]) -> SessionDraw {
        let (mut hasher, mut length) = (self.0, 0);
        let mut add = |bytes: &[u8]| {
            length += bytes.len();
            hasher.write(&(bytes.len() as u64).to_le_bytes());
            hasher.write(bytes);
        };
        for part in value {
            match part.as_ip() {
                Some(IpAddr::V4(ip)) => add(&ip.octets()),
                Some(IpAddr::V6(ip)) => add(&ip.octets()),
                None => add(part.as_bytes().unwrap_or_default()),
            }
        }
        SessionDraw((length > 0).then(|| hasher.finish()))
    }
}

impl SessionDraw {
    /// The request's cohort at this time. That of a session further up the chain stands.
    pub fn cohort(self, inherited: Option<Cohort>, utc: Timestamp) -> Cohort {
        let draw = match (self.0, inherited) {
            (Some(draw), _) if !inherited.is_some_and(|it| it.is_session) => draw as u16,
            (_, Some(inherited)) => return inherited,
            // It has a newcomer's chance, so that inventing a session gains nothing.
            (_, None) => fastrand::u16(..),
        };
        let period = ROTATION.as_nanos() as u64;
        let turned = ((utc.as_nanos() % period) << u16::BITS) / period;
        Cohort {
            number: draw.wrapping_sub(turned as u16).to_be_bytes()[0],
            is_session: true,
            is_under_way: inherited.is_some_and(|it| it.is_under_way),
            session: self.0.map(|hash| (hash >> u32::BITS) as u32),
        }
    }
}

/// It leaves out the secret.
impl std::fmt::Debug for SessionHasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SessionHasher").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(hasher: SessionHasher, session: &str, seconds: u64) -> u8 {
        let utc = Timestamp::EPOCH + Duration::from_secs(seconds);
        hasher.draw(&[session.into()]).cohort(None, utc).number
    }

    /// Replicas of different releases must agree during a deploy.
    #[test]
    fn the_cohorts_of_known_sessions_never_change() {
        let numbers = |hasher| ["ann", "bob", "cy"].map(|session| number(hasher, session, 0));
        assert_eq!(numbers(SessionHasher::default()), [212, 64, 32]);
        assert_eq!(numbers(SessionHasher::with_secret("salt")), [248, 97, 176]);
    }

    #[test]
    fn every_session_is_in_the_first_quarter_for_a_quarter_of_each_rotation() {
        for session in (0..100).map(|session| session.to_string()) {
            let is_early = |second: &u64| number(SessionHasher::default(), &session, *second) < 64;
            assert_eq!((1000..1120).filter(is_early).count(), 30);
        }
    }

    #[test]
    fn a_callers_session_stands_and_its_chance_gives_way_only_to_a_session() {
        let cohort = |value: &str, inherited| {
            let draw = SessionHasher::default().draw(&[value.into()]);
            draw.cohort(Cohort::parse(inherited), Timestamp::EPOCH)
                .as_str()
        };
        assert_eq!(
            [cohort("ann", "007s"), cohort("", "007u")],
            ["007s", "007u"]
        );
        assert_eq!(cohort("ann", "007u"), format!("{}u", cohort("ann", "")));
    }
}
