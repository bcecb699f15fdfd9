//! Single tables. Their DDL runs on the home shard as written, and the catalog then follows what is there.

use std::sync::Arc;

use super::job::Step;
use super::{Ddl, Done, Name, Request, already_exists, describe};
use crate::catalog::{HOME, Layout, Object, Table, physical};
use crate::error::{Code, Error, Result};
use crate::meta::Change;
use crate::sql::{Cursor, Edit, quote};

impl Request<'_> {
    /// Runs a statement that creates, changes or drops these single tables.
    pub(super) async fn change_singles(&self, names: Vec<Name>, edits: &[Edit<'_>]) -> Result<Done> {
        for index in self.statement.all().filter(|index| self.statement.is_keyword(*index, &["REFERENCES"])) {
            let parent = self.statement.cursor(index + 1..self.statement.tokens.len()).table_name()?;
            let database = parent.database.unwrap_or_else(|| names[0].database.clone());
            if self.find_spread(&Name { database, table: parent.table }).is_some() {
                return Err(Error::unsupported("foreign keys to sharded and broadcast tables"));
            }
        }
        let is_missed = |error: &Error| error.is(Code::NO_SUCH_TABLE) && self.spread_table_named().is_some();
        let done = self.with_mirrors(names, self.run_at_home(edits)).await;
        done.map_err(|error| {
            if is_missed(&error) {
                Error::unsupported("CREATE TABLE … SELECT from sharded tables")
            } else {
                error
            }
        })
    }

    pub(super) async fn with_mirrors(
        &self,
        names: Vec<Name>,
        work: impl Future<Output = Result<Done>>,
    ) -> Result<Done> {
        let mut job = self.ddl.job().await?;
        job.before(names.into_iter().map(|Name { database, table }| Step::Mirror { database, table }))
            .await?;
        let done = work.await;
        job.end(done).await
    }

    pub(super) async fn rename_tables(&self, cursor: Cursor<'_>) -> Result<Done> {
        let mut names = Vec::new();
        for pair in cursor.items() {
            let mut pair = self.statement.cursor(pair);
            let from = self.resolve(&pair.table_name()?)?;
            pair.expect("TO")?;
            names.extend(self.renaming(from, self.resolve(&pair.table_name()?)?)?);
        }
        self.change_singles(names, &[]).await
    }

    pub(super) fn renaming(&self, from: Name, to: Name) -> Result<[Name; 2]> {
        match (self.find_spread(&from), self.find_spread(&to)) {
            (Some(_), _) => {
                Err(Error::unsupported("renaming sharded and broadcast tables, and views of them"))
            }
            (_, Some(_)) => Err(already_exists(&to)),
            _ => Ok([from, to]),
        }
    }
}

impl Ddl {
    pub(super) async fn mirror(&self, database: &str, name: &str) -> Result<()> {
        let catalog = self.meta.store.snapshot();
        let known = catalog.table(database, name);
        let Some(database) =
            catalog.database(database).filter(|_| known.is_none_or(|table| table.layout == Layout::Single))
        else {
            return Ok(());
        };
        let (prototype, mut control) =
            (physical::prototype_schema(database.id), self.meta.cluster[HOME].control().await?);
        let sql =
            "SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
        let kind = control.select::<String>(sql, (&database.name, name)).await?.pop();
        let copy = quote::qualified(&prototype, name);
        if let Some(old) = control.select::<String>(sql, (&prototype, name)).await?.pop() {
            control.run(&format!("DROP {} {copy}", if old == "VIEW" { "VIEW" } else { "TABLE" })).await?;
        }
        let described = async {
            let create = match kind.as_deref() {
                None => return Ok(None),
                Some("VIEW") => {
                    format!("CREATE VIEW {copy} AS SELECT * FROM {}", quote::qualified(&database.name, name))
                }
                Some(_) => {
                    let mut definition = describe::definition(&mut control, &database.name, name).await?;
                    // No row is ever checked here, and a foreign key would tie the prototype to real tables.
                    definition.items.retain(|item| !item.starts_with("CONSTRAINT "));
                    definition.create(&prototype, name)
                }
            };
            control.run(&create).await?;
            Ok(Some((
                describe::columns(&mut control, &prototype, name).await?,
                describe::unique_keys(&mut control, &prototype, name).await?,
            )))
        };
        let described: Result<_> = described.await;
        drop(control);
        // A table that cannot be mirrored still works on its own, and must not block all later DDL.
        let described = described.or_else(|error| {
            tracing::warn!(%error, table = name, "a single table cannot be joined with sharded ones");
            if error.is(Code::SHARD_UNAVAILABLE) { Err(error) } else { Ok(None) }
        })?;
        let mut change = Change { remove: known.iter().map(|table| table.id).collect(), ..Change::default() };
        if let Some((columns, unique_keys)) = described {
            let (id, database, name) =
                (self.meta.store.new_id().await?, database.name.clone(), name.to_owned());
            change.put.push(Object::Table(Arc::new(Table {
                id,
                database,
                name,
                columns,
                unique_keys,
                layout: Layout::Single,
            })));
        }
        self.meta.store.commit(change).await
    }
}
