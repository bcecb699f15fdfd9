//! Adding and dropping the indexes and columns of sharded and broadcast tables.
//!
//! The statement runs on the prototype, and the lines by which its definition changed are applied to every
//! copy. What is added can be dropped again if a copy fails; what is dropped goes only after the commit.

use std::sync::Arc;

use super::create::{drop_table, spans_partitions};
use super::describe::{self, Definition};
use super::job::Job;
use super::{Done, Request, places};
use crate::catalog::{HOME, Layout, Object, Table};
use crate::error::{Error, Result};
use crate::meta::Change;
use crate::sql::{Cursor, OwnedStatement, Syntax, WrittenName, quote};

fn refusal(what: &str) -> Error {
    Error::unsupported(format_args!("{what} on a sharded or broadcast table"))
}

/// The clause that drops the column or index that a line of a definition makes.
fn drop_clause(item: &str) -> Result<String> {
    let line = OwnedStatement::new(item.into(), Syntax::PLAIN)?;
    let mut cursor = line.get().cursor(line.get().all());
    let is_index = cursor.eat_any(&["KEY", "UNIQUE KEY", "FULLTEXT KEY", "SPATIAL KEY"]).is_some();
    if !is_index && !item.starts_with('`') {
        return Err(refusal("changing the primary key or a constraint"));
    }
    Ok(format!("DROP {} {}", if is_index { "INDEX" } else { "COLUMN" }, quote::name(&cursor.name()?)))
}

impl Request<'_> {
    pub(super) async fn alter_table(&self, mut cursor: Cursor<'_>) -> Result<Done> {
        let written = cursor.table_name()?;
        let name = self.resolve(&written)?;
        let (mut names, mut verbs) = (vec![name.clone()], Vec::new());
        for action in cursor.items() {
            let mut action = self.statement.cursor(action);
            if action.rest().any(|index| self.statement.is_keyword(index, &["PARTITION"]))
                || action.sees("BROADCAST")
                || action.sees("SINGLE")
            {
                return Err(Error::unsupported("changing a table's layout"));
            }
            verbs.push(String::from_utf8_lossy(self.statement.source(action.at)).to_ascii_uppercase());
            if action.eat("RENAME") && action.eat_any(&["COLUMN", "INDEX", "KEY"]).is_none() {
                action.eat_any(&["TO", "AS"]);
                names = self.renaming(name.clone(), self.resolve(&action.table_name()?)?)?.to_vec();
            }
        }
        if self.find_spread(&name).is_none() {
            return self.change_singles(names, &[]).await;
        }
        verbs.retain(|verb| !matches!(&verb[..], "ALGORITHM" | "LOCK" | "DISABLE" | "ENABLE"));
        verbs.dedup();
        match &verbs[..] {
            [] => self.change_table(&written).await,
            [verb] if verb == "ADD" || verb == "DROP" => self.change_table(&written).await,
            _ => Err(refusal(&format!("ALTER TABLE … {}", verbs.join(", ")))),
        }
    }

    pub(super) async fn change_table(&self, written: &WrittenName) -> Result<Done> {
        let name = self.resolve(written)?;
        let Some(table) = self.find_spread(&name) else { return self.change_singles(vec![name], &[]).await };
        if matches!(table.layout, Layout::View { .. }) {
            return self.run_on_prototype(written, Vec::new()).await;
        }
        if self.statement.all().any(|index| self.statement.is_keyword(index, &["REFERENCES"])) {
            return Err(refusal("foreign keys"));
        }
        let mut job = self.ddl.job().await?;
        let changed = self.change_spread(&mut job, written, table).await;
        job.end(changed).await
    }

    async fn change_spread(&self, job: &mut Job<'_>, written: &WrittenName, old: &Table) -> Result<Done> {
        let (meta, prototype) = (&self.ddl.meta, self.prototype_schema(&old.database)?);
        let before =
            describe::definition(&mut *meta.cluster[HOME].control().await?, &prototype, &old.name).await?;
        job.before([(HOME, drop_table(&prototype, &old.name)), (HOME, before.create(&prototype, &old.name))])
            .await?;
        let done = self.run_on_prototype(written, Vec::new()).await?;

        let mut control = meta.cluster[HOME].control().await?;
        let after = describe::definition(&mut control, &prototype, &old.name).await?;
        let (columns, unique_keys) = (
            describe::columns(&mut control, &prototype, &old.name).await?,
            describe::unique_keys(&mut control, &prototype, &old.name).await?,
        );
        drop(control);
        let new = keep_guards(old, Table { columns, unique_keys, ..old.clone() })?;
        let (additions, undo, removals) = difference(&before, &after)?;

        let copies = places(old, &self.catalog, meta.cluster.ids());
        let on_each = |clauses: &[String]| {
            let statement = |(shard, schema): &(usize, String), clause: &String| {
                (*shard, format!("ALTER TABLE {} {clause}", quote::qualified(schema, &old.name)))
            };
            copies
                .iter()
                .flat_map(|copy| clauses.iter().map(move |clause| statement(copy, clause)))
                .collect::<Vec<_>>()
        };
        job.before(on_each(&undo)).await?;
        self.ddl.run_on_shards(&on_each(&additions)).await?;
        let gone = old.guards().filter(|(key, _)| !new.unique_keys.iter().any(|kept| kept.name == key.name));
        let rest = on_each(&removals)
            .into_iter()
            .chain(gone.flat_map(|(_, guard)| self.drop_guard(guard)))
            .collect();
        job.commit(Change { put: vec![Object::Table(Arc::new(new))], ..Change::default() }, rest).await?;
        Ok(done)
    }
}

