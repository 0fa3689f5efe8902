import pytest
from aws_probe import Probe, Server


@pytest.fixture
def start(tmp_path):
    """Starts a probe with these variables, and these files in its ~/.aws."""
    probes = []
    (tmp_path / ".aws").mkdir()

    def start(config=None, credentials=None, **variables):
        for name, text in [("config", config), ("credentials", credentials)]:
            if text is not None:
                data = text if isinstance(text, bytes) else text.encode()
                (tmp_path / ".aws" / name).write_bytes(data)
        probes.append(Probe(tmp_path, variables))
        return probes[-1]

    yield start
    for probe in probes:
        probe.close()


@pytest.fixture
def serve():
    servers = []

    def serve(answer, tls=None):
        servers.append(Server(answer, tls))
        return servers[-1]

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
