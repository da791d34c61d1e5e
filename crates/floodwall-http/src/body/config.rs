use std::time::Duration;

use floodwall_core::ConfigError;

/// The bounds on reading request bodies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BodyReaderConfig {
    pub(super) max_body: u64,
    pub(super) body_timeout: Duration,
    pub(super) body_memory: u64,
}

impl BodyReaderConfig {
    /// 1 MiB and 10 s for each body, and 64 MiB for all together.
    pub const fn new() -> Self {
        Self {
            max_body: 1 << 20,
            body_timeout: Duration::from_secs(10),
            body_memory: 64 << 20,
        }
    }

    /// The most bytes of one body that a selector reads. Past it the answer is 413.
    #[must_use]
    pub const fn max_body(mut self, bytes: u64) -> Self {
        self.max_body = bytes;
        self
    }

    /// The longest wait for one body, in all. Past it the answer is 408.
    #[must_use]
    pub const fn body_timeout(mut self, timeout: Duration) -> Self {
        self.body_timeout = timeout;
        self
    }

    /// The most bytes held for all requests together. Past it the answer is 503.
    #[must_use]
    pub const fn body_memory(mut self, bytes: u64) -> Self {
        self.body_memory = bytes;
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If any is zero, or `body_memory` is less than `max_body`.
    pub fn validate(&self) -> Result<(), ConfigError> {
        if self.max_body == 0 {
            let problem = "0 would refuse every body that a rule reads";
            return Err(ConfigError::new("max_body", problem));
        }
        if self.body_timeout.is_zero() {
            let problem = "0 leaves a body no time to arrive";
            return Err(ConfigError::new("body_timeout", problem));
        }
        if self.body_memory < self.max_body {
            let problem = format!(
                "{} bytes cannot hold one body of `max_body`, {} bytes",
                self.body_memory, self.max_body
            );
            return Err(ConfigError::new("body_memory", problem));
        }
        Ok(())
    }
}

impl Default for BodyReaderConfig {
    fn default() -> Self {
        Self::new()
    }
}
