//! Where PostgreSQL is, and how to connect to it, from a URL as libpq reads one.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::connection::Connection;
use crate::tls::{certificates, private_key, provider};

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Where there is another host to try.
const SHORT_CONNECT_TIME: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u16 = 5432;

/// The driver knows these parameters only in part, and none of their variables.
const TLS_PARAMETERS: [(&str, &str); 4] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

#[derive(Clone)]
pub(crate) struct Server {
    /// One for each host.
    hosts: Vec<Config>,
    /// The host to try first, for all of this process's connections.
    preferred: Arc<AtomicUsize>,
    root_certificates: Option<PathBuf>,
    client_certificate: Option<(PathBuf, PathBuf)>,
}

impl Server {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut tls = BTreeMap::new();
        for (parameter, name) in TLS_PARAMETERS {
            tls.extend(variable(name).filter(|it| !it.is_empty()).map(|it| (parameter, it)));
        }
        // Mends an `@` in a password. A list of hosts, or none, is no URL to this parser.
        let url = Url::parse(url).map_or_else(|_| url.trim().to_owned(), String::from);
        let url = without_tls_parameters(&url, &mut tls);
        let mut config: Config = url.parse().context("the PostgreSQL URL is invalid")?;
        // Whoever names a certificate does not want to fall back to plain text.
        let default = if tls.is_empty() { "prefer" } else { "require" };
        config.ssl_mode(match tls.get("sslmode").map_or(default, String::as_str) {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(anyhow!("PostgreSQL's `sslmode` or PGSSLMODE has an unknown value")),
        });
        if config.get_password().is_none()
            && let Some(password) = variable("PGPASSWORD")
        {
            config.password(password);
        }
        let mut path = |parameter| tls.remove(parameter).map(PathBuf::from);
        let (certificate, key) = (path("sslcert"), path("sslkey"));
        ensure!(
            certificate.is_some() == key.is_some(),
            "the PostgreSQL URL needs both `sslcert` and `sslkey`, or neither"
        );
        Ok(Self {
            hosts: one_for_each_host(&config)?,
            preferred: Arc::default(),
            root_certificates: path("sslrootcert"),
            client_certificate: certificate.zip(key),
        })
    }

    /// The driver would try the hosts in turn too, but waits for ever for one that hangs.
    pub(super) async fn connect(&self) -> Result<Connection> {
        let usual = if self.hosts.len() > 1 { SHORT_CONNECT_TIME } else { CONNECT_TIME };
        let turns = self.hosts.iter().enumerate().cycle().skip(self.preferred.load(Relaxed));
        let mut failure = anyhow!("the PostgreSQL URL names no host");
        for (place, host) in turns.take(self.hosts.len()) {
            let limit = host.get_connect_timeout().copied().unwrap_or(usual);
            match timeout(limit, host.connect(self.tls()?)).await {
                Ok(Ok((client, driver))) => {
                    self.preferred.store(place, Relaxed);
                    return Ok(Connection::new(client, tokio::spawn(driver).abort_handle()));
                }
                Ok(Err(error)) => failure = advise(error),
                Err(_) => failure = anyhow!("PostgreSQL did not answer in time"),
            }
        }
        Err(failure.context("cannot connect to PostgreSQL"))
    }

    /// Wherever TLS is used, the server's certificate and name are verified.
    fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.root_certificates {
            Some(path) if path != Path::new("system") => certificates(path)?,
            _ => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(MakeRustlsConnect::new(match &self.client_certificate {
            Some((certificate, key)) => {
                builder.with_client_auth_cert(certificates(certificate)?, private_key(key)?)?
            }
            None => builder.with_no_client_auth(),
        }))
    }
}

