//! The packets that end a reply: OK and ERR.

use super::{Fields, PutField, Status};
use crate::error::{Code, Error};

/// The content of an OK packet.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub affected_rows: u64,
    pub last_insert_id: u64,
    pub status: Status,
    pub warnings: u16,
    /// Such as `Rows matched: 1  Changed: 0  Warnings: 0`, which some drivers parse.
    pub info: Vec<u8>,
}

impl Outcome {
    pub fn affecting(affected_rows: u64) -> Outcome {
        Outcome { affected_rows, ..Outcome::default() }
    }

    pub fn parse(payload: &[u8]) -> Option<Outcome> {
        let mut fields = Fields(payload.get(1..)?);
        Some(Outcome {
            affected_rows: fields.length()?,
            last_insert_id: fields.length()?,
            status: Status::from_bits_truncate(fields.int(2)? as u16),
            warnings: fields.int(2)? as u16,
            info: fields.string().unwrap_or_default().to_vec(),
        })
    }

    pub(super) fn write(&self, header: u8, status: Status, out: &mut Vec<u8>) {
        out.push(header);
        out.put_length(self.affected_rows);
        out.put_length(self.last_insert_id);
        out.extend_from_slice(&status.bits().to_le_bytes());
        out.extend_from_slice(&self.warnings.to_le_bytes());
        if !self.info.is_empty() {
            out.put_string(&self.info);
        }
    }

    /// The numbers in `info`, in order.
    pub fn counts(&self) -> impl Iterator<Item = u64> {
        let numbers = self.info.split(|byte| !byte.is_ascii_digit());
        numbers.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok())
    }
}

pub fn parse_error(payload: &[u8]) -> Error {
    let mut fields = Fields(payload.get(1..).unwrap_or_default());
    let number = fields.int(2).map_or(Code::INTERNAL.0, |number| number as u16);
    let state = fields.0.starts_with(b"#").then(|| fields.bytes(6)?[1..].try_into().ok()).flatten();
    Error { code: Code(number, state.unwrap_or(*b"HY000")), message: fields.0.into() }
}
