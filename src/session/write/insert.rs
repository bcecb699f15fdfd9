//! INSERT and REPLACE. When every key is a literal, the rows are dealt to their partitions as text.

use std::sync::Arc;

use super::values::Values;
use super::{Piece, total};
use crate::catalog::{Group, Layout, Table};
use crate::ddl::Done;
use crate::error::{Error, Result};
use crate::planner::Destination;
use crate::session::context::Needs;
use crate::session::relay::Access;
use crate::session::{Request, Session};
use crate::sql::dml::{Insert, Source};
use crate::sql::{Edit, Span, Statement, quote};
use crate::wire::Protocol;

impl Session {
    pub(in crate::session) async fn insert(&mut self, request: Request<'_>, mut needs: Needs) -> Result<()> {
        let statement = &request.statement;
        let insert = match Insert::parse(statement) {
            Ok(insert) => insert,
            Err(error) if self.names_spread_table(statement) => {
                return Err(Box::pin(self.diagnose(statement, error)).await);
            }
            Err(_) => return self.relay_home(request, Access::Write, &needs).await,
        };
        let table = self.find_table(&insert.table)?.cloned();
        let reads_tables =
            |span: Span| span.into_iter().any(|index| statement.is_keyword(index, &["SELECT", "TABLE"]));
        let has_subquery = reads_tables(insert.table.span.end..statement.tokens.len());
        let Some(table) = table.clone().filter(|table| table.layout != Layout::Single) else {
            if let (Source::Query(query), true) = (&insert.source, self.names_sharded_table(statement)) {
                return Box::pin(self.insert_selected(statement, &insert, query.clone(), &needs)).await;
            }
            if table.is_none_or(|table| table.auto_increment().is_some()) {
                needs.last_insert_id = true;
                self.carry_last_insert_id();
            }
            return self.relay_unparsed(request, Access::Write, &needs).await;
        };
        match &insert.source {
            _ if matches!(table.layout, Layout::View { .. }) => {
                Err(Error::unsupported("writing through a view of sharded or broadcast tables"))
            }
            Source::Query(query) => {
                Box::pin(self.insert_selected(statement, &insert, query.clone(), &needs)).await
            }
            Source::Rows(_)
                if has_subquery && statement.all().any(|index| statement.is_keyword(index, &["FROM"])) =>
            {
                Err(Error::unsupported(
                    "a subquery among the values of an INSERT into a sharded or broadcast table",
                ))
            }
            Source::Rows(rows) => {
                if let Some(done) =
                    self.insert_values(request, Values::new(statement, &table, &insert, rows), &needs).await?
                {
                    self.send_done(done);
                }
                Ok(())
            }
        }
    }

    /// The same for a statement of the proxy's own, whose outcome is not yet sent.
    pub(super) async fn insert_rows(
        &mut self,
        statement: &Statement<'_>,
        table: &Arc<Table>,
        needs: &Needs,
    ) -> Result<Done> {
        let insert = Insert::parse(statement)?;
        let Source::Rows(rows) = &insert.source else { return Err(Error::internal("an INSERT has no rows")) };
        let done = self
            .insert_values(
                Request::new(*statement, None),
                Values::new(statement, table, &insert, rows),
                needs,
            )
            .await?;
        done.ok_or_else(|| Error::internal("an INSERT was answered twice"))
    }

