//! Statements are pipelined, so a group of calls costs two round trips: lock and read, then write
//! and commit.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail};
use rustls::{ClientConfig, RootCertStore};
use sha2::{Digest, Sha256};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::sql::{Cell, Database, Param, READ_CONTROLS, Row, SCHEMA, WRITE_CONTROLS};
use super::{Changes, Loaded, Transactions, Wanted};
use crate::tls::{certificates, private_key, provider};

const TIMEOUT: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// Each statement must see what was committed while it waited for its locks. And a replica that
/// freezes must not keep its callers locked.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL lock_timeout = '5s'";
const LOCK: &str = "SELECT pg_advisory_xact_lock(key) FROM unnest($1::bigint[]) key";
const READ_CALLERS: &str = "SELECT key, state FROM toolgate_callers WHERE key = ANY($1)";
const RECEIVE: &str = "INSERT INTO toolgate_receipts SELECT unnest($1::text[]), $2
    ON CONFLICT DO NOTHING RETURNING id";
const WRITE_CALLERS: &str = "INSERT INTO toolgate_callers
    SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])
    ON CONFLICT (key) DO UPDATE SET last_seen = excluded.last_seen, state = excluded.state";
const FORGET_CALLERS: &str = "DELETE FROM toolgate_callers WHERE key = ANY($1)";
const OPEN: &str = "INSERT INTO toolgate_sessions (id, caller_key, caller, started_at)
    SELECT *, $4::bigint FROM unnest($1::text[], $2::text[], $3::text[])";
const CLOSE: &str = "UPDATE toolgate_sessions SET closed_at = $2 WHERE id = ANY($1)";
const APPEND: &str = "INSERT INTO toolgate_entries (session_id, entry)
    SELECT * FROM unnest($1::text[], $2::text[])";

#[derive(Clone)]
pub(crate) struct Server {
    config: Config,
    root_certificates: Option<PathBuf>,
    client_certificate: Option<(PathBuf, PathBuf)>,
}

impl Server {
    /// Takes out libpq's TLS parameters, which the driver does not know.
    pub fn parse(url: &str) -> Result<Self> {
        let mut url = Url::parse(url).context("the PostgreSQL URL is malformed")?;
        let mut root_certificates = None;
        let mut certificate = None;
        let mut key = None;
        let mut kept = Vec::new();
        let mut mode = None;
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let Some((name, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else {
                continue;
            };
            match (name.as_ref(), value.as_ref()) {
                ("sslrootcert", path) => root_certificates = Some(path.into()),
                ("sslcert", path) => certificate = Some(path.into()),
                ("sslkey", path) => key = Some(path.into()),
                ("sslmode", "verify-ca" | "verify-full") => mode = Some("sslmode=require"),
                ("sslmode", _) => mode = Some(pair),
                _ => kept.push(pair),
            }
        }
        // Whoever names a certificate does not want to fall back to plain text.
        let implied = (root_certificates.is_some() || key.is_some()).then_some("sslmode=require");
        kept.extend(mode.or(implied));
        let query = kept.join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        let mut config: Config = url.as_str().parse().context("the PostgreSQL URL is invalid")?;
        if config.get_password().is_none()
            && let Ok(password) = env::var("PGPASSWORD")
        {
            config.password(password);
        }
        config.application_name("toolgate");
        if certificate.is_some() != key.is_some() {
            bail!("the PostgreSQL URL needs both `sslcert` and `sslkey`, or neither");
        }
        Ok(Self { config, root_certificates, client_certificate: certificate.zip(key) })
    }

    /// Wherever TLS is used, the server's certificate and name are verified.
    fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.root_certificates {
            Some(path) if path != "system" => certificates(path)?,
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

    async fn connect(&self) -> Result<Connection> {
        let (client, driver) = self.config.connect(self.tls()?).await.map_err(advise)?;
        Ok(Connection {
            client,
            driver: tokio::spawn(driver).abort_handle(),
            prepared: HashMap::new(),
        })
    }
}

pub(super) struct Postgres {
    server: Server,
    connection: Option<Connection>,
    runtime: Driver,
}

/// Drives the connection on the calling thread. Unlike a bare runtime, a task may drop it.
struct Driver(Option<Runtime>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Postgres {
    pub fn open(server: &Server) -> Result<Self> {
        let runtime = Driver(Some(Builder::new_current_thread().enable_all().build()?));
        let mut store = Self { server: server.clone(), connection: None, runtime };
        store.connected(QUERY_TIMEOUT, async |connection| connection.create_tables().await)?;
        Ok(store)
    }

    /// Any failure costs the connection, and with it the transaction and its locks.
    fn connected<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let Self { server, connection, runtime } = self;
        runtime.0.as_ref().context("the store is closed")?.block_on(async {
            let attempt = async {
                let mut open = match connection.take() {
                    Some(open) => open,
                    None => tokio::time::timeout(TIMEOUT, server.connect()).await??,
                };
                let value = work(&mut open).await?;
                *connection = Some(open);
                Ok(value)
            };
            let result = tokio::time::timeout(limit, attempt).await;
            if connection.is_none() {
                // Lets the aborted driver close its socket now.
                tokio::task::yield_now().await;
            }
            result.context("PostgreSQL did not answer in time")?
        })
    }

    /// For work that can be repeated: the server may have closed the connection while it was idle.
    fn reconnecting<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFn(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let reused = self.connection.is_some();
        match self.connected(limit, &work) {
            Err(error) if reused && error.is::<tokio_postgres::Error>() => {
                self.connected(limit, &work)
            }
            result => result,
        }
    }
}

impl Transactions for Postgres {
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded> {
        self.reconnecting(TIMEOUT, async |connection| connection.begin(wanted).await)
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.connected(TIMEOUT, async |connection| connection.commit(changes).await)
    }

    fn roll_back(&mut self) {
        // A failure closes the connection, which rolls back too.
        let _ = self.connected(TIMEOUT, async |c| Ok(c.client.batch_execute("ROLLBACK").await?));
    }
}

impl Database for Postgres {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let params = params.iter().map(|param| match param {
            Param::Text(text) => (text as &(dyn ToSql + Sync), Type::TEXT),
            Param::Int(number) => (number as &(dyn ToSql + Sync), Type::INT8),
        });
        let params: Vec<_> = params.collect();
        let rows = self.reconnecting(QUERY_TIMEOUT, async |connection| {
            Ok(connection.client.query_typed(sql, &params).await?)
        })?;
        let cells = |row: &tokio_postgres::Row| {
            let cells = row.columns().iter().enumerate().map(|(index, column)| {
                Ok(match *column.type_() {
                    Type::INT8 => row.try_get::<_, Option<_>>(index)?.map_or(Cell::Null, Cell::Int),
                    _ => row.try_get::<_, Option<_>>(index)?.map_or(Cell::Null, Cell::Text),
                })
            });
            cells.collect::<Result<_>>().map(Row)
        };
        rows.iter().map(cells).collect()
    }
}

struct Connection {
    client: Client,
    driver: AbortHandle,
    prepared: HashMap<&'static str, Statement>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    async fn create_tables(&mut self) -> Result<()> {
        // Replicas may all start at once.
        let lock = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(0)";
        self.client.batch_execute(lock).await?;
        let sql = "SELECT FROM pg_tables
            WHERE tablename = 'toolgate_meta' AND schemaname = ANY(current_schemas(false))";
        if self.client.query_opt(sql, &[]).await?.is_none() {
            let serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
            let schema = SCHEMA.replace("{serial}", serial).replace("{position}", serial);
            self.client.batch_execute(&schema).await?;
        }
        Ok(self.client.batch_execute("COMMIT").await?)
    }

