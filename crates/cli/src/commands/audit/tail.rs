//! `toolgate audit tail`
//!
//! The cursor is saved only after its entries are written. So a crash can repeat entries, and
//! cannot lose one.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use toolgate_admin::routes::SearchEntries;
use toolgate_admin::{EntryList, EntryQuery, FoundEntry};

use super::filter::Filter;
use super::lines::{Lines, PAGE};
use crate::admin::{Admin, Outage};
use crate::files;
use crate::flags::AdminArgs;

const STDOUT: &str = "/dev/stdout";
const DEFAULT_LINES: u16 = 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// More than replicas' clocks differ by.
const REREAD: SignedDuration = SignedDuration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// How many of the newest entries to start with [default: 20, or all with --cursor-file]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u16).range(..=10_000))]
    lines: Option<u16>,
    /// Go on printing new entries, and wait for a service that is down
    #[arg(long, short)]
    follow: bool,
    /// Keep the place in this file, and go on from there if it exists
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// `None` before the newest entries are printed.
    after: Option<i64>,
    /// Kept, since `--since 2h` means a later time at each start.
    since: Option<Timestamp>,
    last: Option<Mark>,
}

/// The entry at the cursor, printed or not. A store that was restored from a backup has another there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Mark {
    #[serde(default)]
    position: i64,
    entry_hash: String,
    timestamp_utc: Timestamp,
}

impl Mark {
    fn of(found: &FoundEntry) -> Option<Self> {
        Some(Self { position: found.position, ..serde_json::from_str(found.entry.get()).ok()? })
    }
}

struct Tail<'a> {
    args: &'a Args,
    service: Admin,
    lines: Lines,
    cursor: Cursor,
}

enum Progress {
    More,
    CaughtUp,
    ReaderGone,
}

pub fn run(args: &Args, admin: &AdminArgs) -> Result<()> {
    let saved = args.cursor_file.as_deref().filter(|path| path.exists()).map(read_cursor);
    let from_the_start = args.cursor_file.is_some() && args.lines.is_none();
    let since = args.filter.query().since;
    let first = Cursor { after: from_the_start.then_some(0), since, last: None };
    let mut tail = Tail {
        args,
        service: admin.connect()?,
        lines: Lines::new(admin.json),
        cursor: saved.transpose()?.unwrap_or(first),
    };
    if args.cursor_file.is_some() && output_ends_in_mid_line() {
        files::print("")?;
    }
    let mut has_complained = false;
    loop {
        let progress = tail.print_page();
        if progress.is_ok() && std::mem::take(&mut has_complained) {
            files::report("The service answers again.");
        }
        match progress {
            Ok(Progress::More) => continue,
            Ok(Progress::ReaderGone) => return Ok(()),
            Ok(Progress::CaughtUp) if args.follow => {}
            Ok(Progress::CaughtUp) => break,
            Err(error) if args.follow && error.is::<Outage>() => {
                if !std::mem::replace(&mut has_complained, true) {
                    files::report(&format!("warning: {error:#}; trying again"));
                }
            }
            Err(error) => return Err(error),
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    if tail.lines.is_empty() {
        args.filter.explain_no_match();
    }
    Ok(())
}

impl Tail<'_> {
    fn print_page(&mut self) -> Result<Progress> {
        if self.has_lost_its_place()? {
            self.rewind();
        }
        let after = self.cursor.after;
        let wanted = after.map_or(self.args.lines.unwrap_or(DEFAULT_LINES), |_| PAGE);
        let mut page = self.search(after, wanted.max(1))?;
        if Some(page.end.map_or_else(|| self.newest_position(), Ok)?) < after {
            self.rewind();
            return Ok(Progress::More);
        }
        let last = if after == Some(page.next) {
            self.cursor.last.clone()
        } else {
            self.mark_at(page.next)?
        };
        page.entries.truncate(wanted.into());
        if !self.lines.print(&page.entries)? {
            return Ok(Progress::ReaderGone);
        }
        self.advance(Cursor { after: Some(page.next), last, ..self.cursor })?;
        let is_full = after.is_some() && page.entries.len() == usize::from(PAGE);
        Ok(if is_full { Progress::More } else { Progress::CaughtUp })
    }

    fn search(&self, after: Option<i64>, limit: u16) -> Result<EntryList> {
        let (since, limit) = (self.cursor.since, Some(limit.into()));
        let query = EntryQuery { after, since, limit, ..self.args.filter.query().into() };
        self.service.get(SearchEntries, &query)
    }

    /// For a service of release 0.1.0, whose pages do not say it.
    fn newest_position(&self) -> Result<i64> {
        let query = EntryQuery { limit: Some(1), ..EntryQuery::default() };
        Ok(self.service.get(SearchEntries, &query)?.entries.last().map_or(0, |it| it.position))
    }

    /// An entry that is simply gone may have been deleted by retention.
    fn has_lost_its_place(&self) -> Result<bool> {
        let Some(last) = &self.cursor.last else { return Ok(false) };
        Ok(self.mark_at(last.position)?.is_some_and(|found| found != *last))
    }

    fn mark_at(&self, position: i64) -> Result<Option<Mark>> {
        let after = Some(position.saturating_sub(1));
        let query = EntryQuery { after, limit: Some(1), ..EntryQuery::default() };
        let found = self.service.get(SearchEntries, &query)?.entries;
        Ok(found.first().filter(|found| found.position == position).and_then(Mark::of))
    }

    fn rewind(&mut self) {
        let last = self.cursor.last.take();
        let since = last.and_then(|last| last.timestamp_utc.checked_sub(REREAD).ok());
        self.cursor = Cursor { after: Some(0), since: since.max(self.cursor.since), last: None };
        files::report("warning: the store was restored or replaced, so entries may be repeated");
    }

    fn advance(&mut self, cursor: Cursor) -> Result<()> {
        if let Some(path) = self.args.cursor_file.as_ref().filter(|_| cursor != self.cursor) {
            let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            if output.metadata()?.is_file() {
                output.sync_data().context("cannot write to standard output")?;
            }
            files::write(path, &serde_json::to_vec(&cursor)?)?;
        }
        self.cursor = cursor;
        Ok(())
    }
}

fn read_cursor(path: &Path) -> Result<Cursor> {
    let cursor: Option<Cursor> = serde_json::from_str(&files::read_text(path)?).ok();
    cursor.filter(|cursor| cursor.after.is_some()).with_context(|| {
        format!("{} is no cursor file; remove it to start over, or name another", path.display())
    })
}

/// As after a full disk. The entry is printed again, and must start on a line of its own.
fn output_ends_in_mid_line() -> bool {
    let last_byte = || {
        let length = fs::metadata(STDOUT).ok().filter(Metadata::is_file)?.len();
        let mut byte = [0];
        File::open(STDOUT).ok()?.read_exact_at(&mut byte, length.checked_sub(1)?).ok()?;
        Some(byte)
    };
    last_byte().is_some_and(|byte| byte != *b"\n")
}
