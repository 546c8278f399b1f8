"""S3 Tables' control plane. A migration moves on by one state each time that it is looked at."""

import uuid
from datetime import UTC, datetime

from support.modelled import ModelledService, ServiceError

ACCOUNT = "123456789012"  # moto's
BUCKET = f"arn:aws:s3tables:us-east-1:{ACCOUNT}:bucket/lake"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/migration"
KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/00000000-0000-0000-0000-000000000000"
KMS = {"sseAlgorithm": "aws:kms", "kmsKeyArn": KEY}
REPORTS = ("tableCompatibilityReport", "objectCompatibilityReport", "objectMigrationReport")
_ENDED = ("succeeded", "failed", "cancelled")
_SUMMARY = "migrationId tableBucketARN namespace tableARN name type state hasValidPlan createdAt stateUpdatedAt"


def request_for(database, table="t", reports="reports", **changes):
    """Each change is a path such as destinationTable__tags."""
    request = {
        "roleARN": ROLE,
        "sourceType": "glueTable",
        "source": {"glueTable": {"catalogId": ACCOUNT, "databaseName": database, "tableName": table}},
        "destinationTable": {"tableBucketARN": BUCKET, "namespace": "db", "name": table},
        "migrationOutput": {
            "bucket": f"arn:aws:s3:::{reports}",
            "prefixes": {name: f"out/{name}/" for name in REPORTS},
        },
    }
    for path, value in changes.items():
        *above, last = path.split("__")
        section = request
        for key in above:
            section = section.setdefault(key, {})
        section[last] = value
    return request


