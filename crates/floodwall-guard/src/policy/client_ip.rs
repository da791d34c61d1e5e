use super::{List, Text};

section! {
    /// How the client's address is found behind proxies.
    ClientIp {
        /// The addresses and ranges whose forwarding headers are read.
        trusted_proxies: List<Text>,
        /// Instead of `trusted_proxies`: how many proxies stand in front, the peer included.
        trusted_hops: u8,
        /// `x-forwarded-for` (the default), `forwarded`, or a header that holds one address.
        header: String,
        /// How many leading bits of an IPv6 address are one client. The default is 64.
        ipv6_prefix: u8,
    }
}
