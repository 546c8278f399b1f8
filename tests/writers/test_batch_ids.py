"""The names by which a replayed batch is known. They are stored, so they must never change."""

import re

from icelift.writers.batch import BatchId


def test_names_are_as_they_were_stored():
    assert BatchId("orders", "7", "query-1").new_name() == "icelift-1d2e28343cb9ca50d6e3080fb6d70081-7"
    assert BatchId("", "2026-03-03").new_name() == "icelift-40e51eef4d1d98b0ae612c309c61ccd5-0"


def test_a_stream_is_one_series_that_counts_upwards():
    first, later = BatchId("w", "0", "query-1"), BatchId("w", "12", "query-1")
    assert (first.series, first.position, later.position) == (later.series, 0, 12)


def test_ids_that_a_user_gives_may_come_in_any_order():
    earlier, later = BatchId("w", "3"), BatchId("w", "12")
    assert earlier.series != later.series
    assert (earlier.position, later.position) == (0, 0)


def test_another_writer_checkpoint_or_id_is_another_batch():
    ids = [("w", "1", "q"), ("v", "1", "q"), ("w", "1", "r"), ("w", "2", "q"), ("w", "1"), ("w", "q"), ("", "w1")]
    assert len({BatchId(*parts).new_name() for parts in ids}) == 7


def test_a_batch_without_an_id_is_never_a_replay():
    assert BatchId("w").new_name() != BatchId("w").new_name()


def test_any_id_gives_a_name_that_is_safe_in_a_path():
    assert re.fullmatch("icelift-[0-9a-f]{32}-0", BatchId("a/b", "../é 10:00\n" * 99).new_name())


def test_only_a_stream_forgets_batches():
    assert BatchId("w", "99", "q").outdated is None
    assert BatchId("w", "100", "q").outdated == BatchId("w", "0", "q").new_name()
    assert BatchId("w", "500").outdated is None
