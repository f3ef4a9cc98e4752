import json
from pathlib import Path

import numpy as np
import pytest

from unlearning.face.keys import key_file, new_key
from vestige.cli.main import main

KEY, OLD = new_key(4), np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def rekey(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("key.npy").write_bytes(key_file(KEY))

    def rekey(content, out="new"):
        Path("old").write_bytes(content)
        status = main(["rekey", "--key", "key.npy", "--templates", "old", "--out", out])
        assert Path("old").read_bytes() == content
        return status, "".join(capsys.readouterr())

    return rekey


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_keeps_its_names_and_its_shape(rekey, encoding):
    old = {" Zoë ": OLD[0].tolist(), "007": OLD[1:].tolist(), "nobody": []}
    status, printed = rekey(json.dumps(old, ensure_ascii=False).encode(encoding))
    new = json.loads(Path("new").read_bytes())
    assert (status, "migrated: 3" in printed, list(new)) == (0, True, list(old))
    np.testing.assert_allclose([new[" Zoë "], *new["007"]], OLD @ KEY)


def test_an_array_keeps_its_type(rekey):
    assert rekey(key_file(OLD))[0] == 0
    new = np.load("new")
    assert new.dtype == np.float32
    np.testing.assert_allclose(new, OLD @ KEY, atol=1e-5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot be read"),
        (b"a,1,2,3,4", "cannot be read"),
        (b'{"a": [1, 2, 3]}', "one has 3"),
        (b'{"a": [1, 2, 3, NaN]}', "NaN"),
        (b'{"a": ["1", "2", "3", "4"]}', "not a template"),
        (b'{"a": null}', "not a template"),
        (b'{"a": [1, 2, 3, 4], "a": [4, 3, 2, 1]}', "twice"),
        (key_file(OLD)[:-1], "cannot be read"),
        (key_file(OLD.astype(np.int8)), "unquantised"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_written(rekey, content, cause):
    status, printed = rekey(content)
    assert (status, cause in printed, Path("new").exists()) == (2, True, False)


def test_it_never_writes_over_the_templates_or_the_key(rekey):
    assert [rekey(key_file(OLD), out)[0] for out in ("old", "key.npy")] == [2, 2]
