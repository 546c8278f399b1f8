"""SeaweedFS: an S3 store that checks signatures, and an Iceberg REST catalog on top of it."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import requests

from support.servers.aws import KEY, REGION, client
from support.servers.process import HOST, connect, free_ports, running

# Each name is also that identity's access key and secret key.
IDENTITIES = {KEY: ["Admin", "Read", "List", "Tagging", "Write"], "reader": ["Read", "List"]}
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class Seaweed:
    def __init__(self, s3_port, rest_port, filer_port):
        self.endpoint = f"http://{HOST}:{s3_port}"
        self.rest_uri = f"http://{HOST}:{rest_port}"
        self._buckets = f"http://{HOST}:{filer_port}/buckets"
        self.s3 = client("s3", self.endpoint)
        self.s3.meta.events.register("after-call.s3.CreateBucket", self._after_create_bucket)

    def _after_create_bucket(self, http_response, **_):
        if http_response.status_code == 200:
            self._keep_empty_folders(http_response.url.rpartition("/")[2])

    def _keep_empty_folders(self, bucket):
        """On a timer, SeaweedFS removes the folders that a delete has emptied, and with them a namespace's entry."""
        setting = {"Seaweed-X-Amz-Allow-Empty-Folders": "true"}
        requests.put(f"{self._buckets}/{bucket}?tagging", headers=setting, timeout=30).raise_for_status()

    def remove_empty_folders(self, folder):
        """Do now what that timer would: remove the folder, and then each one above it, for as long as it is empty."""
        path = folder.removeprefix("s3://")
        while "/" in path and requests.delete(f"{self._buckets}/{path}", timeout=30).ok:
            path = path.rpartition("/")[0]

    def table_bucket(self, name):
        """Make a table bucket, and return the properties of a PyIceberg RestCatalog on it."""
        client("s3tables", self.endpoint).create_table_bucket(name=name)
        self._keep_empty_folders(name)
        return {
            "uri": self.rest_uri,
            "prefix": name,
            "warehouse": f"s3://{name}/",
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3",
            "rest.signing-region": REGION,
            "client.access-key-id": KEY,
            "client.secret-access-key": KEY,
            "client.region": REGION,
            "s3.endpoint": self.endpoint,
        }


@contextmanager
def seaweed(folder):
    weed = shutil.which(os.environ.get("ICELIFT_WEED") or "weed")
    if not weed:
        raise RuntimeError("SeaweedFS was not found. Put `weed` on PATH, or set ICELIFT_WEED to its path.")
    folder = Path(folder).resolve()
    (folder / "data").mkdir(parents=True, exist_ok=True)
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": name}], "actions": actions}
        for name, actions in IDENTITIES.items()
    ]
    (folder / "identities.json").write_text(json.dumps({"identities": identities}))
    rest_port, *others = free_ports(len(PORTS) + 1)
    ports = dict(zip(PORTS, others, strict=True))
    options = {
        **ports,
        "s3.port.iceberg": rest_port,
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder / "data",
        "s3": "true",
        "s3.config": "identities.json",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        # Every bucket takes volumes of its own. They are not preallocated, so a high limit costs no disk.
        "volume.max": 1000,
        "volume.minFreeSpace": "16MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
    }
    command = [os.path.abspath(weed), "server", *(f"-{key}={value}" for key, value in options.items())]
    env = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # one volume a bucket, not seven
    # It would make an administrator of whatever AWS keys it finds.
    env = {key: value for key, value in env.items() if not key.startswith("AWS_")}
    server = Seaweed(ports["s3.port"], rest_port, ports["filer.port"])

    def probe():
        connect(rest_port)
        # The ports open before the volume server has joined, so only a write shows that it is ready.
        # Even so, writes to another bucket wait until the master has warmed up, about 20 s after its start.
        if not server.s3.list_buckets()["Buckets"]:
            server.s3.create_bucket(Bucket="probe")
        server.s3.put_object(Bucket="probe", Key="probe", Body=b"ready")

    with running("seaweed", command, folder, probe, env) as server.log:
        yield server