    async fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded> {
        if self.prepared.is_empty() {
            let reads = [LOCK, READ_CALLERS, RECEIVE, READ_CONTROLS];
            let writes = [WRITE_CALLERS, FORGET_CALLERS, OPEN, CLOSE, APPEND, WRITE_CONTROLS];
            for sql in reads.into_iter().chain(writes) {
                self.prepared.insert(sql, self.client.prepare(sql).await?);
            }
        }
        // Every replica locks in the same order, so none can deadlock.
        let mut locks: Vec<_> = wanted.callers.iter().map(|key| lock_id(key)).collect();
        locks.sort_unstable();
        let has_receipts = !wanted.receipts.is_empty();
        let ((), _, callers, receipts, controls) = tokio::try_join!(
            biased;
            async { Ok(self.client.batch_execute(BEGIN).await?) },
            async { self.run(true, LOCK, &[&locks]).await },
            async { self.run(true, READ_CALLERS, &[&wanted.callers]).await },
            async { self.run(has_receipts, RECEIVE, &[&wanted.receipts, &wanted.now]).await },
            async { self.run(true, READ_CONTROLS, &[&wanted.controls_version]).await },
        )?;
        let callers = callers.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        let controls = controls.first().map(|row| anyhow::Ok((row.try_get(0)?, row.try_get(1)?)));
        Ok(Loaded {
            callers: callers.collect::<Result<_>>()?,
            new_receipts: receipts.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?,
            controls: controls.transpose()?,
        })
    }

    async fn commit(&mut self, changes: &Changes) -> Result<()> {
        let Changes {
            now,
            callers,
            forgotten_callers: forgotten,
            opened,
            closed,
            entries,
            controls,
        } = changes;
        let (keys, seen, states): (Vec<_>, Vec<_>, Vec<_>) =
            callers.iter().map(|row| (&row.key, row.last_seen, &row.state)).collect();
        let (ids, owners, names): (Vec<_>, Vec<_>, Vec<_>) =
            opened.iter().map(|row| (&row.id, &row.caller_key, &row.caller)).collect();
        let (sessions, texts): (Vec<_>, Vec<_>) =
            entries.iter().map(|(id, text)| (id, text)).collect();
        let (version, state) = controls.as_ref().map(|(version, state)| (version, state)).unzip();
        tokio::try_join!(
            biased;
            async { self.run(!keys.is_empty(), WRITE_CALLERS, &[&keys, &seen, &states]).await },
            async { self.run(!forgotten.is_empty(), FORGET_CALLERS, &[forgotten]).await },
            async { self.run(!ids.is_empty(), OPEN, &[&ids, &owners, &names, now]).await },
            async { self.run(!closed.is_empty(), CLOSE, &[closed, now]).await },
            async { self.run(!texts.is_empty(), APPEND, &[&sessions, &texts]).await },
            async { self.run(controls.is_some(), WRITE_CONTROLS, &[&version, &state]).await },
            async { Ok(self.client.batch_execute("COMMIT").await?) },
        )?;
        Ok(())
    }

    /// The statement is queued when this is first polled, which is what orders a pipeline.
    async fn run(
        &self,
        needed: bool,
        sql: &'static str,
        params: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        if !needed {
            return Ok(Vec::new());
        }
        let statement = self.prepared.get(sql).context("the transaction was lost")?;
        Ok(self.client.query(statement, params).await?)
    }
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

fn lock_id(key: &str) -> i64 {
    i64::from_be_bytes(Sha256::digest(key).first_chunk().copied().unwrap_or_default())
}
