use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Params, TransactionBehavior, params_from_iter};

use super::sql::{Cell, Database, Param, READ_CONTROLS, Row, SCHEMA, WRITE_CONTROLS};
use super::{Changes, Loaded, Transactions, Wanted};

/// `tidy` copies the log into the database in the background. But under constant load only the
/// writer can finish the job, which lets the log start over; it does so at this many pages.
const LOG_PAGES: i64 = 32_000;
/// In a large store each busy caller has about three pages of its own, and SQLite's default cache
/// holds 500.
const CACHE_PAGES: i64 = 2000;

pub(super) struct Sqlite(Connection);

impl Sqlite {
    pub fn open(path: &Path, fsync: bool) -> Result<Self> {
        // SQLite gives its log the mode of the database. Closing a second descriptor of an open
        // database would drop its locks, so an existing file is left alone.
        if !path.exists() {
            OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        }
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.set_prepared_statement_cache_capacity(32);
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", if fsync { "FULL" } else { "NORMAL" })?;
        connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        connection.pragma_update(None, "cache_size", CACHE_PAGES)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !transaction.table_exists(None, "toolgate_meta")? {
            let schema = SCHEMA.replace("{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT");
            transaction.execute_batch(&schema.replace("{position}", "INTEGER PRIMARY KEY"))?;
        }
        transaction.commit()?;
        Ok(Self(connection))
    }

    fn execute(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.0.prepare_cached(sql)?.execute(params)
    }

    fn load(&self, wanted: &Wanted<'_>) -> rusqlite::Result<Loaded> {
        self.execute("BEGIN IMMEDIATE", [])?;
        let mut loaded = Loaded::default();
        let mut select =
            self.0.prepare_cached("SELECT state FROM toolgate_callers WHERE key = ?")?;
        for &key in wanted.callers {
            let state = select.query_row([key], |row| row.get(0)).optional()?;
            loaded.callers.extend(state.map(|state| (key.to_owned(), state)));
        }
        for &id in wanted.receipts {
            let sql = "INSERT INTO toolgate_receipts VALUES (?, ?) ON CONFLICT DO NOTHING";
            if self.execute(sql, (id, wanted.now))? == 1 {
                loaded.new_receipts.insert(id.to_owned());
            }
        }
        let mut controls = self.0.prepare_cached(READ_CONTROLS)?;
        loaded.controls =
            controls.query_row([wanted.controls_version], |row| row.try_into()).optional()?;
        Ok(loaded)
    }

    fn write(&self, changes: &Changes) -> rusqlite::Result<()> {
        for caller in &changes.callers {
            self.execute(
                "INSERT INTO toolgate_callers VALUES (?1, ?2, ?3)
                 ON CONFLICT (key) DO UPDATE SET last_seen = ?2, state = ?3",
                (&caller.key, caller.last_seen, &caller.state),
            )?;
        }
        for key in &changes.forgotten_callers {
            self.execute("DELETE FROM toolgate_callers WHERE key = ?", [key])?;
        }
        for session in &changes.opened {
            self.execute(
                "INSERT INTO toolgate_sessions (id, caller_key, caller, started_at)
                 VALUES (?, ?, ?, ?)",
                (&session.id, &session.caller_key, &session.caller, changes.now),
            )?;
        }
        for id in &changes.closed {
            self.execute(
                "UPDATE toolgate_sessions SET closed_at = ? WHERE id = ?",
                (changes.now, id),
            )?;
        }
        let mut insert = self
            .0
            .prepare_cached("INSERT INTO toolgate_entries (session_id, entry) VALUES (?, ?)")?;
        for (session, entry) in &changes.entries {
            insert.execute((session, entry))?;
        }
        if let Some((version, controls)) = &changes.controls {
            self.execute(WRITE_CONTROLS, (version, controls))?;
        }
        self.execute("COMMIT", []).map(drop)
    }
}

impl Transactions for Sqlite {
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded> {
        Ok(self.load(wanted).inspect_err(|_| self.roll_back())?)
    }

    fn commit(&mut self, changes: &Changes) -> Result<()> {
        Ok(self.write(changes).inspect_err(|_| self.roll_back())?)
    }

    fn roll_back(&mut self) {
        // Fails only where SQLite has already rolled back by itself.
        let _ = self.execute("ROLLBACK", []);
    }
}

impl Database for Sqlite {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        // SQLite numbers `$n` by first appearance, and `?n` by n.
        let mut statement = self.0.prepare_cached(&sql.replace('$', "?"))?;
        let columns = statement.column_count();
        let params = params_from_iter(params.iter().map(|param| match *param {
            Param::Text(text) => ValueRef::from(text),
            Param::Int(number) => ValueRef::Integer(number),
        }));
        let rows = statement.query_map(params, |row| {
            let cell = |column| match row.get_ref(column)? {
                ValueRef::Null => Ok(Cell::Null),
                ValueRef::Integer(number) => Ok(Cell::Int(number)),
                _ => row.get(column).map(Cell::Text),
            };
            (0..columns).map(cell).collect::<Result<_, _>>().map(Row)
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn tidy(&mut self) -> Result<()> {
        self.query("PRAGMA wal_checkpoint(PASSIVE)", &[]).map(drop)
    }
}
