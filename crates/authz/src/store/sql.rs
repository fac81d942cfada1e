//! Statements and rows, as both databases take and give them.
//!
//! SQL is written for PostgreSQL, in the part of it that SQLite shares: `$1` is a parameter, and
//! `= ANY($1)` tests against a list, which must be the first parameter.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};

/// The database failed, as opposed to what Toolgate does with it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct DatabaseError(#[from] anyhow::Error);

pub(super) type Answers = Result<Vec<Vec<Row>>, DatabaseError>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

/// One connection. After an error it holds no transaction, and can be used again.
pub(super) trait Database: Send {
    fn dialect(&self) -> Dialect;

    /// In order, and in one round trip. Outside a transaction they may be run twice.
    fn run(&mut self, statements: &[Statement<'_>]) -> Answers;

    /// Starts a transaction, takes those of the locks that it can have soon, and then reads.
    fn begin(&mut self, locks: &[&str], reads: &[Statement<'_>]) -> Result<Begun, DatabaseError>;

    /// Starts a transaction that may take long, once no other such transaction is open.
    fn begin_migration(&mut self) -> Result<(), DatabaseError>;

    /// Several statements without parameters.
    fn run_script(&mut self, script: &str) -> Result<(), DatabaseError>;

    fn commit(&mut self, writes: &[Statement<'_>]) -> Result<(), DatabaseError>;

    fn roll_back(&mut self);

    /// Waits until every transaction that is now adding entries has ended.
    fn await_appenders(&mut self) -> Result<(), DatabaseError>;

    /// Upkeep that would otherwise delay a commit.
    fn tidy(&mut self) -> Result<(), DatabaseError> {
        Ok(())
    }
}

pub(super) struct Begun {
    /// The locks that another replica holds.
    pub missed: Vec<String>,
    /// The database server's time, where it has a clock of its own.
    pub time: Option<i64>,
    pub answers: Vec<Vec<Row>>,
}

impl dyn Database + '_ {
    pub fn rows<T: FromRow>(&mut self, statement: Statement<'_>) -> Result<Vec<T>> {
        typed(self.run(&[statement])?.pop())
    }

    pub fn first<T: FromRow>(&mut self, statement: Statement<'_>) -> Result<Option<T>> {
        Ok(self.rows(statement)?.into_iter().next())
    }

    /// One column of every row.
    pub fn column<T: FromCell>(&mut self, name: &str, statement: Statement<'_>) -> Result<Vec<T>> {
        self.rows::<Row>(statement)?.iter_mut().map(|row| row.take(name)).collect()
    }

    /// One column of a statement that has exactly one row.
    pub fn value<T: FromCell>(&mut self, name: &str, statement: Statement<'_>) -> Result<T> {
        self.column(name, statement)?.pop().with_context(|| format!("the store has no `{name}`"))
    }
}

pub(super) fn typed<T: FromRow>(rows: Option<Vec<Row>>) -> Result<Vec<T>> {
    rows.context("the store left a statement unanswered")?.into_iter().map(T::from_row).collect()
}

pub(super) enum Statement<'a> {
    Query { sql: Cow<'static, str>, params: Vec<Param<'a>> },
    Insert(Insert<'a>),
}

/// Many rows. Each database has its own quick way to take them.
pub(super) struct Insert<'a> {
    pub table: &'static str,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Value<'a>>>,
    pub on_conflict: &'static str,
}

/// `query!("… $1 … $2", first, second)`
macro_rules! query {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::store::sql::Statement::Query { sql: $sql.into(), params: vec![$($param.into()),*] }
    };
}
pub(super) use query;

/// `None` if there are no rows.
pub(super) fn insert<'a, const N: usize>(
    table: &'static str,
    rows: impl IntoIterator<Item = [(&'static str, Value<'a>); N]>,
    on_conflict: &'static str,
) -> Option<Statement<'a>> {
    let mut rows = rows.into_iter().peekable();
    let columns = rows.peek()?.iter().map(|(column, _)| *column).collect();
    let rows = rows.map(|row| row.map(|(_, value)| value).into()).collect();
    Some(Statement::Insert(Insert { table, columns, rows, on_conflict }))
}

pub(super) enum Value<'a> {
    Int(Option<i64>),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
}

pub(super) enum Param<'a> {
    One(Value<'a>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

impl From<Option<i64>> for Value<'_> {
    fn from(number: Option<i64>) -> Self {
        Self::Int(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Cow<'a, str>> for Value<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<T> for Param<'a> {
    fn from(value: T) -> Self {
        Self::One(value.into())
    }
}

pub(super) struct Row {
    pub columns: Arc<[String]>,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub(super) enum Cell {
    #[default]
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Row {
    pub fn take<T: FromCell>(&mut self, column: &str) -> Result<T> {
        let place = self.columns.iter().position(|name| name == column);
        let cell = place.and_then(|place| self.cells.get_mut(place)).map(std::mem::take);
        cell.and_then(T::from_cell)
            .with_context(|| format!("the store's column `{column}` is missing or of another type"))
    }
}

pub(super) trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self>;
}

impl FromRow for Row {
    fn from_row(row: Row) -> Result<Self> {
        Ok(row)
    }
}

/// Declares a struct whose fields are read from the columns of their names.
macro_rules! row {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::store::sql::FromRow for $name {
            fn from_row(mut row: $crate::store::sql::Row) -> anyhow::Result<Self> {
                Ok(Self { $($field: row.take(stringify!($field))?,)* })
            }
        }
    };
}
pub(super) use row;

pub(super) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl FromCell for i64 {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Int(number) = cell { Some(number) } else { None }
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Text(text) = cell { Some(text) } else { None }
    }
}

impl FromCell for Vec<u8> {
    /// SQLite lets any column hold text.
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Bytes(bytes) => Some(bytes),
            Cell::Text(text) => Some(text.into_bytes()),
            Cell::Null | Cell::Int(_) => None,
        }
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            other => T::from_cell(other).map(Some),
        }
    }
}
