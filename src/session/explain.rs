//! EXPLAIN, and its other use as DESCRIBE.

use super::context::Needs;
use super::dispatch::SHAPED;
use super::relay::Access;
use super::shape::Handling;
use super::{Request, Session};
use crate::error::{Error, Result};
use crate::planner::{explain_routed, prototype};
use crate::shard::Rows;
use crate::sql::{Cursor, OwnedStatement, Statement};

impl Session {
    pub(super) async fn explain(&mut self, request: Request<'_>, cursor: Cursor<'_>) -> Result<()> {
        let outer = &request.statement;
        if outer.is_any(cursor.at, &["ANALYZE", "FOR", "INSERT", "REPLACE"]) || cursor.sees("FORMAT =") {
            if self.names_spread_table(outer) || cursor.sees("FOR") {
                let form = String::from_utf8_lossy(outer.source(cursor.at)).to_ascii_uppercase();
                return Err(Error::unsupported(format_args!("EXPLAIN {form} over sharded tables")));
            }
            return self.relay_unparsed(request, Access::Read, &Needs::of(outer, self.database())?).await;
        }
        if !outer.is_any(cursor.at, &SHAPED) {
            return self.show_about_table(request, cursor).await;
        }
        let text = OwnedStatement::new(outer.excerpt(cursor.rest()), outer.syntax)?;
        let lines = self.plan_lines(&text.get()).await?;
        let rows = lines.iter().map(|line| vec![self.text_cell(line)]).collect();
        self.send_rows(
            &Rows { columns: vec![self.text_column("plan", 1 << 14)], rows, ..Rows::default() },
            request.protocol(),
        )
    }

    async fn plan_lines(&mut self, statement: &Statement<'_>) -> Result<Vec<String>> {
        let shape = match self.cached_shape(statement) {
            Some(shape) => shape,
            None => self.new_shape(statement).await?,
        };
        self.check_on_prototypes(statement).await?;
        let (analysis, destinations) = match (&shape.handling, shape.destination(statement)) {
            (Handling::AtHome { refusal: Some(refusal), .. }, _) => return Err(refusal.clone()),
            (Handling::SelectInto(_), _) => return Err(Error::unsupported("EXPLAIN of SELECT … INTO")),
            (Handling::AtHome { .. }, _) => {
                let tables = prototype::tables_named(statement, &self.catalog, self.database())
                    .map(|table| (&**table, Vec::new()));
                return Ok(vec![explain_routed(statement, tables.collect(), 1)]);
            }
            (Handling::Query(analysis), Some((destination, _))) => (&**analysis, vec![destination]),
            (Handling::Query(analysis), None) => {
                let sizes = self.proxy.meta.sizes.of(&analysis.joined_tables(), &self.catalog).await;
                return Ok(self.distribute(analysis, &sizes, self.select_limit())?.explain(statement));
            }
            (Handling::Change(change), _) => match change.routable().zip(change.destinations(statement)) {
                Some(routed) => routed,
                None => return Ok(vec![change.explain(statement, self.proxy.meta.cluster.ids().len())]),
            },
        };
        Ok(vec![explain_routed(
            statement,
            analysis.partitions_at(&destinations, &self.catalog),
            destinations.len(),
        )])
    }
}
