//! INSERT … SELECT that reads or writes sharded tables.

use super::Piece;
use crate::catalog::{HOME, Layout, Table};
use crate::ddl::Done;
use crate::error::{Error, Result};
use crate::session::Session;
use crate::session::context::{Aftermath, Needs};
use crate::sql::dml::Insert;
use crate::sql::{OwnedStatement, Span, Statement};

impl Session {
    /// Reads the query's rows, then inserts them as values.
    pub(super) async fn insert_selected(
        &mut self,
        statement: &Statement<'_>,
        insert: &Insert,
        query: Span,
        needs: &Needs,
    ) -> Result<()> {
        self.check_on_prototypes(statement).await?;
        needs.refuse_assignments()?;
        self.pin_clock();
        let scope = self.begin_write(false);
        let written = async {
            let mut sql = statement.excerpt(0..query.start);
            // As in InnoDB, the source is read as it is now and not as the snapshot has it.
            let query = OwnedStatement::new(
                [&statement.excerpt(query)[..], b" LOCK IN SHARE MODE"].concat(),
                statement.syntax,
            )?;
            let (limit, mut rows) = (self.proxy.meta.server.max_packet, 0);
            let add = |values: Vec<String>| {
                sql.extend_from_slice(
                    format!("{}({})", if rows == 0 { " VALUES " } else { "," }, values.join(",")).as_bytes(),
                );
                rows += 1;
                if sql.len() < limit {
                    Ok(())
                } else {
                    Err(Error::unsupported(
                        "INSERT … SELECT of more than max_allowed_packet bytes across partitions",
                    ))
                }
            };
            self.read_literals(&query.get(), add).await?;
            if rows == 0 {
                return Ok(Done::default());
            }
            sql.push(b' ');
            statement.write(insert.tail.clone(), &mut sql);
            let values = OwnedStatement::new(sql, statement.syntax)?;
            match self.find_table(&insert.table)?.cloned().ok_or_else(|| {
                Error::unsupported("INSERT … SELECT from sharded tables into a table outside its catalog")
            })? {
                table if table.layout == Layout::Single => {
                    self.insert_at_home(&values.get(), &table, needs).await
                }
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

    async fn insert_at_home(
        &mut self,
        statement: &Statement<'_>,
        table: &Table,
        needs: &Needs,
    ) -> Result<Done> {
        self.carry_last_insert_id();
        let mut parts = self
            .write(table, &[Piece { shard: HOME, schema: String::new(), sql: statement.text.to_vec() }])
            .await?;
        if let Some(link) =
            self.state.transaction.as_mut().and_then(|transaction| transaction.open_link(HOME))
        {
            Aftermath::read_all(link, needs, statement).await?.apply(&mut self.state);
        }
        parts.pop().ok_or_else(|| Error::internal("an INSERT had no outcome"))
    }
}
