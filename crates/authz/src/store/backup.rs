//! A consistent copy of a SQLite store, which a service may be writing to.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use super::{Location, key_beside};

/// Copies the store, in whatever format it has, and the key beside it. Returns the key's copy, if
/// there was such a key. Neither file appears before it is whole, and none is replaced.
pub fn backup(state: &str, copy: &Path) -> Result<Option<PathBuf>> {
    let Location::Sqlite { path: store, .. } = Location::parse(state, false)? else {
        bail!("the store is in PostgreSQL; back it up with `pg_dump`, or your usual method");
    };
    ensure!(store.exists(), "there is no store at {}; give its path with --state", store.display());
    let copy = path::absolute(copy)?;
    let (key, keys_copy) = (key_beside(&store), key_beside(&copy));
    for path in [&copy, &keys_copy] {
        ensure!(!path.exists(), "{} exists; name a new file", path.display());
    }
    let directory = copy.with_file_name(".");
    let new_draft = || {
        NamedTempFile::new_in(&directory)
            .with_context(|| format!("cannot write {}", copy.display()))
    };

    let draft = new_draft()?;
    copy_store(&store, draft.path()).with_context(|| format!("cannot copy {}", store.display()))?;
    let has_key = key.exists();
    if has_key {
        let draft = new_draft()?;
        let pem = fs::read(&key).with_context(|| format!("cannot read {}", key.display()))?;
        fs::write(draft.path(), pem)?;
        publish(draft, &keys_copy)?;
    }
    publish(draft, &copy)?;
    File::open(directory)?.sync_all()?;
    Ok(has_key.then_some(keys_copy))
}

/// SQLite's backup interface starts over at each write, and so may never finish.
fn copy_store(store: &Path, draft: &Path) -> Result<()> {
    let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    ensure!(connection.table_exists(None, "toolgate_meta")?, "it is no store of Toolgate's");
    connection.execute("VACUUM INTO ?", [draft.to_str().context("the path is not UTF-8")?])?;
    Ok(())
}

fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}
