//! Having MySQL evaluate expressions: a batch's values go to the home shard as a `JSON_TABLE`, with their types
//! declared, and the answers come back in the same order.

use std::collections::HashMap;

use crate::catalog::HOME;
use crate::error::{Error, Result};
use crate::exec::Context;
use crate::exec::compile::{Compiler, Schema, exact_form};
use crate::exec::scan::read_batch;
use crate::planner::expr::{ColumnId, Expr, columns_of};
use crate::planner::render::{self, Piece, Sql, Tables};
use crate::sql;
use crate::sql::quote;
use crate::value::{Batch, Kind, NO_SCALE, Type, Value};

pub(super) struct Delegate {
    /// The shipped columns, by position.
    inputs: Vec<(usize, Type)>,
    /// The query before and after the document.
    around: [Sql; 2],
    pub types: Vec<Type>,
}

/// The type of the `JSON_TABLE` column that carries a value, and the SQL that restores the value from it.
fn carrier(kind: &Type, name: &str) -> (Sql, Sql) {
    let collated = |base: Sql| {
        sql![base, format!(" CHARACTER SET {} COLLATE {}", kind.collation.charset(), kind.collation.name())]
    };
    let real = |base: &str| {
        if kind.scale < NO_SCALE { format!("{base}(255,{})", kind.scale) } else { base.to_owned() }
    };
    let declared: Sql = match (kind.kind, &kind.labels) {
        (Kind::Null, _) => return ("INT".into(), "NULL".into()),
        (Kind::Binary | Kind::Geometry, _) => {
            return ("LONGTEXT CHARACTER SET ascii".into(), format!("UNHEX({name})").into());
        }
        (Kind::Json, _) => {
            return ("LONGTEXT CHARACTER SET utf8mb4".into(), format!("CAST({name} AS JSON)").into());
        }
        (Kind::Enum | Kind::Set, Some(labels)) => {
            let labels =
                Sql::join(labels.iter().map(|label| Piece::String(label.clone().into()).into()), ",");
            collated(sql![if kind.kind == Kind::Enum { "ENUM(" } else { "SET(" }, labels, ")"])
        }
        (Kind::Text | Kind::Enum | Kind::Set, _) => collated("LONGTEXT".into()),
        (Kind::Unsigned, _) if kind.zerofill => format!("BIGINT({}) ZEROFILL", kind.length).into(),
        (Kind::Int, _) => "BIGINT".into(),
        (Kind::Unsigned, _) => "BIGINT UNSIGNED".into(),
        (Kind::Year, _) => "YEAR".into(),
        (Kind::Bit, _) => format!("BIT({})", kind.length.clamp(1, 64)).into(),
        (Kind::Decimal, _) => format!("DECIMAL(65,{})", kind.scale).into(),
        (Kind::Float, _) => real("FLOAT").into(),
        (Kind::Double, _) => real("DOUBLE").into(),
        (Kind::Date, _) => "DATE".into(),
        (Kind::DateTime, _) => format!("DATETIME({})", kind.scale).into(),
        (Kind::Time, _) => format!("TIME({})", kind.scale).into(),
    };
    (declared, name.into())
}

/// What follows the document in a `JSON_TABLE` of these columns, and the SQL of each.
pub(in crate::exec) fn json_table<'t>(types: impl Iterator<Item = &'t Type>) -> (Sql, Vec<Sql>) {
    let (mut declarations, mut values) = (vec![Sql::from("n FOR ORDINALITY")], Vec::new());
    for (index, kind) in types.enumerate() {
        let (declared, value) = carrier(kind, &format!("c{index}"));
        declarations.push(sql![format!("c{index} "), declared, format!(" PATH '$[{index}]' ERROR ON ERROR")]);
        values.push(value);
    }
    (sql![", '$[*]' COLUMNS (", Sql::join(declarations, ", "), ")) t"], values)
}

