//! Cuts a failure down, and writes it as a block for a case file.

use super::schema::{Table, mentions};
use super::trial::{Trial, Verdict};
use crate::comparison::{Aspect, Mismatch, Pair, Protocol};
use crate::support::servers::{SHARED, pair};

#[derive(Clone)]
pub struct Scenario {
    pub tables: Vec<Table>,
    /// The name and the CREATE statement of each.
    pub views: Vec<(String, String)>,
    pub trial: Trial,
}

pub struct Failure {
    pub scenario: Scenario,
    pub mismatch: Mismatch,
}

impl Scenario {
    fn setup(&self) -> Vec<String> {
        let creates = self.tables.iter().map(Table::create);
        let views = self.views.iter().map(|(_, create)| create.clone());
        creates.chain(self.tables.iter().filter_map(Table::insert)).chain(views).collect()
    }

    fn query_and_views(&self) -> String {
        self.views.iter().fold(self.trial.query.to_string(), |text, (_, create)| text + " " + create)
    }
}

impl Failure {
    /// Shrinks the query in `session`, which holds the scenario's data, then the data in databases of its own.
    pub async fn shrink(&mut self, session: &mut Pair, name: &str) {
        // A hang or a crash is too costly to repeat.
        let can_repeat = self.mismatch.aspect != Aspect::Connection;
        if can_repeat {
            self.shrink_query(session).await;
        }
        self.drop_unused_relations();
        if can_repeat {
            self.shrink_data(&format!("{name}_shrunk")).await;
        }
    }

    pub fn case_block(&self, name: &str) -> String {
        let statements = [self.scenario.setup(), self.scenario.trial.statements()].concat();
        let details: String =
            self.mismatch.to_string().lines().skip(1).map(|line| format!("\n--{line}")).collect();
        format!("-- case: {name}\n{};{details}", statements.join(";\n"))
    }

    /// Takes `candidate` as the failure if it fails in the same way.
    async fn adopt(&mut self, candidate: Scenario, session: &mut Pair) -> bool {
        match candidate.trial.run(session).await {
            Verdict::Differs(mismatch) if mismatch.aspect == self.mismatch.aspect => {
                *self = Self { scenario: candidate, mismatch };
                true
            }
            _ => false,
        }
    }

    async fn adopt_trial(&mut self, trial: Trial, session: &mut Pair) -> bool {
        self.adopt(Scenario { trial, ..self.scenario.clone() }, session).await
    }

    async fn shrink_query(&mut self, session: &mut Pair) {
        let original = self.scenario.trial.clone();
        for query in [original.query.clone(), original.query.sibling()] {
            if original.repeats
                && self.adopt_trial(Trial { query, repeats: false, ..original }, session).await
            {
                break;
            }
        }
        self.adopt_trial(Trial { protocol: Protocol::Text, ..self.scenario.trial.clone() }, session).await;

        'smaller: loop {
            let current = self.scenario.trial.clone();
            let length = current.query.to_string().len();
            for query in
                current.query.reductions().into_iter().filter(|query| query.to_string().len() < length)
            {
                if self.adopt_trial(Trial { query, ..current }, session).await {
                    continue 'smaller;
                }
            }
            return;
        }
    }

    fn drop_unused_relations(&mut self) {
        let query = self.scenario.trial.query.to_string();
        self.scenario.views.retain(|(name, _)| mentions(&query, name));
        let text = self.scenario.query_and_views();
        self.scenario.tables.retain(|table| mentions(&text, &table.name));
    }

    async fn shrink_data(&mut self, database: &str) {
        let mut narrow = self.scenario.clone();
        let text = narrow.query_and_views();
        narrow.tables = narrow.tables.iter().map(|table| table.narrowed_to(&text)).collect();

        for candidate in [narrow, self.scenario.clone()] {
            let mut session = pair(&SHARED, database).await;
            apply(&mut session, candidate.setup()).await;
            let still_fails = self.adopt(candidate, &mut session).await;
            if still_fails {
                self.drop_rows(&mut session).await;
            }
            session.discard().await;
            if still_fails {
                return;
            }
        }
    }

    async fn drop_rows(&mut self, session: &mut Pair) {
        for at in 0..self.scenario.tables.len() {
            for row in (0..self.scenario.tables[at].rows.len()).rev() {
                let mut candidate = self.scenario.clone();
                candidate.tables[at].rows.remove(row);
                refill(session, &candidate.tables[at]).await;
                self.adopt(candidate, session).await;
            }
            refill(session, &self.scenario.tables[at]).await;
        }
    }
}

async fn refill(session: &mut Pair, table: &Table) {
    apply(session, [format!("DELETE FROM {}", table.name)].into_iter().chain(table.insert())).await;
}

async fn apply(session: &mut Pair, statements: impl IntoIterator<Item = String>) {
    for sql in statements {
        // A fault here is not the one being shrunk; at worst it makes a candidate pass.
        let _ = session.compare(&sql, Protocol::Text).await;
    }
}
