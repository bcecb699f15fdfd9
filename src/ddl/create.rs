//! CREATE TABLE.

use std::sync::Arc;

use super::database::drop_schemas;
use super::describe::{self, Definition};
use super::job::Job;
use super::layout::{Clause, Partitioning};
use super::{Done, Name, Request, already_exists, noted, places};
use crate::catalog::{
    Column, Group, Guard, HOME, KeyType, Layout, Object, Partition, Scheme, ShardId, Table, UniqueKey,
    physical,
};
use crate::error::{Code, Error, Result};
use crate::meta::Change;
use crate::sql::{Cursor, Edit, WrittenName, quote};

/// What a new table adds to the cluster.
#[derive(Default)]
struct Additions {
    groups: Vec<Arc<Group>>,
    /// Each physical table's shard, schema, name and CREATE statement.
    tables: Vec<(ShardId, String, String, String)>,
}

/// Whether rows of different partitions could repeat the key.
pub(super) fn spans_partitions(key: &UniqueKey, shard_key: &[String]) -> bool {
    !shard_key.iter().all(|column| key.parts.iter().any(|(part, prefix)| part == column && prefix.is_none()))
}

impl Request<'_> {
    pub(super) async fn create_table(&self, mut cursor: Cursor<'_>) -> Result<Done> {
        let if_absent = cursor.eat("IF NOT EXISTS");
        let written = cursor.table_name()?;
        let name = self.resolve(&written)?;
        if self.find(&name).is_some() {
            return if if_absent {
                Ok(noted(vec![already_exists(&name)]))
            } else {
                Err(already_exists(&name))
            };
        }
        let mut like = cursor.clone();
        let model =
            like.eat_any(&["LIKE", "( LIKE"]).map(|_| self.resolve(&like.table_name()?)).transpose()?;
        let model = model.and_then(|model| self.find_spread(&model));
        let has_query = cursor.rest().any(|index| self.statement.is_keyword(index, &["SELECT", "TABLE"]));
        let (clause, edits) = match Clause::find(&mut cursor)? {
            Some((clause, span)) => (Some(clause), vec![Edit::new(span, " ")]),
            None => (self.ddl.config.rule(&name.database, &name.table).map(Clause::of_rule), Vec::new()),
        };
        if matches!(clause, Some(Clause::Single) | None) && model.is_none() {
            return self.change_singles(vec![name], &edits).await;
        }
        if has_query || matches!(clause, Some(Clause::Single)) {
            return Err(Error::unsupported(
                "CREATE TABLE … SELECT for sharded and broadcast tables; create it, then INSERT … SELECT",
            ));
        }
        let mut job = self.ddl.job().await?;
        let created = self.create_spread(&mut job, &written, edits, clause, model).await;
        job.end(created).await
    }

    async fn create_spread(
        &self,
        job: &mut Job<'_>,
        written: &WrittenName,
        edits: Vec<Edit<'_>>,
        clause: Option<Clause>,
        model: Option<&Arc<Table>>,
    ) -> Result<Done> {
        let Name { database, table: name } = self.resolve(written)?;
        let meta = &self.ddl.meta;
        if self.catalog.database(&database).is_none() {
            // An unknown database is MySQL's error; one that exists outside the catalog is ours.
            meta.cluster[HOME]
                .control()
                .await?
                .run(&format!("SHOW TABLES FROM {}", quote::name(&database)))
                .await?;
        }
        if self.statement.all().any(|index| self.statement.is_keyword(index, &["REFERENCES"])) {
            return Err(Error::unsupported("foreign keys on sharded and broadcast tables"));
        }
        let prototype = self.prototype_schema(&database)?;
        job.before([(HOME, drop_table(&prototype, &name))]).await?;
        let done = self.run_on_prototype(written, edits).await?;

        let mut control = meta.cluster[HOME].control().await?;
        let definition = describe::definition(&mut control, &prototype, &name).await?;
        let (columns, unique_keys) = (
            describe::columns(&mut control, &prototype, &name).await?,
            describe::unique_keys(&mut control, &prototype, &name).await?,
        );
        drop(control);
        if !definition.options.contains(" ENGINE=InnoDB") {
            return Err(Error::unsupported("sharded and broadcast tables in engines other than InnoDB"));
        }
        let mut table = Table {
            id: meta.store.new_id().await?,
            database,
            name,
            columns,
            unique_keys,
            layout: Layout::Broadcast,
        };
        let mut additions = Additions::default();
        match (clause, model) {
            (Some(Clause::Sharded(partitioning)), _) => {
                table.layout = self.sharded_layout(&table, &partitioning, &mut additions).await?
            }
            (None, Some(model))
                if matches!(model.layout, Layout::Sharded { .. })
                    && !self.catalog.same_name(&model.database, &table.database) =>
            {
                return Err(Error::unsupported(
                    "CREATE TABLE … LIKE a sharded table of another database, without a layout clause",
                ));
            }
            (None, Some(model)) => table.layout = model.layout.clone(),
            _ => {}
        }
        self.add_copies(&mut table, &definition, &mut additions).await?;

        let schemas: Vec<_> = additions.groups.iter().flat_map(|group| group.places()).collect();
        job.before(drop_schemas(schemas.clone())).await?;
        job.before(
            additions.tables.iter().map(|(shard, schema, name, _)| (*shard, drop_table(schema, name))),
        )
        .await?;
        let create_schemas = schemas
            .iter()
            .map(|(shard, schema)| (*shard, format!("CREATE DATABASE {}", quote::name(schema))));
        let statements: Vec<_> = create_schemas
            .chain(additions.tables.iter().map(|(shard, .., sql)| (*shard, sql.clone())))
            .collect();
        self.ddl.run_on_shards(&statements).await?;

        let sequences =
            table.auto_increment().map(|_| (table.id, definition.first_id())).into_iter().collect();
        let put =
            additions.groups.into_iter().map(Object::Group).chain([Object::Table(Arc::new(table))]).collect();
        job.commit(Change { put, sequences, ..Change::default() }, Vec::new()).await?;
        Ok(done)
    }

    async fn sharded_layout(
        &self,
        table: &Table,
        partitioning: &Partitioning,
        additions: &mut Additions,
    ) -> Result<Layout> {
        let primary =
            table.unique_keys.first().map(|key| key.columns().cloned().collect()).unwrap_or_default();
        let names: &Vec<String> =
            if partitioning.columns.is_empty() { &primary } else { &partitioning.columns };
        let key: Vec<&Column> = table.positions(names).into_iter().map(|at| &table.columns[at]).collect();
        if key.is_empty() || key.len() < names.len() {
            return Err(Error::new(
                Code(1488, *b"HY000"),
                "Field in list of fields for partition function not found in table",
            ));
        }
        let key_type = |column: &&Column| {
            let collation =
                column.collation.as_ref().map(|name| format!(" in the collation {name}")).unwrap_or_default();
            let what = if column.generated {
                "a generated column".to_owned()
            } else {
                format!("type {}{collation}", column.sql_type)
            };
            column.key_type().filter(|_| !column.generated).ok_or_else(|| {
                Error::unsupported(format_args!("a shard key of {what} (column {})", column.name))
            })
        };
        let types = key.iter().map(key_type).collect::<Result<Vec<_>>>()?;
        let scheme = partitioning.scheme(&types, self.statement)?;
        let group =
            self.group(&table.database, types, scheme, partitioning.partition_names(), additions).await?;
        Ok(Layout::Sharded {
            group: group.id,
            key: key.iter().map(|column| column.name.clone()).collect(),
            clause: partitioning.print(&key, self.statement),
        })
    }

    /// The database's group with this partitioning. Sharing it is what colocates tables.
    async fn group(
        &self,
        database: &str,
        key: Vec<KeyType>,
        scheme: Scheme,
        names: Vec<String>,
        additions: &mut Additions,
    ) -> Result<Arc<Group>> {
        let fits = |group: &&Arc<Group>| {
            self.catalog.same_name(&group.database, database)
                && group.key == key
                && group.scheme == scheme
                && group.partitions.len() == names.len()
        };
        if let Some(group) = self.catalog.groups().chain(&additions.groups).find(fits) {
            return Ok(group.clone());
        }
        let (id, shards) = (self.ddl.meta.store.new_id().await?, self.ddl.meta.cluster.ids().len());
        let partition = |(index, name)| Partition {
            name,
            shard: index % shards,
            schema: physical::partition_schema(id, 1, index),
        };
        let group = Group::new(
            id,
            database.to_owned(),
            key,
            scheme,
            names.into_iter().enumerate().map(partition).collect(),
        );
        let group = self.ddl.meta.store.prepare(group).await?;
        additions.groups.push(group.clone());
        Ok(group)
    }

    /// Lists the table's partitions or copies, and gives its keys the guards that they need.
    async fn add_copies(
        &self,
        table: &mut Table,
        definition: &Definition,
        additions: &mut Additions,
    ) -> Result<()> {
        let mut catalog = (*self.catalog).clone();
        additions.groups.iter().for_each(|group| catalog.put(Object::Group(group.clone())));
        let own = places(table, &catalog, self.ddl.meta.cluster.ids());
        let partitions = own.len();
        additions.tables.extend(own.into_iter().map(|(shard, schema)| {
            (shard, schema.clone(), table.name.clone(), definition.create(&schema, &table.name))
        }));
        for index in 0..table.unique_keys.len() {
            if spans_partitions(&table.unique_keys[index], table.shard_key()) {
                table.unique_keys[index].guard = Some(self.guard(table, index, partitions, additions).await?);
            }
        }
        Ok(())
    }

    async fn guard(
        &self,
        table: &Table,
        index: usize,
        partitions: usize,
        additions: &mut Additions,
    ) -> Result<Guard> {
        let key = &table.unique_keys[index];
        if key.parts.is_empty() {
            return Err(Error::unsupported("a functional unique key on a sharded table"));
        }
        // Equal keys agree on each of their columns, so any of those that can be hashed will do.
        let hashable = |(name, prefix): &(String, Option<u32>)| {
            Some((
                name.clone(),
                table.columns[table.position(name)?].key_type().filter(|_| prefix.is_none())?,
            ))
        };
        let (sharded_by, types): (Vec<_>, Vec<_>) = key.parts.iter().filter_map(hashable).unzip();
        let names =
            (0..if types.is_empty() { 1 } else { partitions }).map(|index| format!("p{index}")).collect();
        let group = self.group(&table.database, types, Scheme::Hash, names, additions).await?;

        let mut columns: Vec<String> = key.columns().cloned().collect();
        columns.extend(
            table.shard_key().iter().filter(|column| !key.columns().any(|own| own == *column)).cloned(),
        );
        let declare = |(at, position): (usize, usize)| {
            let column = &table.columns[position];
            let collation =
                column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
            format!(
                "{} {}{collation} {}",
                quote::name(&column.name),
                column.sql_type,
                if at < key.parts.len() { "NOT NULL" } else { "NULL" }
            )
        };
        let part = |(name, prefix): &(String, Option<u32>)| {
            format!("{}{}", quote::name(name), prefix.map(|length| format!("({length})")).unwrap_or_default())
        };
        // With the key's own name, MySQL words the duplicate-key error as it would for the table.
        let head = if key.name == "PRIMARY" {
            "PRIMARY KEY".to_owned()
        } else {
            format!("UNIQUE KEY {}", quote::name(&key.name))
        };
        let mut items: Vec<String> = table.positions(&columns).into_iter().enumerate().map(declare).collect();
        items.push(format!("{head} ({})", key.parts.iter().map(part).collect::<Vec<_>>().join(", ")));
        let (definition, name) = (
            Definition { items, options: " ENGINE=InnoDB".to_owned() },
            physical::guard_table(table.id, self.ddl.meta.store.new_id().await?),
        );
        additions.tables.extend(
            group.places().into_iter().map(|(shard, schema)| {
                (shard, schema.clone(), name.clone(), definition.create(&schema, &name))
            }),
        );
        Ok(Guard { table: name, group: group.id, sharded_by, columns })
    }
}

pub(super) fn drop_table(schema: &str, table: &str) -> String {
    format!("DROP TABLE IF EXISTS {}", quote::qualified(schema, table))
}
