//! Transactions on PostgreSQL. Statements are pipelined, so a group of calls costs two round trips:
//! lock and read, then write and commit. Nothing outlives a transaction, as a pooler demands.

mod connection;
mod server;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;

use super::sql::{
    Answers, Begun, Database, DatabaseError, Dialect, Param, Statement, query, row, typed,
};
use super::text::hash;
use connection::Connection;
pub(super) use server::Server;

const TRANSACTION_TIME: Duration = Duration::from_secs(5);
const QUERY_TIME: Duration = Duration::from_secs(60);
const MIGRATION_TIME: Duration = Duration::from_hours(24);
/// PostgreSQL ends a frozen replica's transaction after five seconds.
const FROZEN_TIME: Duration = Duration::from_secs(6);

/// Each statement must see what was committed while it waited for its locks. A replica that
/// freezes must not keep its callers locked, and nobody waits long for one that has.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL lock_timeout = '100ms'";
/// Replicas may all start at once.
const BEGIN_MIGRATION: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = 0;
    SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(0)";
/// Both return the locks that they missed.
const AWAIT_LOCKS: &str = "SELECT id FROM unnest($1) id WHERE pg_advisory_xact_lock(id) IS NULL";
const TRY_LOCKS: &str = "SELECT id FROM unnest($1) id WHERE NOT pg_try_advisory_xact_lock(id)";
const STATUS: &str = "SELECT set_config('lock_timeout', '5s', true),
    current_setting('transaction_read_only') AS read_only,
    (extract(epoch FROM clock_timestamp()) * 1000000)::bigint AS time";
/// A transaction takes this lock before it draws a position, and keeps it until it has ended.
const APPENDERS: &str = "SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'toolgate_audit_entries'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

row! {
    struct Lock { id: i64 }
}

row! {
    struct Status { read_only: String, time: i64 }
}

pub(super) struct Postgres {
    server: Server,
    connection: Option<Connection>,
    /// While a transaction is open, how long each of its steps may take.
    transaction: Option<Duration>,
    /// Until then another replica may be frozen, so locks are only tried.
    wary_until: Instant,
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
    /// Connects at the first statement.
    pub fn new(server: &Server) -> Result<Self> {
        Ok(Self {
            server: server.clone(),
            connection: None,
            transaction: None,
            wary_until: Instant::now(),
            runtime: Driver(Some(Builder::new_current_thread().enable_all().build()?)),
        })
    }

