//! SQLite and PostgreSQL behind one blocking interface. The store keeps rows and knows no rules,
//! and no SQL leaves this folder.

mod postgres;
mod queries;
mod sql;
mod sqlite;

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(crate) use queries::{Page, SessionFilter, StoredSession};
use sql::{Database, SCHEMA_VERSION};

/// One connection. Its methods are in `queries`; the writer has only its [`Transactions`].
pub(crate) struct Store(Box<dyn Database>);

impl Store {
    pub fn into_transactions(self) -> Box<dyn Transactions> {
        self.0
    }

    /// Upkeep that would otherwise delay a commit. Called often, on a connection of its own.
    pub fn tidy(&mut self) -> Result<()> {
        self.0.tidy()
    }
}

/// After an error the connection holds no transaction, and can be used again.
pub(crate) trait Transactions: Send {
    /// Starts a transaction in which nobody else can change these callers.
    fn begin(&mut self, wanted: &Wanted<'_>) -> Result<Loaded>;

    fn commit(&mut self, changes: &Changes) -> Result<()>;

    fn roll_back(&mut self);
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
    pub fn open(&self) -> Result<Store> {
        let database: Box<dyn Database> = match self {
            Self::Sqlite { path, fsync } => Box::new(
                sqlite::Sqlite::open(path, *fsync)
                    .with_context(|| format!("cannot open the store {}", path.display()))?,
            ),
            Self::Postgres(server) => Box::new(
                postgres::Postgres::open(server).context("cannot open the PostgreSQL store")?,
            ),
        };
        let mut store = Store(database);
        let version = store.schema_version()?;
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
