"""`classify --recall` and `localize --image-recall`."""

import csv
import json

import pytest

pytestmark = pytest.mark.slow


def flagged(path, wanted):
    with path.open(encoding="utf-8-sig") as file:
        return {row["image"] for row in csv.DictReader(file) if wanted(row)}


@pytest.mark.parametrize("task", ["classify", "localize"])
def test_predict_fails_the_images_that_evaluate_reports(task, command, model, folders, tmp_path):
    classes = task == "classify"
    flags = ["--recall", 0.6, "--positive", 7] if classes else ["--image-recall", 0.6]
    data, report, flags = folders[task] / "test", tmp_path / "report", [*flags, "--jobs", 1]
    done = command(task, "evaluate", model(task), data, *flags, "--keep-copies", "--out", report)
    assert done.status == 0 and "the false alarm rate is" in done.err
    assert (
        command(task, "predict", model(task), data, *flags, "--out", tmp_path / "out").status == 0
    )
    counts = json.loads((report / "metrics.json").read_text())["counts"]
    if classes:
        failed = flagged(tmp_path / "out/predictions.csv", lambda row: row["label"] == "7")
        caught, alarms = counts["recall"], counts["false_alarm_rate"]
    else:
        failed = flagged(tmp_path / "out/counts.csv", lambda row: int(row["count"]))
        caught, alarms = counts["image_recall"], counts["image_false_alarm_rate"]
    assert len(failed) == caught[0] + alarms[0] and caught[0] >= 0.5 * caught[1]


@pytest.mark.parametrize(
    ("task", "flags", "cause"),
    [
        ("classify", ["--recall", 0.9], "--positive bad"),
        ("classify", ["--recall", 0.6, "--positive", "x"], "one of 0, 1, 7"),
        ("classify", ["--recall", 0.99, "--positive", 7], "do not show a recall of 0.99"),
        ("localize", ["--image-recall", 0.99], "do not show a recall of 0.99"),
    ],
)
def test_what_cannot_be_offered_is_refused(task, flags, cause, command, model, folders, tmp_path):
    done = command(task, "predict", model(task), folders[task] / "test", *flags, "--out", tmp_path)
    assert done.status and cause in done.err
