//! Matching one batch of left rows against the table, and turning the outcomes into the join's rows.

use std::sync::atomic::Ordering;

use super::table::{Index, NO_ROW, Table};
use super::{HashJoin, LEFT, RIGHT};
use crate::error::{Code, Error, Result};
use crate::exec::Context;
use crate::planner::plan::JoinKind;
use crate::value::{BATCH_BYTES, BATCH_ROWS, Batch, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Unmatched,
    Matched,
    Unknown,
}

pub(super) struct Probe<'a> {
    join: &'a HashJoin,
    table: &'a Table,
    left: &'a Batch,
    outcomes: &'a mut [Outcome],
    /// The matchers that have been started.
    started: usize,
    /// The left rows that have candidates left, each with its next one.
    open: std::collections::VecDeque<(u32, &'a Index, u32)>,
    /// Where one match settles a row, it gets one candidate at first and twice as many each time round.
    quota: usize,
}

impl HashJoin {
    pub(super) fn probe<'a>(
        &'a self,
        table: &'a Table,
        left: &'a Batch,
        outcomes: &'a mut [Outcome],
    ) -> Probe<'a> {
        Probe { join: self, table, left, outcomes, started: 0, open: Default::default(), quota: 1 }
    }

    fn own_columns(&self, side: usize, batch: &Batch) -> Batch {
        Batch { columns: batch.columns[..self.widths[side]].to_vec(), rows: batch.rows }
    }

    /// The rows that follow from the outcomes alone, once the batch has met every right row.
    pub(super) fn conclude(&self, left: &Batch, outcomes: &[Outcome]) -> Option<Batch> {
        let left = self.own_columns(LEFT, left);
        let with = |wanted| {
            left.keep(
                &(0..left.rows as u32).filter(|row| outcomes[*row as usize] == wanted).collect::<Vec<_>>(),
            )
        };
        let rows = match self.kind {
            JoinKind::Inner | JoinKind::Right => return None,
            JoinKind::Semi => with(Outcome::Matched),
            JoinKind::Anti => with(Outcome::Unmatched),
            JoinKind::Left | JoinKind::Full | JoinKind::Single => {
                let unmatched = with(Outcome::Unmatched);
                let nulls = Batch::nulls(self.widths[RIGHT], unmatched.rows);
                unmatched.beside(nulls)
            }
            JoinKind::Mark { .. } => {
                let marks = outcomes.iter().map(|outcome| {
                    Value::from((*outcome != Outcome::Unknown).then_some(*outcome == Outcome::Matched))
                });
                left.beside(Batch::new(vec![marks.collect()], outcomes.len()))
            }
        };
        (rows.rows > 0).then_some(rows)
    }

    pub(super) fn unmatched_right<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = Batch> + Send {
        table.batches.iter().zip(&table.matched).filter_map(|(batch, matched)| {
            let rows: Vec<u32> = (0..batch.rows as u32)
                .filter(|row| !matched[*row as usize].load(Ordering::Relaxed))
                .collect();
            (!rows.is_empty()).then(|| {
                Batch::nulls(self.widths[LEFT], rows.len()).beside(self.own_columns(RIGHT, batch).keep(&rows))
            })
        })
    }
}

impl Probe<'_> {
    /// The next batch of joined pairs. A join that emits no pairs only records outcomes.
    pub async fn next(&mut self, context: &Context) -> Result<Option<Batch>> {
        let (join, emits_pairs) = (self.join, self.join.kind.outputs_right());
        while !self.open.is_empty() || self.start_matcher() {
            let (mut left_rows, mut right_rows) = self.candidates(emits_pairs);
            let residual = &join.matchers[self.started - 1].residual;
            let mut pairs = Batch::default();
            if emits_pairs || residual.is_some() {
                let right = Batch::gather(&self.table.batches, join.widths[RIGHT], &right_rows);
                pairs = join.own_columns(LEFT, self.left).take(&left_rows).beside(right);
            }
            context.progress(left_rows.len()).await;
            if let Some(residual) = residual {
                let passed = residual.select(context, &pairs).await?;
                left_rows = passed.iter().map(|at| left_rows[*at as usize]).collect();
                right_rows = passed.iter().map(|at| right_rows[*at as usize]).collect();
                pairs = if emits_pairs { pairs.keep(&passed) } else { Batch::default() };
            }
            self.record(&left_rows, &right_rows)?;
            if emits_pairs && pairs.rows > 0 {
                return Ok(Some(pairs));
            }
        }
        Ok(None)
    }

    /// Whether the current matcher could still change this outcome.
    fn is_undecided(&self, row: u32) -> bool {
        let outcome = self.outcomes[row as usize];
        self.join.kind.outputs_right()
            || outcome == Outcome::Unmatched
            || outcome == Outcome::Unknown && self.started == 1
    }

    fn start_matcher(&mut self) -> bool {
        let matcher = self.started;
        if matcher == self.join.matchers.len() {
            return false;
        }
        (self.started, self.quota) = (matcher + 1, 1);
        let (keys, column) =
            (&self.left.columns[self.join.widths[LEFT] + matcher], self.join.widths[RIGHT] + matcher);
        let found = |row: u32| {
            let (index, first) = self.table.find(
                matcher,
                column,
                keys.bytes(row as usize).filter(|_| self.is_undecided(row))?,
            )?;
            Some((row, index, first))
        };
        self.open = (0..self.left.rows as u32).filter_map(found).collect();
        true
    }

    /// About a batch of pairs with equal keys.
    fn candidates(&mut self, emits_pairs: bool) -> (Vec<u32>, Vec<(u32, u32)>) {
        let (mut left_rows, mut right_rows, mut bytes) = (Vec::new(), Vec::new(), 0);
        let quota = if emits_pairs { usize::MAX } else { self.quota };
        let average = |batch: &Batch| batch.memory() / batch.rows.max(1);
        let pair_bytes = average(self.left) + self.table.batches.first().map_or(0, average);
        for _ in 0..self.open.len() {
            let is_full = |pairs: usize, bytes: usize| pairs >= BATCH_ROWS || bytes >= 4 * BATCH_BYTES;
            if is_full(left_rows.len(), bytes) {
                return (left_rows, right_rows);
            }
            let Some((row, index, mut next)) =
                self.open.pop_front().filter(|(row, ..)| self.is_undecided(*row))
            else {
                continue;
            };
            let mut taken = 0;
            while next != NO_ROW && taken < quota && !is_full(left_rows.len(), bytes) {
                let entry = index.entry(next);
                left_rows.push(row);
                right_rows.push((entry.batch, entry.row));
                (next, taken, bytes) = (entry.next, taken + 1, bytes + pair_bytes);
            }
            if next != NO_ROW {
                self.open.push_back((row, index, next));
            }
        }
        self.quota = (2 * self.quota).min(BATCH_ROWS);
        (left_rows, right_rows)
    }

    fn record(&mut self, left_rows: &[u32], right_rows: &[(u32, u32)]) -> Result<()> {
        let (outcome, is_single) = (
            if self.started == 1 { Outcome::Matched } else { Outcome::Unknown },
            self.join.kind == JoinKind::Single,
        );
        for row in left_rows {
            if std::mem::replace(&mut self.outcomes[*row as usize], outcome) == Outcome::Matched && is_single
            {
                return Err(Error::new(Code::SUBQUERY_ROWS, "Subquery returns more than 1 row"));
            }
        }
        for (batch, row) in right_rows.iter().take_while(|_| !self.table.matched.is_empty()) {
            self.table.matched[*batch as usize][*row as usize].store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
