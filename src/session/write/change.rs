//! UPDATE, DELETE and TRUNCATE on sharded and broadcast tables.

use std::sync::Arc;

use super::{Piece, total};
use crate::catalog::{Layout, Table};
use crate::ddl::places;
use crate::error::{Code, Error, Result};
use crate::meta::{self, Stride};
use crate::planner::{Analysis, Destination, explain_routed, prototype};
use crate::session::context::Needs;
use crate::session::relay::Access;
use crate::session::{Request, Session};
use crate::sql::dml::Change;
use crate::sql::{Cursor, Placeholders, Statement, parse, quote};
use crate::wire::Outcome;

pub(in crate::session) struct ChangeShape {
    table: Arc<Table>,
    outline: Change,
    pub analysis: Option<Analysis>,
    /// The statement can run as it is on each partition or copy: no row moves and no guard changes.
    is_in_place: bool,
}

impl ChangeShape {
    pub fn routable(&self) -> Option<&Analysis> {
        self.analysis.as_ref().filter(|_| self.is_in_place)
    }

    /// The partitions on each of which the statement is to run.
    pub fn destinations(&self, statement: &Statement) -> Option<Vec<Destination<'_>>> {
        let route = self.routable()?.route.as_ref()?;
        route
            .destination(statement)
            .map(|only| vec![only])
            .or_else(|| route.scatter(statement).filter(|_| !self.outline.has_limit))
    }

    pub fn explain(&self, statement: &Statement, shards: usize) -> String {
        if self.is_in_place && self.table.layout == Layout::Broadcast {
            return explain_routed(statement, vec![(&self.table, Vec::new())], shards);
        }
        format!("StagedWrite(table=\"{}\")", self.table.name)
    }
}

impl Session {
    /// None if the statement changes a single table.
    pub(in crate::session) fn change_shape(
        &self,
        statement: &Statement,
        needs: &Needs,
    ) -> Result<Option<Box<ChangeShape>>> {
        let outline = Change::parse(statement).map_err(|_| {
            Error::unsupported("this form of UPDATE or DELETE on sharded and broadcast tables")
        })?;
        let name = outline.table.as_ref().ok_or_else(|| {
            Error::unsupported("multi-table UPDATE and DELETE on sharded and broadcast tables")
        })?;
        let table = match self.find_table(name)? {
            Some(table) if matches!(table.layout, Layout::View { .. }) => {
                return Err(Error::unsupported("writing through a view of sharded or broadcast tables"));
            }
            Some(table) if table.layout != Layout::Single => table.clone(),
            _ => return Ok(None),
        };
        let assigned = table.positions(outline.assignments.iter().map(|each| &each.column));
        let changes = |columns: &[String]| {
            let may_change = |at: &usize| {
                assigned.contains(at) || table.columns[*at].generated || table.columns[*at].updates_to_now
            };
            table.positions(columns).iter().any(may_change)
        };
        let is_delete = outline.assignments.is_empty();
        let keeps_guards = table.guards().all(|(_, guard)| !is_delete && !changes(&guard.columns));
        let keeps_rows = (is_delete || !changes(table.shard_key()))
            && !table.auto_increment().is_some_and(|at| assigned.contains(&at));
        let (analysis, is_repeatable) = if table.layout == Layout::Broadcast {
            let mut named = prototype::tables_named(statement, &self.catalog, self.database());
            let uses_default = table.columns.iter().any(|column| column.computed_default)
                && statement.all().any(|index| statement.is(index, "DEFAULT"));
            (
                None,
                named.all(|table| table.layout == Layout::Broadcast)
                    && !needs.is_volatile
                    && !needs.assigns
                    && !outline.has_limit
                    && !uses_default,
            )
        } else {
            (Some(self.analyze(statement, &parse::change(statement, &outline)?)?), true)
        };
        // MySQL refuses a subquery on the changed table. On one partition of it, MySQL would not notice.
        let reads_itself = analysis.as_ref().is_some_and(|analysis| {
            analysis.references.iter().filter(|each| each.table.id == table.id).count() > 1
        });
        Ok(Some(Box::new(ChangeShape {
            is_in_place: keeps_guards && keeps_rows && is_repeatable && !reads_itself,
            table,
            outline,
            analysis,
        })))
    }

