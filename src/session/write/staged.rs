//! The general way to write: let MySQL do it on a copy, and apply the difference.
//!
//! The rows that the statement can touch are locked and copied into a temporary table on the home shard, which
//! shadows the table's name. The client's statement runs there, so values, defaults, counts, warnings and errors
//! are MySQL's own. The rows that come out are then placed by their stored keys.

use super::rows::{self, Row, exact_column};
use super::values::Values;
use crate::catalog::{HOME, Table, physical};
use crate::ddl::{Done, definition};
use crate::error::{Error, Result};
use crate::exec::Reservation;
use crate::session::Session;
use crate::session::context::{Aftermath, Needs};
use crate::settings::{Setting, Settings};
use crate::sql::dml::Change;
use crate::sql::{OwnedStatement, Placeholders, Statement, quote};
use crate::value::{Batch, Type};
use crate::wire::Outcome;

/// What a rehearsal is to do, besides the statement.
#[derive(Clone, Copy, Default)]
struct Setup<'a> {
    before: &'a [Row],
    first_id: Option<i128>,
    /// Without unique keys, every row of an INSERT comes out as it would go in.
    drops_keys: bool,
}

struct Rehearsal {
    after: Vec<Row>,
    done: Done,
    aftermath: Aftermath,
}

/// Stored rows go back in unchanged, whatever the session's mode and time zone would make of them.
fn for_stored_rows(settings: Settings) -> Settings {
    let utf8 = ["character_set_client", "character_set_results"]
        .into_iter()
        .fold(settings, |settings, name| settings.with(name, Setting::text("utf8mb4")));
    utf8.with("sql_mode", Setting::text("ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO"))
        .with("time_zone", Setting::text("+00:00"))
        .without("sql_select_limit")
        .without("sql_safe_updates")
}

impl Session {
    pub(super) async fn change_staged(
        &mut self,
        statement: &Statement<'_>,
        table: &Table,
        change: &Change,
        needs: &Needs,
    ) -> Result<Done> {
        self.check_on_prototypes(statement).await?;
        if change.selection.clone().any(|index| statement.is(index, ":=")) {
            needs.refuse_assignments()?;
        }
        if change.ignore {
            return Err(Error::unsupported(
                "IGNORE in an UPDATE or DELETE that changes keys across partitions",
            ));
        }
        if change
            .assignments
            .iter()
            .flat_map(|each| each.value.clone())
            .any(|index| statement.is_keyword(index, &["SELECT"]))
        {
            return Err(Error::unsupported("a subquery in the SET of an UPDATE that spans partitions"));
        }
        self.pin_clock();
        let mut selection = statement.cursor(change.selection.clone());
        let (filter, order) = (selection.until(&["ORDER BY", "LIMIT"]), selection.until(&["LIMIT"]));
        let mut source = [
            statement.excerpt(change.tables.clone()),
            statement.excerpt(filter),
            statement.excerpt(order.clone()),
        ]
        .join(&b' ');
        if let Some(key) = table
            .unique_keys
            .first()
            .filter(|key| change.has_limit && !change.is_ordered && !key.parts.is_empty())
        {
            // InnoDB would take the first rows by primary key.
            source.extend(statement.encode(&format!(
                " ORDER BY {}",
                key.columns().map(|name| quote::name(name)).collect::<Vec<_>>().join(",")
            )));
        }
        source.push(b' ');
        statement.write(selection.rest(), &mut source);

        let (scope, mut reservation) = (self.begin_write(false), self.proxy.executor.reservation());
        let written = async {
            let before = self.lock_rows(table, &source, &mut reservation).await?;
            if change.assignments.is_empty() {
                self.replace_rows(table, &before, &[]).await?;
                return Ok((Outcome::affecting(before.len() as u64), Vec::new()));
            }
            let sql = [statement.excerpt(0..change.selection.start), statement.excerpt(order)].join(&b' ');
            let rehearsal = self
                .rehearse(table, statement, &sql, Setup { before: &before, ..Setup::default() }, needs)
                .await?;
            self.adopt(table, &before, rehearsal).await
        };
        let written = written.await;
        self.end_write(scope, written).await
    }

    pub(super) async fn insert_staged(
        &mut self,
        values: &Values<'_>,
        first_id: Option<i128>,
        needs: &Needs,
    ) -> Result<Done> {
        let (statement, table) = (values.statement, values.table);
        let (sql, setup) =
            (statement.spliced(&[], Placeholders::Fill), Setup { first_id, ..Setup::default() });
        let (scope, mut reservation) = (self.begin_write(false), self.proxy.executor.reservation());
        let written = async {
            let mut before = Vec::new();
            if values.insert.resolves_conflicts() && !table.unique_keys.is_empty() {
                let new = self
                    .rehearse(table, statement, &sql, Setup { drops_keys: true, ..setup }, needs)
                    .await?
                    .after;
                before = self
                    .lock_rows(table, &statement.encode(&conflicts(table, &new)?), &mut reservation)
                    .await?;
            }
            let rehearsal =
                self.rehearse(table, statement, &sql, Setup { before: &before, ..setup }, needs).await?;
            self.adopt(table, &before, rehearsal).await
        };
        let written = written.await;
        self.end_write(scope, written).await
    }

