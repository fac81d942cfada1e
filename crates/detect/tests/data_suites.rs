//! The built-in detectors on text that holds no secret. `--nocapture` shows the counts.

#![cfg(test)]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use toolgate_detect::{Detector, Detectors, Direction, Scan};
use toolgate_json::{Document, MAX_DEPTH, quoted, sha256_hex};

const PRECISE: [&str; 3] = ["secret", "payment_card", "iban"];
const GENERATED: u64 = 100_000;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Takes JSON texts.
fn assert_nothing_precise_matches(what: &str, texts: impl IntoIterator<Item = String>) {
    let names = PRECISE.into_iter().chain(["us_ssn", "email"]);
    let configs = Value::from_iter(names.map(|name| json!({"builtin": name, "results": "note"})));
    let detectors =
        Detectors::new(&serde_json::from_value::<Vec<Detector>>(configs).unwrap()).unwrap();
    let (mut count, mut matches) = (0, BTreeMap::new());
    for text in texts {
        let document = Document::parse(&text, MAX_DEPTH).unwrap();
        let mut scan = Scan::new(&detectors, Direction::Results);
        scan.value(document.root());
        for hit in scan.hits(document.root()) {
            assert!(!PRECISE.contains(&hit.detector.as_str()), "{hit:?} in {text}");
            *matches.entry(hit.detector).or_insert(0) += 1;
        }
        count += 1;
    }
    assert!(count > 100, "{what}: only {count}");
    println!("{what}: {count} texts, of which these many match: {matches:?}");
}

#[test]
fn real_tool_definitions() {
    let files = fs::read_dir(Path::new(&env::var("TOOLGATE_DATA").unwrap()).join("tools")).unwrap();
    let lists = files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap().parse::<Value>().unwrap());
    let tools =
        lists.flat_map(|list| list.get("tools").unwrap_or(&list).as_array().unwrap().clone());
    assert_nothing_precise_matches("tool definitions", tools.map(|tool| tool.to_string()));
}

#[test]
fn lines_of_git_log() {
    let mut git = Command::new("git");
    let log = git
        .args(["log", "--format=raw", "--raw", "--no-abbrev", "--stat"])
        .current_dir(root())
        .output()
        .unwrap();
    assert_nothing_precise_matches(
        "git log",
        String::from_utf8(log.stdout).unwrap().lines().map(quoted),
    );
}

#[test]
fn lines_of_lock_files() {
    let files = [
        "Cargo.lock",
        "tests/peers/package-lock.json",
        "tests/mesh/tools/istio/go.sum",
        "tests/mesh/tools/envoy-gateway/go.sum",
    ];
    let text = files.map(|file| fs::read_to_string(root().join(file)).unwrap()).concat();
    assert_nothing_precise_matches("lock files", text.lines().map(quoted));
}

#[test]
fn uuids_in_both_cases() {
    let uuid = |number: u64| {
        let hex = sha256_hex(number.to_string());
        let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| hex.get(part).unwrap());
        json!([
            parts.join("-"),
            parts.concat(),
            parts.join("-").to_uppercase(),
            parts.concat().to_uppercase()
        ])
        .to_string()
    };
    assert_nothing_precise_matches("UUIDs", (0..GENERATED).map(uuid));
}

#[test]
fn about_one_in_forty_random_ids_of_16_digits_looks_like_a_card() {
    let cards: Vec<Detector> =
        serde_json::from_value(json!([{"builtin": "payment_card", "results": "note"}])).unwrap();
    let cards = Detectors::new(&cards).unwrap();
    let id = |number: u64| {
        let random = u64::from_str_radix(sha256_hex(number.to_string()).get(..16).unwrap(), 16);
        format!("{:016}", random.unwrap() % 10_u64.pow(16))
    };
    let matches = (0..GENERATED).map(id).filter(|id| cards.hide(id) != *id).count();
    println!("random ids: {matches} of {GENERATED}");
    assert!((2000..3000).contains(&matches), "{matches}");
}

#[test]
fn timestamps_from_2001_to_2039() {
    let timestamp = |number: u64| {
        let nanos = 1_000_000_000_000_000_000 + number * 11_999_999_999_987;
        let epochs = [1, 1000, 1_000_000, 1_000_000_000].map(|unit| nanos / unit);
        let (year, month, day) = (2001 + number % 39, 1 + number % 12, 1 + number % 28);
        let (hour, minute, second) = (number % 24, number % 59, number % 60);
        let compact = format!("{year}{month:02}{day:02}{hour:02}{minute:02}{second:02}");
        let iso = format!(
            "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{:09}Z",
            nanos % 1_000_000_000
        );
        json!([epochs, compact, iso]).to_string()
    };
    assert_nothing_precise_matches("timestamps", (0..GENERATED).map(timestamp));
}
