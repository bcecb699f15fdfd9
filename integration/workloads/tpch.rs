//! TPC-H, with the data and the query texts of the tpchgen crate.

use std::fmt::Display;

use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

use crate::comparison::Pair;

pub const QUERY_NUMBERS: std::ops::RangeInclusive<i32> = 1..=22;

type Rows = Box<dyn Iterator<Item = String>>;

struct Table {
    name: &'static str,
    /// The columns, the primary key, and an index for each foreign key.
    definition: &'static str,
    /// A table without one is broadcast.
    shard_key: Option<&'static str>,
    rows: fn(f64) -> Rows,
}

const TABLES: [Table; 8] = [
    Table {
        name: "region",
        definition: "r_regionkey INT PRIMARY KEY, r_name CHAR(25) NOT NULL, r_comment VARCHAR(152)",
        shard_key: None,
        rows: |scale| as_values(RegionGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "nation",
        definition: "n_nationkey INT PRIMARY KEY, n_name CHAR(25) NOT NULL, n_regionkey INT NOT NULL, \
            n_comment VARCHAR(152), KEY (n_regionkey)",
        shard_key: None,
        rows: |scale| as_values(NationGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "part",
        definition: "p_partkey INT PRIMARY KEY, p_name VARCHAR(55) NOT NULL, p_mfgr CHAR(25) NOT NULL, \
            p_brand CHAR(10) NOT NULL, p_type VARCHAR(25) NOT NULL, p_size INT NOT NULL, \
            p_container CHAR(10) NOT NULL, p_retailprice DECIMAL(15,2) NOT NULL, \
            p_comment VARCHAR(23) NOT NULL",
        shard_key: Some("p_partkey"),
        rows: |scale| as_values(PartGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "supplier",
        definition: "s_suppkey INT PRIMARY KEY, s_name CHAR(25) NOT NULL, s_address VARCHAR(40) NOT NULL, \
            s_nationkey INT NOT NULL, s_phone CHAR(15) NOT NULL, s_acctbal DECIMAL(15,2) NOT NULL, \
            s_comment VARCHAR(101) NOT NULL, KEY (s_nationkey)",
        shard_key: Some("s_suppkey"),
        rows: |scale| as_values(SupplierGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "partsupp",
        definition: "ps_partkey INT NOT NULL, ps_suppkey INT NOT NULL, ps_availqty INT NOT NULL, \
            ps_supplycost DECIMAL(15,2) NOT NULL, ps_comment VARCHAR(199) NOT NULL, \
            PRIMARY KEY (ps_partkey, ps_suppkey), KEY (ps_suppkey)",
        shard_key: Some("ps_partkey"),
        rows: |scale| as_values(PartSuppGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "customer",
        definition: "c_custkey INT PRIMARY KEY, c_name VARCHAR(25) NOT NULL, c_address VARCHAR(40) NOT NULL, \
            c_nationkey INT NOT NULL, c_phone CHAR(15) NOT NULL, c_acctbal DECIMAL(15,2) NOT NULL, \
            c_mktsegment CHAR(10) NOT NULL, c_comment VARCHAR(117) NOT NULL, KEY (c_nationkey)",
        shard_key: Some("c_custkey"),
        rows: |scale| as_values(CustomerGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "orders",
        definition: "o_orderkey INT PRIMARY KEY, o_custkey INT NOT NULL, o_orderstatus CHAR(1) NOT NULL, \
            o_totalprice DECIMAL(15,2) NOT NULL, o_orderdate DATE NOT NULL, \
            o_orderpriority CHAR(15) NOT NULL, o_clerk CHAR(15) NOT NULL, o_shippriority INT NOT NULL, \
            o_comment VARCHAR(79) NOT NULL, KEY (o_custkey)",
        shard_key: Some("o_orderkey"),
        rows: |scale| as_values(OrderGenerator::new(scale, 1, 1).iter()),
    },
    Table {
        name: "lineitem",
        definition: "l_orderkey INT NOT NULL, l_partkey INT NOT NULL, l_suppkey INT NOT NULL, \
            l_linenumber INT NOT NULL, l_quantity DECIMAL(15,2) NOT NULL, \
            l_extendedprice DECIMAL(15,2) NOT NULL, l_discount DECIMAL(15,2) NOT NULL, \
            l_tax DECIMAL(15,2) NOT NULL, l_returnflag CHAR(1) NOT NULL, l_linestatus CHAR(1) NOT NULL, \
            l_shipdate DATE NOT NULL, l_commitdate DATE NOT NULL, l_receiptdate DATE NOT NULL, \
            l_shipinstruct CHAR(25) NOT NULL, l_shipmode CHAR(10) NOT NULL, l_comment VARCHAR(44) NOT NULL, \
            PRIMARY KEY (l_orderkey, l_linenumber), KEY (l_partkey, l_suppkey), KEY (l_suppkey)",
        shard_key: Some("l_orderkey"),
        rows: |scale| as_values(LineItemGenerator::new(scale, 1, 1).iter()),
    },
];

/// Each query's parameters, from the specification's validation run. Query 11's fraction follows the scale.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|FRACTION",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

/// Loads scale factor `scale`, which must be at least 0.01: below that the generator repeats keys.
pub async fn load(pair: &mut Pair, scale: f64) {
    for Table { name, definition, shard_key, rows } in TABLES {
        let layout =
            shard_key.map_or("BROADCAST".to_owned(), |key| format!("PARTITION BY HASH({key}) PARTITIONS 8"));
        pair.run(&format!("CREATE TABLE {name} ({definition}) {layout}")).await;
        pair.load(name, || rows(scale)).await;
    }
}

/// The statements of a query. Only query 15 has several: it creates a view, reads it and drops it.
pub fn statements(number: i32, scale: f64) -> Vec<String> {
    let template = tpchgen::q_and_a::queries::query(number).expect("a TPC-H query number");
    // MySQL's intervals take no precision.
    let mut text = template.replace("day (3)", "day").replace(":s", "0");
    let parameters = PARAMETERS[number as usize - 1].replace("FRACTION", &format!("{:.10}", 0.0001 / scale));
    // Backwards, so that :1 does not eat into :10.
    for (index, value) in parameters.split('|').collect::<Vec<_>>().into_iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    // These four can have ties in their order, which one more key settles.
    let tie_breaker = match number {
        3 => ", l_orderkey",
        10 => ", c_custkey",
        11 => ", ps_partkey",
        18 => ", o_orderkey",
        _ => "",
    };
    let one_line = |statement: &str| statement.split_whitespace().collect::<Vec<_>>().join(" ") + tie_breaker;
    text.split_terminator(';').map(one_line).collect()
}

/// Turns the generator's `a|b|c|` lines into lists of SQL values. Its text holds no quotes.
fn as_values(rows: impl Iterator<Item = impl Display> + 'static) -> Rows {
    let value =
        |field: &str| if field.parse::<f64>().is_ok() { field.to_owned() } else { format!("'{field}'") };
    Box::new(
        rows.map(move |row| row.to_string().split_terminator('|').map(value).collect::<Vec<_>>().join(",")),
    )
}
