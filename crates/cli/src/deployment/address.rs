use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

/// `host:port`
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn of(url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        Some(Self { host, port: url.port_or_known_default()? })
    }

    pub fn is_loopback(&self) -> bool {
        self.host.parse().map_or(self.host == "localhost", |ip: IpAddr| ip.is_loopback())
    }

    pub fn is_ip(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(&format!("tcp://{text}")).ok().filter(|url| url.authority() == text);
        let address = url.filter(|url| url.username().is_empty()).as_ref().and_then(Self::of);
        address.ok_or_else(|| "write an address as host:port, such as 127.0.0.1:9191".into())
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_and_a_port_parse() {
        for text in ["authz.mcp.svc:9191", "127.0.0.1:80", "[::1]:9191"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["authz", ":1", "http://a:1", "a:1/x", "u@a:1", "a:70000", "a\n:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
