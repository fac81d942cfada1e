//! Sends statements down one connection. None is prepared under a name, since behind a pooler the
//! next transaction may meet another server process.

use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use tokio::task::AbortHandle;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use crate::store::sql::{Cell, Insert, Param, Row, Statement, Value};

type Bound<'a> = (Box<dyn ToSql + Sync + 'a>, Type);

pub(super) struct Connection {
    pub client: Client,
    driver: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    pub fn new(client: Client, driver: AbortHandle) -> Self {
        Self { client, driver }
    }

    /// Queues all the statements when it is first polled, and then awaits their answers.
    pub async fn run<'s>(
        &self,
        statements: impl IntoIterator<Item = &'s Statement<'s>>,
    ) -> Result<Vec<Vec<Row>>> {
        let mut queued = Vec::new();
        for statement in statements {
            // The first poll queues it. A combinator would not promise the order.
            let mut answer = Box::pin(self.run_one(statement));
            queued.push(match answer.as_mut().now_or_never() {
                Some(early) => Either::Left(ready(Ok(early?))),
                None => Either::Right(answer),
            });
        }
        let mut answers = Vec::new();
        for answer in queued {
            answers.push(answer.await?);
        }
        Ok(answers)
    }

    async fn run_one(&self, statement: &Statement<'_>) -> Result<Vec<Row>> {
        let (sql, params) = match statement {
            Statement::Query { sql, params } => {
                (sql.to_string(), params.iter().map(bound).collect())
            }
            Statement::Insert(insert) => by_columns(insert),
        };
        let params: Vec<_> = params.iter().map(|(value, kind)| (&**value, kind.clone())).collect();
        let rows = self.client.query_typed(&sql, &params).await?;
        let columns = rows.first().into_iter().flat_map(tokio_postgres::Row::columns);
        let columns: Arc<[_]> = columns.map(|column| column.name().to_owned()).collect();
        rows.iter().map(|row| Ok(Row { columns: columns.clone(), cells: cells(row)? })).collect()
    }
}

fn bound<'p>(param: &'p Param<'_>) -> Bound<'p> {
    match param {
        Param::One(Value::Int(number)) => (Box::new(number), Type::INT8),
        Param::One(Value::Text(text)) => (Box::new(text), Type::TEXT),
        Param::One(Value::Bytes(bytes)) => (Box::new(bytes), Type::BYTEA),
        Param::Ints(numbers) => (Box::new(numbers), Type::INT8_ARRAY),
        Param::Texts(texts) => (Box::new(texts), Type::TEXT_ARRAY),
    }
}

/// One statement, with an array for each column.
fn by_columns<'i>(insert: &'i Insert<'_>) -> (String, Vec<Bound<'i>>) {
    let Insert { table, columns, rows, on_conflict } = insert;
    let places: Vec<_> = (1..=columns.len()).map(|number| format!("${number}")).collect();
    let (names, places) = (columns.join(", "), places.join(", "));
    let sql = format!("INSERT INTO {table} ({names}) SELECT * FROM unnest({places}) {on_conflict}");
    let column = |place| array(rows.iter().filter_map(|row| row.get(place)));
    (sql, (0..columns.len()).map(column).collect())
}

fn array<'v>(values: impl Iterator<Item = &'v Value<'v>>) -> Bound<'v> {
    let (mut numbers, mut texts, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    for value in values {
        match value {
            Value::Int(value) => numbers.push(value),
            Value::Text(value) => texts.push(value),
            Value::Bytes(value) => bytes.push(value),
        }
    }
    if !texts.is_empty() {
        (Box::new(texts), Type::TEXT_ARRAY)
    } else if !bytes.is_empty() {
        (Box::new(bytes), Type::BYTEA_ARRAY)
    } else {
        (Box::new(numbers), Type::INT8_ARRAY)
    }
}

fn cells(row: &tokio_postgres::Row) -> Result<Vec<Cell>> {
    let cell = |(place, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::VOID => None,
            Type::INT8 => row.try_get::<_, Option<_>>(place)?.map(Cell::Int),
            Type::BYTEA => row.try_get::<_, Option<_>>(place)?.map(Cell::Bytes),
            _ => row.try_get::<_, Option<_>>(place)?.map(Cell::Text),
        };
        Ok(cell.unwrap_or_default())
    };
    row.columns().iter().enumerate().map(cell).collect()
}
