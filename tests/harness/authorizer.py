"""An ext_authz server made from Envoy's published protos alone."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import grpc
from envoy.service.auth.v3 import external_auth_pb2, external_auth_pb2_grpc
from google.protobuf import wrappers_pb2

from .catalog import Json
from .process import free_port

Decide = Callable[[Any], Any]


def reply(code: int, **metadata: Any) -> Any:
    """A CheckResponse. Each key of `metadata` gets the prefix `toolgate.`."""
    response = external_auth_pb2.CheckResponse()
    response.status.SetInParent()
    response.status.code = code
    response.dynamic_metadata.update({f"toolgate.{key}": value for key, value in metadata.items()})
    return response


def allow(**metadata: Any) -> Any:
    return reply(0, **metadata)


def deny(**metadata: Any) -> Any:
    return reply(7, **metadata)


def empty() -> Any:
    return external_auth_pb2.CheckResponse()


class Authorizer:
    """`decide` maps a request's `attributes` to the reply; None makes the call fail."""

    def __init__(self, *, takes_reports: bool = False) -> None:
        self.port = free_port()
        self._takes_reports = takes_reports
        self.reset()
        self.start()

    def reset(self) -> None:
        self.decide: Decide = lambda _: allow()
        self.checks: list[Any] = []
        self.reports: list[Json] = []
        self.fail_report: Callable[[Json], grpc.StatusCode | None] = lambda _: None
        """The status with which a report fails, or None to store it in `reports`."""
        self.failed_reports: list[Json] = []

    def events(self) -> list[Json]:
        return [event for report in self.reports for event in report["events"]]

    def start(self) -> None:
        options = [("grpc.max_receive_message_length", -1)]
        self._server = grpc.server(ThreadPoolExecutor(16), options=options)
        external_auth_pb2_grpc.add_AuthorizationServicer_to_server(self, self._server)
        if self._takes_reports:
            # Toolgate's own two messages have the wire form of these wrappers.
            report = grpc.unary_unary_rpc_method_handler(
                self._report,
                wrappers_pb2.BytesValue.FromString,
                wrappers_pb2.BoolValue.SerializeToString,
            )
            service = grpc.method_handlers_generic_handler(
                "toolgate.v1.Evidence", {"Report": report}
            )
            self._server.add_generic_rpc_handlers([service])
        self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()

    def stop(self) -> None:
        self._server.stop(0).wait()

    def Check(self, request: Any, context: Any) -> Any:
        self.checks.append(request.attributes)
        response = self.decide(request.attributes)
        if response is None:
            context.abort(grpc.StatusCode.INTERNAL, "the authorizer failed")
        return response

    def _report(self, request: Any, context: Any) -> Any:
        report = json.loads(request.value)
        if status := self.fail_report(report):
            self.failed_reports.append(report)
            context.abort(status, "the report was not stored")
        self.reports.append(report)
        return wrappers_pb2.BoolValue(value=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
