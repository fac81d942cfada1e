#!/usr/bin/env bash
# Fuzzes each named target, or all of them, for FUZZ_SECONDS (default 600). Needs cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- request sse catalog canonical redaction
for target in "$@"; do
    mkdir -p "fuzz/corpus/$target"
    [[ ! -d fuzz/seeds/$target ]] || cp "fuzz/seeds/$target"/* "fuzz/corpus/$target"
    # The code forbids `unsafe`, and without a sanitizer it builds on stable Rust.
    cargo fuzz run --sanitizer none "$target" -- \
        -dict=fuzz/tokens.dict -max_total_time="${FUZZ_SECONDS:-600}" -max_len=2048 -timeout=10
done
