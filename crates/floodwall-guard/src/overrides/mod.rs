//! Overrides that outlast a process or reach beyond it: the fleet's, and those kept in a file.

mod entry;
mod file;
#[cfg(feature = "redis")]
mod fleet;
mod keeper;
mod rules;
mod table;

pub use self::entry::{Change, Part, Target, Value};
pub use self::keeper::OverrideKeeper;
pub use self::rules::Rules;
pub use self::table::Kept;
