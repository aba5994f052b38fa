//! Which addresses a webhook may reach. By default only public ones, so that a webhook cannot be
//! used to reach the operator's internal network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;
use reqwest::dns;
use url::{Host, Url};

const NON_PUBLIC_NETWORKS: [Ipv4Net; 14] = [
    Ipv4Net::new_assert(Ipv4Addr::new(0, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 0, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 88, 99, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15),
    Ipv4Net::new_assert(Ipv4Addr::new(198, 51, 100, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(203, 0, 113, 0), 24),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];

#[derive(Clone, Copy, Debug)]
pub struct TargetPolicy {
    pub allow_private: bool,
}

impl TargetPolicy {
    const REFUSAL: &str =
        "its address is private or loopback, which takes --allow-private-webhooks";

    fn allows(self, address: IpAddr) -> bool {
        self.allow_private || is_public(address)
    }

    /// Checks what can be known from the URL alone. The addresses of a host name can change, so
    /// `GuardedResolver` checks those at each connection.
    pub(crate) fn check_url(self, url: &str) -> Result<Url, &'static str> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("must be an https:// or http:// URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must have no user or password; the signature tells a receiver who sends");
        }
        let is_allowed = match url.host() {
            Some(Host::Ipv4(address)) => self.allows(address.into()),
            Some(Host::Ipv6(address)) => self.allows(address.into()),
            Some(Host::Domain(name)) => {
                self.allow_private
                    || name.trim_end_matches('.').rsplit('.').next() != Some("localhost")
            }
            None => false,
        };
        is_allowed.then_some(url).ok_or(Self::REFUSAL)
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            !NON_PUBLIC_NETWORKS.iter().any(|network| network.contains(&address))
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 leads to the IPv4 address at its end.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
            }
            // Tunnels, other protocols' ranges, and documentation.
            [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
            [first, ..] => first >> 13 == 1,
        },
    }
}

/// A DNS resolver that refuses a name if any of its addresses is not allowed. The client connects
/// to the very addresses that were checked, so a name cannot change in between.
pub(crate) struct GuardedResolver(pub TargetPolicy);

impl dns::Resolve for GuardedResolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let targets = self.0;
        Box::pin(async move {
            let addresses: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| targets.allows(address.ip())) {
                return Err(TargetPolicy::REFUSAL.into());
            }
            Ok(Box::new(addresses.into_iter()) as dns::Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use dns::Resolve;

    use super::*;

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        let passes = |host: &str| {
            TargetPolicy { allow_private: false }.check_url(&format!("https://{host}/hook")).is_ok()
        };
        let private = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 0 10.1.2.3 172.31.255.255 192.168.1.1 169.254.0.7
            100.64.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:10.0.0.1] [::10.0.0.1] [fd00::1] [fe80::1] [ff02::1]
            [64:ff9b::a00:1] [2002:a00:1::] [2001::1] localhost LOCALHOST. api.localhost user:word@example.com";
        assert_eq!(private.split_whitespace().find(|host| passes(host)), None);
        let public = "example.com 172.32.0.1 100.128.0.1 11.0.0.1 [2600::1] [64:ff9b::b00:1] localhost.example.com";
        assert_eq!(public.split_whitespace().find(|host| !passes(host)), None);
    }

    #[tokio::test]
    async fn a_name_is_judged_by_its_addresses() {
        let resolve = |allow_private| {
            GuardedResolver(TargetPolicy { allow_private }).resolve("localhost".parse().unwrap())
        };
        assert_eq!(resolve(false).await.err().unwrap().to_string(), TargetPolicy::REFUSAL);
        assert!(resolve(true).await.unwrap().all(|address| address.ip().is_loopback()));
    }
}
