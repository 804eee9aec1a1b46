import errno
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from tiny_data import TASKS, examples, outputs, trained

from visionstruct import load
from visionstruct.errors import ModelError
from visionstruct.persistence import archive

RELEASED = Path(__file__).parents[1] / "models"


@pytest.mark.slow
def test_kernel_models_predict_the_same_in_a_new_process(tmp_path, monkeypatch):
    script = "import sys, numpy, visionstruct, tiny_data\n"
    expected = {}
    for task in TASKS:
        model = trained(
            task, kernel="intersection", mirror=False, **{"grid": 10} if task != "classify" else {}
        )
        model.save(tmp_path / task)
        images = np.array(examples(task, 1)[0][:2])
        np.save(tmp_path / f"{task}-images", images)
        expected[task] = outputs(model, images)
        script += (
            f"images = numpy.load('{task}-images.npy')\n"
            f"numpy.save('{task}-out', tiny_data.outputs(visionstruct.load('{task}'), images))\n"
        )
    monkeypatch.setenv("VISIONSTRUCT_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("PYTHONPATH", str(RELEASED.parent), prepend=os.pathsep)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for task in TASKS:
        assert np.load(tmp_path / f"{task}-out.npy") == pytest.approx(expected[task])


def rewritten(path, change, name="localize-1"):
    with zipfile.ZipFile(RELEASED / f"{name}.model") as source:
        members = {name: source.read(name) for name in source.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, content in members.items():
            target.writestr(name, content)
    return path


def edit_record(old, new):
    return lambda members: members.update({"record.json": members["record.json"].replace(old, new)})


def test_each_bad_file_gets_its_own_message(tmp_path):
    whole, path = (RELEASED / "localize-1.model").read_bytes(), tmp_path / "model"
    with pytest.raises(ModelError, match="does not exist"):
        load(path)
    np.savez(foreign := io.BytesIO(), a=1)
    flipped = whole[:-3000] + bytes([whole[-3000] ^ 1]) + whole[-2999:]
    for content, message in [
        (whole[: len(whole) // 2], "truncated or damaged"),
        (flipped, "truncated or damaged"),
        (b"", "not a visionstruct model"),
        (pickle.dumps({"w": 1}), "not a visionstruct model"),
        (foreign.getvalue(), "not a visionstruct model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=message):
            load(path)
    for change, message in [
        (edit_record(b'"version": 1', b'"version": 2'), r"newer visionstruct \(format version 2\)"),
        (edit_record(b"on-grid/1", b"on-grid/9"), "newer visionstruct"),
        (
            edit_record(b"visionstruct model", b"visionstruct checkpoint"),
            "not a visionstruct model",
        ),
        (edit_record(b'"task"', b'"chore"'), "truncated or damaged"),
    ]:
        with pytest.raises(ModelError, match=message):
            load(rewritten(path, change))


@pytest.mark.parametrize(
    ("name", "stored"), [("localize-1", "options"), ("problems/chain-1", "parameters")]
)
def test_an_option_that_no_longer_exists_does_not_break_a_file(name, stored, tmp_path):
    def add_option(members):
        tree = json.loads(members["record.json"])
        tree["record"]["fields"][stored]["items"].append(["removed_since", 3])
        members["record.json"] = json.dumps(tree)

    model, whole = (
        load(rewritten(tmp_path / "m", add_option, name)),
        load(RELEASED / f"{name}.model"),
    )
    assert repr(model) == repr(whole)
    inputs = examples("localize")[0][:1] if stored == "options" else [np.eye(3)]
    assert repr(model.predict(inputs)) == repr(whole.predict(inputs))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_new_process_opens_each_model_with_only_its_own_app(task):
    script = (
        "import sys, visionstruct\n"
        "for path in sys.argv[1:]: visionstruct.load(path)\n"
        "print(*sys.modules)"
    )
    paths = [path for path in RELEASED.glob(f"{task}-*.model") if b'"supplied"' not in record(path)]
    imported = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split()
    others = {f"visionstruct.{other}.estimator" for other in TASKS if other != task}
    assert not {"sklearn", "matplotlib", "scipy.optimize", *others} & set(imported)


def record(path):
    with zipfile.ZipFile(path) as source:
        return source.read("record.json")


def test_loading_never_unpickles(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(buffer := io.BytesIO(), np.array([Marker()]), allow_pickle=True)
    path = rewritten(
        tmp_path / "model", lambda members: members.update({"0.npy": buffer.getvalue()})
    )
    with pytest.raises(ModelError, match="damaged"):
        load(path)
    assert not (tmp_path / "ran").exists()


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    path = rewritten(tmp_path / "model", lambda members: members.update({"0.npy": bytes(2**21)}))
    with pytest.raises(ModelError, match="over the limit"):
        load(path)


def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch):
    model, path = load(RELEASED / "localize-1.model"), tmp_path / "model"
    model.save(path)
    earlier = path.read_bytes()
    assert json.loads(zipfile.ZipFile(io.BytesIO(earlier)).read("record.json"))["version"] == 1

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [path]
