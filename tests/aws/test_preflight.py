import json

import pytest

from support.hive_tables import Partition
from support.s3_tables import ACCOUNT, BUCKET, KEY, KMS, ROLE


def reasons(result):
    return {obstacle["reason"] for obstacle in result["eligibility"]["obstacles"]}


def refusal(account, *flags):
    result = account.migration("start", *flags, expect=3)
    assert not account.s3_tables.migrations
    return reasons(result)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ({"stored": "orc"}, "format"),
        ({"stored": "symlink"}, "format"),
        ({"partitions": ["1", Partition("2", stored="orc")]}, "format"),
        ({"parameters": {"table_type": "ICEBERG"}}, "format"),
        ({"parameters": {"spark.sql.sources.provider": "delta"}}, "format"),
        ({"parameters": {"transactional": "true"}}, "acid"),
        ({"table_type": "VIRTUAL_VIEW"}, "view"),
        ({"managed": True}, "table-type"),
        ({"table_type": "GOVERNED"}, "lake-formation"),
        ({"location": "hdfs://cluster/t"}, "location"),
        ({"location": "s3://fast--use1-az4--x-s3/t"}, "location"),
        ({"location": "s3://none-such/t"}, "location"),
        ({"keys": {"p": "binary"}}, "partitions"),
        ({"partitions": ["1"]}, "objects"),
        ({"keys": None, "partitions": ()}, "objects"),
    ],
)
def test_a_table_that_the_service_would_refuse_is_never_sent(account, table, reason):
    account.table(**table)
    assert refusal(account) == {reason}


def test_a_table_that_lake_formation_has_registered_is_refused(account):
    account.table()

    def registered(request):
        if request.headers.get("X-Amz-Target") == "AWSGlue.GetTable":
            status, headers, body = account.front.forward(request)
            return (
                status,
                headers,
                json.dumps({"Table": json.loads(body)["Table"] | {"IsRegisteredWithLakeFormation": True}}),
            )
        return None

    account.front.intercept = registered
    assert refusal(account) == {"lake-formation"}


def test_partitions_elsewhere_and_archived_objects_are_found(account):
    account.table(partitions=["1", "2", Partition("3", location=f"s3://{account.name}/elsewhere")])
    account.put("elsewhere/a.parquet", {"id": [3]})
    account.put("t/p=1/cold.parquet", {"id": [4]}, StorageClass="GLACIER")
    assert refusal(account) == {"partitions", "objects"}


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"source__glueTable__tableName": "none"}, {"catalog"}),
        ({"roleARN": ROLE.replace(ACCOUNT, "111122223333")}, {"account"}),
        ({"destinationTable__namespace": "none"}, {"table-bucket"}),
        ({"destinationTable__tableBucketARN": f"{BUCKET}2"}, {"table-bucket"}),
        ({"destinationTable__name": "taken"}, {"table-bucket"}),
        ({"reports": "none-such"}, {"report-bucket"}),
        ({"migrationOutput__prefixes": {"objectMigrationReport": "t/reports/"}}, {"report-bucket"}),
        (
            {
                "destinationTable__schema": {
                    "type": "struct",
                    "fields": [{"id": 1, "name": "id", "type": "long", "required": False}],
                }
            },
            {"schema"},
        ),
    ],
)
def test_the_request_and_its_buckets_are_checked(account, changes, found):
    account.table()
    account.s3_tables.add_table("db", "taken")
    account.ask(**changes)
    assert refusal(account) == found


