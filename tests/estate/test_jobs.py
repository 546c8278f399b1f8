"""Every script under jobs/, as Glue runs it and as spark-submit does on a cluster."""

import runpy
import subprocess
import sys
import tarfile
from urllib.parse import urlsplit

import pytest

import icelift
from icelift.cli.jobs import FLAGS, without_glues
from icelift.commands.registry import JOBS as COMMANDS
from icelift.spark import optional_jars
from support.catalogs import s3_storage
from support.every_job import JOBS, lay_out, report_in, script_of
from support.servers.spark_cluster import SPARK_HOME, spark_cluster, without_this_python
from support.spark_sessions import load

GLUES = [
    *("true", "--JOB_NAME", "icelift", "--JOB_ID", "j_1", "--JOB_RUN_ID", "jr_1", "--TempDir", "s3://b/tmp/"),
    *("--job-bookmark-option", "job-bookmark-disable", "--enable-metrics", "--datalake-formats", "delta,iceberg"),
    *("--conf", "a=b --conf c=d", "--internal-lib-urls", "", "--tenant-internal", "glue", "--debug", "--mode", "x"),
    *("--glue-di-packages-correlation-ids", "1,2", "--additional-python-modules", "s3://b/icelift.gluewheels.zip"),
    *("--python-modules-installer-option", "--no-index", "--enable-continuous-cloudwatch-log", "true"),
]


def as_glue_job(monkeypatch, command, flags):
    monkeypatch.setattr(sys, "argv", [str(script_of(command)), *GLUES[:9], *flags, *GLUES[9:]])
    runpy.run_path(sys.argv[0], run_name="__main__")


def test_the_story_has_every_script_and_every_script_a_command(tmp_path):
    need_glue = {"aws migration generate", "aws migration preflight", "aws policy", "aws optimizers"}
    assert {command for command, _ in lay_out(str(tmp_path), tmp_path / "local")} == COMMANDS.keys() - need_glue
    assert sorted(JOBS.glob("*.py")) == sorted(map(script_of, COMMANDS))
    assert not {path.stem for path in JOBS.iterdir()} & sys.stdlib_module_names  # it would hide that module


@pytest.mark.extra
def test_every_script_returns_in_a_session_that_was_made_beforehand(spark, tmp_path, monkeypatch):
    before = dict(spark.sql("set").collect())
    for command, flags in lay_out(str(tmp_path), tmp_path / "local"):
        as_glue_job(monkeypatch, command, [*flags, "--verbose", "false"])
        assert (report_in(str(tmp_path))["command"], report_in(str(tmp_path))["status"]) == (command, "ok")
    assert dict(spark.sql("set").collect()) == before


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "There is no table"),
        (["--dryrun", "true"], "--dryrun"),
        (["--Verify", "full"], "--Verify"),
        (["dry-run", "true"], "dry-run"),
        (["--enable-x", "-dry-run", "true"], "-d"),
        (["--wave 1", "x"], "--wave 1"),
        (["--oyln", "t"], "--oyln"),
        (["--only-these", "t"], "--only-these"),
        (["--sort-by", "id"], "--sort-by"),
    ],
)
def test_on_glue_a_failure_or_a_misspelt_option_raises(tmp_path, monkeypatch, flags, complaint):
    with pytest.raises(icelift.UsageError, match=complaint):
        as_glue_job(monkeypatch, "sync", ["--target", "db.t", "--warehouse", str(tmp_path), *flags])


def test_a_key_that_is_like_none_of_ours_is_named_without_its_value(capsys):
    ours = [word for flag in FLAGS for word in (flag, "x")]
    assert list(without_glues([*GLUES, "--billing-tag", "secret", *ours])) == ours
    assert capsys.readouterr().err == "Ignoring --billing-tag, which is not an option of icelift.\n"


@pytest.mark.long
def test_every_script_runs_on_a_standalone_cluster_against_s3(spark, seaweed, tmp_path, fresh_name):
    bucket, storage, archive = fresh_name.replace("_", "-"), s3_storage(seaweed), tmp_path / "environment.tar.gz"
    seaweed.s3.create_bucket(Bucket=bucket)
    environment = without_this_python() | {"AWS_ENDPOINT_URL": seaweed.endpoint, "SPARK_HOME": str(SPARK_HOME)}
    build = JOBS.parent / "deploy/emr/build-environment.sh"
    subprocess.run([build, archive], env=environment | {"PYTHON": sys._base_executable}, check=True)
    with tarfile.open(archive) as packed:  # in client mode the driver is not given the archive
        packed.extractall(tmp_path / "driver", filter="fully_trusted")
    for extra in (optional_jars.S3, optional_jars.DELTA, optional_jars.UNIFORM):
        load(spark, extra)
    # On every node's class path, as EMR has its own.
    environment["SPARK_DIST_CLASSPATH"] = ":".join(
        urlsplit(url.toString()).path for url in spark._jvm.Thread.currentThread().getContextClassLoader().getURLs()
    )
    settings = {
        "spark.pyspark.driver.python": tmp_path / "driver/bin/python",
        "spark.pyspark.python": "./environment/bin/python",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    with spark_cluster(tmp_path, environment) as master:
        submit = [SPARK_HOME / "bin/spark-submit", "--master", master, "--archives", f"{archive}#environment"]
        submit += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
        for command, flags in lay_out(f"s3://{bucket}", tmp_path / "local", storage):
            ended = subprocess.run(
                [*submit, script_of(command), *flags], env=environment, cwd=tmp_path, capture_output=True, text=True
            )
            assert ended.returncode == 0, ended.stdout[-2000:] + ended.stderr[-2000:]
            assert report_in(f"s3://{bucket}", storage)["command"] == command
    for worker in ("work0", "work1"):
        assert any("Finished task" in log.read_text() for log in (tmp_path / worker).rglob("stderr"))
