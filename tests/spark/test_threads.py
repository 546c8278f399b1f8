from concurrent.futures import ThreadPoolExecutor

import icelift


def test_the_command_line_runs_in_several_threads_at_once(tmp_path):
    arguments = ["status", "--target", "db.t", "--warehouse", tmp_path]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: icelift.main(arguments), range(24))) == {2}
