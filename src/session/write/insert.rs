//! INSERT and REPLACE. When every key is a literal, the rows are dealt to their partitions as text.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Piece, total};
use crate::catalog::{Group, Guard, Layout, Table, UniqueKey};
use crate::ddl::Done;
use crate::error::{Error, Result};
use crate::planner::Destination;
use crate::session::context::Needs;
use crate::session::relay::Access;
use crate::session::{Request, Session};
use crate::sql::dml::{Insert, Source};
use crate::sql::{Edit, Literal, Span, Statement, quote};
use crate::value::Value;

/// The rows of an INSERT … VALUES, as tokens.
pub(super) struct Values<'a> {
    pub statement: &'a Statement<'a>,
    pub table: &'a Table,
    pub insert: &'a Insert,
    pub rows: &'a [Vec<Span>],
    /// The table's column for each value of a row.
    columns: Vec<Option<usize>>,
    /// For each row, the id that the proxy made for it.
    pub generated: Vec<Option<i128>>,
}

/// Row numbers, by partition.
type Dealt = BTreeMap<usize, Vec<usize>>;

impl<'a> Values<'a> {
    fn new(
        statement: &'a Statement<'a>,
        table: &'a Table,
        insert: &'a Insert,
        rows: &'a [Vec<Span>],
    ) -> Self {
        let columns = match &insert.columns {
            Some(names) => names.iter().map(|name| table.position(name)).collect(),
            None => (0..table.columns.len()).filter(|at| !table.columns[*at].invisible).map(Some).collect(),
        };
        Values { statement, table, insert, rows, columns, generated: vec![None; rows.len()] }
    }

    fn cell(&self, row: usize, column: usize) -> Option<Span> {
        self.rows[row].get(self.columns.iter().position(|each| *each == Some(column))?).cloned()
    }

