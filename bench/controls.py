"""The rows on limits and detectors. The first line of each docstring is the row's title."""

from dataclasses import replace

from . import workload
from .load import send
from .rig import MANY_CALLERS, ONE_CALLER, Rig, Variant
from .speed import Figures, cpu_against

BUILT_IN = [
    {"builtin": name, "arguments": "refuse", "results": "mask"}
    for name in ("payment_card", "iban", "us_ssn", "email", "secret")
]
EARLIER_CALLS = 20_000


def limits(rig: Rig) -> Figures:
    """The `cedar` call under a limit: CPU time of Envoy and the service"""

    def variant(name: str, window: str | None, callers: str) -> Variant:
        rule = f"""@id("limit") @allow_up_to("1000000000 per {window}") @sum_of("limit")
            forbid (principal, action == Action::"search", resource);"""
        service = rig.service(more_policy=rule if window else "")
        return rig.with_services(name, service, callers=callers)

    for who, callers in ("one caller", ONE_CALLER), ("256 callers", MANY_CALLERS):
        limited = [variant(f"{who}, a window of {it}", it, callers) for it in ("1s", "1h")]
        plain = variant(f"{who}, no limit", None, callers)
        for each in plain, *limited:
            send(rig, each, EARLIER_CALLS)
        yield from cpu_against(rig, plain, *((each, 1.1) for each in limited))


def detectors(rig: Rig) -> Figures:
    """All built-in detectors, with the catalog only: Envoy's CPU time for each call"""
    plain, searching = rig.catalog_only(), rig.catalog_only(detectors=BUILT_IN)
    rows = workload.small_call("read_rows")
    for name, call, reply, at_most in [
        ("64 KB of arguments", workload.large_call(64_000), "/text", 1.5),
        ("a 64 KB structured result", rows, "/structured/64", 1.5),
        ("a 64 KB text result", workload.small_call(), "/text/64", 1.5),
        ("a 200 B call", workload.small_call(), "/text", None),
    ]:
        yield from cpu_against(
            rig,
            replace(plain, name=name, call=call, reply=reply),
            (replace(searching, name="the same, searched", call=call, reply=reply), at_most),
        )
