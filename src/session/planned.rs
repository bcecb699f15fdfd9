//! Running a query that spans partitions: plan it, or find its plan, and stream the executor's batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;

use super::context::Needs;
use super::names::{Renames, restore_column};
use super::shape::{literals, write_values};
use super::{Request, Session};
use crate::catalog::{HOME, Table};
use crate::error::{Code, Error, Result};
use crate::exec::{Context, Lane, Program};
use crate::planner::plan::Amount;
use crate::planner::{Analysis, Circumstances, DistributedPlan, TableSizes, prototype};
use crate::settings::{Setting, Settings};
use crate::shard::Outfit;
use crate::sql::{Placeholders, Statement};
use crate::txn::ReadLinks;
use crate::value::{Batch, Type};
use crate::wire::{ColumnDefinition, ColumnFlags, Outcome, RowEncoder};

pub(super) struct Planned {
    header: Vec<ColumnDefinition>,
    encoder: RowEncoder,
    program: Program,
    deferred_limit: Option<(Amount, Amount)>,
    /// What the order of its joins was chosen by.
    joined: Vec<Arc<Table>>,
    sizes: TableSizes,
}

/// A running query. It must be given to [`Session::stop_query`], which gets its connections back.
struct Running {
    context: Arc<Context>,
    batches: Lane,
    deadline: Option<tokio::time::Instant>,
}

/// Fragments return UTF-8 whatever the client asked for, and the proxy applies the row limit itself.
fn for_fragments(settings: Settings) -> Settings {
    settings.with("character_set_results", Setting::text("utf8mb4")).without("sql_select_limit")
}

fn have_drifted(then: &TableSizes, now: &TableSizes) -> bool {
    let differ = |a: u64, b: u64| a.max(b) > 2 * a.min(b) + 100;
    now.iter().any(|(table, rows)| then.get(table).is_none_or(|earlier| differ(*earlier, *rows)))
}

impl Session {
    pub(super) async fn run_planned(
        &mut self,
        request: Request<'_>,
        analysis: &Analysis,
        needs: &Needs,
    ) -> Result<()> {
        let statement = &request.statement;
        if needs.reads_clock || analysis.route.is_none() {
            self.pin_clock();
        }
        let outfit = self.outfit.changed(for_fragments);
        let planned = self.planned(&request, analysis, needs, &outfit).await?;
        self.proxy.metrics.planned.increment(1);
        self.begin_if_due();
        let started = Instant::now();
        let mut running =
            self.start_query(&planned.program, statement, outfit, analysis.lock.is_some()).await?;
        running.deadline = self.time_limit(statement).map(|limit| (started + limit).into());
        let shown = planned.deferred_limit.as_ref().map_or(0..u64::MAX, |(offset, count)| {
            offset.value(statement)..offset.plus(count).value(statement)
        });
        let sent = async {
            // An error before the first row replaces the whole result, as in MySQL.
            let (mut next, mut rows) = (self.next_batch(&mut running).await?, 0);
            self.reply.header(&planned.header);
            while let Some(batch) = next {
                let within = |bound: u64| bound.saturating_sub(rows).min(batch.rows as u64) as usize;
                planned
                    .encoder
                    .send(&batch.slice(within(shown.start)..within(shown.end)), &mut self.reply)
                    .await?;
                rows += batch.rows as u64;
                next = self.next_batch(&mut running).await?;
            }
            Ok(rows)
        };
        let sent: Result<u64> = sent.await;
        self.stop_query(running).await;
        planned.program.note_duration(started.elapsed());
        self.end_rows(&Outcome::default(), sent?);
        Ok(())
    }

    /// Runs a query of the proxy's own, inside the current transaction, and hands each batch to `take`.
    pub(super) async fn read(
        &mut self,
        statement: &Statement<'_>,
        mut take: impl FnMut(&Batch, &[Type]) -> Result<()>,
    ) -> Result<()> {
        let analysis = self.analyze(statement, &crate::sql::parse::query(statement, statement.all())?)?;
        let outfit = self.outfit.changed(for_fragments);
        let sizes = self.proxy.meta.sizes.of(&analysis.joined_tables(), &self.catalog).await;
        let plan = self.distribute(&analysis, &sizes, None)?;
        let program = self.proxy.executor.compile(&plan, statement, &self.catalog, &outfit).await?;
        let mut running = self.start_query(&program, statement, outfit, analysis.lock.is_some()).await?;
        let read = async {
            while let Some(batch) = self.next_batch(&mut running).await? {
                take(&batch, &program.types)?;
            }
            Ok(())
        };
        let read = read.await;
        self.stop_query(running).await;
        read
    }

    pub(super) fn distribute(
        &self,
        analysis: &Analysis,
        sizes: &TableSizes,
        select_limit: Option<u64>,
    ) -> Result<DistributedPlan> {
        let config = &self.proxy.config.executor;
        let (broadcast_join_rows, memory_limit) = (config.broadcast_join_rows, config.memory_limit.as_u64());
        analysis.distribute(&Circumstances {
            catalog: &self.catalog,
            sizes,
            broadcast_join_rows,
            memory_limit,
            select_limit,
        })
    }

    pub(super) fn select_limit(&self) -> Option<u64> {
        self.outfit.settings.number("sql_select_limit").filter(|limit| *limit < u64::MAX)
    }

