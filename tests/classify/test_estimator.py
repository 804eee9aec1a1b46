import numpy as np
from tiny_data import Notes, estimator


def test_mirroring_is_dropped_where_it_changes_the_class():
    ramp = np.tile(np.linspace(0, 200, 32), (32, 1))
    noise = np.random.default_rng(0).uniform(0, 50, (24, 32, 32))
    images = [(ramp[:, :: (-1) ** n] + noise[n]).astype(np.uint8) for n in range(24)]
    notes, labels = Notes(), ["right", "left"] * 12
    model = estimator("classify", progress=notes).fit(images, labels)
    assert any(line.startswith("Mirrored copies: none") for line in notes.lines)
    assert model.predict(images) == labels
