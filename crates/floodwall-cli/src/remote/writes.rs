//! A running service's deferred writes.

use anyhow::{Context, Result};
use floodwall_admin::Control;
use floodwall_admin::status::WriteList;
use floodwall_degrade::Selection;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Service;

impl Service {
    pub(crate) fn new(url: String, token: Option<String>) -> Self {
        Self { url, token }
    }

    pub(crate) fn writes(&self, selection: &Selection, after: u64) -> Result<WriteList> {
        let which = match selection {
            Selection::Id(id) => format!("id={}", utf8_percent_encode(id, NON_ALPHANUMERIC)),
            Selection::Waiting => "state=waiting".into(),
            Selection::SetAside => "state=set-aside".into(),
            Selection::Overtaken => "state=overtaken".into(),
            _ => "state=all".into(),
        };
        serde_json::from_value(self.get(&format!("writes?{which}&after={after}"))?)
            .context("the answer is not that of floodwall's admin router")
    }

    /// Gives a line that says what was done.
    pub(crate) fn change_writes(&self, control: &Control) -> Result<String> {
        Ok(super::done(&self.apply(control)?))
    }
}
