//! Undoing, in what a shard sends back, the names that the proxy put into a statement.

use crate::catalog::{Catalog, physical};
use crate::sql::{Edit, Statement};
use crate::value::Charset;
use crate::wire::ColumnDefinition;

/// Pieces of the proxy's text, each with the client's text that it replaced. MySQL names a column without an
/// alias by its text.
pub(super) struct Renames(Vec<(Vec<u8>, Vec<u8>)>);

impl Renames {
    pub const NONE: Renames = Renames(Vec::new());

    pub fn of(statement: &Statement, edits: &[Edit]) -> Renames {
        Renames(
            edits
                .iter()
                .map(|edit| (edit.text.to_vec(), statement.source_of(edit.span.clone()).to_vec()))
                .collect(),
        )
    }

    pub fn undo(&self, name: &mut Vec<u8>) {
        for (written, original) in
            self.0.iter().filter(|(written, _)| physical::mentions_physical_name(written))
        {
            if let Some(start) = memchr::memmem::find(name, written) {
                name.splice(start..start + written.len(), original.iter().copied());
            }
        }
    }
}

pub(super) fn restore_column(
    column: &mut ColumnDefinition,
    renames: [&Renames; 2],
    catalog: &Catalog,
    charset: Charset,
) {
    column.schema = catalog.restore_names(&column.schema, charset).into_owned();
    for name in [&mut column.name, &mut column.original_name] {
        renames.iter().for_each(|renames| renames.undo(name));
        *name = catalog.restore_names(name, charset).into_owned();
    }
}
