#!/usr/bin/env bash
# Fuzzes each named target, or all of them, for FUZZ_SECONDS (default 600). Needs cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")"

(($#)) || set -- request sse catalog canonical redaction validation repair detectors urls
for target in "$@"; do
    mkdir -p ".package/corpus/$target"
    [[ ! -d seeds/$target ]] || cp "seeds/$target"/* ".package/corpus/$target"
    # The code forbids `unsafe`, and without a sanitizer it builds on stable Rust.
    cargo fuzz run --fuzz-dir .package --sanitizer none --codegen-units 16 "$target" -- \
        -dict=tokens.dict -max_total_time="${FUZZ_SECONDS:-600}" -max_len=2048 -timeout=10 \
        -print_final_stats=1
done