    fn literal(&self, row: usize, column: usize) -> Option<Literal<'a>> {
        match self.generated[row].filter(|_| self.table.columns[column].auto_increment) {
            Some(id) => Some(Literal::Int(id)),
            None => self.statement.constant(self.cell(row, column)?),
        }
    }

    /// Each row's own id; `Ok(None)` if it asks for a new one, and `Err` if only MySQL can tell.
    fn wanted_id(&self, row: usize, column: usize, zero_is_id: bool) -> Result<Option<i128>, ()> {
        let Some(cell) = self
            .cell(row, column)
            .filter(|cell| !(cell.len() == 1 && self.statement.is(cell.start, "DEFAULT")))
        else {
            return Ok(None);
        };
        match crate::catalog::KeyType::Integer
            .compared_key(self.statement.constant(cell).ok_or(())?, &self.statement.syntax)
        {
            Some(Value::Null) => Ok(None),
            Some(Value::Int(id))
                if self.table.columns[column].integer_range().is_some_and(|range| range.contains(&id)) =>
            {
                Ok(Some(id).filter(|id| *id != 0 || zero_is_id))
            }
            _ => Err(()),
        }
    }

    /// Deals `rows` by these columns. `None` if some value is not certain.
    fn deal(&self, rows: impl Iterator<Item = usize>, key: &[String], group: &Group) -> Option<Dealt> {
        let (positions, mut dealt, mut values) = (self.table.positions(key), Dealt::new(), Vec::new());
        for row in rows {
            values.clear();
            for (at, key_type) in positions.iter().zip(&group.key) {
                values.push(self.table.columns[*at].stored_key(
                    key_type,
                    self.literal(row, *at)?,
                    &self.statement.syntax,
                )?);
            }
            dealt.entry(group.locate(&values)?).or_default().push(row);
        }
        Some(dealt)
    }

    /// The rows that a guard must hold: those with no NULL in the key.
    fn deal_guard(&self, key: &UniqueKey, guard: &Guard, group: &Group) -> Option<Dealt> {
        let (positions, mut guarded) = (self.table.positions(&guard.columns), Vec::new());
        for row in 0..self.rows.len() {
            let mut has_null = false;
            for (index, at) in positions.iter().enumerate() {
                let is_null = self.literal(row, *at)? == Literal::Null;
                (!is_null || self.table.columns[*at].nullable).then_some(())?;
                has_null |= is_null && index < key.parts.len();
            }
            guarded.extend((!has_null).then_some(row));
        }
        self.deal(guarded.into_iter(), &guard.sharded_by, group)
    }

    /// `head`, then these columns of these rows, then `tail`.
    fn sql(&self, head: &str, target: String, columns: &[usize], rows: &[usize], tail: Span) -> Vec<u8> {
        let names: Vec<String> =
            columns.iter().map(|at| quote::name(&self.table.columns[*at].name)).collect();
        let mut sql = self.statement.encode(&format!("{head} INTO {target} ({}) VALUES ", names.join(",")));
        let places: Vec<Option<usize>> = columns
            .iter()
            .map(|column| self.columns.iter().position(|each| *each == Some(*column)))
            .collect();
        for (index, row) in rows.iter().enumerate() {
            sql.extend_from_slice(if index == 0 { b"(" } else { b",(" });
            for (index, (column, place)) in columns.iter().zip(&places).enumerate() {
                sql.extend((index > 0).then_some(b','));
                match (self.generated[*row].filter(|_| self.table.columns[*column].auto_increment), place) {
                    (Some(id), _) => sql.extend_from_slice(itoa::Buffer::new().format(id).as_bytes()),
                    (None, Some(place)) => self.statement.write(self.rows[*row][*place].clone(), &mut sql),
                    (None, None) => sql.extend_from_slice(b"DEFAULT"),
                }
            }
            sql.push(b')');
        }
        sql.push(b' ');
        self.statement.write(tail, &mut sql);
        sql
    }

    fn data_sql(&self, schema: &str, rows: &[usize]) -> Vec<u8> {
        let mut columns: Vec<usize> = self.columns.iter().flatten().copied().collect();
        columns.extend(self.table.auto_increment().filter(|at| !self.columns.contains(&Some(*at))));
        let head = if self.insert.replace {
            "REPLACE"
        } else if self.insert.ignore {
            "INSERT IGNORE"
        } else {
            "INSERT"
        };
        self.sql(head, quote::qualified(schema, &self.table.name), &columns, rows, self.insert.tail.clone())
    }

    /// Whether the statement's own rows, with the ids filled in, give every copy or partition the right result.
    fn can_split(&self, needs: &Needs, is_strict: bool) -> bool {
        let (table, insert) = (self.table, self.insert);
        let is_well_formed = self.columns.iter().all(Option::is_some)
            && self.rows.iter().all(|row| row.len() == self.columns.len());
        let updated = table.positions(&insert.updated);
        let is_fixed =
            |at: &usize| table.columns[*at].auto_increment || table.positions(table.shard_key()).contains(at);
        let moves_rows = updated.iter().any(is_fixed)
            || !updated.is_empty()
                && table.positions(table.shard_key()).iter().any(|at| table.columns[*at].updates_to_now);
        // Which row's id MySQL reports depends on which rows went in.
        let hides_id =
            table.auto_increment().is_some() && self.rows.len() > 1 && (insert.ignore || !updated.is_empty());
        // Outside strict mode, NULL in a NOT NULL column is an error for one row but a warning among several.
        let is_lenient = !is_strict
            && self.rows.len() > 1
            && self
                .rows
                .iter()
                .flatten()
                .any(|cell| self.statement.constant(cell.clone()) == Some(Literal::Null));
        let may_differ = table.layout == Layout::Broadcast
            && (needs.is_volatile || table.columns.iter().any(|column| column.computed_default));
        let needs_guards = insert.resolves_conflicts() && table.guards().next().is_some();
        is_well_formed
            && !(moves_rows || hides_id || is_lenient || may_differ || needs_guards || needs.assigns)
    }
}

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
        let (mut done, count) = (combine(parts, &row_numbers, values.insert), values.rows.len());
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

    /// Reads the query's rows, then inserts them as values.
    async fn insert_selected(
        &mut self,
        statement: &Statement<'_>,
        insert: &Insert,
        query: Span,
        needs: &Needs,
    ) -> Result<()> {
        self.check_on_prototypes(statement).await?;
        self.pin_clock();
        let scope = self.begin_write(false);
        let written = async {
            let mut sql = statement.excerpt(0..query.start);
            let rows = self.read_as_values(statement, query, &mut sql).await?;
            if rows == 0 {
                return Ok(Done::default());
            }
            sql.push(b' ');
            statement.write(insert.tail.clone(), &mut sql);
            let values = crate::sql::OwnedStatement::new(sql, statement.syntax)?;
            match self.find_table(&insert.table)?.cloned().ok_or_else(|| {
                Error::unsupported("INSERT … SELECT from sharded tables into a table outside its catalog")
            })? {
                table if table.layout == Layout::Single => self.insert_at_home(&values.get(), &table).await,
                table => self.insert_rows(&values.get(), &table, needs).await,
            }
        };
        let written = written.await;
        let mut done = self.end_write(scope, written).await?;
        if done.0.info.is_empty() {
            let (records, duplicates) = (done.0.affected_rows.min(1), done.0.affected_rows.saturating_sub(1));
            done.0.info =
                format!("Records: {records}  Duplicates: {duplicates}  Warnings: {}", done.0.warnings).into();
        }
        self.send_done(done);
        Ok(())
    }

    async fn insert_at_home(&mut self, statement: &Statement<'_>, table: &Table) -> Result<Done> {
        self.carry_last_insert_id();
        let piece =
            |sql: &[u8]| Piece { shard: crate::catalog::HOME, schema: String::new(), sql: sql.to_vec() };
        // DO cannot return the function's value, but an OK packet shows what it was last given.
        let mut parts = self
            .write(
                table,
                &[piece(statement.text), piece(b"SET @_sw_id = NULL * LAST_INSERT_ID(LAST_INSERT_ID())")],
            )
            .await?;
        self.state.last_insert_id = parts.pop().map_or(0, |(outcome, _)| outcome.last_insert_id);
        parts.pop().ok_or_else(|| Error::internal("an INSERT had no outcome"))
    }
}

/// The outcome of the whole statement, from those of the parts that got `row_numbers`.
fn combine(mut parts: Vec<Done>, row_numbers: &[Vec<usize>], insert: &Insert) -> Done {
    let mut duplicates = 0;
    for ((outcome, warnings), rows) in parts.iter_mut().zip(row_numbers) {
        // A single row comes with no counts.
        duplicates += outcome.counts().nth(1).unwrap_or(match outcome.affected_rows {
            0 => u64::from(insert.ignore),
            affected => affected - 1,
        });
        warnings.iter_mut().for_each(|warning| renumber(&mut warning.message, rows));
    }
    let (mut done, records) = (total(parts).0, row_numbers.iter().map(Vec::len).sum::<usize>());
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