impl Compiler<'_> {
    pub(super) async fn delegate(&mut self, exprs: &[&Expr], schema: &Schema) -> Result<Delegate> {
        let ids: Vec<ColumnId> = columns_of(exprs.iter().copied()).into_iter().collect();
        let inputs = ids
            .iter()
            .map(|id| Ok((schema.position(*id)?, schema.type_of(*id)?.clone())))
            .collect::<Result<Vec<_>>>()?;
        let (table, values) = json_table(inputs.iter().map(|(_, kind)| kind));
        let values: HashMap<ColumnId, Sql> = ids.into_iter().zip(values).collect();
        let items: Vec<Sql> =
            exprs.iter().map(|expr| render::expression(expr, &|id| values[&id].clone())).collect();
        let head = |items: Vec<Sql>| sql!["SELECT ", Sql::join(items, ", "), " FROM JSON_TABLE("];
        let mut types = self.describe(&sql![head(items.clone()), "'[]'", table.clone()]).await?;
        let mut exact = Vec::new();
        for ((item, kind), expr) in items.into_iter().zip(&mut types).zip(exprs) {
            self.refine(kind, expr);
            exact.push(match exact_form(kind, self.plan.columns.hides_digits(expr)) {
                Some(target) => sql!["CAST(", item, format!(" AS {target})")],
                None => item,
            });
        }
        Ok(Delegate { inputs, around: [head(exact), table], types })
    }

    /// The type of a UNION's column, where the proxy's own rules do not know it.
    pub(in crate::exec) async fn union_type(&mut self, types: &[&Type]) -> Result<Type> {
        let (table, values) = json_table(types.iter().copied());
        let operands =
            values.into_iter().map(|value| sql!["SELECT ", value, " FROM JSON_TABLE('[]'", table.clone()]);
        Ok(self.describe(&Sql::join(operands, " UNION ALL ")).await?.remove(0))
    }
}

impl Delegate {
    pub async fn evaluate(&self, context: &Context, batch: &Batch) -> Result<Batch> {
        let (statement, mut sql) = (context.statement.get(), Vec::new());
        self.around[0].write(&statement, Tables::Real(""), &mut sql);
        sql.extend_from_slice(quote::portable(&self.document(batch)?).as_bytes());
        self.around[1].write(&statement, Tables::Real(""), &mut sql);
        if sql.len() >= context.executor.meta.server.max_packet {
            return Err(Error::unsupported(
                "evaluating this expression across partitions on values as large as max_allowed_packet",
            ));
        }
        let mut link = context.executor.meta.cluster[HOME].scratch(&context.outfit).await?;
        link.send(&sql);
        let (answers, _) = read_batch(&mut link, &self.types, usize::MAX, usize::MAX).await?;
        if answers.rows == batch.rows {
            Ok(answers)
        } else {
            Err(Error::internal("a delegated expression lost rows"))
        }
    }

    /// Numbers travel as strings, since JSON numbers lose digits.
    fn document(&self, batch: &Batch) -> Result<Vec<u8>> {
        let cell = |row: usize, (position, kind): &(usize, Type)| match (
            batch.columns[*position].get(row),
            kind.kind,
        ) {
            (Value::Null, _) => serde_json::Value::Null,
            (Value::Int(bits), Kind::Bit) => (bits as u64).into(),
            (Value::Double(number), _) => format!("{number:e}").into(),
            (Value::Bytes(bytes), Kind::Binary | Kind::Geometry) => hex::encode(bytes).into(),
            (value, _) => {
                let mut text = Vec::new();
                kind.print(&value, &mut text);
                String::from_utf8_lossy(&text).into()
            }
        };
        let rows: Vec<Vec<_>> =
            (0..batch.rows).map(|row| self.inputs.iter().map(|input| cell(row, input)).collect()).collect();
        serde_json::to_vec(&rows).map_err(Error::internal)
    }
}