    /// Any failure costs the connection, and with it the transaction and its locks.
    fn connected<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let Self { server, connection, runtime, transaction, .. } = self;
        runtime.0.as_ref().context("the store is closed")?.block_on(async {
            let open = match connection.take() {
                Some(open) => open,
                None => server.connect().await?,
            };
            let result = tokio::time::timeout(limit, work(&open)).await;
            let result =
                result.unwrap_or_else(|_| Err(anyhow!("PostgreSQL did not answer in time")));
            if result.is_ok() {
                *connection = Some(open);
            } else {
                *transaction = None;
                drop(open);
                // Lets the aborted driver close its socket now.
                tokio::task::yield_now().await;
            }
            result
        })
    }

    /// For work that can be repeated: the server may have closed the connection while it was idle.
    fn reconnecting<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFn(&Connection) -> Result<T>,
    ) -> Result<T> {
        let reused = self.connection.is_some();
        match self.connected(limit, &work) {
            Err(error)
                if reused && error.is::<tokio_postgres::Error>() && !is_lock_wait(&error) =>
            {
                self.connected(limit, &work)
            }
            result => result,
        }
    }

    fn send<T>(&mut self, work: impl AsyncFn(&Connection) -> Result<T>) -> Result<T> {
        match self.transaction {
            Some(limit) => self.connected(limit, work),
            None => self.reconnecting(QUERY_TIME, work),
        }
    }

    fn lock_and_read(
        &mut self,
        how: &'static str,
        locks: &[&str],
        reads: &[Statement<'_>],
    ) -> Result<Begun> {
        let by_id: Vec<_> = locks.iter().map(|key| (hash(key), *key)).collect();
        // Every replica locks in the same order, so none can deadlock.
        let mut ids: Vec<_> = by_id.iter().map(|(id, _)| *id).collect();
        ids.sort_unstable();
        let first = [query!(how, Param::Ints(ids)), query!(STATUS)];
        let (missed, time, answers) = self.reconnecting(TRANSACTION_TIME, async |connection| {
            let begin = async { Ok(connection.client.batch_execute(BEGIN).await?) };
            let ((), answers) =
                tokio::try_join!(biased; begin, connection.run(first.iter().chain(reads)))?;
            let mut answers = answers.into_iter();
            let missed: Vec<Lock> = typed(answers.next())?;
            let status: Status = typed(answers.next())?.pop().context("there is no status")?;
            // As an error it costs the connection, and the next may reach a server that writes.
            ensure!(status.read_only == "off", "the database is read-only");
            Ok((missed, status.time, answers))
        })?;
        self.transaction = Some(TRANSACTION_TIME);
        let missed = by_id.into_iter().filter(|(id, _)| missed.iter().any(|lock| lock.id == *id));
        Ok(Begun {
            missed: missed.map(|(_, key)| key.to_owned()).collect(),
            time: Some(time),
            answers: answers.collect(),
        })
    }

    /// Replicas that share a busy caller wait in PostgreSQL's queue, which is fair to both.
    fn begin_warily(&mut self, locks: &[&str], reads: &[Statement<'_>]) -> Result<Begun> {
        if Instant::now() >= self.wary_until {
            match self.lock_and_read(AWAIT_LOCKS, locks, reads) {
                Err(error) if is_lock_wait(&error) => {
                    self.wary_until = Instant::now() + FROZEN_TIME
                }
                result => return result,
            }
        }
        self.lock_and_read(TRY_LOCKS, locks, reads)
    }

    fn appenders(&mut self) -> Result<Vec<String>> {
        (self as &mut dyn Database).column("virtualtransaction", query!(APPENDERS))
    }
}

impl Database for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn run(&mut self, statements: &[Statement<'_>]) -> Answers {
        if self.transaction.is_some() || statements.len() < 2 {
            return Ok(self.send(async |connection| connection.run(statements).await)?);
        }
        // A pooler could give each statement of a pipeline to another server process.
        let mut answers = Vec::new();
        for statement in statements {
            answers.extend(self.run(std::slice::from_ref(statement))?);
        }
        Ok(answers)
    }

    fn begin(&mut self, locks: &[&str], reads: &[Statement<'_>]) -> Result<Begun, DatabaseError> {
        Ok(self.begin_warily(locks, reads)?)
    }

    fn begin_migration(&mut self) -> Result<(), DatabaseError> {
        self.reconnecting(MIGRATION_TIME, async |connection| {
            Ok(connection.client.batch_execute(BEGIN_MIGRATION).await?)
        })?;
        self.transaction = Some(MIGRATION_TIME);
        Ok(())
    }

    fn run_script(&mut self, script: &str) -> Result<(), DatabaseError> {
        Ok(self.send(async |connection| Ok(connection.client.batch_execute(script).await?))?)
    }

    fn commit(&mut self, writes: &[Statement<'_>]) -> Result<(), DatabaseError> {
        let limit = self.transaction.take().context("the transaction was lost")?;
        self.connected(limit, async |connection| {
            let commit = async { Ok(connection.client.batch_execute("COMMIT").await?) };
            tokio::try_join!(biased; connection.run(writes), commit)
        })?;
        Ok(())
    }

    fn roll_back(&mut self) {
        if let Some(limit) = self.transaction.take() {
            // A failure closes the connection, which rolls back too.
            let _ =
                self.connected(limit, async |it| Ok(it.client.batch_execute("ROLLBACK").await?));
        }
    }

    fn await_appenders(&mut self) -> Result<(), DatabaseError> {
        let started = Instant::now();
        let mut awaited = self.appenders()?;
        while !awaited.is_empty() {
            if started.elapsed() > FROZEN_TIME {
                return Err(anyhow!("an open transaction holds back the newest entries").into());
            }
            std::thread::sleep(Duration::from_millis(1) + started.elapsed() / 4);
            let open = self.appenders()?;
            awaited.retain(|transaction| open.contains(transaction));
        }
        Ok(())
    }
}

fn is_lock_wait(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
    code == Some(&SqlState::LOCK_NOT_AVAILABLE)
}
