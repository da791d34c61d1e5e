use super::{List, Text};

section! {
    /// What a client passes on from the request that is being served.
    Propagate {
        /// Whether the caller's deadline is passed on, less the time already spent.
        deadline: bool,
        /// The hosts that may see floodwall's headers. The default is all.
        hosts: List<Text>,
    }
}
