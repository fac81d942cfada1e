#!/usr/bin/env bash
# Writes this folder's examples from its toolgate.yaml. A test holds them to it.
set -euo pipefail
toolgate=${TOOLGATE:-$(realpath "$(dirname "$0")/../dist/toolgate")}
cd "$(dirname "$0")"

"$toolgate" render envoy >envoy.yaml
"$toolgate" render istio >istio.yaml
"$toolgate" render envoy-gateway --gateway agents >envoy-gateway.yaml
"$toolgate" config-schema >toolgate.schema.json
