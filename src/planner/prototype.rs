//! Pointing a statement at the prototypes, from its tokens alone. There MySQL can check it and describe its
//! result without reading a row.

use std::sync::Arc;

use crate::catalog::{Catalog, Layout, Table, physical};
use crate::settings::Settings;
use crate::sql::{Edit, Statement};

/// Those of [`tables_named`] that are not single tables.
pub fn spread_tables_named<'a>(
    statement: &Statement,
    catalog: &'a Catalog,
    database: Option<&str>,
) -> impl Iterator<Item = &'a Arc<Table>> {
    tables_named(statement, catalog, database).filter(|table| table.layout != Layout::Single)
}

/// The tables whose names occur in the statement. It errs towards too many: a column may have a table's name.
pub fn tables_named<'a>(
    statement: &Statement,
    catalog: &'a Catalog,
    database: Option<&str>,
) -> impl Iterator<Item = &'a Arc<Table>> {
    let named = move |index: usize| {
        let name = statement.name(index).filter(|name| !catalog.tables_named(name).is_empty())?;
        let qualifier = if statement.is(index.wrapping_sub(1), ".") {
            statement.name(index.wrapping_sub(2))
        } else {
            database.map(Into::into)
        };
        catalog.table(&qualifier?, &name)
    };
    statement.all().filter(|index| statement.is_name(*index)).filter_map(named)
}

/// The settings under which unqualified names are the prototypes'.
pub fn settings(settings: Settings, catalog: &Catalog) -> Settings {
    match settings.database().and_then(|name| catalog.database(name)) {
        Some(database) => settings.with_database(Some(&physical::prototype_schema(database.id))),
        None => settings,
    }
}

/// The edits that do the same for qualified names.
pub fn edits(statement: &Statement, catalog: &Catalog) -> Vec<Edit<'static>> {
    let edit = |index: usize| {
        // MySQL has no FULL JOIN, but a LEFT JOIN has the same columns.
        if is_full_join(statement, index) {
            return Some(Edit::new(index..index + 1, "LEFT"));
        }
        let database = catalog.database(&statement.name(index).filter(|_| statement.is(index + 1, "."))?)?;
        catalog
            .table(&database.name, &statement.name(index + 2)?)
            .filter(|_| !statement.is(index.wrapping_sub(1), "."))?;
        Some(Edit::new(index..index + 1, format!("`{}`", physical::prototype_schema(database.id))))
    };
    statement.all().filter(|index| statement.is_name(*index)).filter_map(edit).collect()
}

fn is_full_join(statement: &Statement, index: usize) -> bool {
    statement.is_keyword(index, &["FULL"]) && statement.is_any(index + 1, &["OUTER", "JOIN"])
}

pub fn has_full_join(statement: &Statement) -> bool {
    statement.all().any(|index| is_full_join(statement, index))
}
