/// What a fleet limit does when its store gives no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnError {
    /// Each node enforces its share of the limit.
    #[default]
    Local,
    /// The limit lets every request pass.
    Allow,
    /// The limit refuses with [`Reason::StoreUnavailable`](crate::Reason), which is a 503.
    Reject,
}

impl OnError {
    /// The choice as the policy file spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Allow => "allow",
            Self::Reject => "reject",
        }
    }
}
