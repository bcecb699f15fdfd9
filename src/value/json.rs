//! Keys for JSON documents, in MySQL's order: by type first, then by value.

use serde_json::Value as Json;

use super::key::{write_bytes, write_double, write_int};

pub(super) fn write_key(text: &[u8], out: &mut Vec<u8>) {
    match serde_json::from_slice(text) {
        Ok(document) => write_value(&document, out),
        // Only a document nested deeper than MySQL allows fails to parse; its text is still canonical.
        Err(_) => write_bytes(text, out),
    }
}

fn write_value(value: &Json, out: &mut Vec<u8>) {
    match value {
        Json::Null => out.push(1),
        Json::Number(number) => {
            out.push(2);
            let double = number.as_f64().unwrap_or_default();
            write_double(double, out);
            // Integers beyond 2^53 that round to one double still differ.
            write_int(number.as_i128().map_or(0, |exact| exact - double as i128), out);
        }
        Json::String(text) => {
            out.push(3);
            write_bytes(text.as_bytes(), out);
        }
        Json::Object(members) => {
            out.push(4);
            write_int(members.len() as i128, out);
            for (name, member) in members {
                write_bytes(name.as_bytes(), out);
                write_value(member, out);
            }
        }
        Json::Array(items) => {
            out.push(5);
            items.iter().for_each(|item| write_value(item, out));
            out.push(0);
        }
        Json::Bool(truth) => out.push(6 + u8::from(*truth)),
    }
}
