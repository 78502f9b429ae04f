"""Keys that keep other users out of a cluster."""

import ssl
from typing import Any

from distributed import Security


class SurvivesHangUps(Security):
    """With OpenSSL 3.4, a write to a peer that has hung up leaves an error behind, which ends the next healthy
    connection (CPython issue 148594). Such writes are TLS 1.3's tickets, and the alert on an unexpected end."""

    def _quiet(self, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments["ssl_context"].options |= ssl.OP_IGNORE_UNEXPECTED_EOF  # Dask's messages state their own length
        arguments["ssl_context"].maximum_version = ssl.TLSVersion.TLSv1_2
        return arguments

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return self._quiet(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return self._quiet(super().get_listen_args(role))
