//! SQLite and PostgreSQL behind one blocking interface. The stores keep rows and know no rules.

mod postgres;
mod sqlite;

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

const SCHEMA_VERSION: i64 = 1;

/// Each database has its own way to write the ascending keys `{serial}`, which is never reused,
/// and `{position}`, which is cheap.
const SCHEMA: &str = "
    CREATE TABLE toolgate_meta (
        schema_version BIGINT NOT NULL,
        controls_version BIGINT NOT NULL,
        controls TEXT NOT NULL
    );
    INSERT INTO toolgate_meta VALUES (1, 0, '{}');
    CREATE TABLE toolgate_keys (name TEXT PRIMARY KEY, pem TEXT NOT NULL);
    CREATE TABLE toolgate_callers (
        key TEXT PRIMARY KEY,
        last_seen BIGINT NOT NULL,
        state TEXT NOT NULL
    );
    CREATE TABLE toolgate_sessions (
        number {serial},
        id TEXT NOT NULL UNIQUE,
        caller_key TEXT NOT NULL,
        caller TEXT NOT NULL,
        started_at BIGINT NOT NULL,
        closed_at BIGINT,
        seal TEXT
    );
    CREATE INDEX toolgate_sessions_unsealed ON toolgate_sessions (closed_at)
        WHERE closed_at IS NOT NULL AND seal IS NULL;
    CREATE TABLE toolgate_entries (position {position}, session_id TEXT NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX toolgate_entries_session ON toolgate_entries (session_id);
    CREATE TABLE toolgate_receipts (id TEXT PRIMARY KEY, received_at BIGINT NOT NULL);
";

const READ_CONTROLS: &str =
    "SELECT controls_version, controls FROM toolgate_meta WHERE controls_version <> $1";
const WRITE_CONTROLS: &str = "UPDATE toolgate_meta SET controls_version = $1, controls = $2";

/// One connection. After an error it holds no transaction, and can be used again.
pub(crate) trait Store: Send {
    /// Starts a transaction in which nobody else can change these callers.
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded>;

    fn commit(&mut self, changes: &Changes) -> Result<()>;

    fn roll_back(&mut self);

    /// Runs one statement, written so that both databases take it, outside any transaction.
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    /// Upkeep that would otherwise delay a commit. Called often, on another connection.
    fn tidy(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Wanted<'a> {
    /// Without repeats.
    pub callers: &'a [&'a str],
    /// The ids of reports, each of which is to be stored only once.
    pub receipts: &'a [&'a str],
    /// The version of the controls that the writer already has.
    pub controls_version: i64,
    pub now: i64,
}

#[derive(Default)]
pub(crate) struct Loaded {
    /// Key and state.
    pub callers: Vec<(String, String)>,
    pub new_receipts: HashSet<String>,
    /// Version and state, if they differ from the writer's.
    pub controls: Option<(i64, String)>,
}

/// Times are microseconds since 1970.
#[derive(Default)]
pub(crate) struct Changes {
    pub now: i64,
    pub callers: Vec<CallerRow>,
    pub forgotten_callers: Vec<String>,
    pub opened: Vec<SessionRow>,
    pub closed: Vec<String>,
    /// Session id and entry.
    pub entries: Vec<(String, String)>,
    pub controls: Option<(i64, String)>,
}

pub(crate) struct CallerRow {
    pub key: String,
    pub last_seen: i64,
    pub state: String,
}

pub(crate) struct SessionRow {
    pub id: String,
    pub caller_key: String,
    pub caller: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Param<'a> {
    Text(&'a str),
    Int(i64),
}

pub(crate) struct Row(Vec<Cell>);

enum Cell {
    Null,
    Text(String),
    Int(i64),
}

impl Row {
    pub fn text(&mut self, column: usize) -> Result<String> {
        self.optional_text(column).context("the store returned no text where one is required")
    }

    pub fn optional_text(&mut self, column: usize) -> Option<String> {
        if let Cell::Text(text) = self.0.get_mut(column)? {
            Some(std::mem::take(text))
        } else {
            None
        }
    }

    pub fn int(&self, column: usize) -> Result<i64> {
        self.optional_int(column).context("the store returned no number where one is required")
    }

    pub fn optional_int(&self, column: usize) -> Option<i64> {
        if let Cell::Int(number) = self.0.get(column)? { Some(*number) } else { None }
    }
}

/// Where the state is. Not `Debug`, as a URL can hold a password.
pub(crate) enum Location {
    Sqlite { path: PathBuf, fsync: bool },
    Postgres(Box<postgres::Server>),
}

impl Location {
    pub fn parse(state: &str, fsync: bool) -> Result<Self> {
        match state.split_once("://") {
            // As a relative path, SQLite would take `:memory:` or `file:…` for something else.
            None => Ok(Self::Sqlite { path: path::absolute(state).context("--state")?, fsync }),
            Some((scheme, _)) => {
                let known = matches!(scheme, "postgres" | "postgresql");
                ensure!(known, "the state must be a file's path or a postgres:// URL");
                Ok(Self::Postgres(Box::new(postgres::Server::parse(state)?)))
            }
        }
    }

    /// Creates the tables on first use.
    pub fn open(&self) -> Result<Box<dyn Store>> {
        let mut store: Box<dyn Store> = match self {
            Self::Sqlite { path, fsync } => Box::new(
                sqlite::Sqlite::open(path, *fsync)
                    .with_context(|| format!("cannot open the store {}", path.display()))?,
            ),
            Self::Postgres(server) => Box::new(
                postgres::Postgres::open(server).context("cannot open the PostgreSQL store")?,
            ),
        };
        let rows = store.query("SELECT schema_version FROM toolgate_meta", &[])?;
        let version = rows.first().context("the store has no schema version")?.int(0)?;
        ensure!(
            version == SCHEMA_VERSION,
            "the store has schema version {version}, and this Toolgate knows only \
             {SCHEMA_VERSION}; run the release that wrote it"
        );
        Ok(store)
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite { path, .. } = self { Some(path) } else { None }
    }
}
