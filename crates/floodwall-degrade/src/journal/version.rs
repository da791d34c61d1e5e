/// Every later floodwall must read the files of this version, and order callers by the same lanes.
pub(super) const VERSION: i64 = 1;
