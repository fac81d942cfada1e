//! The service's CPU and memory.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::deployment::Kubernetes;
use crate::text::shown;

const UNITS: [(&str, f64); 10] = [
    ("", 1.0),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", (1_u64 << 10) as f64),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
];

pub fn of_container(settings: &Kubernetes) -> Result<Value> {
    let (requests, limits) = (&settings.resources.requests, &settings.resources.limits);
    let cpu = (requests.cpu.as_deref().unwrap_or("100m"), limits.cpu.as_deref());
    let memory = (
        requests.memory.as_deref().unwrap_or("128Mi"),
        Some(limits.memory.as_deref().unwrap_or("1Gi")),
    );
    for (kind, (request, limit)) in [("cpu", cpu), ("memory", memory)] {
        let requested = amount(&format!("requests.{kind}"), request)?;
        let Some(limit) = limit else { continue };
        ensure!(
            requested <= amount(&format!("limits.{kind}"), limit)?,
            "`kubernetes.resources.requests.{kind}` is {request}, above `limits.{kind}` of {limit}"
        );
    }
    Ok(json!({
        "requests": {"cpu": cpu.0, "memory": memory.0},
        "limits": {"cpu": cpu.1, "memory": memory.1},
    }))
}

fn amount(key: &str, quantity: &str) -> Result<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = UNITS.iter().find(|(unit, _)| Some(*unit) == quantity.strip_prefix(number));
    let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number = number.parse::<f64>().ok().filter(|_| is_plain);
    number.zip(unit).map(|(number, (_, scale))| number * scale).with_context(|| {
        let quantity = shown(quantity);
        format!("`kubernetes.resources.{key}` is \"{quantity}\"; write one like 500m, 2 or 512Mi")
    })
}
