#!/usr/bin/env bash
# Runs the harness twice: it must pass, and it must fail once the filter is taken out.
# COMPOSE names the compose command. An image named in the environment is used as it is.
set -euo pipefail
cd "$(dirname "$0")"

read -ra compose <<<"${COMPOSE:-docker compose}"
scratch=$(mktemp -d)
stop() {
    "${compose[@]}" --progress quiet down --volumes --remove-orphans --timeout 1
}
trap 'stop; rm -r "$scratch"' EXIT

# With --rm, Podman can lose the test's status and report 0.
harness() {
    "${compose[@]}" --progress quiet up --detach --no-build &&
        "${compose[@]}" --progress quiet run --no-deps -T test
}

[[ -n ${TOOLGATE_IMAGE:-} ]] || "${compose[@]}" build toolgate
[[ -n ${PYTHON_IMAGE:-} ]] || "${compose[@]}" build notes

echo "With the filter:"
harness || {
    "${compose[@]}" logs --tail 40
    exit 1
}
stop

echo "Without the filter:"
awk '/- name: toolgate$/ { out = 1 } /- name: envoy.filters.http.buffer$/ { out = 0 } !out' \
    ../envoy.yaml >"$scratch/envoy.yaml"
chmod a+r "$scratch/envoy.yaml"
status=0
ENVOY_CONFIG=$scratch/envoy.yaml harness | tee "$scratch/output" || status=$?
# It must have failed because the unapproved tool ran, and not because something did not start.
if ((status != 1)) || ! grep -q '^FAIL delete_notes {}: ok' "$scratch/output"; then
    echo "The harness did not notice that the filter was missing." >&2
    exit 1
fi
echo "The harness passes with the filter, and fails without it."