class S3Tables(ModelledService):
    service = "s3tables"

    def __init__(self):
        super().__init__()
        self.migrations = []  # the newest first
        self.tables = {}
        self.namespaces = {"db"}
        self.encryption = {"sseAlgorithm": "AES256"}
        self.fails = None  # the state in which the next migration fails, and the code
        self.is_stuck = False
        self.work = lambda: None  # gives the location of the metadata that a migration has written
        self.create = None  # given CreateTable's arguments, makes the table

    def get_table_bucket(self, **given):
        if given["tableBucketARN"] != BUCKET:
            raise ServiceError("NotFoundException")
        return {"arn": BUCKET, "name": "lake", "ownerAccountId": ACCOUNT, "createdAt": _now()}

    def get_table_bucket_encryption(self, **_):
        return {"encryptionConfiguration": self.encryption}

    def get_namespace(self, namespace, **_):
        if namespace not in self.namespaces:
            raise ServiceError("NotFoundException")
        return {"namespace": [namespace], "createdAt": _now(), "createdBy": ACCOUNT, "ownerAccountId": ACCOUNT}

    def get_table(self, namespace, name, **_):
        if (namespace, name) not in self.tables:
            raise ServiceError("NotFoundException")
        return self.tables[namespace, name]

    def add_table(self, namespace, name, **more):
        stamps = {"createdAt": _now(), "modifiedAt": _now(), "createdBy": ACCOUNT, "modifiedBy": ACCOUNT}
        names = {"name": name, "namespace": [namespace], "tableARN": f"{BUCKET}/table/{uuid.uuid4()}"}
        rest = {"type": "customer", "versionToken": "0", "warehouseLocation": "s3://none", "format": "ICEBERG"}
        self.tables[namespace, name] = stamps | names | rest | {"ownerAccountId": ACCOUNT} | more
        return self.tables[namespace, name]

    def create_table(self, **given):
        self.create(given)
        return {key: self.add_table(given["namespace"], given["name"])[key] for key in ("tableARN", "versionToken")}

    def get_table_encryption(self, **given):
        self.get_table(**given)
        start = next(given for name, given in reversed(self.calls) if name == "StartTableMigration")
        return {"encryptionConfiguration": start["destinationTable"].get("encryptionConfiguration", self.encryption)}

    def put_table_maintenance_configuration(self, **_):
        pass

    def start_table_migration(self, **given):
        names = {key: given["destinationTable"][key] for key in ("tableBucketARN", "namespace", "name")}
        if (names["namespace"], names["name"]) in self.tables or self._under_way():
            raise ServiceError("ConflictException", "The table exists")
        settings = {"maintenanceSettings": {}, "migrationPolicies": {}} | given.get("dataMigration", {})
        kept = {"sourceType": given["sourceType"], "source": given["source"], "dataMigration": settings}
        return self._begin("start", names | kept, given)

    def sync_table_migration(self, **given):
        table, earlier = self._table_with(given["tableARN"]), self.migrations[0]
        if self._under_way() or "managedByService" not in table:
            raise ServiceError("ConflictException")
        kept = ("tableBucketARN", "namespace", "name", "tableARN", "sourceType", "source", "dataMigration")
        return self._begin("sync", {key: earlier[key] for key in kept}, given)

    def list_table_migrations(self, **given):
        """One to a page, and every other page is empty, as the model allows."""
        self.get_table_bucket(**given)
        page = int(given.get("nextToken", 0))
        own = [one for one in self.migrations if (one["namespace"], one["name"]) == (given["namespace"], given["name"])]
        shown = own[page // 2 : page // 2 + page % 2]
        summaries = [{key: one[key] for key in _SUMMARY.split() if key in one} for one in shown]
        return {"migrations": summaries} | ({"nextToken": str(page + 1)} if page + 1 < 2 * len(own) else {})

    def get_table_migration(self, **given):
        migration = self._migration(given)
        seen = dict(migration)
        if not self.is_stuck:
            self._advance(migration)
        return seen

    def update_table_migration(self, **given):
        migration = self._migration(given)
        state = migration["state"]
        if given["requestedState"] == "queued":
            if state != "pendingReview":
                raise ServiceError("ConflictException" if state in ("queued", "migrating") else "BadRequestException")
            migration["state"] = "queued"
        elif state in (*_ENDED, "cancelling"):
            raise ServiceError("BadRequestException")
        else:
            migration["state"] = "cancelled" if state == "new" else "cancelling"
        return {key: migration[key] for key in ("migrationId", "state")}

    def complete_table_migration(self, **given):
        if self._under_way() or not self._table_with(given["tableARN"]).pop("managedByService", None):
            raise ServiceError("ConflictException")

    def _begin(self, kind, known, given):
        prefixes = given["migrationOutput"].get("prefixes", {})
        output = {name: {"prefix": prefixes[name]} if name in prefixes else {} for name in REPORTS}
        migration = known | {
            "migrationId": str(uuid.uuid4()),
            "type": kind,
            "state": "new",
            "roleARN": given["roleARN"],
            "reviewMigrationPlan": given.get("reviewMigrationPlan", False),
            "createdAt": _now(),
            "stateUpdatedAt": _now(),
            "migrationOutput": {"bucket": given["migrationOutput"]["bucket"], **output},
        }
        self.migrations.insert(0, migration)
        return {key: migration[key] for key in ("migrationId", "state")}

    def _advance(self, migration):
        state, name = migration["state"], (migration["namespace"], migration["name"])
        for report in {"planning": REPORTS[:2], "migrating": REPORTS[2:]}.get(state, ()):
            place = migration["migrationOutput"][report]
            place["key"] = f"{place.get('prefix', '')}{migration['migrationId']}.json"
        if self.fails and self.fails[0] == state:
            migration |= {"state": "failed", "failureReason": {"code": self.fails[1], "detail": "as was arranged"}}
            self.fails = None
        elif state == "new":
            table = self.tables.get(name) or self.add_table(*name, managedByService="migration.s3tables.amazonaws.com")
            migration |= {"state": "planning", "tableARN": table["tableARN"]}
        elif state == "planning":
            migration |= {"hasValidPlan": True, "planningStats": {"objectsScanned": 3, "objectsPlanned": 2}}
            migration["state"] = "pendingReview" if migration["reviewMigrationPlan"] else "queued"
        elif state == "queued":
            migration |= {"state": "migrating", "migrationStats": {"objectsPendingMigration": 2}}
        elif state == "migrating":
            migration |= {"state": "succeeded", "migrationStats": {"objectsMigrated": 2}}
            if location := self.work():
                folder = location.partition("/metadata/")[0]
                self.tables[name] |= {"metadataLocation": location, "warehouseLocation": folder}
            self.tables[name]["versionToken"] = uuid.uuid4().hex
        elif state == "cancelling":
            migration["state"] = "cancelled"

    def _migration(self, given):
        if found := [one for one in self.migrations if one["migrationId"] == given["migrationId"]]:
            return found[0]
        raise ServiceError("NotFoundException")

    def _table_with(self, arn):
        [table] = [table for table in self.tables.values() if table["tableARN"] == arn]
        return table

    def _under_way(self):
        return any(one["state"] not in _ENDED for one in self.migrations)


def _now():
    return datetime.now(UTC)