    pub(in crate::session) async fn change(
        &mut self,
        request: Request<'_>,
        shape: &ChangeShape,
        needs: &Needs,
    ) -> Result<()> {
        let (statement, table) = (&request.statement, &shape.table);
        if needs.reads_clock
            || table.columns.iter().any(|column| column.updates_to_now || column.defaults_to_now)
        {
            self.pin_clock();
        }
        let is_broadcast = table.layout == Layout::Broadcast;
        let pieces: Vec<Piece> = match shape.destinations(statement) {
            Some(destinations) if !needs.assigns => {
                let piece = |each: Destination| Piece {
                    shard: each.shard,
                    schema: each.schema.unwrap_or_default().to_owned(),
                    sql: statement.spliced(&each.edits, Placeholders::Fill),
                };
                destinations.into_iter().map(piece).collect()
            }
            None if is_broadcast && shape.is_in_place => {
                self.on_every_copy(table, &statement.spliced(&[], Placeholders::Fill))
            }
            _ => {
                let done = self.change_staged(statement, table, &shape.outline, needs).await?;
                self.send_done(done);
                return Ok(());
            }
        };
        let mut parts = self.write(table, &pieces).await?;
        parts.truncate(if is_broadcast { 1 } else { usize::MAX });
        let (mut done, [matched, changed]) = total(parts, request.protocol());
        if !shape.outline.assignments.is_empty() {
            done.0.info =
                format!("Rows matched: {matched}  Changed: {changed}  Warnings: {}", done.0.warnings).into();
        }
        self.send_done(done);
        Ok(())
    }

    pub(super) fn on_every_copy(&self, table: &Table, sql: &[u8]) -> Vec<Piece> {
        self.proxy
            .meta
            .cluster
            .ids()
            .map(|shard| Piece { shard, schema: table.database.clone(), sql: sql.to_vec() })
            .collect()
    }

    pub(super) fn stride(&self) -> Stride {
        let variable = |name| self.outfit.settings.number(name).unwrap_or(1).into();
        Stride { increment: variable("auto_increment_increment"), offset: variable("auto_increment_offset") }
    }

    /// Deletes every row in one transaction: truncating each partition could not be undone halfway.
    pub(in crate::session) async fn truncate(
        &mut self,
        request: Request<'_>,
        mut cursor: Cursor<'_>,
    ) -> Result<()> {
        cursor.eat("TABLE");
        let name = cursor.table_name()?;
        cursor.expect_end()?;
        self.commit().await?;
        let Some(table) = self.find_table(&name)?.filter(|table| table.layout != Layout::Single).cloned()
        else {
            return self.relay_home(request, Access::Write, &Needs::default()).await;
        };
        let guards = table
            .guards()
            .filter_map(|(_, guard)| Some((self.catalog.group(guard.group)?.places(), &guard.table)));
        let mut pieces = Vec::new();
        for (places, name) in
            guards.chain([(places(&table, &self.catalog, self.proxy.meta.cluster.ids()), &table.name)])
        {
            let delete = |(shard, schema): (usize, String)| Piece {
                shard,
                sql: request.statement.encode(&format!("DELETE FROM {}", quote::qualified(&schema, name))),
                schema,
            };
            pieces.extend(places.into_iter().map(delete));
        }
        if pieces.is_empty() {
            return Err(Error::new(
                Code::NO_SUCH_TABLE,
                format_args!("Table '{}' doesn't exist", table.full_name()),
            ));
        }
        self.write(&table, &pieces).await?;
        self.commit().await?;
        if table.auto_increment().is_some() {
            self.proxy
                .meta
                .store
                .commit(meta::Change { sequences: vec![(table.id, 1)], ..Default::default() })
                .await?;
            self.proxy.meta.sequences.forget(table.id);
        }
        self.send_ok(&Outcome::default());
        Ok(())
    }
}