/// Carries the guards over to the changed table, and refuses a change that the copies could not make alike.
fn keep_guards(old: &Table, mut new: Table) -> Result<Table> {
    if new.positions(old.shard_key()).len() < old.shard_key().len() {
        return Err(refusal("dropping the shard key"));
    }
    let added = new.columns.iter().filter(|column| old.position(&column.name).is_none());
    if added
        .into_iter()
        .any(|column| column.auto_increment || column.computed_default || column.defaults_to_now)
    {
        return Err(refusal("adding a column whose default is not a constant"));
    }
    for key in &mut new.unique_keys {
        key.guard =
            old.unique_keys.iter().find(|known| known.name == key.name).and_then(|known| known.guard.clone());
        if key.guard.is_none() && spans_partitions(key, old.shard_key()) {
            return Err(Error::unsupported(
                "adding a unique key that lacks the shard key; declare it in CREATE TABLE",
            ));
        }
    }
    Ok(new)
}

/// The clauses that add what is new, those that take it away again, and those that drop what is gone.
fn difference(before: &Definition, after: &Definition) -> Result<(Vec<String>, Vec<String>, Vec<String>)> {
    let (mut additions, mut undo) = (Vec::new(), Vec::new());
    for (index, item) in after.items.iter().enumerate().filter(|(_, item)| !before.items.contains(item)) {
        let place = match index.checked_sub(1) {
            _ if !item.starts_with('`') => String::new(),
            Some(previous) => drop_clause(&after.items[previous])?.replacen("DROP COLUMN", " AFTER", 1),
            None => " FIRST".to_owned(),
        };
        additions.push(format!("ADD {item}{place}"));
        undo.insert(0, drop_clause(item)?);
    }
    // In reverse, an index goes before its column.
    let removals = before
        .items
        .iter()
        .rev()
        .filter(|item| !after.items.contains(item))
        .map(|item| drop_clause(item))
        .collect::<Result<Vec<_>>>()?;
    if !additions.is_empty() && !removals.is_empty() {
        return Err(refusal("a change that redefines an index"));
    }
    Ok((additions, undo, removals))
}
