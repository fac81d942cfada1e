//! `toolgate doctor`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use toolgate_catalog::{Catalog, Server};

use super::Outcome;
use crate::catalog::source;
use crate::deployment::TlsFiles;
use crate::doctor::{self, Agent, Check, Direct, Expected, Report, Status};
use crate::files;
use crate::flags::CatalogArgs;
use crate::mcp::Patience;
use crate::mcp::tls::{self, Trust, Verifier};
use crate::text::{counted, shown};

#[derive(clap::Args)]
#[group(id = "doctor")]
#[command(after_help = "Run it where an agent runs. It calls only a tool that does not exist.")]
pub struct Args {
    /// The URL that agents use for one server
    url: String,
    #[command(flatten)]
    catalog: CatalogArgs,
    /// The url or display_name of the server behind URL, if the catalog has several
    #[arg(long)]
    server: Option<String>,
    /// A header of the agent's, as 'Name: value'; the variable takes one on each line
    #[arg(long, short = 'H', env = "TOOLGATE_HEADERS", hide_env_values = true)]
    header: Vec<String>,
    #[command(flatten)]
    tls: TlsFiles,
    /// An address of the server that agents must be unable to use; may be repeated
    #[arg(long, value_name = "URL")]
    direct: Vec<String>,
    /// Send the agent's headers, with its token, to each --direct address too
    #[arg(long, requires = "direct")]
    direct_headers: bool,
    /// Also exit 1 if a check could not be made
    #[arg(long)]
    strict: bool,
    /// How long each answer may take
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let deployment = args.catalog.deployment()?;
    let catalog = deployment.load_catalog()?.catalog;
    let server = args.server(&catalog)?;
    let expected = Expected { deployment: &deployment, catalog: &catalog, server };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(args.examine(&expected));
    // A name lookup that we have given up on may still hold a thread.
    runtime.shutdown_background();
    let report = report?;
    if args.json {
        files::print_json(&report)?;
    } else {
        files::print(&text(&report))?;
    }
    let is_in_doubt = args.strict && report.count(Status::Unknown) > 0;
    Ok(Outcome::fine_if(report.count(Status::Finding) == 0 && !is_in_doubt))
}

impl Args {
    fn server<'c>(&self, catalog: &'c Catalog) -> Result<&'c Server> {
        let server = match (&self.server, catalog.servers()) {
            (_, []) => bail!("the catalog approves no tool"),
            (Some(name), _) => catalog.server(name),
            (None, [only]) => Some(only),
            (None, _) => None,
        };
        let known: Vec<_> = catalog.servers().iter().map(|server| shown(&server.url)).collect();
        Ok(server.with_context(|| format!("give --server with one of: {}", known.join(", ")))?)
    }

    async fn examine(&self, expected: &Expected<'_>) -> Result<Report> {
        let url = parse_url(&self.url)?;
        let direct = self.direct.iter().map(|text| self.direct(text, expected.server));
        let direct = direct.collect::<Result<Vec<_>>>()?;
        ensure!(direct.iter().all(|it| it.url != url), "--direct has the proxy's own URL");
        let headers = source::parse_headers(&self.header)?;
        let verifier = self.verifier(Trust::default())?;
        let patience = Patience::new(Duration::from_secs(self.timeout))?;
        doctor::examine(&Agent::new(url, headers, verifier, patience), expected, &direct).await
    }

    fn direct(&self, url: &str, server: &Server) -> Result<Direct> {
        let url = parse_url(url).context("--direct")?;
        let trust = source::trust_in(server);
        let verifier = if !self.direct_headers {
            // Nothing secret is sent, and an agent that goes around the proxy need verify nothing.
            Verifier::new(Trust { first_use: true, ..Trust::default() }, self.tls.own()?)?
        } else if trust.pin.is_some() {
            // --ca-file may be the proxy's authority alone.
            Verifier::new(trust, self.tls.own()?)?
        } else {
            self.verifier(trust)?
        };
        Ok(Direct { url, verifier, gets_headers: self.direct_headers })
    }

    fn verifier(&self, trust: Trust) -> Result<Verifier> {
        let authorities = self.tls.ca_file.as_deref().map(tls::read_certificates).transpose()?;
        Verifier::new(Trust { authorities, ..trust }, self.tls.own()?)
    }
}

/// No error repeats the text, which may hold credentials.
fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("give a whole URL, such as http://notes.mcp:8000/mcp")?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "a URL must not hold credentials; give them with --header"
    );
    Ok(url)
}

fn text(report: &Report) -> String {
    let Report { url, server, protocol, catalog_hash, checks } = report;
    let over = protocol.as_ref().map(|protocol| format!(", over {protocol}")).unwrap_or_default();
    let mut lines = vec![format!("{server} at {url}{over}")];
    lines.extend(checks.iter().map(line));
    lines.push(format!(
        "An agent sees only a catalog's definitions. To compare the rest, look in the proxy's log \
         for {catalog_hash}."
    ));
    let findings = match report.count(Status::Finding) {
        0 => "No finding".into(),
        count => counted(count, "finding"),
    };
    lines.push(match report.count(Status::Unknown) {
        0 => format!("{findings}."),
        count => format!("{findings}. {} could not be made.", counted(count, "check")),
    });
    lines.join("\n")
}

fn line(Check { check, url, verdict }: &Check) -> String {
    let status = match verdict.status {
        Status::Ok => "ok",
        Status::Finding => "FINDING",
        Status::Unknown => "UNKNOWN",
        Status::Skipped => "skipped",
    };
    let url = url.as_ref().map(|url| format!("{url}: ")).unwrap_or_default();
    format!("{status:9}{check:11}{url}{}", verdict.detail)
}