def test_a_bucket_in_another_region_or_account_is_found(account):
    account.table()
    far = {"Bucket": f"{account.name}-far", "CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}
    account.moto.client("s3", region="eu-west-1").create_bucket(**far)
    account.ask(reports=far["Bucket"])
    assert "is in eu-west-1" in account.migration("preflight", expect=3).finding("managed-refusal")["message"]
    account.ask()
    account.front.intercept = lambda request: (
        (403, {}, "") if "x-amz-expected-bucket-owner" in request.headers else None
    )
    assert refusal(account) == {"account", "report-bucket"}


def test_the_regions_are_data_that_the_config_replaces(account):
    account.table()
    assert account.lake.run("aws migration preflight", source=account.source, target=None)["eligibility"]["eligible"]
    account.config["aws"]["regions"] = ["ca-central-1", "us-west-2"]
    account.lake.configure(account.config)
    assert refusal(account) == {"region"}
    assert account.migration("start", "--force").finding("managed-refusal")["severity"] == "warning"


def test_kms_can_be_required_and_not_forced(account):
    account.table()
    assert refusal(account, "--require-kms", "--force") == {"encryption"}
    account.s3_tables.faults["GetTableBucketEncryption"].append("AccessDeniedException")
    account.migration("preflight", "--require-kms", expect=2)
    account.s3_tables.encryption = KMS
    account.migration("preflight", "--require-kms")
    account.ask(destinationTable__encryptionConfiguration={"sseAlgorithm": "AES256"})
    assert refusal(account, "--require-kms") == {"encryption"}


def test_what_the_caller_may_not_see_is_unchecked_and_no_obstacle(account):
    account.table()
    account.s3_tables.faults["GetTableBucket"].append("AccessDeniedException")
    assert "GetTableBucket" in account.migration("preflight").finding("preflight-unchecked")["message"]


def test_a_service_that_does_not_answer_is_no_pass(account):
    account.table(stored="orc")
    account.config["catalog"]["glue"]["glue.max-retries"] = "1"  # botocore retries an expired token, with long waits
    account.lake.configure(account.config)
    account.front.intercept = lambda _: (400, {}, '{"__type": "ExpiredTokenException"}')
    assert "ExpiredToken" in account.migration("preflight", expect=2)["error"]
    account.front.intercept = lambda one: (
        (400, {}, '{"__type": "AccessDeniedException"}') if one.method == "POST" else None
    )
    assert account.migration("preflight")["eligibility"]["unchecked"]


def test_assess_gives_each_tables_verdict(account, capsys):
    account.table()
    account.table("acid", parameters={"transactional": "true"})
    account.table("mixed")
    account.moto.s3.put_object(Bucket=account.name, Key="mixed/p=1/b.csv", Body=b"id\n1\n2\n3\n4\n5\n6\n")
    flags = "--yes", "--out", account.lake.folder / "assessed", "--table-bucket"

    def verdicts(bucket):
        result = account.lake.run("assess", *flags, bucket, source=f"glue.{account.name}", target=None)
        tables = {table["source"].rpartition(".")[2]: table["managed"] for table in result["assessment"]["tables"]}
        return {name: reasons({"eligibility": managed}) for name, managed in tables.items()}

    assert verdicts(BUCKET) == {"t": set(), "acid": {"acid"}, "mixed": {"objects"}}
    assert "refused (acid)" in capsys.readouterr().out
    assert verdicts(BUCKET.replace("us-east-1", "us-west-2").replace(ACCOUNT, "111122223333"))["t"] >= {"region"}


def test_a_generated_request_passes_the_preflight_and_starts(account, capsys):
    account.table()
    flags = (
        "--table-bucket",
        BUCKET,
        "--role",
        ROLE,
        "--report-bucket",
        f"s3://{account.name}/reports",
        "--kms-key",
        KEY,
    )
    flags += "--sort-by", "id desc", "--out", account.request

    def generate(*more, **options):
        return account.lake.run("aws migration generate", *flags, *more, source=account.source, **options)

    assert "may have edited" in generate(expect=3)["error"]
    assert "inside the source" in generate("--out", f"s3://{account.name}/t/request.json", expect=2)["error"]
    generate("--dry-run")
    assert "schema" not in account.request.read_text()
    capsys.readouterr()
    request = generate("--yes")["request"]

    assert json.loads(capsys.readouterr().out) == request == json.loads(account.request.read_text())
    table = request["destinationTable"]
    assert [(one["id"], one["name"], one["type"]) for one in table["schema"]["fields"]] == [
        (1, "id", "long"),
        (2, "p", "int"),
    ]
    assert table["icebergSortOrder"]["fields"][0]["direction"] == "desc"
    assert account.migration("start", "--require-kms")["migrations"][0]["state"] == "pendingReview"
