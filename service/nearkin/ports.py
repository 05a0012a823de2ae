"""The ports that the environment names."""

import os

DEFAULT_PORT = 8000


def is_service_link(value: object) -> bool:
    """Whether a port's variable was set by Kubernetes, and so is no setting.

    A Service named nearkin gives every pod beside it NEARKIN_PORT=tcp://ADDRESS:PORT.
    """
    return isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://"))


def local_port() -> str:
    """The port of a server that is started in this environment. It is not checked."""
    port = os.environ.get("NEARKIN_PORT")
    return port if port and not is_service_link(port) else str(DEFAULT_PORT)
