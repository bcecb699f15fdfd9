//! A result column's definition.

use super::{ColumnFlags, ColumnType, Fields, PutField};
use crate::value::Type;

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub schema: Vec<u8>,
    pub table: Vec<u8>,
    pub original_table: Vec<u8>,
    pub name: Vec<u8>,
    pub original_name: Vec<u8>,
    pub collation: u16,
    pub length: u32,
    pub code: ColumnType,
    pub flags: ColumnFlags,
    pub decimals: u8,
}

impl ColumnDefinition {
    /// A column of a result that the proxy makes up.
    pub fn new(name: &str, code: ColumnType, collation: u16, length: u32) -> Self {
        let (schema, table, original_table, original_name) = Default::default();
        let (name, flags) = (name.into(), ColumnFlags::empty());
        ColumnDefinition {
            schema,
            table,
            original_table,
            name,
            original_name,
            collation,
            length,
            code,
            flags,
            decimals: 0,
        }
    }

    pub fn parse(payload: &[u8]) -> Option<ColumnDefinition> {
        let mut fields = Fields(payload);
        let [_catalog, schema, table, original_table, name, original_name, fixed] =
            [(); 7].map(|()| fields.string());
        let mut fixed = Fields(fixed?);
        Some(ColumnDefinition {
            schema: schema?.into(),
            table: table?.into(),
            original_table: original_table?.into(),
            name: name?.into(),
            original_name: original_name?.into(),
            collation: fixed.int(2)? as u16,
            length: fixed.int(4)? as u32,
            code: ColumnType::try_from(fixed.int(1)? as u8).ok()?,
            flags: ColumnFlags::from_bits_retain(fixed.int(2)? as u16),
            decimals: fixed.int(1)? as u8,
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for name in
            [&b"def"[..], &self.schema, &self.table, &self.original_table, &self.name, &self.original_name]
        {
            out.put_string(name);
        }
        out.push(12);
        out.extend_from_slice(&self.collation.to_le_bytes());
        out.extend_from_slice(&self.length.to_le_bytes());
        out.push(self.code as u8);
        out.extend_from_slice(&self.flags.bits().to_le_bytes());
        out.extend_from_slice(&[self.decimals, 0, 0]);
    }

    /// Cuts an encoded definition into its schema and what follows that, so the schema alone can be replaced.
    pub fn split_schema(payload: &[u8]) -> Option<(&[u8], &[u8])> {
        let mut fields = Fields(payload);
        fields.string()?;
        Some((fields.string()?, fields.0))
    }

    pub fn value_type(&self) -> Type {
        Type::from_wire(self.code, self.flags, self.collation, self.length, self.decimals)
    }
}
