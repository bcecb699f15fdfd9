//! Three joins, each with its plan and its answer.

use std::time::Instant;

use anyhow::Result;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::table;

struct Join {
    title: &'static str,
    explanation: &'static str,
    query: &'static str,
}

const JOINS: [Join; 3] = [
    Join {
        title: "A colocated join",
        explanation: "Orders are stored with their customer and every shard has all nations, so the shards\n\
                      run the whole join. The proxy only adds up their subtotals.",
        query: "SELECT n.name, COUNT(*) AS orders, SUM(o.total) AS revenue\n\
                FROM orders o JOIN customer c ON c.id = o.customer_id\n\
                JOIN nation n ON n.id = c.nation_id\n\
                GROUP BY n.name ORDER BY revenue DESC LIMIT 5",
    },
    Join {
        title: "A broadcast join",
        explanation: "An order's product may be on any shard. Products are few, so the proxy builds one hash\n\
                      table of them, and the orders of every partition probe it in parallel.",
        query: "SELECT p.category, COUNT(*) AS orders, SUM(o.total) AS revenue\n\
                FROM orders o JOIN product p ON p.id = o.product_id\n\
                GROUP BY p.category ORDER BY revenue DESC",
    },
    Join {
        title: "A shuffle join",
        explanation: "Orders and shipments are both large, and sharded by different keys. The proxy splits\n\
                      both by the join key, and each of its workers joins one share.",
        query: "SELECT s.carrier, COUNT(*) AS shipments, SUM(o.total) AS goods\n\
                FROM orders o JOIN shipment s ON s.order_id = o.id\n\
                GROUP BY s.carrier ORDER BY s.carrier",
    },
];

pub async fn show_joins(connection: &mut Conn) -> Result<()> {
    for (number, Join { title, explanation, query }) in (1..).zip(JOINS) {
        println!("\n{number}. {title}\n\n{explanation}\n");
        print_indented(query.lines());

        let plan: Vec<String> = connection.query(format!("EXPLAIN {query}")).await?;
        println!("\nPlan:");
        print_indented(plan);

        let started = Instant::now();
        let rows: Vec<Row> = connection.query(query).await?;
        println!("\nAnswer, in {} ms:", started.elapsed().as_millis());
        print_indented(table::lines(&rows));
    }
    Ok(())
}

fn print_indented(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for line in lines {
        println!("  {}", line.as_ref());
    }
}
