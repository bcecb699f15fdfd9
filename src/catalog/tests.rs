//! The stored format. A change that breaks one of these strands users' data.

use std::sync::Arc;

use super::*;
use crate::value::{Collation, CollationName, Value};

fn hashed(key: Vec<KeyType>, collations: Vec<Arc<Collation>>) -> Group {
    let partitions =
        (0..1000).map(|index| Partition { name: String::new(), shard: 0, schema: index.to_string() });
    let mut group = Group::new(1, "shop".into(), key, Scheme::Hash, partitions.collect());
    group.prepare(collations).unwrap();
    group
}

/// The partition that `docs/storage-format.md` gives for this input.
fn documented(input: &str) -> Option<usize> {
    Some((xxhash_rust::xxh3::xxh3_64(&hex::decode(input.replace(' ', "")).unwrap()) % 1000) as usize)
}

#[test]
fn the_hash_is_the_documented_one() {
    // XXH3's own published value for no input.
    assert_eq!(xxhash_rust::xxh3::xxh3_64(b""), 0x2d06_8005_38d3_94c2);
    let integer = hashed(vec![KeyType::Integer], Vec::new());
    assert_eq!(integer.locate(&[Value::Null]), documented("00"));
    assert_eq!(integer.locate(&[Value::Int(5)]), documented("01 05000000000000000000000000000000"));
    assert_eq!(integer.locate(&[Value::Int(-2)]), documented("01 feffffffffffffffffffffffffffffff"));

    let date = Value::Int(crate::value::temporal::parse_iso(b"2024-02-29").unwrap());
    assert_eq!(date, Value::Int(20_240_229_000_000_000_000));
    let pair = hashed(vec![KeyType::Date, KeyType::Binary], Vec::new());
    let date_bytes = hex::encode(20_240_229_000_000_000_000i128.to_le_bytes());
    assert_eq!(
        pair.locate(&[date, Value::from(&b"a\0"[..])]),
        documented(&format!("01 {date_bytes} 02 02000000 6100"))
    );

    // The weights of ascii_general_ci: the upper-case character.
    let mut collation = Collation::new(CollationName::named("ascii_general_ci").unwrap(), vec![b' ']);
    let weights: Vec<[u8; 1]> = (0..=255u8).map(|byte| [byte.to_ascii_uppercase()]).collect();
    collation.add_weights(&weights.iter().map(|weight| &weight[..]).collect::<Vec<_>>());
    let text = hashed(vec![KeyType::Text("ascii_general_ci".into())], vec![Arc::new(collation)]);
    assert_eq!(text.locate(&[Value::from(&b"a B  "[..])]), documented("02 03000000 412042"));
}

#[test]
fn stored_objects_read_back_and_are_written_the_same() {
    let stored = [
        r#"{"database":{"id":2,"name":"shop"}}"#,
        concat!(
            r#"{"group":{"id":5,"database":"shop","key":["integer",{"text":"utf8mb4_bin"},"date","binary"],"#,
            r#""scheme":{"range":[[{"number":20240229000000000000},{"bytes":[97]},"null","max"]]},"#,
            r#""partitions":[{"name":"p0","shard":1,"schema":"_sw_5_1_0"}]}}"#,
        ),
        concat!(
            r#"{"table":{"id":4,"database":"shop","name":"t","columns":[{"name":"k","sql_type":"int","collation":null,"#,
            r#""nullable":false,"auto_increment":true,"generated":false,"invisible":false,"computed_default":false,"#,
            r#""defaults_to_now":false,"updates_to_now":false}],"unique_keys":[{"name":"PRIMARY","parts":[["k",null]],"#,
            r#""guard":{"table":"_sw_4_key_6","group":5,"sharded_by":["k"],"columns":["k"]}}],"#,
            r#""layout":{"sharded":{"group":5,"key":["k"],"clause":"PARTITION BY HASH(`k`) PARTITIONS 1"}}}}"#,
        ),
    ];
    let mut catalog = Catalog::new(false);
    for json in stored {
        let object: Object = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&object).unwrap(), json);
        catalog.put(object);
    }
    let message = catalog
        .restore_names(b"'_sw_5_1_0.t', '_sw_4_key_6.PRIMARY', _sw_99_1", crate::value::Charset::Unchanged);
    assert_eq!(&*message, b"'shop.t', 't.PRIMARY', _sw_99_1");
}
