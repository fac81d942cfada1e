use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use toolgate_json::Node;

use crate::fault::Flaw;
use crate::member::text_at;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub display_name: String,
    pub transport: Transport,
    /// Identifies the server. One that has no URL is `stdio:<display_name>`.
    pub url: String,
    /// The SHA-256 digest that `tls_fingerprint` spells.
    pub tls_fingerprint: Option<[u8; 32]>,
    pub spiffe_id: Option<String>,
    pub rotation_mode: RotationMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    StreamableHttp,
    /// The 2024-11-05 transport, whose answers arrive on a separate GET stream.
    HttpSse,
    Stdio,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotationMode {
    KeyPinned,
    CertPinned,
}

impl Server {
    /// Reads the `server` of an entry whose form has been checked.
    pub(crate) fn read(entry: Node<'_>) -> Result<Self, Flaw> {
        let text = |name| entry.get("server").and_then(|server| text_at(server, name));
        let flaw = |message| Flaw::at(entry, "/server/tls_fingerprint", message);
        let digest = |text: String| {
            decode_digest(&text).ok_or_else(|| flaw("not a SHA-256 digest. Copy it again."))
        };
        let display_name = text("display_name").unwrap_or_default();
        let server = Self {
            transport: match text("transport").as_deref() {
                Some("http-sse") => Transport::HttpSse,
                Some("stdio") => Transport::Stdio,
                _ => Transport::StreamableHttp,
            },
            url: text("url").unwrap_or_else(|| format!("stdio:{display_name}")),
            display_name,
            tls_fingerprint: text("tls_fingerprint").map(digest).transpose()?,
            spiffe_id: text("spiffe_id"),
            rotation_mode: match text("rotation_mode").as_deref() {
                Some("cert-pinned") => RotationMode::CertPinned,
                _ => RotationMode::KeyPinned,
            },
        };
        if server.is_https() && server.tls_fingerprint.is_none() && server.spiffe_id.is_none() {
            return Err(flaw(
                "missing. An https server needs it or `spiffe_id`; `toolgate catalog import` reads it from the server.",
            ));
        }
        Ok(server)
    }

    pub fn is_https(&self) -> bool {
        self.url.starts_with("https://")
    }

    /// Whether one Envoy cluster can serve both.
    pub(crate) fn connects_like(&self, other: &Self) -> bool {
        *self == Self { display_name: self.display_name.clone(), ..other.clone() }
    }
}

fn decode_digest(fingerprint: &str) -> Option<[u8; 32]> {
    let bytes = match fingerprint.split_once(':')? {
        ("SHA256", base64) => BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).ok()?,
        (_, hex) => (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok())
            .collect::<Option<_>>()?,
    };
    bytes.try_into().ok()
}
