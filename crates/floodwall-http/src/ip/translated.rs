//! IPv6 addresses that stand for IPv4 clients. All who come through one translator share a prefix,
//! so the prefix does not tell them apart.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The IPv4 address of the client that `ip` stands for, if its form says where that is.
#[inline]
pub(crate) fn embedded_ipv4(ip: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(ip) = ip else { return None };
    let last = Ipv4Addr::from_bits(ip.to_bits() as u32);
    match ip.segments() {
        // NAT64's well-known prefix (RFC 6052), and IPv4-translated addresses (RFC 2765).
        [0x64, 0xff9b, 0, 0, 0, 0, _, _] | [0, 0, 0, 0, 0xffff, 0, _, _] => Some(last),
        // IPv4-compatible addresses (RFC 4291), which `::1` is not.
        [0, 0, 0, 0, 0, 0, 1..=0xffff, _] => Some(last),
        // Teredo (RFC 4380), whose prefix names the server.
        [0x2001, 0, ..] => Some(!last),
        _ => None,
    }
}

/// Whether `ip` is under NAT64's prefix for local use (RFC 8215), where each network chooses which
/// bits hold the IPv4 address.
#[inline]
pub(super) fn is_local_nat64(ip: Ipv6Addr) -> bool {
    matches!(ip.segments(), [0x64, 0xff9b, 1, ..])
}
