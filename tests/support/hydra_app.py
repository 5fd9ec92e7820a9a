"""A Hydra application of two modules and a folder of configs, and what its sweep must do on any back end."""

import subprocess
import sys

from omegaconf import OmegaConf

TRAIN = """
import dataclasses, logging, os, pathlib
import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf
import model

@dataclasses.dataclass
class Optimizer:
    momentum: float = 0.9

ConfigStore.instance().store(group="optimizer", name="sgd", node=Optimizer)
OmegaConf.register_new_resolver("twice", lambda number: 2 * number)

@hydra.main(version_base="1.3", config_path="conf", config_name="config")
def main(config):
    with open(os.environ["MARKS"] + "/ran", "a") as file:
        print(config.lr, file=file)
    logging.info("twice is %s with %s", config.twice, OmegaConf.to_object(config.optimizer))
    assert config.lr != 13 or int(os.environ["JOB_ATTEMPT"]) > 1, "unlucky"
    data = pathlib.Path(hydra.utils.to_absolute_path("data.txt"))
    assert data.is_relative_to(os.environ["JOB_DIR"])
    folder = pathlib.Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir)
    (folder / "model.txt").write_text(f"{data.read_text()} {folder.samefile('.')}")
    return model.loss(config.lr)

if __name__ == "__main__":
    main()
"""
FILES = {
    "train.py": TRAIN,
    "model.py": "def loss(lr):\n    return (lr - 2) ** 2\n",
    "data.txt": "data",
    "conf/config.yaml": "defaults: [{optimizer: sgd}, _self_]\nlr: 1\ntwice: ${twice:${lr}}\n",
}


def sweep(user, *overrides, exits=0, **settings):
    """Returns what it has printed, and the latest sweep's folder."""
    if not (user.folder / "conf").exists():
        (user.folder / "conf").mkdir()
        for name, text in FILES.items():
            (user.folder / name).write_text(text)
    if user.inventories:
        settings["inventory"] = f"[{','.join(map(str, user.inventories))}]"
    words = ["hydra/launcher=jobyard", *(f"hydra.launcher.{key}={value}" for key, value in settings.items())]
    result = subprocess.run(
        [sys.executable, "train.py", "-m", *words, f"+hydra.launcher.env.MARKS={user.marks}", *overrides],
        cwd=user.folder,
        env=user.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == exits, result.stdout
    return result.stdout, max(user.folder.glob("multirun/*/*"), default=None)


def assert_the_files_come_back(user, **settings):
    _, folder = sweep(user, "lr=1,3", "hydra.job.chdir=true", **settings)
    for number, lr in enumerate([1, 3]):
        assert (folder / f"{number}/model.txt").read_text() == "data True"
        assert f"twice is {2 * lr} with Optimizer(momentum=0.9)" in (folder / f"{number}/train.log").read_text()
        assert OmegaConf.load(folder / f"{number}/.hydra/overrides.yaml") == [f"lr={lr}"]
    assert sorted(path.name for path in folder.iterdir()) == [".jobyard-ignore", "0", "1", "multirun.yaml"]
