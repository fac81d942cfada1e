use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};
use serde_json::json;

use super::sql::{
    Answers, Begun, Cell, Database, DatabaseError, Dialect, Insert, Param, Row, Statement, Value,
    query,
};

/// `tidy` copies the log into the database in the background. But under constant load only the
/// writer can finish the job, which lets the log start over; it does so at this many pages.
const LOG_PAGES: i64 = 32_000;
/// A migration or a long reader makes the log grow past its usual size.
const LOG_BYTES_KEPT: i64 = 256 << 20;
/// Each busy caller and tool has a few pages of its own, and SQLite's default cache holds 500.
const CACHE_PAGES: i64 = 4000;

pub(super) struct Sqlite {
    connection: Connection,
    log: PathBuf,
}

/// Keeps other processes from setting up a store in this directory, until it is dropped.
/// SQLite does not wait for its own locks while it creates a file or changes its journal.
pub(super) fn lock_directory(store: &Path) -> Result<File> {
    let directory = File::open(store.with_file_name("."))?;
    directory.lock()?;
    Ok(directory)
}

impl Sqlite {
    pub fn open(path: &Path, fsync: bool) -> Result<Self> {
        // SQLite gives its log the mode of the database. Closing a second descriptor of an open
        // database would drop its locks, so an existing file is left alone.
        if !path.exists() {
            OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        }
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", if fsync { "FULL" } else { "NORMAL" })?;
        connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        connection.pragma_update(None, "journal_size_limit", LOG_BYTES_KEPT)?;
        connection.pragma_update(None, "cache_size", CACHE_PAGES)?;
        let mut log = path.canonicalize()?.into_os_string();
        log.push("-wal");
        Ok(Self { connection, log: log.into() })
    }

    fn query(&self, sql: &str, params: &[Param<'_>]) -> rusqlite::Result<Vec<Row>> {
        // SQLite numbers `$n` by first appearance, and `?n` by n.
        let sql =
            sql.replace('$', "?").replace("= ANY(?1)", "IN (SELECT value FROM json_each(?1))");
        let mut statement = self.connection.prepare_cached(&sql)?;
        let columns: Arc<[_]> = statement.column_names().map(str::to_owned).collect();
        let rows = statement.query_map(params_from_iter(params), |row| {
            let cells = (0..columns.len()).map(|column| row.get_ref(column).map(cell));
            Ok(Row { cells: cells.collect::<Result<_, _>>()?, columns: columns.clone() })
        })?;
        rows.collect()
    }

    fn insert(&self, insert: &Insert<'_>) -> rusqlite::Result<Vec<Row>> {
        let Insert { table, columns, rows, on_conflict } = insert;
        let (names, places) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
        let sql = format!("INSERT INTO {table} ({names}) VALUES ({places}) {on_conflict}");
        let mut statement = self.connection.prepare_cached(&sql)?;
        for row in rows {
            statement.execute(params_from_iter(row))?;
        }
        Ok(Vec::new())
    }

    fn or_roll_back<T>(&mut self, result: rusqlite::Result<T>) -> Result<T, DatabaseError> {
        Ok(result.inspect_err(|_| self.roll_back()).map_err(anyhow::Error::from)?)
    }
}

impl Database for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn run(&mut self, statements: &[Statement<'_>]) -> Answers {
        let answers = statements.iter().map(|statement| match statement {
            Statement::Query { sql, params } => self.query(sql, params),
            Statement::Insert(insert) => self.insert(insert),
        });
        let answers = answers.collect();
        self.or_roll_back(answers)
    }

    /// SQLite has one lock for everything.
    fn begin(&mut self, _: &[&str], reads: &[Statement<'_>]) -> Result<Begun, DatabaseError> {
        self.run(&[query!("BEGIN IMMEDIATE")])?;
        Ok(Begun { missed: Vec::new(), time: None, answers: self.run(reads)? })
    }

    fn begin_migration(&mut self) -> Result<(), DatabaseError> {
        self.begin(&[], &[]).map(drop)
    }

    fn run_script(&mut self, script: &str) -> Result<(), DatabaseError> {
        let result = self.connection.execute_batch(script);
        self.or_roll_back(result)
    }

    fn commit(&mut self, writes: &[Statement<'_>]) -> Result<(), DatabaseError> {
        self.run(writes)?;
        self.run(&[query!("COMMIT")]).map(drop)
    }

    fn roll_back(&mut self) {
        // Fails only where there is nothing to roll back.
        let _ = self.query("ROLLBACK", &[]);
    }

    /// Transactions commit in the order of their positions.
    fn await_appenders(&mut self) -> Result<(), DatabaseError> {
        Ok(())
    }

    fn tidy(&mut self) -> Result<(), DatabaseError> {
        // SQLite syncs the log only for a checkpoint, which any open reader holds back.
        File::open(&self.log).and_then(|log| log.sync_data()).map_err(anyhow::Error::from)?;
        self.run(&[query!("PRAGMA wal_checkpoint(PASSIVE)")]).map(drop)
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Bytes(bytes) => bytes.to_sql(place),
        }
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::One(value) => value.to_sql(place),
            Self::Ints(numbers) => json!(numbers).to_string().to_sql(place),
            Self::Texts(texts) => json!(texts).to_string().to_sql(place),
        }
    }
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Cell::Null,
        ValueRef::Integer(number) => Cell::Int(number),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
    }
}
