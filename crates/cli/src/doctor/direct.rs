//! Can the server be reached around the proxy?

use std::error::Error;
use std::io::{self, ErrorKind};

use anyhow::{Context, Result};
use reqwest::header::{HOST, HeaderMap};
use reqwest::{StatusCode, Url};
use rustls::AlertDescription;
use tokio::net::{TcpStream, lookup_host};
use toolgate_wire::ErrorCode;

use super::visit::{self, Visit};
use super::{Agent, Verdict};
use crate::deployment::Address;
use crate::mcp::tls::Verifier;
use crate::mcp::{Endpoint, Failure};

/// An address that agents should be unable to use.
pub struct Direct {
    pub url: Url,
    pub verifier: Verifier,
    /// The user has asked that the agent's headers go here too.
    pub gets_headers: bool,
}

/// What an attempt met.
enum Met {
    /// MCP, with no enforcing filter before it.
    Server,
    Filter,
    /// The network or TLS kept us out, for this reason.
    Barrier(String),
    Nothing(String),
    Other(Failure),
}

impl Direct {
    pub(super) fn label(&self) -> String {
        super::label(&self.url)
    }

    pub(super) async fn check(&self, agent: &Agent, visit: &Visit) -> Result<Verdict> {
        Ok(match self.attempt(agent).await? {
            Met::Server => Verdict::finding("The server answers here, and no filter is in force."),
            Met::Filter => {
                Verdict::ok("A filter guards this address too. Run doctor on it as well.")
            }
            Met::Barrier(reason) => not_reached(&agent.quote(reason), visit),
            Met::Nothing(reason) => {
                Verdict::unknown(format!("Could not tell: {}.", agent.quote(reason)))
            }
            Met::Other(failure) => self.judge(agent, &failure),
        })
    }

    async fn attempt(&self, agent: &Agent) -> Result<Met> {
        if let Err(met) = connect(agent, Address::of(&self.url).context("no host")?).await {
            return Ok(met);
        }
        let mut headers = if self.gets_headers { agent.headers.clone() } else { HeaderMap::new() };
        // It names the proxy.
        headers.remove(HOST);
        let met = self.speak(agent, &self.url, headers).await?;
        // A TLS server hangs up on plain HTTP just as a mesh does on a stranger.
        if matches!(met, Met::Barrier(_))
            && let Some(url) = over_tls(&self.url)
            && !matches!(self.speak(agent, &url, HeaderMap::new()).await?, Met::Barrier(_))
            && self.verifier.presented().is_some()
        {
            return Ok(Met::Nothing("this port speaks TLS, so give its https URL".into()));
        }
        Ok(met)
    }

    async fn speak(&self, agent: &Agent, url: &Url, headers: HeaderMap) -> Result<Met> {
        let endpoint = Endpoint::new(url, headers, true, &self.verifier, &agent.patience)?;
        Ok(match endpoint.open_any().await {
            Ok(mut session) => {
                let call = session.call(&agent.unknown_tool).await;
                session.close().await;
                if visit::is_filtered(&call) { Met::Filter } else { Met::Server }
            }
            Err(Failure::Disconnected(error)) if error.chain().any(is_shut_out) => {
                Met::Barrier(error.root_cause().to_string())
            }
            Err(failure @ (Failure::Disconnected(_) | Failure::Late(_))) => {
                Met::Nothing(failure.to_string())
            }
            Err(failure) if is_barrier_met_by_envoy(&failure) => Met::Barrier(failure.to_string()),
            Err(failure) => Met::Other(failure),
        })
    }

