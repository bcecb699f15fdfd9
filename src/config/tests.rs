use super::*;

const VALID: &str = "[[users]]\nname = 'app'\npassword = 'hunter2'\nadmin = true\n\
                     [[shards]]\nname = 's0'\nurl = 'mysql://root:hunter2@127.0.0.1:1'\n";

#[test]
fn every_example_loads() {
    let examples: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap().collect();
    assert!(examples.len() >= 2);
    for example in examples {
        assert!(Config::load(&example.unwrap().path()).unwrap().shards.len() >= 2);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = format!("\u{feff}{}[tables.'a.b']\r\nshard_by = ['x', 'y']\r\n", VALID.replace('\n', "\r\n"));
    let config = Config::parse(&text, Path::new("f.toml")).unwrap();
    assert_eq!(config.users[0].password.expose(), "hunter2");
    assert_eq!(config.rule("a", "b").unwrap().shard_by.as_ref().unwrap().names(), ["x", "y"]);
}

#[test]
fn a_mistake_names_its_line_and_remedy_but_no_secret() {
    for (addition, expected) in [
        ("nmae = 'x'", "line 8: unknown field `nmae`, expected `name` or `url`"),
        ("[[shards]]\nname = 's0'\nurl = 'mysql://b:2'", "line 9: shard \"s0\" is listed twice; remove"),
        (
            "[[shards]]\nname = 's1'\nurl = 'pg://u:hunter2@b'",
            "line 10: bad url for shard \"s1\"; write mysql://",
        ),
        ("[[users]]\nname = 'b'\npassword = hunter2", "line 10: "),
        ("[[users]]\nname = 'b'\npassword = ['hunter2']", "line 10: expected a string in quotes"),
        ("[tables.orders]\nbroadcast = true", "line 8: a table rule needs a database"),
        ("[tables.'a.b']\nshard_by = 'k'\npartitions = 0", "line 8: bad partition count"),
        ("[executor]\nmemory_limit = 'lots'", "line 9: "),
    ] {
        let message =
            Config::parse(&format!("{VALID}{addition}"), Path::new("f.toml")).unwrap_err().to_string();
        assert!(message.starts_with(&format!("f.toml, {expected}")), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}
