//! Suites on other projects' data, in the directory that `TOOLGATE_DATA` names.
#![cfg(test)]

#[path = "catalog/laws.rs"]
mod laws;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Mode, Options, Role, Schema, Verdict, definition_hash};
use toolgate_json::{Document, MAX_DEPTH, canonical};

use crate::laws::Subject;

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TOOLGATE_DATA").expect("TOOLGATE_DATA is not set")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(data(path)).expect(path)
}

fn files(directory: &str) -> impl Iterator<Item = (String, String)> {
    let paths = fs::read_dir(data(directory)).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.is_file());
    paths.map(|path| {
        (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    })
}

#[test]
fn canonical_forms_are_those_of_cpython() {
    let vectors: Vec<Value> = serde_json::from_str(&read("canonical-json.json")).unwrap();
    assert!(!vectors.is_empty());
    for vector in vectors {
        let document = Document::parse(vector["json"].as_str().unwrap(), MAX_DEPTH).unwrap();
        assert_eq!(canonical(document.root()), vector["canonical"]);
        assert_eq!(definition_hash(document.root()), vector["hash"]);
    }
}

#[test]
fn cmcp_catalogs_give_their_stated_hashes() {
    let load = |name| Catalog::load(&read(&format!("cmcp/{name}.json")), &Options::default());
    for name in ["catalog", "guide-catalog"] {
        assert_eq!(load(name).unwrap().hash(), read(&format!("cmcp/{name}.hash")).trim());
    }
    let error = load("guide-catalog-wrong-hashes").unwrap_err().to_string();
    assert!(error.contains("entry `crm.query`: definition_hash: does not match"), "{error}");
}

#[test]
fn the_validator_passes_the_json_schema_test_suite() {
    let (mut passed, mut remote, mut failures) = (0, 0, Vec::new());
    for (directory, dialect) in [
        ("draft7", "http://json-schema.org/draft-07/schema#"),
        ("draft2020-12", "https://json-schema.org/draft/2020-12/schema"),
    ] {
        for (file, text) in files(&format!("json-schema-test-suite/tests/{directory}")) {
            for group in Document::parse(&text, MAX_DEPTH).unwrap().root().elements() {
                let name =
                    format!("{directory}/{file}: {}", group.get("description").unwrap().raw());
                let cases = group.get("tests").unwrap().elements();
                let mut source = group.get("schema").unwrap().to_value();
                if let Some(keywords) = source.as_object_mut() {
                    keywords.entry("$schema").or_insert(dialect.into());
                }
                let schema = match Schema::compile(&source, Role::Arguments) {
                    Ok(schema) => schema,
                    // The suite serves its remote schemas from this address.
                    Err(error) if is_remote(&source, &error.problem) => {
                        remote += cases.count();
                        continue;
                    }
                    Err(error) => {
                        failures.push(format!("{name}: {error}"));
                        continue;
                    }
                };
                for case in cases {
                    let expected = case.get("valid").unwrap().as_bool();
                    if Some(schema.validates(case.get("data").unwrap())) == expected {
                        passed += 1;
                    } else {
                        failures.push(format!("{name}: {}", case.raw()));
                    }
                }
            }
        }
    }
    println!("{passed} cases passed; {remote} need a remote reference");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(passed > 2000 && remote < 100, "{passed} passed, {remote} remote");
}

fn is_remote(schema: &Value, problem: &str) -> bool {
    schema.to_string().contains("http://localhost:1234/")
        && (problem.contains("No reference is fetched") || problem.contains("unsupported dialect"))
}

/// A value with every member that the schema lists. `choice` picks the branch of each union.
fn example(schema: &Value, root: &Value, choice: usize, depth: usize) -> Value {
    let inner = |schema| example(schema, root, choice, depth + 1);
    let pick = |keyword: &str| schema[keyword].as_array().map(|all| &all[choice % all.len()]);
    if let Some(reference) = schema["$ref"].as_str() {
        return inner(root.pointer(reference.trim_start_matches('#')).unwrap());
    }
    if let Some(value) = schema.get("const").or(pick("enum")) {
        return value.clone();
    }
    let branch = pick("anyOf").or(pick("oneOf"));
    if let Some(branch) = branch.filter(|_| schema.get("properties").is_none()) {
        return inner(branch);
    }
    let at_least = |keyword: &str| schema[keyword].as_u64().unwrap_or(1).max(1) as usize;
    match pick("type").unwrap_or(&schema["type"]).as_str() {
        Some("string") => "a".repeat(at_least("minLength")).into(),
        Some("integer" | "number") => at_least("minimum").into(),
        Some("boolean") => true.into(),
        Some("null") => Value::Null,
        Some("array") if depth > 12 => json!([]),
        Some("array") => vec![inner(&schema["items"]); at_least("minItems")].into(),
        _ => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            Value::Object(properties.map(|(name, schema)| (name.clone(), inner(schema))).collect())
        }
    }
}

