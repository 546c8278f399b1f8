"""Glue, STS and S3 from moto's server."""

import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from support.servers.aws import client
from support.servers.process import HOST, connect, free_ports, running


class Moto:
    def __init__(self, port):
        self.port, self.endpoint = port, f"http://{HOST}:{port}"
        self.s3 = self.client("s3")

    def client(self, service, **options):
        return client(service, self.endpoint, **options)

    def reset(self):
        with closing(HTTPConnection(HOST, self.port)) as connection:
            connection.request("POST", "/moto-api/reset")
            assert connection.getresponse().status == 200


@contextmanager
def moto(folder):
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    [port] = free_ports(1)
    server = Moto(port)
    # Without -P the script's folder is on the path, and this file would hide the moto package.
    command = [sys.executable, "-P", Path(__file__).with_name("moto_main.py"), "-H", HOST, "-p", port]
    with running("moto", command, folder, lambda: connect(port)) as server.log:
        yield server
