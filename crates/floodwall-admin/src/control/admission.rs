//! Overrides of admission's mode. The handle keeps one, and ends it when it expires.

use floodwall_core::Mode;
use floodwall_priority::Admission;

use super::{Action, Control, ControlError};
use crate::Admin;

impl Control {
    /// Sets the mode of the admission that the status calls by this name: `policy` for
    /// `[admission]`, or the name of a pool or of a registered layer.
    pub fn set_admission(admission: impl Into<String>, mode: Mode) -> Self {
        let admission = admission.into();
        Self::new(Action::SetAdmission { admission, mode })
    }

    /// Has an admission's mode follow the settings again.
    pub fn clear_admission(admission: impl Into<String>) -> Self {
        let admission = admission.into();
        Self::new(Action::ClearAdmission { admission })
    }
}

impl Admin {
    pub(super) fn admission(&self, name: &str) -> Result<Admission, ControlError> {
        let all = self.admissions();
        let missing = || ControlError::no_rule("admission", name, all.keys());
        all.get(name).cloned().ok_or_else(missing)
    }
}
