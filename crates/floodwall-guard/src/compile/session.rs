use floodwall_core::__private::{Cohort, SessionHasher};
use floodwall_core::{Key, Selector, Timestamp, Unready};
use floodwall_http::{Field, Fields, Head};

use super::Reader;
use crate::policy;
use crate::policy::diagnostic::Setting;

/// A pool's `session`.
pub(crate) struct SessionPlan {
    selector: Fields,
    hasher: SessionHasher,
}

impl SessionPlan {
    /// The cohort of `request`, given the one that came with it.
    pub(crate) fn cohort(
        &self,
        request: &mut Head,
        inherited: Option<Cohort>,
        utc: Timestamp,
    ) -> Result<Cohort, Unready> {
        self.selector.prepare(request)?;
        let mut value = Key::new();
        if self.selector.select(request, &mut value).is_err() {
            value.truncate(0);
        }
        Ok(self.hasher.draw(value.parts()).cohort(inherited, utc))
    }

    pub(super) fn reads_body(&self) -> bool {
        self.selector.iter().any(Field::reads_body)
    }
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    at: &Setting,
    section: &policy::Pool,
) -> Option<SessionPlan> {
    let secret = &section.session_secret;
    if section.session.is_none() {
        reader.needs(at, "session_secret", secret, "`session`");
        return None;
    }
    Some(SessionPlan {
        selector: reader.fields(&at.at("session"), section.session.as_ref()),
        hasher: secret
            .as_deref()
            .map(SessionHasher::with_secret)
            .unwrap_or_default(),
    })
}
