use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// For `render istio` and `render envoy-gateway`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    /// The namespace of the proxy, and of all that is rendered.
    pub namespace: String,
    /// The service's name, and the start of every other name.
    pub name: String,
    /// Where proxies fetch the module: `oci://…` or `https://…`.
    pub module_url: Option<String>,
    /// In hex: the digest of the image's manifest, or of the file behind an `https` URL.
    pub module_sha256: Option<String>,
    /// An image whose entry point is the `toolgate` command.
    pub service_image: Option<String>,
    /// A Secret that may pull both images.
    pub image_pull_secret: Option<String>,
    /// A Secret whose key `url` holds a `postgres://` URL. Without it, SQLite on a volume.
    pub state_secret: Option<String>,
    /// Replicas of the service. Default: 2 with `state_secret`, and otherwise 1.
    pub replicas: Option<u32>,
    /// The service's CPU and memory. Default: requests of `100m` and `128Mi`, a limit of `1Gi`.
    pub resources: Resources,
    /// Render a PodMonitor for the Prometheus Operator, and open the service's admin port to it.
    pub pod_monitor: Option<PodMonitor>,
    /// The Gateway resource of the gateway or waypoint.
    pub gateway: Option<String>,
    /// Envoy Gateway: the Gateway's listener that carries MCP.
    pub listener: String,
    /// Envoy Gateway: that listener's xDS name. Default: `<namespace>/<gateway>/<listener>`.
    pub xds_listener: Option<String>,
    /// Envoy Gateway: the xDS name of that listener's routes, if `xds_listener` is set.
    pub xds_routes: Option<String>,
    /// Envoy Gateway: the namespace where its proxies run.
    pub proxy_namespace: String,
    /// Istio: the labels of the MCP servers' pods.
    pub selector: BTreeMap<String, String>,
    /// Istio: the one port to guard on a sidecar or gateway. Default: all.
    pub port: Option<u16>,
    /// Istio: the proxy's service account. Default: Istio's name for a gateway's or waypoint's.
    pub service_account: Option<String>,
    /// Istio: the revision that injects the service's sidecar, if there is no default one.
    pub revision: Option<String>,
    /// Istio: the mesh's trust domain.
    pub trust_domain: String,
    pub cluster_domain: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Amounts {
    /// Such as `500m` or `"2"`.
    pub cpu: Option<String>,
    /// Such as `512Mi`.
    pub memory: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PodMonitor {
    /// The labels by which your Prometheus selects its PodMonitors.
    pub labels: BTreeMap<String, String>,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            namespace: "default".into(),
            name: "toolgate".into(),
            module_url: None,
            module_sha256: None,
            service_image: None,
            image_pull_secret: None,
            state_secret: None,
            replicas: None,
            resources: Resources::default(),
            pod_monitor: None,
            gateway: None,
            listener: "http".into(),
            xds_listener: None,
            xds_routes: None,
            proxy_namespace: "envoy-gateway-system".into(),
            selector: BTreeMap::new(),
            port: None,
            service_account: None,
            revision: None,
            trust_domain: "cluster.local".into(),
            cluster_domain: "cluster.local".into(),
        }
    }
}
