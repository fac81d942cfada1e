//! Rules for Envoy's RBAC filter, placed after ours. A control plane can leave our filter out and
//! keep the route, so these refuse what it has not marked.
//!
//! A policy's name ends up in the access log's `%RESPONSE_CODE_DETAILS%`.

use serde_json::{Map, Value, json};
use toolgate_filter::marks;

use super::{browsers, xds};
use crate::deployment::Cors;

#[derive(Default)]
pub struct Interlock {
    denials: Map<String, Value>,
}

/// The permission that matches every request.
pub fn everywhere() -> Value {
    json!({"any": true})
}

impl Interlock {
    /// Refuses the requests in `scope` that have none of these marks.
    pub fn require_mark(&mut self, scope: &Value, accepted: &[&str]) {
        let policy = json!({"permissions": [scope], "principals": [unmarked(accepted)]});
        self.denials.insert("toolgate-filter-did-not-run".into(), policy);
    }

    /// Refuses unmarked requests on any route for which the CEL expression holds.
    pub fn require_mark_where(&mut self, condition: Value) {
        let policy = json!({
            "permissions": [everywhere()],
            "principals": [unmarked(&[marks::GUARDED, marks::EXEMPT])],
            "condition": condition,
        });
        self.denials.insert("toolgate-filter-is-not-on-this-port".into(), policy);
    }

    pub fn refuse_unlisted_origins(&mut self, scope: &Value, cors: Option<&Cors>, lends_key: bool) {
        let headers = browsers::unlisted_origin(cors, lends_key);
        self.refuse_guarded("toolgate-origin-is-not-listed", scope, Vec::from_iter(headers));
    }

    /// The filter asks an OPTIONS request for no token.
    pub fn refuse_stray_options(&mut self, scope: &Value, cors: Option<&Cors>) {
        self.refuse_guarded(
            "toolgate-options-is-no-preflight",
            scope,
            browsers::stray_options(cors),
        );
    }

    fn refuse_guarded(&mut self, name: &str, scope: &Value, header_sets: Vec<Vec<Value>>) {
        if header_sets.is_empty() {
            return;
        }
        let permission = |headers: Vec<Value>| {
            let headers = headers.into_iter().map(|header| json!({"header": header}));
            json!({"and_rules": {"rules": headers.chain([scope.clone()]).collect::<Vec<_>>()}})
        };
        let permissions: Vec<_> = header_sets.into_iter().map(permission).collect();
        let policy = json!({"permissions": permissions, "principals": [marked(marks::GUARDED)]});
        self.denials.insert(name.into(), policy);
    }

    /// Without denials it refuses nothing, until a route brings its own.
    pub fn filter(self, name: &str) -> Value {
        xds::extension(name, "filters.http.rbac.v3.RBAC", self.settings())
    }

    pub fn for_route(self) -> Value {
        xds::typed("filters.http.rbac.v3.RBACPerRoute", json!({"rbac": self.settings()}))
    }

    fn settings(self) -> Value {
        json!({"rules": {"action": "DENY", "policies": self.denials}})
    }
}

/// A network filter that closes every connection. No HTTP filter sees what is passed on as TCP.
pub fn no_tcp(name: &str) -> Value {
    let policy = json!({"permissions": [everywhere()], "principals": [{"any": true}]});
    let rules = json!({"action": "DENY", "policies": {"toolgate-needs-http": policy}});
    let fields = json!({"stat_prefix": "toolgate", "rules": rules});
    xds::extension(name, "filters.network.rbac.v3.RBAC", fields)
}

fn marked(mark: &str) -> Value {
    let key = format!("wasm.{}", marks::SEEN);
    json!({"filter_state": {"key": key, "string_match": {"exact": mark}}})
}

fn unmarked(accepted: &[&str]) -> Value {
    let ids: Vec<_> = accepted.iter().map(|mark| marked(mark)).collect();
    json!({"not_id": {"or_ids": {"ids": ids}}})
}
