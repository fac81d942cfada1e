//! The service's process, and the catalogs that it holds for Envoy's sake.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout};
use toolgate_authz::{Answer, Order};

use super::child::Child;
use super::ports::ServicePorts;
use crate::admin::new_secret;
use crate::deployment::CatalogFile;
use crate::render::Plan;
use crate::{files, tether};

/// A request that began under a replaced catalog may take a minute to arrive. After five minutes
/// without a use, the service drops a catalog with no warning.
const RETIRED_LIFE: Duration = Duration::from_mins(6);
const MAX_RETIRED: usize = 8;

pub struct Service {
    pub child: Child,
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    /// The service holds every catalog in it.
    directory: PathBuf,
    /// The files of catalogs that Envoy no longer has, the oldest first.
    retired: Vec<(PathBuf, Instant)>,
}

impl Service {
    pub fn start(
        program: &Path,
        config: &Path,
        ports: &ServicePorts,
        directory: PathBuf,
        catalog: &CatalogFile,
    ) -> Result<Self> {
        fs::create_dir(&directory)?;
        files::write(&file_of(catalog, &directory), catalog.text.as_bytes())?;
        let mut command = tether::command(program, Signal::SIGTERM)?;
        command.args(["serve", "--describes-proxy", "--config"]).arg(config);
        command.arg("--supervised").arg(&directory);
        command.arg("--listen").arg(ports.checks.to_string());
        command.arg("--admin-listen").arg(ports.admin.to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Child::spawn("the service", &mut command)?;
        let orders = child.process.stdin.take().context("the service has no input")?;
        let answers = child.process.stdout.take().context("the service has no output")?;
        let answers = BufReader::new(answers).lines();
        Ok(Self { child, orders, answers, directory, retired: Vec::new() })
    }

    pub async fn until_ready(&mut self) -> Result<()> {
        self.answer().await
    }

    /// Loads the deployment's files, and holds `next` beside the catalog that Envoy has.
    pub async fn reload(&mut self, current: &Plan, next: &Plan) -> Result<()> {
        let rules = next.rules.as_ref().context("the deployment has no policies")?;
        let reload = Order::Reload { bundle_hash: rules.bundle_hash().to_owned() };
        let (current, next) = (&current.catalog, &next.catalog);
        let file = file_of(next, &self.directory);
        files::write(&file, next.text.as_bytes())?;
        self.retired.retain(|(retired, _)| *retired != file);
        let expired = self.retired.iter().filter(|(_, since)| since.elapsed() > RETIRED_LIFE);
        self.drop_retired(expired.count().max(self.retired.len().saturating_sub(MAX_RETIRED)))?;
        let mut outcome = self.order(&reload).await;
        if outcome.is_err() && !self.retired.is_empty() {
            // New policies may rely on what an earlier catalog lacked.
            self.drop_retired(self.retired.len())?;
            outcome = self.order(&reload).await;
        }
        if next.catalog.hash() == current.catalog.hash() {
            return outcome;
        }
        if outcome.is_ok() {
            self.retired.push((file_of(current, &self.directory), Instant::now()));
        } else {
            fs::remove_file(file)?;
        }
        outcome.context(
            "calls in flight use the old catalog, and the new settings and policies must fit it \
             too; change the catalog first, or restart",
        )
    }

    /// Returns the code of a link that signs one person in to the console.
    pub async fn offer_link(&mut self) -> Result<String> {
        let code = new_secret()?;
        self.order(&Order::OfferLink { code: code.clone() }).await?;
        Ok(code)
    }

    pub async fn note_refusal(&mut self) -> Result<()> {
        self.order(&Order::NoteRefusal).await
    }

    fn drop_retired(&mut self, count: usize) -> Result<()> {
        Ok(self.retired.drain(..count).try_for_each(|(file, _)| fs::remove_file(file))?)
    }

    async fn order(&mut self, order: &Order) -> Result<()> {
        let line = serde_json::to_string(order)? + "\n";
        self.orders.write_all(line.as_bytes()).await.context("the service has ended")?;
        self.answer().await
    }

    async fn answer(&mut self) -> Result<()> {
        let Some(line) = self.answers.next_line().await? else {
            bail!("the service ended ({}); its log is above", self.child.process.wait().await?);
        };
        serde_json::from_str::<Answer>(&line)?.map_err(|error| anyhow!(error))
    }
}

fn file_of(catalog: &CatalogFile, directory: &Path) -> PathBuf {
    directory.join(format!("{}.json", catalog.catalog.hash().replace(':', "-")))
}
