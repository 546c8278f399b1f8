"""Airflow DAGs for the estate beside this file, run as Glue jobs. docs/guides/deploy.md shows the other submitters."""

from datetime import timedelta
from pathlib import Path

from icelift_dags import Glue, build_dags

dags = build_dags(
    Path(__file__).with_name("estate.yaml"),
    Glue(job_prefix="icelift", operator_args={"aws_conn_id": "aws_default", "region_name": "eu-west-1"}),
    name="sales",
    estate_uri="s3://example-artifacts/icelift/estate.yaml",
    script_flags={"cutover": {"--max-pause": "5m"}},
    reports="s3://example-lake/reports/sales",
    approval_args={"response_timeout": timedelta(days=14)},
)
globals().update(dags)
