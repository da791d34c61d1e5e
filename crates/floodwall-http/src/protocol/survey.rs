//! What every layer must know of a request's headers, found in one pass over their names.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::grpc::Flavor;

#[derive(Clone, Copy, Debug)]
pub(super) struct Survey {
    pub(super) grpc: Option<Flavor>,
    /// Whether it has a rank, or the cohort that goes with one.
    pub(super) has_rank: bool,
    pub(super) may_have_timeout: bool,
}

impl Survey {
    /// Looking at each name is quicker than hashing the several that are wanted.
    #[inline]
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let (mut content_type, mut has_rank, mut has_timeout) = (None, false, false);
        for (name, value) in headers {
            if *name == CONTENT_TYPE {
                content_type = content_type.or(Some(value));
            } else if let Some(ours) = name.as_str().strip_prefix("floodwall-") {
                has_rank |= matches!(ours, "rank" | "cohort");
                has_timeout |= ours == "timeout-ms";
            }
        }
        let grpc = content_type.and_then(Flavor::of_content_type);
        Self {
            grpc,
            has_rank,
            may_have_timeout: has_timeout || grpc.is_some(),
        }
    }
}
