//! Reading a table's definition back from MySQL.

use crate::catalog::{Column, UniqueKey};
use crate::error::{Error, Result};
use crate::shard::{Control, only};
use crate::sql::quote;

/// A `SHOW CREATE TABLE`, cut into its lines.
#[derive(Clone)]
pub struct Definition {
    /// Columns, keys and constraints, without indent or comma.
    pub items: Vec<String>,
    /// From the closing parenthesis on.
    pub options: String,
}

pub async fn definition(control: &mut Control, schema: &str, table: &str) -> Result<Definition> {
    let (_, text): (String, Vec<u8>) =
        only(control.query(&format!("SHOW CREATE TABLE {}", quote::qualified(schema, table))).await?)?;
    let text =
        String::from_utf8(text).map_err(|_| Error::unsupported("a default value that is not valid text"))?;
    let parts = text.split_once(" (\n  ").and_then(|(_, body)| body.split_once("\n)"));
    let (items, options) =
        parts.ok_or_else(|| Error::internal("a table's definition has an unknown form"))?;
    Ok(Definition { items: items.split(",\n  ").map(str::to_owned).collect(), options: options.to_owned() })
}

impl Definition {
    pub fn create(&self, schema: &str, table: &str) -> String {
        format!(
            "CREATE TABLE {} ({}){}",
            quote::qualified(schema, table),
            self.items.join(", "),
            self.options
        )
    }

    /// A temporary table that stores and refuses the same rows. It can have no full-text index or tablespace.
    pub fn create_temporary(&self, schema: &str, table: &str) -> String {
        let items: Vec<&str> =
            self.items.iter().map(String::as_str).filter(|item| !item.starts_with("FULLTEXT ")).collect();
        let options = self.options.split(' ').take_while(|option| !option.starts_with("COMMENT"));
        let kept: Vec<&str> = options
            .filter(|option| option.starts_with("CHARSET=") || option.starts_with("COLLATE="))
            .collect();
        format!(
            "CREATE TEMPORARY TABLE {} ({}) ENGINE=InnoDB {}",
            quote::qualified(schema, table),
            items.join(", "),
            kept.join(" ")
        )
    }

    /// The value of the AUTO_INCREMENT option.
    pub(super) fn first_id(&self) -> i128 {
        let mut options = self.options.split(' ').take_while(|option| !option.starts_with("COMMENT"));
        options.find_map(|option| option.strip_prefix("AUTO_INCREMENT=")?.parse().ok()).unwrap_or(1)
    }
}

pub(super) async fn columns(control: &mut Control, schema: &str, table: &str) -> Result<Vec<Column>> {
    type Row = (String, String, Option<String>, String, String, Option<Vec<u8>>, String, String, String);
    let rows: Vec<Row> =
        control.query(&format!("SHOW FULL COLUMNS FROM {}", quote::qualified(schema, table))).await?;
    let column = |(name, sql_type, collation, nullable, _, default, extra, ..): Row| {
        let (extra, default) =
            (extra.to_lowercase(), String::from_utf8_lossy(&default.unwrap_or_default()).to_lowercase());
        let defaults_to_now = default.starts_with("current_timestamp");
        Column {
            name,
            sql_type,
            collation,
            nullable: nullable == "YES",
            auto_increment: extra.contains("auto_increment"),
            generated: extra.contains("virtual generated") || extra.contains("stored generated"),
            invisible: extra.contains("invisible"),
            // MariaDB does not mark an expression, so any parenthesis may be one.
            computed_default: !defaults_to_now
                && (extra.contains("default_generated") || default.contains('(')),
            defaults_to_now,
            updates_to_now: extra.contains("on update"),
        }
    };
    Ok(rows.into_iter().map(column).collect())
}

pub(super) async fn unique_keys(control: &mut Control, schema: &str, table: &str) -> Result<Vec<UniqueKey>> {
    let rows: Vec<mysql_async::Row> = control
        .query(&format!("SHOW INDEX FROM {} WHERE Non_unique = 0", quote::qualified(schema, table)))
        .await?;
    let name = |row: &mysql_async::Row| row.get::<String, _>("Key_name").unwrap_or_default();
    let part = |row: &mysql_async::Row| {
        Some((row.get::<Option<String>, _>("Column_name")??, row.get("Sub_part").flatten()))
    };
    let key = |rows: &[mysql_async::Row]| UniqueKey {
        name: name(&rows[0]),
        parts: rows.iter().map(part).collect::<Option<_>>().unwrap_or_default(),
        guard: None,
    };
    Ok(rows.chunk_by(|first, second| name(first) == name(second)).map(key).collect())
}
