"""Logistic regression on the pooled features of timm's frozen ResNet-18, on one core.

It reads a pickled job, and prints its accuracy and its CPU seconds to train.
"""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SIDE, BATCH = 224, 16


def features(images: list[np.ndarray]) -> np.ndarray:
    mean, deviation = (np.float32(network.pretrained_cfg[name]) for name in ("mean", "std"))
    rows = []
    for start in range(0, len(images), BATCH):
        some = [Image.fromarray(one).resize((SIDE, SIDE)) for one in images[start : start + BATCH]]
        pixels = (np.array(some) / np.float32(255) - mean) / deviation
        rows.append(network(torch.from_numpy(pixels).permute(0, 3, 1, 2)).numpy())
    return np.concatenate(rows)


torch.set_num_threads(1)
torch.set_grad_enabled(False)
job = pickle.loads(Path(sys.argv[1]).read_bytes())
network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
network = network.to(memory_format=torch.channels_last)
started = time.process_time()
model = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=[0.003, 0.01, 0.03, 0.1], cv=3))
model.fit(features(job["images"]), job["truths"])
seconds = time.process_time() - started
print(json.dumps([model.score(features(job["test"]), job["test_truths"]), seconds]))
