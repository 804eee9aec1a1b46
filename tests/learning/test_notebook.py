import io

import numpy as np
import pytest
from PIL import Image
from tiny_data import examples, fitted

from visionstruct import StructuredSVM
from visionstruct.errors import VisionStructError
from visionstruct.problems import Multiclass
from visionstruct.report import draw_boxes, draw_mask, draw_objects, plot_training


def shown(result):
    return np.array(Image.open(io.BytesIO(result._repr_png_())))


def test_detections_and_objects_draw_themselves():
    model, images = fitted("localize"), examples("localize", 1)[0][:1]
    (every,), (counted,) = model.predict(images), model.predict(images, threshold="auto")
    assert len(every.labels) > len(counted.labels) > 0
    np.testing.assert_array_equal(shown(every), draw_boxes(images[0], counted, min_score=-9))
    np.testing.assert_array_equal(shown(every.only(every.scores > 99)), images[0])
    images = examples("segment", 1)[0][:1]
    (found,) = fitted("segment").predict_objects(images)
    np.testing.assert_array_equal(shown(found), draw_objects(images[0], found.numbers))


def test_touching_objects_of_one_colour_keep_their_outlines():
    numbers = np.repeat([[1] * 10 + [7] * 10], 9, axis=0)
    row = np.array(draw_objects(np.zeros((9, 20), np.uint8), numbers))[4]
    assert (row[9].tolist(), row[4].tolist()) == ([255] * 3, row[15].tolist())


def test_plot_training_takes_any_fitted_model():
    model = StructuredSVM(Multiclass(3)).fit(np.eye(3), np.arange(3))
    assert plot_training(model).axes[0].lines[0].get_ydata()[-1] == model.primal_
    assert plot_training(fitted("classify")).axes


WRONG = {
    "an unfitted StructuredSVM": lambda: plot_training(StructuredSVM(Multiclass(3))),
    "got list": lambda: plot_training([]),
    "one image's Detections": lambda: draw_boxes(np.zeros((4, 4)), [[0, 0, 2, 2]]),
    "one image's Objects": lambda: draw_boxes(np.zeros((4, 4)), truth=[[0, 0, 2, 2]]),
    "a mask is": lambda: draw_mask(np.zeros((4, 4)), [np.zeros((4, 4))] * 2),
    "a mask is a 2-D": lambda: draw_objects(np.zeros((4, 4)), "mask.png"),
    "a list with the truth": lambda: fitted("classify").fit(examples("classify")[0], None),
    "list of images": lambda: fitted("classify").predict(3),
    "an image is": lambda: fitted("segment").predict([{"image": 1}]),
    "strokes needs a list": lambda: fitted("segment").predict(examples("segment")[0], strokes=3),
    "must be a number": lambda: fitted("localize").predict([], threshold="high"),
    "coin must be a number": lambda: fitted("localize").predict(
        [], threshold={"coin": "", "cup": 0}
    ),
}


@pytest.mark.parametrize("sentence", WRONG)
def test_a_wrong_type_gets_a_sentence(sentence):
    with pytest.raises(VisionStructError, match=sentence):
        WRONG[sentence]()


def test_a_fit_shows_its_progress_in_a_notebook(require):
    require("ipykernel")
    manager, client = require("jupyter_client.manager").start_new_kernel(kernel_name="python3")
    code = """
from visionstruct import Classifier
from visionstruct.datasets.demo import digit_images
Classifier(features=lambda image: image[::4, ::4, 0].ravel() / 255, jobs=1).fit(*digit_images(60));
"""
    messages = []
    try:
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    updates = [m["content"]["data"] for m in messages if m["msg_type"] == "update_display_data"]
    assert " of 60" in updates[0]["text/plain"]
    assert updates[-1]["text/plain"].splitlines()[-1].startswith("the classifier: chose C")
