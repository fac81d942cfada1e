#!/usr/bin/env bash
# Packs a release: an archive with the command, the module as an OCI image layout, and checksums.
# The same inputs give the same bytes. It needs git and GNU tar.
#
# usage: scripts/dist.sh [OUTPUT_DIRECTORY]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
toolgate=${TOOLGATE:-$root/dist/toolgate}
output=$(realpath -m "${1:-$root/dist/release}")
version=$("$toolgate" --version | cut -d ' ' -f 2)
name=toolgate-$version-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
image=toolgate-filter-$version.oci.tar

stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
mkdir -p "$output" "$stage/$name" "$stage/image/blobs/sha256"

pack() {
    tar --create --directory "$1" --sort name --owner 0 --group 0 --numeric-owner \
        --mode u=rwX,go=rX --mtime "@${SOURCE_DATE_EPOCH:-0}" "${@:2}"
}

digest() {
    sha256sum "$1" | cut -d ' ' -f 1
}

# blob MEDIA_TYPE FILE: stores the file in the image, and prints its descriptor's members.
blob() {
    cp "$2" "$stage/image/blobs/sha256/$(digest "$2")"
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%d' \
        "$1" "$(digest "$2")" "$(wc -c <"$2")"
}

install "$toolgate" "$stage/$name/toolgate"
"$toolgate" module "$stage/$name/toolgate.wasm"
# Only tracked files: a run of an example leaves a database and a signing key beside it.
(cd "$root" && git ls-files -z 'README*' 'LICENSE*' docs catalog envoy |
    xargs -0 cp --parents --target-directory "$stage/$name")
pack "$stage" "$name" | gzip -n >"$output/$name.tar.gz"

# Istio and Envoy Gateway both take an image whose last layer holds plugin.wasm.
cd "$stage"
cp "$name/toolgate.wasm" plugin.wasm
pack . plugin.wasm >layer.tar
gzip -n --keep layer.tar
printf '{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$(digest layer.tar)" >config.json
printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
    application/vnd.oci.image.manifest.v1+json \
    "$(blob config.v1+json config.json)" "$(blob layer.v1.tar+gzip layer.tar.gz)" >manifest.json
printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{"%s":"%s"}}]}' \
    "$(blob manifest.v1+json manifest.json)" org.opencontainers.image.ref.name "$version" \
    >image/index.json
printf '{"imageLayoutVersion":"1.0.0"}' >image/oci-layout
pack image blobs index.json oci-layout >"$output/$image"

cd "$output"
sha256sum "$name.tar.gz" "$image" | tee SHA256SUMS
echo "kubernetes.module_sha256: $(digest "$stage/manifest.json")"