/// The pointer to each object of an [`example`], and whether its schema plainly lists its members.
fn objects(value: &Value, schema: &Value, pointer: &str) -> Vec<(String, bool)> {
    let open = schema.get("additionalProperties").is_some_and(|allowed| allowed != false);
    let lists =
        schema["properties"].as_object().is_some_and(|p| !p.is_empty() || pointer.is_empty());
    match value {
        Value::Array(elements) if !elements.is_empty() => {
            objects(&elements[0], &schema["items"], &format!("{pointer}/0"))
        }
        Value::Object(members) => {
            let inner = members.iter().flat_map(|(name, value)| {
                objects(value, &schema["properties"][name], &format!("{pointer}/{name}"))
            });
            inner.chain([(pointer.to_owned(), lists && !open)]).collect()
        }
        _ => Vec::new(),
    }
}

fn real_schemas() -> Vec<(String, Value, Role)> {
    let mut schemas = Vec::new();
    for (_, text) in files("tools") {
        for tool in serde_json::from_str::<Value>(&text).unwrap()["tools"].as_array().unwrap() {
            for (member, role) in [("inputSchema", Role::Arguments), ("outputSchema", Role::Result)]
            {
                let name = tool["name"].as_str().unwrap();
                schemas.extend(tool.get(member).map(|s| (name.to_owned(), s.clone(), role)));
            }
        }
    }
    schemas
}

#[test]
fn real_tools_pass_valid_values_and_lose_extra_members() {
    let (mut removed, mut unexercised) = (0, Vec::new());
    for (name, schema, role) in real_schemas() {
        let subject = Subject::new(&schema, role).expect(&name);
        let witness = jsonschema::options().should_validate_formats(false).build(&schema).unwrap();
        let examples = (0..4).map(|choice| example(&schema, &schema, choice, 0));
        let examples: Vec<_> = examples.filter(|value| witness.is_valid(value)).collect();
        if examples.is_empty() {
            unexercised.push(name.clone());
        }
        for valid in examples {
            assert_eq!(subject.obeys_the_laws(&format!("{valid:#}")).0, Verdict::Valid, "{name}");
            for (pointer, listed) in objects(&valid, &schema, "") {
                let mut extended = valid.clone();
                extended.pointer_mut(&pointer).unwrap()["unapproved"] = "x".into();
                let (_, forwarded) = subject.obeys_the_laws(&extended.to_string());
                if listed {
                    assert_eq!(forwarded, valid.to_string(), "{name} at {pointer}");
                    removed += 1;
                }
            }
        }
    }
    assert_eq!(unexercised, [""; 0]);
    assert!(removed > 900, "{removed}");
}

#[test]
fn githubs_free_form_map_and_union_get_their_due() {
    let schemas = real_schemas();
    let redact = |tool: &str, member: &str, value: Value| {
        let (_, schema, role) = schemas.iter().find(|(name, ..)| name == tool).unwrap();
        let mut arguments = example(schema, schema, 0, 0);
        arguments[member] = value;
        let subject = Subject::new(schema, *role).unwrap();
        let (verdict, forwarded) = subject.check(&arguments.to_string(), Mode::Redact);
        assert!(!matches!(verdict, Verdict::Refused(_)), "{verdict:?}");
        serde_json::from_str::<Value>(&forwarded).unwrap()[member].take()
    };
    let inputs = json!({ "any": { "thing": 1 } });
    assert_eq!(redact("actions_run_trigger", "inputs", inputs.clone()), inputs);
    let field = redact("projects_write", "updated_field", json!({ "id": 1, "value": 2, "z": 3 }));
    assert_eq!(field, json!({ "id": 1, "value": 2 }));
}
