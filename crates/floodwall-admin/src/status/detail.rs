/// How much of a status is wanted. Each has all that the one before has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    /// Nothing that a caller has written.
    Counts,
    /// Keys and circuits too.
    Keys,
    /// The policy's settings too.
    Settings,
}
