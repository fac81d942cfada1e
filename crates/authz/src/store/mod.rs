//! SQLite and PostgreSQL behind one blocking interface. The store keeps rows and knows no rules,
//! and no SQL leaves this folder. Times are microseconds since 1970.

mod backup;
mod entries;
mod ledger;
mod mentions;
mod packing;
mod postgres;
mod schema;
mod search;
mod seen_callers;
mod sessions;
mod sign_ins;
mod spans;
mod sql;
mod sqlite;
mod tallies;
mod text;
mod transactions;
mod upkeep;

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use backup::backup;
pub(crate) use entries::{EntryRow, StoredEntry};
pub(crate) use ledger::{
    ApprovalRow, Arguments, CounterRow, StoredApproval, StoredCounter, counter_id,
};
pub(crate) use mentions::Mention;
pub(crate) use search::{Direction, EntryFilter};
pub(crate) use sessions::{ClosedSession, SessionFilter, StoredSession};
pub(crate) use sql::DatabaseError;
use sql::{Database, query};
pub(crate) use tallies::{Interval, NewTallies, Subject};
pub(crate) use transactions::{
    CallerRow, Changes, Loaded, SessionRow, StoredControls, Transactions, Wanted,
};

/// One connection. The writer has only its [`Transactions`].
pub(crate) struct Store {
    database: Box<dyn Database>,
}

impl Store {
    pub fn signing_key(&mut self) -> Result<Option<String>> {
        let sql = "SELECT pem FROM toolgate_keys WHERE name = 'signing'";
        Ok(self.database.column("pem", query!(sql))?.pop())
    }

    /// A key that is there already stays.
    pub fn offer_signing_key(&mut self, pem: &str) -> Result<()> {
        let sql = "INSERT INTO toolgate_keys VALUES ('signing', $1) ON CONFLICT DO NOTHING";
        self.database.run(&[query!(sql, pem)])?;
        Ok(())
    }
}

/// Where the state is. Not `Debug`, as a URL can hold a password.
pub(crate) enum Location {
    Sqlite { path: PathBuf, fsync: bool },
    Postgres(postgres::Server),
}

impl Location {
    pub fn parse(state: &str, fsync: bool) -> Result<Self> {
        match state.split_once("://") {
            // As a relative path, SQLite would take `:memory:` or `file:…` for something else.
            None => Ok(Self::Sqlite { path: path::absolute(state).context("--state")?, fsync }),
            Some((scheme, _)) => {
                let known = matches!(scheme, "postgres" | "postgresql");
                ensure!(known, "the state must be a file's path or a postgres:// URL");
                Ok(Self::Postgres(postgres::Server::parse(state, |name| env::var(name).ok())?))
            }
        }
    }

    /// The first connection, which creates the store or migrates it.
    pub fn set_up(&self) -> Result<Store> {
        let set_up = || {
            let _alone = self.file().map(sqlite::lock_directory).transpose()?;
            let mut store = self.connect()?;
            schema::bring_up_to_date(&mut *store.database)?;
            anyhow::Ok(store)
        };
        set_up().with_context(|| match self.file() {
            Some(path) => format!("cannot open the store {}", path.display()),
            None => "cannot open the PostgreSQL store".to_owned(),
        })
    }

    pub fn connect(&self) -> Result<Store> {
        let database: Box<dyn Database> = match self {
            Self::Sqlite { path, fsync } => Box::new(sqlite::Sqlite::open(path, *fsync)?),
            Self::Postgres(server) => Box::new(postgres::Postgres::new(server)?),
        };
        Ok(Store { database })
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::Sqlite { path, .. } = self { Some(path) } else { None }
    }
}

/// Where a SQLite store's signing key is, unless `key_file` names another place.
pub(crate) fn key_beside(store: &Path) -> PathBuf {
    store.with_added_extension("key")
}
