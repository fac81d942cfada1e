//! The authorization service as Kubernetes objects.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::config_maps::{self, Mount, STATE_DIR};
use super::{ADMIN_PORT, Component, SERVICE_PORT, required, resources};
use crate::deployment::{FILE_NAME, Kubernetes, WEBHOOK_VARIABLE};
use crate::render::Plan;
use crate::render::xds::merged;

const CONFIG_DIR: &str = "/etc/toolgate";
const USER: u32 = 65532;
/// How long a pod has to finish its calls, after its `shutdown_delay`.
const DRAIN_SECONDS: u64 = 25;

/// How a target wants the service's pods and Service to differ.
pub struct Placement {
    pub pod_metadata: Value,
    pub service: Value,
}

/// Nothing if the deployment has no policies: then the service is absent, or someone else's.
pub fn resources(plan: &Plan, placement: Placement) -> Result<Vec<Value>> {
    let Some(policies) = &plan.deployment.policies else { return Ok(Vec::new()) };
    let settings = &plan.deployment.kubernetes;
    let mounts = config_maps::all(plan, policies)?;
    let resource = |kind, spec| super::service_resource(settings, kind, spec);
    let selector = super::labels(settings, Component::Service);
    let workload = workload(plan, &mounts, placement.pod_metadata)?;
    let port = json!({"name": "grpc", "appProtocol": "grpc", "port": SERVICE_PORT});
    let service = resource("v1/Service", json!({"selector": selector, "ports": [port]}));
    let storage = match settings.state_secret {
        Some(_) => resource(
            "policy/v1/PodDisruptionBudget",
            json!({
                "maxUnavailable": 1,
                // A replica that serves nobody must not hold up a node's drain.
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
                "selector": {"matchLabels": selector},
            }),
        ),
        None => resource(
            "v1/PersistentVolumeClaim",
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}),
        ),
    };
    let rest = [
        resource("v1/ServiceAccount", Value::Null),
        storage,
        resource("apps/v1/Deployment", workload),
        merged(service, placement.service),
    ];
    let monitor = settings.pod_monitor.as_ref().map(|monitor| {
        let endpoints = [json!({"port": "admin", "path": "/metrics"})];
        let spec = json!({"selector": {"matchLabels": selector}, "podMetricsEndpoints": endpoints});
        let labels = json!({"metadata": {"labels": monitor.labels}});
        merged(labels, resource("monitoring.coreos.com/v1/PodMonitor", spec))
    });
    Ok(mounts.into_iter().map(|mount| mount.config_map).chain(rest).chain(monitor).collect())
}

fn workload(plan: &Plan, mounts: &[Mount], pod_metadata: Value) -> Result<Value> {
    let settings = &plan.deployment.kubernetes;
    let sqlite = settings.state_secret.is_none();
    let replicas = settings.replicas.unwrap_or(if sqlite { 1 } else { 2 });
    ensure!(!sqlite || replicas == 1, "several replicas need `kubernetes.state_secret`");
    let sources: Vec<_> = mounts.iter().map(|mount| &mount.source).collect();
    let mut volumes = vec![json!({"name": "config", "projected": {"sources": sources}})];
    if sqlite {
        volumes
            .push(json!({"name": "state", "persistentVolumeClaim": {"claimName": settings.name}}));
    }
    let labels = super::labels(settings, Component::Service);
    let strategy = if sqlite {
        // Two processes must not share a SQLite file.
        json!({"type": "Recreate"})
    } else {
        // Written out, since a default that Kubernetes filled in would outlive a change to SQLite.
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}})
    };
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
            // Otherwise a rollout counts the old pods, and can end with all on one node.
            "matchLabelKeys": ["pod-template-hash"],
        })
    });
    let scrape =
        json!({"prometheus.io/scrape": "true", "prometheus.io/port": ADMIN_PORT.to_string()});
    let pull_secrets = settings.image_pull_secret.as_ref().map(|name| [json!({"name": name})]);
    let grace = config_maps::shutdown_delay(plan).0.as_secs() + DRAIN_SECONDS;
    Ok(json!({
        "replicas": replicas,
        "strategy": strategy,
        // Proxies need this long to learn of a new pod, and the old one must not stop sooner.
        "minReadySeconds": (!sqlite).then_some(5),
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": merged(json!({"labels": labels, "annotations": scrape}), pod_metadata),
            "spec": {
                "serviceAccountName": settings.name,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": grace,
                "topologySpreadConstraints": (!sqlite).then_some(spread),
                "imagePullSecrets": pull_secrets,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "fsGroup": USER,
                    // Otherwise each start would open the signing key to the group.
                    "fsGroupChangePolicy": "OnRootMismatch",
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "containers": [container(settings)?],
                "volumes": volumes,
            },
        },
    }))
}

fn container(settings: &Kubernetes) -> Result<Value> {
    let from_secret = |variable: &str, key: &str| {
        let source =
            json!({"name": format!("{}-operator", settings.name), "key": key, "optional": true});
        json!({"name": variable, "valueFrom": {"secretKeyRef": source}})
    };
    let mut env = vec![
        from_secret("TOOLGATE_OPERATOR_TOKEN", "token"),
        from_secret(WEBHOOK_VARIABLE, "webhook"),
    ];
    let mut mounts = vec![json!({"name": "config", "mountPath": CONFIG_DIR, "readOnly": true})];
    match &settings.state_secret {
        Some(name) => {
            let url = json!({"name": name, "key": "url"});
            env.push(json!({"name": "TOOLGATE_STATE", "valueFrom": {"secretKeyRef": url}}));
        }
        None => mounts.push(json!({"name": "state", "mountPath": STATE_DIR})),
    }
    let probe = |path| json!({"httpGet": {"path": path, "port": ADMIN_PORT}});
    Ok(json!({
        "name": "toolgate",
        "image": required(&settings.service_image, "service_image")?,
        "args": ["serve", "--config", format!("{CONFIG_DIR}/{FILE_NAME}")],
        "env": env,
        "ports": [
            {"name": "grpc", "containerPort": SERVICE_PORT},
            {"name": "admin", "containerPort": ADMIN_PORT},
        ],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/healthz"),
        // An hour, since a migration of the store starts over if it is cut short.
        "startupProbe": merged(probe("/healthz"), json!({"periodSeconds": 2, "failureThreshold": 1800})),
        "resources": resources::of_container(settings)?,
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": mounts,
    }))
}
