//! The rows of the people who are signed in to the console.

use anyhow::Result;

use super::Store;
use super::sql::{Value, query};

impl Store {
    pub fn add_sign_in(&mut self, id: &str, expires_at: i64, sealed: Vec<u8>) -> Result<()> {
        let sql = "INSERT INTO toolgate_sign_ins VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.database.run(&[query!(sql, id, expires_at, Value::Bytes(sealed))])?;
        Ok(())
    }

    pub fn sign_in(&mut self, id: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT sealed FROM toolgate_sign_ins WHERE id = $1";
        Ok(self.database.column("sealed", query!(sql, id))?.pop())
    }

    pub fn delete_sign_in(&mut self, id: &str) -> Result<()> {
        self.database.run(&[query!("DELETE FROM toolgate_sign_ins WHERE id = $1", id)])?;
        Ok(())
    }

    pub fn delete_sign_ins_expired_by(&mut self, now: i64) -> Result<()> {
        self.database
            .run(&[query!("DELETE FROM toolgate_sign_ins WHERE expires_at <= $1", now)])?;
        Ok(())
    }
}
