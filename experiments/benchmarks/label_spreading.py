"""A leaderboard baseline: scikit-learn's LabelSpreading on the default's frozen features."""

import time

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from experiments.config.schema import RunConfig
from experiments.methods.features import FeatureExtractor
from experiments.runner.inputs import load_data, resolve_runtime_config


def evaluate_label_spreading(config: RunConfig) -> dict[str, float]:
    """Return the test accuracy and the seconds, for the config of a finished default run."""
    start_time, images = time.monotonic(), load_data(config)
    data = FeatureExtractor(resolve_runtime_config(config, images)).create_datamodule(images)
    data.setup()
    arrays = data.inputs, data.split_inputs["test"]
    train, test = (normalize(array[np.arange(len(array))].float().numpy()) for array in arrays)
    model = LabelSpreading("knn", n_neighbors=7, alpha=0.99, max_iter=1000)
    with np.errstate(invalid="ignore"):  # For images that no label reaches.
        predicted = model.fit(train, data.label_store.labels).predict(test)
    accuracy = float((predicted == images.pop_evaluation_labels().test).mean())
    return {"accuracy": accuracy, "seconds": time.monotonic() - start_time}
