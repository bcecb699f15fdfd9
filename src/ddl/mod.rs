//! Schema changes. MySQL validates each statement, on a prototype or on the single table itself; the proxy then
//! applies what MySQL made of it to every copy. Each change is a [`job`] that survives a crash.

mod alter;
mod create;
mod database;
mod describe;
mod drop;
mod job;
mod layout;
mod single;
mod view;

use std::sync::Arc;

use futures::future::join_all;

pub use describe::definition;

use crate::catalog::{Catalog, HOME, Layout, ShardId, Table, physical};
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::meta::Meta;
use crate::planner::prototype;
use crate::shard::{Control, Lease, Outfit, Warning, only};
use crate::sql::{Edit, Placeholders, Statement, WrittenName};
use crate::wire::Outcome;

pub struct Ddl {
    meta: Arc<Meta>,
    config: Arc<Config>,
    /// Keeps this proxy's sessions from each holding a control connection while they wait for the lock.
    turn: tokio::sync::Mutex<()>,
}

/// A statement's outcome and warnings.
pub type Done = (Outcome, Vec<Warning>);

/// One statement, run while no other proxy changes the schema.
struct Request<'a> {
    ddl: &'a Ddl,
    statement: &'a Statement<'a>,
    outfit: &'a Outfit,
    catalog: Arc<Catalog>,
}

/// A table's name with its database.
#[derive(Clone, PartialEq)]
struct Name {
    database: String,
    table: String,
}

impl Ddl {
    pub fn new(meta: Arc<Meta>, config: Arc<Config>) -> Ddl {
        Ddl { meta, config, turn: Default::default() }
    }

    pub async fn run(&self, statement: &Statement<'_>, outfit: &Outfit) -> Result<Done> {
        let reserved = |index| {
            statement.is_name(index)
                && statement.name(index).is_some_and(|name| name.starts_with(physical::PREFIX))
        };
        if statement.all().any(reserved) {
            return Err(Error::new(
                Code::DATABASE_DENIED,
                format_args!("Names that start with {} are reserved", physical::PREFIX),
            ));
        }
        let _turn = self.turn.lock().await;
        let lock = self.lock().await?;
        let done = async {
            self.finish_jobs().await?;
            Request { ddl: self, statement, outfit, catalog: self.meta.store.snapshot() }.run().await
        };
        let done = done.await;
        unlock(lock).await;
        done
    }

    /// Finishes what a crash or an unreachable shard left undone.
    pub async fn resume(&self) -> Result<()> {
        let Ok(_turn) = self.turn.try_lock() else { return Ok(()) };
        if self.meta.store.jobs().await?.is_empty() {
            return Ok(());
        }
        let lock = self.lock().await?;
        let finished = self.finish_jobs().await;
        unlock(lock).await;
        finished
    }

    /// The lock goes with its connection, so a proxy that dies frees it.
    async fn lock(&self) -> Result<Lease<Control>> {
        let mut control = self.meta.cluster[HOME].control().await?;
        control.holds_state = true;
        if only::<Option<u8>>(control.query("SELECT GET_LOCK('shardwright_ddl', 86400)").await?)? != Some(1) {
            return Err(Error::new(Code::LOCK_WAIT_TIMEOUT, "Another schema change is still running"));
        }
        self.meta.store.refresh().await?;
        Ok(control)
    }

    /// Runs statements on their shards: the shards side by side, each shard's in order.
    async fn run_on_shards(&self, statements: &[(ShardId, String)]) -> Result<()> {
        let run = async |shard: ShardId| {
            for (_, sql) in statements.iter().filter(|(on, _)| *on == shard) {
                self.meta.cluster[shard].control().await?.run(sql).await?;
            }
            Ok(())
        };
        join_all(self.meta.cluster.ids().map(run)).await.into_iter().collect()
    }
}

async fn unlock(mut lock: Lease<Control>) {
    lock.holds_state = lock.run("DO RELEASE_LOCK('shardwright_ddl')").await.is_err();
}

/// The shard and schema of each copy or partition of a table.
pub fn places(table: &Table, catalog: &Catalog, shards: std::ops::Range<ShardId>) -> Vec<(ShardId, String)> {
    match (&table.layout, catalog.group_of(table)) {
        (_, Some(group)) => group.places(),
        (Layout::Broadcast, _) => shards.map(|shard| (shard, table.database.clone())).collect(),
        (Layout::Single, _) => vec![(HOME, table.database.clone())],
        _ => Vec::new(),
    }
}

