"""Train a small network on scikit-learn's handwritten digits, and write a line of metrics after each epoch."""

import argparse
import json
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

EPOCHS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--hidden", type=int, required=True)
    arguments = parser.parse_args()

    pixels, labels = load_digits(return_X_y=True)
    train_pixels, val_pixels, train_labels, val_labels = train_test_split(
        pixels / 16, labels, test_size=0.25, stratify=labels, random_state=0
    )
    model = MLPClassifier([arguments.hidden], learning_rate_init=arguments.rate, batch_size=64, random_state=0)
    # Points run side by side, so each keeps to one core.
    with threadpool_limits(1), open("metrics.jsonl", "w") as metrics:
        for epoch in range(1, EPOCHS + 1):
            model.partial_fit(train_pixels, train_labels, classes=range(10))
            line = {
                "epoch": epoch,
                "train_loss": model.loss_,
                "val_loss": log_loss(val_labels, model.predict_proba(val_pixels)),
                "val_accuracy": model.score(val_pixels, val_labels),
            }
            print(json.dumps(line), file=metrics, flush=True)
    Path("model.pkl").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    main()
