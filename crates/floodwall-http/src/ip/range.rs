use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use floodwall_core::ConfigError;
use ipnet::{IpNet, Ipv4Net};

/// A range of addresses, written in CIDR form (`10.0.0.0/8`) or as one address.
///
/// IPv4-mapped addresses and ranges count as IPv4.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IpRange(IpNet);

impl IpRange {
    /// Whether `ip` is in the range.
    #[inline]
    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0.contains(&ip.to_canonical())
    }

    /// The first address.
    pub fn start(&self) -> IpAddr {
        self.0.network()
    }

    /// How many leading bits its addresses share.
    pub fn prefix_len(&self) -> u8 {
        self.0.prefix_len()
    }

    /// Its address, if it has only one.
    pub(crate) fn single(&self) -> Option<IpAddr> {
        (self.0.prefix_len() == self.0.max_prefix_len()).then(|| self.start())
    }
}

impl From<IpAddr> for IpRange {
    fn from(ip: IpAddr) -> Self {
        Self(ip.to_canonical().into())
    }
}

impl FromStr for IpRange {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Ok(ip.into());
        }
        let net: IpNet = text.parse().map_err(|_| {
            let problem = format!(
                "{text:?} is not an address or a range; write one such as `192.0.2.7`, \
                 `10.0.0.0/8` or `2001:db8::/32`"
            );
            ConfigError::new("ip", problem)
        })?;
        Ok(Self(unmapped(net).unwrap_or(net).trunc()))
    }
}

impl fmt::Display for IpRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.single() {
            Some(ip) => ip.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for IpRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn unmapped(net: IpNet) -> Option<IpNet> {
    let IpNet::V6(net) = net else { return None };
    let net = Ipv4Net::new(
        net.addr().to_ipv4_mapped()?,
        net.prefix_len().checked_sub(96)?,
    );
    net.ok().map(IpNet::V4)
}