    /// None if the statement was relayed, and so is answered already.
    async fn insert_values(
        &mut self,
        request: Request<'_>,
        mut values: Values<'_>,
        needs: &Needs,
    ) -> Result<Option<Done>> {
        let (table, settings) = (values.table, self.outfit.settings.clone());
        let (mut ids_are_certain, mut last_id) = (true, 0);
        if let Some(column) = table.auto_increment() {
            let wanted: Vec<_> = (0..values.rows.len())
                .map(|row| values.wanted_id(row, column, settings.has_mode("NO_AUTO_VALUE_ON_ZERO")))
                .collect();
            ids_are_certain = wanted.iter().all(Result::is_ok);
            let wanted: Vec<Option<i128>> = wanted.into_iter().map(Result::unwrap_or_default).collect();
            let ids = self.proxy.meta.sequences.assign(table, &wanted, self.stride()).await?;
            last_id = ids.last().copied().unwrap_or(0);
            values.generated =
                wanted.iter().zip(ids).map(|(given, id)| given.is_none().then_some(id)).collect();
        }
        let first_generated = values.generated.iter().flatten().next().copied();
        let is_strict = settings.has_mode("STRICT_TRANS_TABLES") || settings.has_mode("STRICT_ALL_TABLES");
        let split =
            (ids_are_certain && values.can_split(needs, is_strict)).then(|| self.split(&values)).flatten();
        let Some((pieces, row_numbers)) = split else {
            self.pin_clock();
            return Box::pin(self.insert_staged(&values, first_generated, needs)).await.map(Some);
        };
        // One prepared row stays a prepared statement on its shard.
        if let ([only], None, Some(_)) =
            (&pieces[..], first_generated, request.arguments.filter(|_| table.layout != Layout::Broadcast))
        {
            let name = &values.insert.table.span;
            let edit = Edit::new(name.start..name.end - 1, format!("`{}`.", only.schema));
            self.relay(
                request,
                &Destination { shard: only.shard, edits: vec![edit], schema: Some(&only.schema) },
                Access::Write,
                needs,
            )
            .await?;
            return Ok(None);
        }
        if pieces.len() > 1
            && (needs.reads_clock
                || table.columns.iter().any(|column| column.defaults_to_now || column.updates_to_now))
        {
            self.pin_clock();
        }
        let mut parts = self.write(table, &pieces).await?;
        parts.truncate(row_numbers.len());
        let shard_id = parts.first().map_or(0, |(outcome, _)| outcome.last_insert_id);
        let (mut done, count) =
            (combine(parts, &row_numbers, values.insert, request.protocol()), values.rows.len());
        let went_in = count > 1
            || values.insert.replace
            || done.0.affected_rows == 1 && first_generated.is_some_and(|id| id as u64 == shard_id);
        done.0.last_insert_id = if count == 1 { shard_id } else { first_generated.unwrap_or(last_id) as u64 };
        if let Some(id) = first_generated.filter(|_| went_in) {
            self.state.last_insert_id = id as u64;
        }
        Ok(Some(done))
    }

    /// The pieces, those of the table's own rows first; and for each of those, its rows' numbers.
    fn split(&self, values: &Values) -> Option<(Vec<Piece>, Vec<Vec<usize>>)> {
        let (table, all) = (values.table, 0..values.rows.len());
        let Some(group) = self.catalog.group_of(table) else {
            let rows: Vec<usize> = all.collect();
            return Some((self.on_every_copy(table, &values.data_sql(&table.database, &rows)), vec![rows]));
        };
        let piece = |group: &Group, partition: usize, sql: &dyn Fn(&str) -> Vec<u8>| {
            let place = &group.partitions[partition];
            Piece { shard: place.shard, schema: place.schema.clone(), sql: sql(&place.schema) }
        };
        let dealt = values.deal(all, table.shard_key(), group)?;
        let mut pieces: Vec<Piece> = dealt
            .iter()
            .map(|(partition, rows)| piece(group, *partition, &|schema| values.data_sql(schema, rows)))
            .collect();
        for (key, guard) in table.guards() {
            let (group, columns) = (self.catalog.group(guard.group)?, table.positions(&guard.columns));
            for (partition, rows) in values.deal_guard(key, guard, group)? {
                pieces.push(piece(group, partition, &|schema| {
                    values.sql("INSERT", quote::qualified(schema, &guard.table), &columns, &rows, 0..0)
                }));
            }
        }
        Some((pieces, dealt.into_values().collect()))
    }
}

/// The outcome of the whole statement, from those of the parts that got `row_numbers`.
fn combine(mut parts: Vec<Done>, row_numbers: &[Vec<usize>], insert: &Insert, protocol: Protocol) -> Done {
    let mut duplicates = 0;
    for ((outcome, warnings), rows) in parts.iter_mut().zip(row_numbers) {
        // A single row comes with no counts.
        duplicates += outcome.counts().nth(1).unwrap_or(match outcome.affected_rows {
            0 => u64::from(insert.ignore),
            affected => affected - 1,
        });
        warnings.iter_mut().for_each(|warning| renumber(&mut warning.message, rows));
    }
    let (mut done, records) = (total(parts, protocol).0, row_numbers.iter().map(Vec::len).sum::<usize>());
    if records > 1 {
        done.0.info =
            format!("Records: {records}  Duplicates: {duplicates}  Warnings: {}", done.0.warnings).into();
    }
    done
}

/// Turns the `at row 2` of a part into the row's number in the client's statement.
fn renumber(message: &mut Vec<u8>, rows: &[usize]) {
    let Some(start) = memchr::memmem::rfind(message, b" at row ").map(|at| at + 8) else { return };
    let number = str::from_utf8(&message[start..]).ok().and_then(|digits| digits.parse::<usize>().ok());
    if let Some(row) = number.and_then(|number| rows.get(number.wrapping_sub(1))) {
        message.splice(start.., (row + 1).to_string().into_bytes());
    }
}