    /// For an HTTP answer that opens no session. It is the server's, unless it shows otherwise.
    fn judge(&self, agent: &Agent, failure: &Failure) -> Verdict {
        use StatusCode as S;
        const TRY: &str = "To try the agent's headers there, add --direct-headers.";
        let answer = agent.quote(failure);
        let says = |start: &str| failure.refusal().is_some_and(|it| it.message.starts_with(start));
        let withheld = !self.gets_headers && agent.headers.keys().any(|name| name != HOST);
        let is_denied = failure.code() == Some(ErrorCode::IdentityRequired)
            || (failure.status() == Some(S::FORBIDDEN) && says("RBAC: access denied"));
        match failure.status() {
            // A mesh's rule, or an advisory filter, may let a token pass.
            _ if is_denied && withheld => {
                Verdict::unknown(format!("Refused without the agent's headers: {answer}. {TRY}"))
            }
            _ if is_denied => Verdict::ok(format!("A proxy refuses the agent here: {answer}.")),
            Some(S::BAD_GATEWAY | S::SERVICE_UNAVAILABLE | S::GATEWAY_TIMEOUT) => {
                Verdict::unknown(format!("Could not tell: {answer}."))
            }
            _ if says("Toolgate: ") => Verdict::unknown(format!("This is a proxy: {answer}.")),
            Some(S::UNAUTHORIZED) if self.gets_headers => {
                Verdict::ok(format!("The server refuses the agent's credentials: {answer}."))
            }
            Some(S::UNAUTHORIZED) => Verdict::finding(format!(
                "The server can be reached, and only its credentials keep agents out: {answer}. \
                 {TRY}"
            )),
            _ => Verdict::finding(format!("The address can be reached, and answers: {answer}.")),
        }
    }
}

/// The HTTP client would not tell a firewall that drops packets from a slow server.
async fn connect(agent: &Agent, Address { host, port }: Address) -> Result<(), Met> {
    let Ok(Ok(found)) = agent.patience.wait(lookup_host((host.as_str(), port))).await else {
        return Err(Met::Nothing("the host name does not resolve".into()));
    };
    let mut reason = String::new();
    // One of a name's addresses may be open where another is not.
    for address in found {
        reason = match agent.patience.wait(TcpStream::connect(address)).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) if is_shut_out(&error) => error.to_string(),
            Ok(Err(error)) if error.kind() == ErrorKind::AddrNotAvailable => continue,
            Ok(Err(error)) => return Err(Met::Nothing(error.to_string())),
            Err(late) => format!("the connection got {late}"),
        };
    }
    if reason.is_empty() {
        return Err(Met::Nothing("this host can use none of the name's addresses".into()));
    }
    Err(Met::Barrier(reason))
}

/// Such as the agent's sidecar.
fn is_barrier_met_by_envoy(failure: &Failure) -> bool {
    failure.status() == Some(StatusCode::SERVICE_UNAVAILABLE)
        && failure.refusal().is_some_and(|it| it.message.starts_with("upstream connect error"))
}

fn not_reached(reason: &str, visit: &Visit) -> Verdict {
    if visit.protocol.is_none() {
        return Verdict::unknown(format!(
            "Not reached: {reason}. It does not answer through the proxy either, so it may be down."
        ));
    }
    Verdict::ok(format!("Not reached: {reason}."))
}

fn over_tls(plain: &Url) -> Option<Url> {
    let mut url = Some(plain.clone()).filter(|url| url.scheme() == "http")?;
    url.set_scheme("https").ok()?;
    url.set_port(plain.port_or_known_default()).ok()?;
    Some(url)
}

/// Whether the other side turned us away, as opposed to a fault or a doubt of our own.
fn is_shut_out(error: &(dyn Error + 'static)) -> bool {
    use AlertDescription as A;
    use ErrorKind as K;
    if let Some(rustls::Error::AlertReceived(alert)) = error.downcast_ref() {
        return matches!(
            alert,
            A::CertificateRequired
                | A::BadCertificate
                | A::CertificateUnknown
                | A::UnknownCA
                | A::AccessDenied
        );
    }
    let Some(error) = error.downcast_ref::<io::Error>() else {
        // hyper's, which reqwest does not let us name.
        return error.to_string().starts_with("connection closed");
    };
    matches!(
        error.kind(),
        K::ConnectionRefused
            | K::ConnectionReset
            | K::ConnectionAborted
            | K::BrokenPipe
            | K::UnexpectedEof
            | K::HostUnreachable
            | K::NetworkUnreachable
            | K::PermissionDenied
            | K::TimedOut
    ) || error.get_ref().is_some_and(|inner| is_shut_out(inner))
}
