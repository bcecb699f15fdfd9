//! `information_schema` with logical names. A statement's reference to one of its tables becomes a derived
//! table that hides the physical schemas and shows each sharded table's prototype in their place.

use super::Session;
use crate::catalog::{HOME, physical};
use crate::error::{Error, Result};
use crate::sql::{Edit, Span, Statement, quote};

/// The tables that list schema objects, with the column that holds the schema.
const LISTINGS: [(&str, &str); 12] = [
    ("SCHEMATA", "SCHEMA_NAME"),
    ("TABLES", "TABLE_SCHEMA"),
    ("COLUMNS", "TABLE_SCHEMA"),
    ("STATISTICS", "TABLE_SCHEMA"),
    ("KEY_COLUMN_USAGE", "TABLE_SCHEMA"),
    ("TABLE_CONSTRAINTS", "TABLE_SCHEMA"),
    ("CHECK_CONSTRAINTS", "CONSTRAINT_SCHEMA"),
    ("VIEWS", "TABLE_SCHEMA"),
    ("PARTITIONS", "TABLE_SCHEMA"),
    ("COLUMN_STATISTICS", "SCHEMA_NAME"),
    ("COLUMNS_EXTENSIONS", "TABLE_SCHEMA"),
    ("TABLES_EXTENSIONS", "TABLE_SCHEMA"),
];
/// A prototype is empty, so it has nothing true to say in these.
const SIZES: [&str; 6] =
    ["TABLE_ROWS", "AVG_ROW_LENGTH", "DATA_LENGTH", "INDEX_LENGTH", "AUTO_INCREMENT", "CARDINALITY"];
/// Marks a reference that this module wrote.
const ALIAS: &str = "_sw_listing";
/// After a table reference, these words are no alias.
const FOLLOWERS: [&str; 18] = [
    "WHERE",
    "JOIN",
    "INNER",
    "LEFT",
    "RIGHT",
    "CROSS",
    "NATURAL",
    "STRAIGHT_JOIN",
    "ON",
    "USING",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "FOR",
];

pub(super) struct Reference {
    span: Span,
    /// None for the qualifier of a column, which just goes.
    listing: Option<(&'static str, &'static str)>,
}

/// The reference that starts at this token, if one does.
pub(super) fn reference(statement: &Statement, index: usize, database: Option<&str>) -> Option<Reference> {
    let is_schema = |name: &str| name.eq_ignore_ascii_case("information_schema");
    let qualified =
        statement.is_name(index) && statement.is(index + 1, ".") && is_schema(&statement.name(index)?);
    let unqualified =
        database.is_some_and(is_schema) && statement.is_any(index.wrapping_sub(1), &["FROM", "JOIN"]);
    if !qualified && !unqualified {
        return None;
    }
    let end = index + if qualified { 3 } else { 1 };
    let name = statement.name(end - 1)?;
    let listing = LISTINGS
        .into_iter()
        .find(|(table, _)| table.eq_ignore_ascii_case(&name))
        .filter(|_| !statement.is(end, ALIAS))?;
    Some(if statement.is(end, ".") {
        Reference { span: index..end - 1, listing: None }
    } else {
        Reference { span: index..end, listing: Some(listing) }
    })
}

impl Session {
    pub(super) async fn logical_schema_table(
        &self,
        statement: &Statement<'_>,
        reference: &Reference,
    ) -> Result<Edit<'static>> {
        let Some((table, schema)) = reference.listing else {
            return Ok(Edit::new(reference.span.clone(), " "));
        };
        let mut control = self.proxy.meta.cluster[HOME].control().await?;
        let columns: Vec<mysql_async::Row> =
            control.query(&format!("SHOW COLUMNS FROM information_schema.{table}")).await?;
        let columns: Vec<String> = columns.iter().filter_map(|row| row.get(0)).collect();
        let has_tables = columns.iter().any(|name| name == "TABLE_NAME");
        let text = |text: &str| quote::portable(text.as_bytes());

        // Single and broadcast tables are listed where they really lie.
        let (mut renamed, mut shown) = (
            String::new(),
            vec![format!("LEFT({schema}, {}) <> '{}'", physical::PREFIX.len(), physical::PREFIX)],
        );
        for database in self.catalog.databases() {
            let tables = self
                .catalog
                .tables()
                .filter(|table| table.database == database.name && !table.is_whole_at_home());
            let (names, prototype): (Vec<String>, _) =
                (tables.map(|table| text(&table.name)).collect(), physical::prototype_schema(database.id));
            if !names.is_empty() && table != "SCHEMATA" {
                renamed += &format!(
                    " WHEN '{prototype}' THEN CONVERT({} USING utf8mb3) COLLATE utf8mb3_bin",
                    text(&database.name)
                );
                shown.push(format!(
                    "{schema} = '{prototype}'{}",
                    if has_tables {
                        format!(" AND TABLE_NAME IN ({})", names.join(", "))
                    } else {
                        String::new()
                    }
                ));
            }
        }
        let item = |name: &String| match &name[..] {
            _ if renamed.is_empty() => quote::name(name),
            _ if name.ends_with("_SCHEMA") || name == "SCHEMA_NAME" => {
                format!("CAST(CASE {name}{renamed} ELSE {name} END AS CHAR(64)) AS {name}")
            }
            _ if SIZES.contains(&&name[..]) => format!("IF({}, `{name}`, NULL) AS `{name}`", shown[0]),
            "VIEW_DEFINITION" => format!("IF({}, {name}, '') AS {name}", shown[0]),
            _ => quote::name(name),
        };
        let items: Vec<String> = columns.iter().map(item).collect();
        let next = reference.span.end;
        let has_alias = statement.is_name(next) && !statement.is_any(next, &FOLLOWERS);
        let alias = if has_alias {
            String::new()
        } else {
            quote::name(&statement.name(next - 1).ok_or_else(|| Error::internal("a listing has no name"))?)
        };
        Ok(Edit::new(
            reference.span.clone(),
            format!(
                "(SELECT {} FROM information_schema.{table} {ALIAS} WHERE {}) {alias}",
                items.join(", "),
                shown.join(" OR ")
            ),
        ))
    }
}
