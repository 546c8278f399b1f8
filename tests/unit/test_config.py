from pathlib import Path

import pytest

from icelift.catalogs.config import load_config
from icelift.core.errors import UsageError

NO_FLAGS = {"warehouse": None, "state": None, "jars": None}
CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["# mine\r\nwarehouse: entrepôt\r\n", '{\r\n\t"warehouse": "entrepôt"\r\n}'])
def test_a_config_is_read_however_it_was_saved(tmp_path, encoding, text):
    (tmp_path / "c").write_bytes(text.encode(encoding))
    assert load_config(tmp_path / "c", NO_FLAGS).warehouse == str(tmp_path / "entrepôt")


def test_flags_win_over_the_example_config():
    config = load_config(CONF / "embedded.yaml", NO_FLAGS | {"warehouse": "/elsewhere"})
    assert (config.warehouse, config.state) == ("/elsewhere", str(CONF.parent / "icelift-warehouse/_icelift"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"warehose: x", "unknown key 'warehose'"),
        (b"warehouse: [1]", "warehouse: input should be a valid string"),
        (b"warehouse: a\nwarehouse: b", "line 2: the key 'warehouse' is given twice"),
        (b"a: 1\nb: [", "line 2"),
        (b"- a", "keys and values"),
        (b"\nwarehouse: caf\xe9", "line 2 of .* is not UTF-8"),
    ],
)
def test_a_bad_config_gives_one_clear_line(tmp_path, content, complaint):
    (tmp_path / "c").write_bytes(content)
    with pytest.raises(UsageError, match=complaint) as error:
        load_config(tmp_path / "c", NO_FLAGS)
    assert "\n" not in str(error.value)