impl Request<'_> {
    async fn run(&self) -> Result<Done> {
        let mut cursor = self.statement.cursor(self.statement.all());
        let verb = cursor.eat_any(&["CREATE", "ALTER", "DROP", "RENAME"]).unwrap_or_default();
        let objects = [
            "DATABASE",
            "SCHEMA",
            "TABLE",
            "TABLES",
            "INDEX",
            "VIEW",
            "PROCEDURE",
            "FUNCTION",
            "TRIGGER",
            "EVENT",
            "USER",
            "ROLE",
        ];
        let modifiers = cursor.until(&objects);
        if modifiers.clone().any(|index| self.statement.is(index, "TEMPORARY")) {
            return Err(Error::unsupported("temporary tables"));
        }
        match (verb, cursor.eat_any(&objects).unwrap_or_default()) {
            ("CREATE", "DATABASE" | "SCHEMA") => self.create_database(cursor).await,
            ("DROP", "DATABASE" | "SCHEMA") => self.drop_database(cursor).await,
            ("ALTER", "DATABASE" | "SCHEMA") => self.alter_database(cursor).await,
            ("CREATE", "TABLE") => self.create_table(cursor).await,
            ("DROP", object @ ("TABLE" | "TABLES" | "VIEW")) => {
                self.drop_tables(cursor, object == "VIEW").await
            }
            ("ALTER", "TABLE") => self.alter_table(cursor).await,
            ("RENAME", "TABLE" | "TABLES") => self.rename_tables(cursor).await,
            ("CREATE" | "DROP", "INDEX") => {
                cursor.until(&["ON"]);
                cursor.expect("ON")?;
                self.change_table(&cursor.table_name()?).await
            }
            ("CREATE" | "ALTER", "VIEW") => self.create_view(cursor).await,
            (_, object @ ("PROCEDURE" | "FUNCTION" | "TRIGGER" | "EVENT")) => match self.spread_table_named()
            {
                Some(table) => Err(Error::unsupported(format_args!(
                    "a {} that names {}, which is not a single table",
                    object.to_lowercase(),
                    table.full_name()
                ))),
                None => self.run_at_home(&[]).await,
            },
            (_, object) => {
                // MySQL's own syntax error, if the statement has one.
                let mut link = self.ddl.meta.cluster[HOME].scratch(self.outfit).await?;
                let error =
                    link.describe(self.statement.text).await.err().filter(|error| error.is(Code::SYNTAX));
                Err(error
                    .unwrap_or_else(|| Error::unsupported(format_args!("this {verb} {object} statement"))))
            }
        }
    }

    fn resolve(&self, name: &WrittenName) -> Result<Name> {
        let database =
            name.database.as_deref().or(self.outfit.settings.database()).ok_or_else(Error::no_database)?;
        Ok(Name { database: database.to_owned(), table: name.table.clone() })
    }

    fn find(&self, name: &Name) -> Option<&Arc<Table>> {
        self.catalog.table(&name.database, &name.table)
    }

    /// The table of that name, unless it is a single one.
    fn find_spread(&self, name: &Name) -> Option<&Arc<Table>> {
        self.find(name).filter(|table| table.layout != Layout::Single)
    }

    fn spread_table_named(&self) -> Option<&Arc<Table>> {
        prototype::spread_tables_named(self.statement, &self.catalog, self.outfit.settings.database()).next()
    }

    fn prototype_schema(&self, database: &str) -> Result<String> {
        let found = self.catalog.database(database).map(|database| physical::prototype_schema(database.id));
        found.ok_or_else(|| {
            Error::unsupported(format_args!(
                "sharding in the database {database}, which was not created through it"
            ))
        })
    }

    /// Runs the client's statement on the home shard's real schemas.
    async fn run_at_home(&self, edits: &[Edit<'_>]) -> Result<Done> {
        self.run_as(&self.statement.spliced(edits, Placeholders::Fill), self.outfit).await
    }

    /// Runs the client's statement on the prototypes. `target` is a table that may not exist yet.
    async fn run_on_prototype(&self, target: &WrittenName, mut edits: Vec<Edit<'_>>) -> Result<Done> {
        edits.extend(
            prototype::edits(self.statement, &self.catalog)
                .into_iter()
                .filter(|edit| edit.span.start != target.span.start),
        );
        if let Some(database) = &target.database {
            edits.push(Edit::new(
                target.span.start..target.span.start + 1,
                format!("`{}`", self.prototype_schema(database)?),
            ));
        }
        edits.sort_by_key(|edit| edit.span.start);
        let outfit = self.outfit.changed(|settings| prototype::settings(settings, &self.catalog));
        self.run_as(&self.statement.spliced(&edits, Placeholders::Fill), &outfit).await
    }

    async fn run_as(&self, sql: &[u8], outfit: &Outfit) -> Result<Done> {
        let mut link = self.ddl.meta.cluster[HOME].scratch(outfit).await?;
        let outcome = link.run(sql).await?;
        let warnings = link.warnings(&outcome).await?;
        Ok((outcome, warnings))
    }
}

/// What IF EXISTS and IF NOT EXISTS make of an error.
fn noted(errors: Vec<Error>) -> Done {
    let outcome = Outcome { warnings: errors.len() as u16, ..Outcome::default() };
    (outcome, errors.iter().map(|error| Warning::of("Note", error)).collect())
}

fn already_exists(name: &Name) -> Error {
    Error::new(Code::TABLE_EXISTS, format_args!("Table '{}' already exists", name.table))
}
