//! The demo's tables and their rows.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::cli::local::insert_rows;

pub const DATABASE: &str = "shop";

/// Between the sizes of `product` and `shipment`, so that a small shop shows both kinds of hash join.
pub const BROADCAST_JOIN_ROWS: u64 = 5_000;

const NATIONS: [&str; 8] = ["Brazil", "Canada", "Egypt", "India", "Japan", "Kenya", "Norway", "Peru"];
const CATEGORIES: [&str; 5] = ["books", "garden", "kitchen", "music", "tools"];
const CARRIERS: [&str; 4] = ["air", "rail", "road", "sea"];
const CUSTOMERS: u64 = 5_000;
const PRODUCTS: u64 = 200;
const ORDERS: u64 = 50_000;

struct Table {
    name: &'static str,
    columns: &'static str,
    layout: &'static str,
    rows: u64,
    /// The values after the id, of the row with this id.
    values: fn(u64) -> String,
}

const TABLES: [Table; 5] = [
    Table {
        name: "nation",
        columns: "name VARCHAR(20) NOT NULL",
        layout: "BROADCAST",
        rows: NATIONS.len() as u64,
        values: |id| format!("'{}'", NATIONS[id as usize - 1]),
    },
    Table {
        name: "customer",
        columns: "name VARCHAR(30) NOT NULL, nation_id INT NOT NULL",
        layout: "PARTITION BY HASH(id) PARTITIONS 8",
        rows: CUSTOMERS,
        values: |id| format!("'Customer {id}', {}", draw(id, "nation", NATIONS.len() as u64)),
    },
    Table {
        name: "product",
        columns: "name VARCHAR(30) NOT NULL, category VARCHAR(20) NOT NULL",
        layout: "PARTITION BY HASH(id) PARTITIONS 8",
        rows: PRODUCTS,
        values: |id| format!("'Product {id}', '{}'", draw_name(id, &CATEGORIES)),
    },
    Table {
        name: "orders",
        columns: "customer_id INT NOT NULL, product_id INT NOT NULL, placed DATE NOT NULL, \
                  total DECIMAL(8,2) NOT NULL, KEY (customer_id)",
        layout: "PARTITION BY HASH(customer_id) PARTITIONS 8",
        rows: ORDERS,
        values: |id| {
            let (customer, product) = (draw(id, "customer", CUSTOMERS), draw(id, "product", PRODUCTS));
            let (month, day) = (draw(id, "month", 12), draw(id, "day", 28));
            format!("{customer}, {product}, '2025-{month:02}-{day:02}', {}.95", draw(id, "total", 200))
        },
    },
    Table {
        name: "shipment",
        columns: "order_id INT NOT NULL, carrier VARCHAR(10) NOT NULL",
        layout: "PARTITION BY HASH(id) PARTITIONS 8",
        rows: 30_000,
        values: |id| format!("{}, '{}'", draw(id, "order", ORDERS), draw_name(id, &CARRIERS)),
    },
];

pub async fn load(connection: &mut Conn) -> Result<()> {
    println!("Loading the database `{DATABASE}`");
    let style = ProgressStyle::with_template("  {msg:9} {bar:40} {human_pos}/{human_len} rows")?;
    let progress = ProgressBar::new(TABLES.iter().map(|table| table.rows).sum()).with_style(style);
    for Table { name, columns, layout, rows, values } in TABLES {
        progress.set_message(name);
        connection
            .query_drop(format!("CREATE TABLE {name} (id INT PRIMARY KEY, {columns}) {layout}"))
            .await?;
        let tuples = (1..=rows).map(|id| format!("{id}, {}", values(id)));
        insert_rows(connection, name, tuples.inspect(|_| progress.inc(1))).await?;
        connection.query_drop(format!("ANALYZE TABLE {name}")).await?;
        progress.suspend(|| println!("  {name:9} {rows:>6} rows  {layout}"));
    }
    progress.finish_and_clear();
    Ok(())
}

/// A number from 1 to `count` that looks random, and is the same on every run.
fn draw(id: u64, purpose: &str, count: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(purpose.as_bytes(), id) % count + 1
}

fn draw_name(id: u64, names: &[&'static str]) -> &'static str {
    names[draw(id, "name", names.len() as u64) as usize - 1]
}