    /// Reads and locks the rows of `SELECT … FROM source`.
    async fn lock_rows(
        &mut self,
        table: &Table,
        source: &[u8],
        reservation: &mut Reservation,
    ) -> Result<Vec<Row>> {
        let columns: Vec<String> = table.columns.iter().map(exact_column).collect();
        let head =
            self.syntax.charset.encode(format!("SELECT {} FROM ", columns.join(",")).as_bytes()).into_owned();
        let (query, mut found) =
            (OwnedStatement::new([&head, source, b" FOR UPDATE"].concat(), self.syntax)?, Vec::new());
        let take = |batch: &Batch, types: &[Type]| {
            found.extend((0..batch.rows).map(|row| {
                batch
                    .columns
                    .iter()
                    .zip(types)
                    .map(|(column, kind)| rows::cell(&column.get(row), kind))
                    .collect()
            }));
            // The rows are held as they were, as they become, and as SQL.
            reservation
                .require(6 * batch.memory(), "a write that moves rows or changes keys across partitions")
        };
        self.read(&query.get(), take).await?;
        Ok(found)
    }

    async fn rehearse(
        &mut self,
        table: &Table,
        statement: &Statement<'_>,
        sql: &[u8],
        setup: Setup<'_>,
        needs: &Needs,
    ) -> Result<Rehearsal> {
        self.carry_last_insert_id();
        let (own, stored) = (
            self.outfit.changed(|settings| settings.without("sql_safe_updates")),
            self.outfit.changed(for_stored_rows),
        );
        let prototype = physical::prototype_schema(
            self.catalog.database(&table.database).map_or(0, |database| database.id),
        );
        let (name, columns) = (quote::qualified(&table.database, &table.name), rows::stored_columns(table));
        let home = &self.proxy.meta.cluster[HOME];
        let create = definition(&mut *home.control().await?, &prototype, &table.name)
            .await?
            .create_temporary(&table.database, &table.name);
        let mut link = home.scratch(&stored).await?;
        link.holds_state = true;
        link.run(create.as_bytes()).await?;
        let rehearsed = async {
            if setup.drops_keys {
                let drops =
                    table.unique_keys.iter().map(|key| format!("DROP INDEX {}", quote::name(&key.name)));
                let keep_counter = table
                    .auto_increment()
                    .map(|at| format!("ADD INDEX ({})", quote::name(&table.columns[at].name)));
                link.run(
                    format!(
                        "ALTER TABLE {name} {}",
                        drops.chain(keep_counter).collect::<Vec<_>>().join(", ")
                    )
                    .as_bytes(),
                )
                .await?;
            }
            let head = format!("INSERT INTO {name} {} VALUES ", rows::names(table, &columns));
            for load in
                rows::statements(&head, setup.before.iter().map(|row| rows::tuple(table, &columns, row)), "")
            {
                link.run(load.as_bytes()).await?;
            }
            link.wear(&own).await?;
            if let Some(id) = setup.first_id {
                link.run(format!("SET insert_id = {id}").as_bytes()).await?;
            }
            let outcome = link.run(sql).await?;
            let warnings = link.warnings(&outcome).await?;
            let aftermath = Aftermath::read_all(&mut link, needs, statement).await?;
            link.wear(&stored).await?;
            let list: Vec<String> = table.columns.iter().map(exact_column).collect();
            let after = link.query(format!("SELECT {} FROM {name}", list.join(",")).as_bytes()).await?.rows;
            Ok(Rehearsal { after, done: (outcome, warnings), aftermath })
        };
        let rehearsed = rehearsed.await;
        link.wear(&stored).await?;
        link.holds_state = link.run(format!("DROP TEMPORARY TABLE {name}").as_bytes()).await.is_err();
        rehearsed
    }

    /// Makes a rehearsal's result the real one.
    async fn adopt(&mut self, table: &Table, before: &[Row], rehearsal: Rehearsal) -> Result<Done> {
        let id =
            |row: &Row| str::from_utf8(row[table.auto_increment()?].as_ref()?).ok()?.parse::<i128>().ok();
        if let Some(highest) = rehearsal.after.iter().filter_map(id).max() {
            self.proxy.meta.sequences.assign(table, &[Some(highest)], self.stride()).await?;
        }
        self.replace_rows(table, before, &rehearsal.after).await?;
        rehearsal.aftermath.apply(&mut self.state);
        Ok(rehearsal.done)
    }

    async fn replace_rows(&mut self, table: &Table, before: &[Row], after: &[Row]) -> Result<()> {
        let (pieces, expected) =
            rows::replacement(table, before, after, &self.catalog, self.proxy.meta.cluster.ids().len())?;
        let parts = self.run_pieces(table, &pieces, &self.outfit.changed(for_stored_rows)).await?;
        if parts.iter().map(|(outcome, _)| outcome.affected_rows).sum::<u64>() == expected {
            return Ok(());
        }
        Err(Error::internal("a write found other rows than it had locked, and was undone"))
    }
}

/// The table and the WHERE that find the stored rows which share a unique key with any of `new`.
fn conflicts(table: &Table, new: &[Row]) -> Result<String> {
    let mut conditions = vec![];
    for key in &table.unique_keys {
        if key.parts.is_empty() || key.parts.iter().any(|(_, prefix)| prefix.is_some()) {
            return Err(Error::unsupported(
                "REPLACE, IGNORE and ON DUPLICATE KEY across partitions with a unique key on a prefix or an expression",
            ));
        }
        let columns = table.positions(key.columns());
        let tuples: Vec<String> = new
            .iter()
            .filter(|row| columns.iter().all(|at| row[*at].is_some()))
            .map(|row| rows::tuple(table, &columns, row))
            .collect();
        conditions.extend(
            (!tuples.is_empty())
                .then(|| format!("{} IN ({})", rows::names(table, &columns), tuples.join(","))),
        );
    }
    let condition = if conditions.is_empty() { "FALSE".to_owned() } else { conditions.join(" OR ") };
    Ok(format!("{} WHERE {condition}", quote::qualified(&table.database, &table.name)))
}
