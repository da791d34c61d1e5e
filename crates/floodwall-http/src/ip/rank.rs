use std::sync::Arc;

use floodwall_core::Rank;

use crate::{Head, IpRange, RANK_HEADER};

/// Believes the `floodwall-rank` header of some peers, and removes everyone else's.
///
/// It looks at the connection's peer, never at forwarding headers. An edge proxy that passes on
/// callers' headers must therefore not be in these ranges. The default trusts nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RankTrust {
    peers: Arc<[IpRange]>,
}

impl RankTrust {
    /// Trusts the peers in these ranges.
    pub fn new(peers: impl IntoIterator<Item = IpRange>) -> Self {
        Self {
            peers: peers.into_iter().collect(),
        }
    }

    /// The trusted ranges.
    pub fn peers(&self) -> &[IpRange] {
        &self.peers
    }

    /// The rank that a trusted peer sent; of several, the one that is served last.
    ///
    /// A header that is not believed, or is no rank, is removed, so that a handler which copies
    /// headers to another service cannot pass it on.
    #[inline]
    pub fn read(&self, head: &mut Head) -> Option<Rank> {
        if !head.headers().contains_key(RANK_HEADER) {
            return None;
        }
        let rank = self.believed(head);
        if rank.is_none() {
            head.headers_mut().remove(RANK_HEADER);
        }
        rank
    }

    fn believed(&self, head: &Head) -> Option<Rank> {
        let peer = head.peer_ip()?;
        if !self.peers.iter().any(|range| range.contains(peer)) {
            return None;
        }
        let mut copies = head.headers().get_all(RANK_HEADER).into_iter();
        copies.try_fold(Rank::FIRST, |last, copy| {
            Some(last.max(copy.to_str().ok()?.trim().parse().ok()?))
        })
    }
}
