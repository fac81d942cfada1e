//! The laws of redaction, with `serde_json` and a plain validator as witnesses. The suites on data
//! and the fuzz targets use them too.

use serde_json::Value;
use toolgate_catalog::{Mode, Role, Schema, Verdict};
use toolgate_json::Document;

pub struct Subject {
    schema: Schema,
    always_swept: Option<Schema>,
    witness: jsonschema::Validator,
    source: String,
}

impl Subject {
    /// `None` if the schema is refused at load.
    pub fn new(source: &Value, role: Role) -> Option<Self> {
        let schema = Schema::compile(source, role).ok()?;
        let witness = jsonschema::options().should_validate_formats(false).build(source).unwrap();
        let always_swept = always_swept(source, role);
        Some(Self { schema, always_swept, witness, source: source.to_string() })
    }

    /// The verdict, and the text that would be forwarded.
    pub fn check(&self, text: &str, mode: Mode) -> (Verdict, String) {
        let document = Document::parse(text, 64).unwrap();
        let verdict = self.schema.check(document.root(), mode);
        (verdict, document.root().rewrite(&[]))
    }

    /// Returns what `redact` makes of the text.
    pub fn obeys_the_laws(&self, text: &str) -> (Verdict, String) {
        let case = format!("\nschema: {}\nvalue: {text}", self.source);
        let given: Value = serde_json::from_str(text).unwrap();
        let validates = self.schema.validates(Document::parse(text, 64).unwrap().root());
        assert_eq!(validates, self.witness.is_valid(&given), "plain validation differs{case}");

        let (verdict, forwarded) = self.check(text, Mode::Redact);
        let (strict, strict_text) = self.check(text, Mode::Strict);
        let (log, log_text) = self.check(text, Mode::Log);
        assert_eq!([&strict_text, &log_text], [text; 2], "only `redact` changes a value{case}");
        if let Some(schema) = &self.always_swept {
            let swept = schema.check(Document::parse(text, 64).unwrap().root(), Mode::Log);
            assert_eq!(
                swept == Verdict::Valid,
                verdict == Verdict::Valid,
                "swept: {swept:?}{case}"
            );
        }
        if verdict == Verdict::Valid {
            assert_eq!([strict, log], [Verdict::Valid, Verdict::Valid], "{case}");
            assert!(validates, "an invalid value passes{case}");
        } else {
            assert!(matches!(strict, Verdict::Refused(_)), "`strict` says {strict:?}{case}");
            assert!(matches!(log, Verdict::Tolerated(_) | Verdict::Refused(_)), "{case}");
        }

        let Verdict::Redacted(removed) = &verdict else {
            assert_eq!(forwarded, text, "{verdict:?} changes the value{case}");
            return (verdict, forwarded);
        };
        let kept: Value = serde_json::from_str(&forwarded).expect(&case);
        assert!(self.witness.is_valid(&kept), "{forwarded} is invalid{case}");
        // The count may include members of a member that went later.
        let missing = missing_members(&given, &kept).expect(&case);
        assert!((1..=removed.count).contains(&missing), "{forwarded}{case}");
        let mut written = text.bytes();
        let in_order = forwarded.bytes().all(|byte| written.any(|other| other == byte));
        assert!(in_order, "{forwarded} is respelled{case}");
        for mode in [Mode::Redact, Mode::Strict] {
            assert_eq!(self.check(&forwarded, mode).0, Verdict::Valid, "{forwarded} again{case}");
        }
        (verdict, forwarded)
    }
}

/// The same schema, but a condition keeps its values from being admitted in one walk. `None` where
/// a condition would mean nothing, or change the meaning.
pub fn always_swept(source: &Value, role: Role) -> Option<Schema> {
    let mut keywords = source.as_object()?.clone();
    let dialect = source["$schema"].as_str().unwrap_or_default();
    let is_ignored = dialect.contains("draft-0")
        && (!dialect.contains("draft-07") || keywords.contains_key("$ref"));
    if is_ignored || ["if", "then", "else"].iter().any(|it| keywords.contains_key(*it)) {
        return None;
    }
    keywords.insert("if".into(), true.into());
    Schema::compile(&keywords.into(), role).ok()
}

/// `None` if the two differ in anything else.
fn missing_members(given: &Value, kept: &Value) -> Option<usize> {
    match (given, kept) {
        (Value::Array(given), Value::Array(kept)) if given.len() == kept.len() => {
            given.iter().zip(kept).map(|(given, kept)| missing_members(given, kept)).sum()
        }
        (Value::Object(given), Value::Object(kept)) => {
            let inner = kept.iter().map(|(name, kept)| missing_members(given.get(name)?, kept));
            Some(inner.sum::<Option<usize>>()? + given.len() - kept.len())
        }
        _ => (given == kept).then_some(0),
    }
}
