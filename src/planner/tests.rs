//! Golden plans, and the parser and planner on garbled statements. `INSTA_UPDATE=always` rewrites the former.

use std::fmt::Write;
use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::catalog::{Column, Group, KeyType, Layout, Object, Partition, Scheme, Table, UniqueKey};
use crate::sql::dml::{Change, Insert};
use crate::sql::{OwnedStatement, Syntax, parse};

const QUERIES: &str = include_str!("golden_queries.sql");

/// Each table's name, rows, shard key or layout, and columns; the first column is its primary key.
const TABLES: [(&str, u64, &str, &str); 6] = [
    ("customer", 50_000, "c_id", "c_id c_nation c_name"),
    ("orders", 1_000_000, "o_customer", "o_id o_customer o_total"),
    ("shipment", 20_000_000, "s_id", "s_id s_order"),
    ("parcel", 20_000_000, "p_route", "p_id p_route"),
    ("nation", 25, "BROADCAST", "n_id n_name"),
    ("note", 100, "SINGLE", "id body"),
];

fn shop() -> (Catalog, TableSizes) {
    let partition = |index: usize| Partition {
        name: format!("p{index}"),
        shard: index % 2,
        schema: format!("part{index}"),
    };
    let mut group =
        Group::new(100, "shop".into(), vec![KeyType::Integer], Scheme::Hash, (0..8).map(partition).collect());
    group.prepare(Vec::new()).unwrap();
    let (mut catalog, mut sizes) = (Catalog::new(false), TableSizes::new());
    catalog.put(Object::Group(Arc::new(group)));
    for (id, (name, rows, key, columns)) in (1..).zip(TABLES) {
        let column = |name: &str| Column { name: name.into(), sql_type: "int".into(), ..Column::default() };
        let columns: Vec<Column> = columns.split(' ').map(column).collect();
        let layout = match key {
            "BROADCAST" => Layout::Broadcast,
            "SINGLE" => Layout::Single,
            _ => Layout::Sharded { group: 100, key: vec![key.into()], clause: String::new() },
        };
        let unique_keys = vec![UniqueKey {
            name: "PRIMARY".into(),
            parts: vec![(columns[0].name.clone(), None)],
            guard: None,
        }];
        catalog.put(Object::Table(Arc::new(Table {
            id,
            database: "shop".into(),
            name: name.into(),
            columns,
            unique_keys,
            layout,
        })));
        sizes.insert(id, rows);
    }
    (catalog, sizes)
}

fn explain(sql: &str) -> Result<String> {
    let ((catalog, sizes), statement) = (shop(), OwnedStatement::new(sql.into(), Syntax::PLAIN)?);
    let statement = statement.get();
    let analysis = analyze(&statement, &parse::query(&statement, statement.all())?, &catalog, Some("shop"))?;
    if let Some(destination) = analysis.route.as_ref().and_then(|route| route.destination(&statement)) {
        let routed = statement.spliced(&destination.edits, crate::sql::Placeholders::Fill);
        return Ok(format!("Routed to shard {}: {}", destination.shard, String::from_utf8_lossy(&routed)));
    }
    let circumstances = Circumstances {
        catalog: &catalog,
        sizes: &sizes,
        broadcast_join_rows: 100_000,
        memory_limit: 1 << 30,
        select_limit: None,
    };
    Ok(analysis.distribute(&circumstances)?.explain(&statement).join("\n"))
}

#[test]
fn golden_plans() {
    let mut text = String::new();
    for line in QUERIES.lines() {
        let plan = if line.starts_with("--") { String::new() } else { explain(line).unwrap() + "\n\n" };
        write!(text, "{line}\n{plan}").unwrap();
    }
    insta::assert_snapshot!(text);
}

/// A golden query with a few words dropped, repeated or taken from elsewhere.
fn garbled() -> impl Strategy<Value = String> {
    const EXTRA: &str = "INSERT INTO UPDATE SET DELETE VALUES ROW INTERVAL CAST( TRIM( JSON_TABLE( @a := ? 'x' N'x' 1.5 { } . , ( ) * \
                         OVER WINDOW RANGE PRECEDING NATURAL USING LATERAL FULL RECURSIVE ROLLUP GROUPING( COLLATE ALL EXCEPT TABLE";
    let queries: Vec<String> = QUERIES
        .lines()
        .filter(|line| !line.starts_with("--"))
        .map(|line| line.replace(')', " )").replace(',', " ,"))
        .collect();
    let words: Vec<String> = queries
        .iter()
        .map(String::as_str)
        .chain([EXTRA; 5])
        .flat_map(str::split_whitespace)
        .map(String::from)
        .collect();
    let edits = prop::collection::vec(
        (any::<prop::sample::Index>(), 0..2usize, prop::option::of(prop::sample::select(words))),
        1..4,
    );
    (prop::sample::select(queries), edits).prop_map(|(query, edits)| {
        let mut words: Vec<String> = query.split(' ').map(String::from).collect();
        for (place, dropped, added) in edits {
            let at = place.index(words.len());
            words.splice(at..at + dropped, added);
        }
        words.join(" ")
    })
}

proptest! {
    #![proptest_config(crate::seeded(10_000))]

    #[test]
    fn a_garbled_statement_gives_a_plan_or_an_error(sql in garbled()) {
        if let Err(error) = explain(&sql) {
            prop_assert!(!error.is(crate::error::Code::INTERNAL), "{error}");
        }
        for verb in ["INSERT", "UPDATE", "DELETE"] {
            if let Ok(statement) = OwnedStatement::new(sql.replacen("SELECT", verb, 1).into(), Syntax::PLAIN) {
                let _ = (Insert::parse(&statement.get()), Change::parse(&statement.get()).map(|change| parse::change(&statement.get(), &change)));
            }
        }
    }
}
