//! Turning rows into the keys by which they are grouped, sorted and joined.

use super::Evaluator;
use super::typing::{Domain, domain};
use crate::error::Result;
use crate::exec::Context;
use crate::exec::compile::{Compiler, Schema};
use crate::planner::expr::{ColumnId, Expr, Op};
use crate::planner::plan::SortKey;
use crate::value::{Batch, ByteStrings, CollationName, Column, KeyForm, Kind, Type};

pub(in crate::exec) struct KeyPart {
    pub expr: Expr,
    pub form: KeyForm,
    pub descending: bool,
    /// A NULL here makes the whole key NULL, so that it matches nothing.
    pub rejects_null: bool,
}

pub(in crate::exec) struct Keys {
    values: Evaluator,
    parts: Vec<KeyPart>,
}

impl KeyPart {
    pub fn new(expr: Expr, form: KeyForm) -> KeyPart {
        KeyPart { expr, form, descending: false, rejects_null: false }
    }
}

impl Keys {
    pub async fn encode(&self, context: &Context, batch: &Batch) -> Result<Column> {
        let values = self.values.evaluate(context, batch).await?;
        let (mut keys, mut nulls) =
            (ByteStrings::with_capacity(batch.rows, 5 * self.parts.len()), vec![false; batch.rows]);
        for (row, is_null) in nulls.iter_mut().enumerate() {
            keys.push_with(|key| {
                for (part, column) in self.parts.iter().zip(&values.columns) {
                    let (start, value) = (key.len(), column.get(row));
                    *is_null |= part.rejects_null && value.is_null();
                    part.form.write(&value, key);
                    if part.descending {
                        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
                    }
                }
            });
        }
        Ok(Column::of_strings(keys, nulls))
    }
}

impl Compiler<'_> {
    pub(in crate::exec) async fn keys(&mut self, parts: Vec<KeyPart>, schema: &Schema) -> Result<Keys> {
        let exprs: Vec<Expr> = parts.iter().map(|part| part.expr.clone()).collect();
        Ok(Keys { values: self.evaluator(&exprs, schema).await?, parts })
    }

    pub(in crate::exec) async fn sort_keys(&mut self, keys: &[SortKey], schema: &Schema) -> Result<Keys> {
        let mut parts = Vec::new();
        for key in keys {
            let (expr, form) = match self.plan.columns.sort_labels(key.column) {
                Some(labels) => (key.column.into(), KeyForm::Enum(labels.into())),
                None => self.key_form(key.column.into(), schema.type_of(key.column)?).await?,
            };
            parts.push(KeyPart { descending: key.descending, ..KeyPart::new(expr, form) });
        }
        self.keys(parts, schema).await
    }

    pub(in crate::exec) async fn group_keys(&mut self, ids: &[ColumnId], schema: &Schema) -> Result<Keys> {
        self.sort_keys(
            &ids.iter().map(|id| SortKey { column: *id, descending: false }).collect::<Vec<_>>(),
            schema,
        )
        .await
    }

    /// How values of one type are ordered among themselves, and what to compute for that.
    pub(in crate::exec) async fn key_form(&mut self, expr: Expr, kind: &Type) -> Result<(Expr, KeyForm)> {
        let form = match (kind.kind, &kind.labels) {
            (Kind::Enum, Some(labels)) => KeyForm::Enum(labels.clone()),
            (Kind::Set, Some(labels)) => KeyForm::Set(labels.clone()),
            (Kind::Text | Kind::Enum | Kind::Set, _) => return self.text_form(expr, kind.collation).await,
            (Kind::Decimal, _) => KeyForm::Rounded(kind.scale.into()),
            (Kind::Float | Kind::Double, _) => KeyForm::Double,
            (Kind::Json, _) => KeyForm::Json,
            (Kind::Binary | Kind::Geometry | Kind::Null, _) => KeyForm::Bytes,
            _ => KeyForm::Integer,
        };
        Ok((expr, form))
    }

    async fn text_form(&mut self, expr: Expr, name: CollationName) -> Result<(Expr, KeyForm)> {
        let collation = self.executor.meta.collations.get(name).await?;
        if name.weighs_by_character() {
            return Ok((expr, KeyForm::Text(collation)));
        }
        let weights =
            format!("WEIGHT_STRING(CONVERT({{}} USING {}) COLLATE {})", name.charset(), name.name());
        Ok((Op::template("WEIGHT_STRING", &weights).of([expr]), KeyForm::Weights(collation)))
    }

    /// Keys for the two sides of an equality, if the proxy knows how MySQL compares their types.
    pub(in crate::exec) async fn equality_keys(
        &mut self,
        sides: [(&Expr, &Type); 2],
        null_safe: bool,
    ) -> Result<Option<Vec<KeyPart>>> {
        let Some(domain) = domain(sides[0].1, sides[1].1) else { return Ok(None) };
        let mut parts = Vec::new();
        for (expr, _) in sides {
            let (expr, form) = match domain {
                Domain::Text(name) => self.text_form(expr.clone(), name).await?,
                other => (expr.clone(), other.plain_form()),
            };
            parts.push(KeyPart { rejects_null: !null_safe, ..KeyPart::new(expr, form) });
        }
        Ok(Some(parts))
    }
}

impl Domain {
    /// The form of any domain but text, which needs its collation loaded.
    pub(in crate::exec) fn plain_form(self) -> KeyForm {
        match self {
            Domain::Integer => KeyForm::Integer,
            Domain::Exact => KeyForm::Exact,
            Domain::Double => KeyForm::Double,
            Domain::Json => KeyForm::Json,
            Domain::Bytes | Domain::Text(_) => KeyForm::Bytes,
        }
    }
}