    async fn planned(
        &mut self,
        request: &Request<'_>,
        analysis: &Analysis,
        needs: &Needs,
        outfit: &Outfit,
    ) -> Result<Arc<Planned>> {
        // Every literal and variable that can change a type is part of the key.
        let statement = &request.statement;
        self.write_key(statement);
        write_values(
            statement,
            literals(statement).filter(|token| !analysis.literals.free.contains(token)),
            &mut self.key,
        );
        self.key.push(request.protocol() as u8);
        self.key.extend(request.arguments.into_iter().flat_map(|arguments| arguments.types()));
        self.key.extend(
            self.outfit
                .extras
                .iter()
                .take(needs.variables().len())
                .flat_map(|(_, value)| value.bytes().chain([0])),
        );
        let meta = &self.proxy.meta;
        if let Some(planned) = self.proxy.plans.get(&self.key)
            && !have_drifted(&planned.sizes, &meta.sizes.of(&planned.joined, &self.catalog).await)
        {
            return Ok(planned);
        }
        needs.refuse_assignments()?;

        let header = self.header(request).await?;
        let joined = analysis.joined_tables();
        let sizes = meta.sizes.of(&joined, &self.catalog).await;
        let plan = self.distribute(analysis, &sizes, self.select_limit())?;
        let program = self.proxy.executor.compile(&plan, statement, &self.catalog, outfit).await?;
        let encoder = RowEncoder::new(&header, &program.types, request.protocol())?;
        Ok(self.proxy.plans.insert(
            &self.key,
            Planned { header, encoder, program, deferred_limit: plan.deferred_limit, joined, sizes },
        ))
    }

    /// Runs the query on the empty prototypes. MySQL checks it, and describes its columns just as it would
    /// with rows; PREPARE alone would get some of the types wrong.
    pub(super) async fn header(&self, request: &Request<'_>) -> Result<Vec<ColumnDefinition>> {
        let (statement, edits) = (&request.statement, prototype::edits(&request.statement, &self.catalog));
        let outfit = self.outfit.changed(|settings| prototype::settings(settings, &self.catalog));
        let mut link = self.proxy.meta.cluster[HOME].scratch(&outfit).await?;
        match request.arguments {
            Some(arguments) => {
                link.send_prepared(&statement.spliced(&edits, Placeholders::Keep), arguments).await?
            }
            None => link.send(&statement.spliced(&edits, Placeholders::Fill)),
        }
        let mut columns = match link.read_rows(false).await {
            Ok(result) => result.columns,
            Err(error) => return Err(self.blame_stored_function(error).await),
        };
        let (renames, has_full_join) = (Renames::of(statement, &edits), prototype::has_full_join(statement));
        for column in &mut columns {
            restore_column(column, [&renames, request.renames], &self.catalog, self.syntax.charset);
            column.flags.remove(if has_full_join {
                ColumnFlags::NOT_NULL_FLAG
            } else {
                ColumnFlags::empty()
            });
        }
        Ok(columns)
    }

    /// The prototypes have no stored functions, so one that does exist is a refusal and not MySQL's error.
    pub(super) async fn blame_stored_function(&self, error: Error) -> Error {
        if !error.is(Code::DOES_NOT_EXIST) {
            return error;
        }
        let message =
            String::from_utf8_lossy(&self.catalog.restore_names(&error.message, self.syntax.charset))
                .into_owned();
        let sql = "SELECT 1 FROM information_schema.routines WHERE ? LIKE CONCAT('% ', routine_schema, '.', routine_name, ' %')";
        let found =
            async { self.proxy.meta.cluster[HOME].control().await?.select::<u8>(sql, (message,)).await };
        if found.await.is_ok_and(|rows| !rows.is_empty()) {
            Error::unsupported("stored functions in a query that spans partitions")
        } else {
            error
        }
    }

    /// From the MAX_EXECUTION_TIME hint, or else the variable.
    fn time_limit(&self, statement: &Statement) -> Option<Duration> {
        let hints = String::from_utf8_lossy(statement.after(0)).to_ascii_uppercase();
        let hinted = hints.split_once("/*+").and_then(|(_, hints)| {
            hints.split_once("MAX_EXECUTION_TIME")?.1.split(['(', ')']).nth(1)?.trim().parse().ok()
        });
        hinted
            .or_else(|| self.outfit.settings.number("max_execution_time"))
            .filter(|limit| *limit > 0)
            .map(Duration::from_millis)
    }

    async fn start_query(
        &mut self,
        program: &Program,
        statement: &Statement<'_>,
        outfit: Outfit,
        is_locking: bool,
    ) -> Result<Running> {
        let proxy = &self.proxy;
        let (wanted, is_one_read) = program.wanted_links(statement, proxy.meta.cluster.ids().len());
        let links = match &mut self.state.transaction {
            Some(transaction) => transaction.lend(&outfit, &wanted, is_locking).await?,
            // Two connections of one query could wait for each other's locks.
            None if is_locking => {
                ReadLinks::open(
                    &proxy.coordinator,
                    &self.activity,
                    &outfit,
                    &wanted.iter().map(|count| 1.min(*count)).collect::<Vec<_>>(),
                    is_one_read,
                )
                .await?
            }
            None => {
                ReadLinks::open(&proxy.coordinator, &self.activity, &outfit, &wanted, is_one_read).await?
            }
        };
        let context = Context::new(&proxy.executor, statement, outfit, links);
        Ok(Running { batches: program.run(&context), context, deadline: None })
    }

    async fn next_batch(&self, running: &mut Running) -> Result<Option<Batch>> {
        let timeout = async {
            match running.deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            reason = self.activity.stopped() => Err(reason),
            () = timeout => Err(Error::new(Code::TIMEOUT, "Query execution was interrupted, maximum statement execution time exceeded")),
            batch = running.batches.try_next() => batch,
        }
    }

    async fn stop_query(&mut self, Running { context, batches, .. }: Running) {
        drop(batches);
        context.links.close(self.state.transaction.as_mut()).await;
    }
}
