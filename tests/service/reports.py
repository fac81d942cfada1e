"""The service's gRPC port without a proxy, for tests that need many callers quickly."""

import json
import time
import uuid

import grpc
from google.protobuf.wrappers_pb2 import BytesValue

from harness.catalog import catalog_hash
from service.example import CATALOG, RECORDS


def report_refusals(service, callers):
    """Enters one refusal for each of these callers, as a filter would."""
    event = {
        "unix_micros": int(time.time() * 1e6),
        "session": None,
        "server": RECORDS,
        "tool": "crm.query",
        "stage": "request",
        "finding": {"outcome": "refused", "code": "SCHEMA_VIOLATION", "reason": "no query"},
    }
    with grpc.insecure_channel(f"127.0.0.1:{service.port}") as channel:
        report = channel.unary_unary("/toolgate.v1.Evidence/Report")
        for start in range(0, len(callers), 256):
            batch = callers[start : start + 256]
            events = [event | {"call_id": str(uuid.uuid4()), "caller": it} for it in batch]
            body = {"batch_id": str(uuid.uuid4()), "catalog_hash": catalog_hash(CATALOG)}
            body |= {"advisory": False, "dropped": 0, "events": events, "drift": []}
            report(BytesValue(value=json.dumps(body).encode()).SerializeToString(), timeout=60)