/// Moves them into `tls`.
fn without_tls_parameters(url: &str, tls: &mut BTreeMap<&str, String>) -> String {
    let Some((base, query)) = url.split_once('?') else { return url.to_owned() };
    let mut kept = Vec::new();
    for pair in query.split('&') {
        let Some((name, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else {
            continue;
        };
        match TLS_PARAMETERS.iter().find(|(parameter, _)| *parameter == name) {
            Some((parameter, _)) => drop(tls.insert(parameter, value.into_owned())),
            None => kept.push(pair),
        }
    }
    format!("{base}?{}", kept.join("&"))
}

fn one_for_each_host(all: &Config) -> Result<Vec<Config>> {
    let count = all.get_hosts().len().max(all.get_hostaddrs().len());
    ensure!(count > 0, "the PostgreSQL URL names no host");
    let one = |place: usize| {
        let mut config = without_hosts(all);
        match all.get_hosts().get(place) {
            Some(Host::Tcp(name)) => config.host(name),
            // As in libpq, a socket needs no TLS.
            Some(Host::Unix(directory)) => config.host_path(directory).ssl_mode(SslMode::Disable),
            None => &mut config,
        };
        if let Some(address) = all.get_hostaddrs().get(place) {
            config.hostaddr(*address);
        }
        let ports = all.get_ports();
        config.port(ports.get(place).or(ports.last()).copied().unwrap_or(DEFAULT_PORT));
        if count > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config
    };
    Ok((0..count).map(one).collect())
}

fn without_hosts(all: &Config) -> Config {
    let mut config = Config::new();
    config.application_name("toolgate");
    config.ssl_mode(all.get_ssl_mode()).ssl_negotiation(all.get_ssl_negotiation());
    config.channel_binding(all.get_channel_binding());
    config.target_session_attrs(all.get_target_session_attrs());
    config.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
    all.get_user().map(|user| config.user(user));
    all.get_password().map(|password| config.password(password));
    all.get_dbname().map(|name| config.dbname(name));
    all.get_options().map(|options| config.options(options));
    all.get_connect_timeout().map(|limit| config.connect_timeout(*limit));
    all.get_tcp_user_timeout().map(|limit| config.tcp_user_timeout(*limit));
    all.get_keepalives_interval().map(|interval| config.keepalives_interval(interval));
    all.get_keepalives_retries().map(|retries| config.keepalives_retries(retries));
    config
}

/// libpq checks no certificate unless told to, so a URL that works in psql can fail here.
fn advise(error: tokio_postgres::Error) -> anyhow::Error {
    let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    let tls = io.and_then(|io| io.get_ref()?.downcast_ref::<rustls::Error>());
    if !matches!(tls, Some(rustls::Error::InvalidCertificate(_))) {
        return error.into();
    }
    anyhow::Error::from(error).context(
        "the server's certificate is not trusted; name its authority in the URL's `sslrootcert`, \
         or give `sslmode=disable`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(query: &str, variables: &[(&str, &str)]) -> Result<SslMode> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let server = Server::parse(&format!("postgres://u@db/name{query}"), variable)?;
        Ok(server.hosts[0].get_ssl_mode())
    }

    #[test]
    fn the_url_goes_before_the_environment_and_a_certificate_implies_tls() {
        assert_eq!(mode("", &[("PGSSLMODE", "")]).unwrap(), SslMode::Prefer);
        assert_eq!(mode("", &[("PGSSLMODE", "verify-full")]).unwrap(), SslMode::Require);
        assert_eq!(mode("", &[("PGSSLROOTCERT", "ca.crt")]).unwrap(), SslMode::Require);
        assert_eq!(
            mode("?sslmode=disable", &[("PGSSLMODE", "require")]).unwrap(),
            SslMode::Disable
        );
        assert!(mode("", &[("PGSSLMODE", "verify_full")]).is_err());
    }

    #[test]
    fn a_url_may_end_in_a_newline_and_its_password_may_have_an_at() {
        let server = Server::parse("postgres://u:p@ss@db/name\n", |_| None).unwrap();
        let host = &server.hosts[0];
        assert_eq!((host.get_password(), host.get_dbname()), (Some(&b"p@ss"[..]), Some("name")));
    }

    #[test]
    fn each_host_has_its_own_port_and_all_else_in_common() {
        let server = Server::parse("postgres://u:p%40@h1:5433,h2/db?connect_timeout=3", |_| None);
        let hosts = server.unwrap().hosts;
        assert_eq!(Vec::from_iter(hosts.iter().map(Config::get_ports)), [[5433], [5432]]);
        for host in hosts {
            assert_eq!((host.get_password(), host.get_dbname()), (Some(&b"p@"[..]), Some("db")));
            assert_eq!(host.get_connect_timeout(), Some(&Duration::from_secs(3)));
        }
    }
}
