"""dlib's HOG detector: train on one list of images, and detect on another."""

import json
import sys
import time
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

job = json.loads(Path(sys.argv[1]).read_text())
started = time.perf_counter()
options = dlib.simple_object_detector_training_options()
options.C, options.num_threads, options.add_left_right_image_flips = 5, 1, True
images = [np.array(Image.open(path)) for path, _ in job["train"]]
boxes = [[dlib.rectangle(*box) for box in own] for _, own in job["train"]]
areas = [box.area() for own in boxes for box in own]
options.detection_window_size = int(min(100 * 40, np.percentile(areas, 5)))  # it cannot find less
try:
    detector = dlib.train_simple_object_detector(images, boxes, options)
except RuntimeError as error:  # it takes only boxes of about one aspect
    print(f"dlib refuses the boxes: {error!s:.120}", file=sys.stderr)
    print(json.dumps([0, [[[], []]] * len(job["test"])]))
    sys.exit()
seconds = time.perf_counter() - started

found = []
for path in job["test"]:
    image = np.array(Image.open(path))
    rectangles, scores, _ = dlib.fhog_object_detector.run_multiple([detector], image, 1, -1.0)
    corners = [[r.left(), r.top(), r.right() + 1, r.bottom() + 1] for r in rectangles]
    found.append([corners, list(scores)])
print(json.dumps([seconds, found]))
