"""Prints what cmcp-runtime's verifier makes of the export on standard input.

Usage: cmcp_verifier.py BUNDLE_HASH CATALOG_HASH, in the virtualenv `cmcp`.
"""

import json
import sys
from dataclasses import asdict

from cmcp_verify.verify import ApprovedHashes, verify_audit_bundle, verify_trace_claim

export = json.load(sys.stdin)
claim = verify_trace_claim(export["claim"], ApprovedHashes(*sys.argv[1:]))
bundle = verify_audit_bundle(export, export["claim"])
json.dump({"claim": asdict(claim), "bundle": asdict(bundle)}, sys.stdout)
