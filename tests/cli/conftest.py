import pytest
from tiny_data import fitted


@pytest.fixture
def model(tmp_path):
    def saved(task):
        fitted(task).save(tmp_path / "model")
        return tmp_path / "model"

    return saved
