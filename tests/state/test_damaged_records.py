"""A damaged record beside a table is named where it matters, and never stands in the way back."""

from support.live import Live, live_in
from support.shadows import advance_to, batch, start_shadow, step, writer_for

ROWS = [(1, 1)]


def damage(live, pattern):
    paths = sorted(live.lake.warehouse.rglob(pattern))
    assert paths
    for path in paths:
        path.write_text('{"cut off')
    return paths


def cut_over(live):
    live.put(1, [1])
    live.start()
    live.run("cutover", "--consumers", "ready")
    return live


def test_a_damaged_backup_is_made_anew_or_else_named(lake):
    live = cut_over(Live(lake))
    (backup,) = damage(live, "cutover.json")
    live.run("cutover")
    sound = backup.read_text()

    table = live.table()
    table.transaction().remove_properties(*table.properties).commit_transaction()
    damage(live, "cutover.json")
    assert live.run("rollback", "--yes", expect=3).finding("state-unreadable")["file"] == str(backup)
    backup.write_text(sound)
    live.run("rollback", "--yes")
    assert live.table().properties["icelift.phase"] == "rolled-back"


def test_a_dropped_table_goes_back_past_a_damaged_note(request, lake):
    live = cut_over(live_in("glue", request, lake))
    damage(live, "whereabouts.json")
    assert live.run("status")["target"] == live.name  # asked under its working name
    live.tables.glue.delete_table(DatabaseName=live.database, Name="t")
    live.run("rollback", "--yes")
    assert live.visible() == ("hive", ROWS)
    damage(live, "whereabouts.json")
    assert "whereabouts.json, cannot be read" in live.run("rollback", "--yes", expect=3)["error"]


def test_a_table_that_is_there_goes_back_past_both(request, lake):
    live = cut_over(live_in("glue", request, lake))
    damage(live, "whereabouts.json")
    damage(live, "cutover.json")
    live.run("rollback", "--yes", target=live.name)
    assert live.visible() == ("hive", ROWS)


def test_damaged_evidence_shuts_a_shadows_gate_and_stops_no_batch_or_revert(lake):
    live = Live(lake)
    live.put(1, [1])
    start_shadow(live)
    advance_to(live, "reads-on-iceberg")
    step(live, "reconcile")
    (run,) = damage(live, "reconciliations/*/*/*.json")
    assert str(run) in step(live, "advance", expect=3)["error"]
    run.parents[3].joinpath("failure.json").write_text("[]")
    writer_for(live).append(batch(live, (2, 1)))
    assert step(live, "revert")["shadow"]["phase"] == "dual-write"
    assert live.rows() == [*ROWS, (2, 1)]
