"""Write the files that users store, and the answers that they give, with the Mercer on the path.

Run it once for each release, with that release's source, and never change what it wrote:

    PYTHONPATH=RELEASE/src python tests/released/write.py tests/released/VERSION
"""

import json
import pickle
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import mercer
from mercer.cli import main
from mercer.torch import MMDGenerator

INPUTS = Path(__file__).resolve().parent / "inputs"
COMMANDS = {
    "compare": "compare ../inputs/rows.csv --split-by high --n-resamples 99 --json",
    "depend": "depend ../inputs/rows.csv --json",
    "score": "score features.npy other_features.npy --json",
    "generate": "generate ../inputs/orders.csv --max-steps 100 -o new.csv --json "
    "--checkpoint command.checkpoint",
}


def inputs():
    """Rows and their targets; bags and theirs."""
    table = pd.read_csv(INPUTS / "rows.csv")
    x = table[["u", "v", "w"]].to_numpy()
    bags = [bag * [1 + at % 2, 1, 1] for at, bag in enumerate(np.split(x, 12))]
    return x, table.y.to_numpy(), bags, np.arange(12) % 2


def fitted_estimators():
    x, y, bags, labels = inputs()
    kernel = mercer.Matern() + 0.5 * mercer.Linear()
    return {
        "ridge": mercer.KernelRidge().fit(x, y),
        "ridge_on_landmarks": mercer.KernelRidge(kernel, landmarks=20).fit(x, y),
        "ridge_on_a_frame": mercer.KernelRidge(mercer.Linear()).fit(pd.DataFrame(x), y),
        "conditional": mercer.ConditionalEmbedding().fit(x, y),
        "regressor": mercer.DistributionRegressor().fit(bags, labels + x[:12, 0] / 9),
        "classifier": mercer.DistributionClassifier().fit(bags, labels),
        "bag_features": mercer.MeanEmbeddingFeatures().fit(bags),
        "feature_map": mercer.feature_map(mercer.Gaussian(), x, rank=8),
        "witness": mercer.witness(x[:30], x[30:]),
    }


def answers_of(name, estimator):
    """What a fitted estimator says of a few new rows or bags."""
    x, _, bags, _ = inputs()
    x, bags = x[:4] + 0.25, [bag + 0.25 for bag in bags[:3]]
    if name == "conditional":
        return np.column_stack([estimator.predict(x), estimator.quantile(x, [0.1, 0.9])])
    if name == "classifier":
        return estimator.predict_proba(bags)
    if name == "bag_features":
        return estimator.transform(bags)
    if name in ("feature_map", "witness"):
        return estimator(x)
    return estimator.predict(bags if name == "regressor" else x)


def own_network():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))


def own_generator(max_steps):
    return MMDGenerator(own_network(), max_steps=max_steps, batch_size=32, random_state=0)


def write_generators():
    table = pd.read_csv(INPUTS / "members.csv", parse_dates=["joined"], dtype={"plan": "category"})
    generator = MMDGenerator(max_steps=30, batch_size=32, random_state=0).fit(table)
    generator.save("table.generator")
    Path("generator.pickle").write_bytes(pickle.dumps(generator))
    generator.sample(20, rng=0).to_csv("table_rows.csv", index=False)
    own = own_generator(103).fit(inputs()[0], checkpoint="own.checkpoint")
    own.save("own.generator")
    return {"own_rows": own.sample(5, rng=0).tolist(), "own_loss": own.history_.loss}


def write_features():
    model = "sentence-transformers/all-MiniLM-L6-v2"
    for name, thing in ("features", "boat"), ("other_features", "train"):
        texts = Path(f"{name}.txt")
        texts.write_text("".join(f"The {thing} leaves at {hour}.\n" for hour in range(1, 9)))
        mercer.load_features(texts, model=model, cache=False).save(f"{name}.npy")
        texts.unlink()
    mercer.FeatureStatistics(pd.DataFrame(inputs()[0], columns=["u", "v", "w"])).save("rows.npz")
    return {
        "kid": mercer.kid("features.npy", "other_features.npy").value,
        "fid": mercer.fid("rows.npz", inputs()[0] * 2 + 1).value,
    }


def write_everything():
    estimators = fitted_estimators()
    Path("estimators.pickle").write_bytes(pickle.dumps(estimators))
    answers = {name: answers_of(name, one).tolist() for name, one in estimators.items()}
    answers |= write_generators() | write_features()
    lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in answers.items())
    Path("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, line in COMMANDS.items():
        with Path(f"{name}.json").open("w") as file, redirect_stdout(file):
            assert main(line.split()) == 0
    Path("new.csv").unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with chdir(sys.argv[1]):
        write_everything()
