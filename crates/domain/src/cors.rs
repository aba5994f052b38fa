//! The origins whose pages may call the API from a browser.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, quote};

const MAX_ORIGINS: usize = 1000;
const MAX_ORIGIN_BYTES: usize = 300;

/// Lets preflights through to the API, and lets pages of these origins read refusals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "settings such as `{origins: [https://app.example.com]}`")]
pub struct Cors {
    pub origins: BTreeSet<Origin>,
}

/// `*`, or a scheme, a host and any port, as a browser writes them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(String);

impl Cors {
    pub fn allows(&self, origin: &str) -> bool {
        [origin, "*"].into_iter().any(|origin| self.origins.contains(&Origin(origin.into())))
    }

    /// Whether the origin is listed by name. Only such a page may send cookies.
    pub fn names(&self, origin: &str) -> bool {
        origin != "*" && self.origins.contains(&Origin(origin.into()))
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if (1..=MAX_ORIGINS).contains(&self.origins.len()) {
            return Ok(());
        }
        Err(Invalid::at("origins", format!("list 1 to {MAX_ORIGINS} origins, or `\"*\"` for all")))
    }
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_made_of = |text: &str, marks: &[u8]| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || marks.contains(&byte);
            (1..=MAX_ORIGIN_BYTES).contains(&text.len()) && text.bytes().all(allowed)
        };
        let is_host = |host: &str| {
            let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
            let name = with_port.map_or(host, |(name, _)| name);
            let ipv6 = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            is_made_of(host, b"-_.:[]")
                && ipv6.map_or(is_made_of(name, b"-_."), |address| is_made_of(address, b":."))
        };
        match lower.split_once("://") {
            None if lower == "*" => Ok(Self(lower)),
            Some((scheme, host)) if is_made_of(scheme, b"+-.") && is_host(host) => {
                let usual_port = if scheme == "https" { ":443" } else { ":80" };
                Ok(Self(lower.strip_suffix(usual_port).unwrap_or(&lower).into()))
            }
            _ => Err(format!(
                "{} is not an origin: write a scheme and a host in ASCII, with no path or wildcard, as in `https://app.example.com`, or `*` for all",
                quote(text)
            )),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(Origin, "an origin", "https://app.example.com");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_has_one_host_and_at_most_one_port() {
        let read = |text: &str| text.parse::<Origin>().ok().map(|origin| origin.0);
        assert_eq!(read("HTTPS://a.example:443/").as_deref(), Some("https://a.example"));
        assert_eq!(read("http://[::80]:80").as_deref(), Some("http://[::80]"));
        assert_eq!(read("http://[::1]:3000").as_deref(), Some("http://[::1]:3000"));
        for wrong in ["http://:80", "http://a:80:80", "http://a:", "http://a:b", "http://[::1"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
