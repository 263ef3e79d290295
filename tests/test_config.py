import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

from stepwell.config.job import Composer
from stepwell.config.sources import BUILT_IN
from stepwell.schema import OPTIONS
from tests.helpers import Run, blobs, callback, python, write


def settings(*overrides):
    return Composer().job(overrides).settings


@pytest.mark.parametrize("group", OPTIONS)
def test_every_option_has_a_file_whose_defaults_are_accepted(group):
    assert {path.stem for path in (BUILT_IN / group).glob("*.yaml")} == set(OPTIONS[group])
    write("own.py", "")
    for name in OPTIONS[group]:
        unset = Composer().unresolved([f"{group}={name}"]).items()
        value = "a.b" if name == "custom" else "own.py"
        needed = [f"{key}={value}" for key, v in unset if v == "???"]
        assert getattr(settings(f"{group}={name}", *needed), group).name == name


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("optimizer.beta1=1.5", "optimizer.beta1 must be at least 0 and below 1, got 1.5"),
        ("scheduler=cosin", "Unknown scheduler 'cosin'. Did you mean 'cosine'?"),
        ("train.epoch=3", "Did you mean 'epochs'?"),
        ("epochs=3", "Did you mean 'train.epochs'?"),
        ("optimizer.momentum=0.9", "not a setting of optimizer=adamw"),
        ("optimizer.lr=0", "optimizer.lr must be above 0"),
        ("optimizer.lr=nan", "optimizer.lr must be a number"),
        ("optimizer.weight_decay=-1", "optimizer.weight_decay must be at least 0"),
        ("optimizer=sgd optimizer.nesterov=true", "needs optimizer.momentum above 0"),
        ("train.loss_scale=0", "train.loss_scale must be above 0"),
        ("train.epochs=2.5", "whole number"),
        ("train.epochs=1,2", "Add -m"),
        ("train.monitor=val_acc", "Did you mean 'val_accuracy'?"),
        ("train.monitor=val_mae", "classification has no 'val_mae'"),
        ("train.time_limit=90", "with its unit"),
        ("scheduler.warmup=0.1", "a share of the run (10%)"),
        ("scheduler.warmup=95%", "no room to decay"),
        ("scheduler=constant scheduler.hold=1", "not a setting of scheduler=constant"),
        ("scheduler=plateau data.val_split=0", "needs validation rows"),
        ("model=resnet model.depth=18", "6n + 2"),
        ("data=idx", "data=idx needs data.path"),
        ("data=idx data.path=nowhere", "does not exist"),
        ("paths.logs_dir=../logs", "inside the run folder"),
        ("+callbacks.drop._target_=keras.callbacks.ReduceLROnPlateau", "Use scheduler=plateau"),
        ("callbacks.early_stoping.patience=3", "Did you mean 'early_stopping'?"),
        ("--epochs 3", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(refused, overrides, message):
    assert message in refused(*overrides.split())


def test_help_and_config_errors_load_no_tensorflow():
    printed = python("""
        import sys
        from stepwell.cli import main
        commands = ["train --help", "train --cfg job", "train seeed=1", "schedule"]
        statuses = [main(command.split()) for command in commands]
        print(statuses, {"keras", "tensorflow"} & set(sys.modules))
    """)
    assert printed.endswith("[0, 0, 2, 0] set()\n")
    assert "one_cycle" in printed


def test_tab_completion(stepwell, monkeypatch):
    monkeypatch.setenv("COMP_LINE", "python train.py scheduler=co")
    assert stepwell("train", "-sc", "query=bash").out.split() == [
        "scheduler=constant",
        "scheduler=cosine",
    ]


@pytest.mark.parametrize(
    ("typed", "name"), [("Cosine", "cosine"), ("ReduceLROnPlateau", "plateau")]
)
def test_option_names_ignore_case(typed, name):
    assert settings(f"scheduler={typed}").scheduler.name == name


def test_data_picks_the_model_unless_the_command_line_does():
    assert settings("data=cifar10").model.name == "resnet"
    assert settings("model=mlp", "data=cifar10").model.name == "mlp"


def test_an_experiments_model_beats_the_datas_choice():
    write("mine.yaml", "model: mlp\n")
    assert settings("experiment=mine.yaml", "data=cifar10").model.name == "mlp"


def test_another_option_drops_the_experiments_keys_and_says_so(capsys):
    assert settings("experiment=sgd_one_cycle").optimizer.lr == 0.05
    assert settings("experiment=sgd_one_cycle", "optimizer=adamw").optimizer.lr == 1e-3
    assert "optimizer.momentum" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_experiment_in_any_unicode_encoding(encoding):
    path = Path(write("conf/experiment/mine.yaml", ""))
    path.write_text("# @package _global_\r\ntrain:\r\n  epochs: 010\r\n", encoding=encoding)
    assert settings("experiment=mine").train.epochs == 10


def test_yaml_leaves_text_as_it_was_typed():
    write("mine.yaml", "paths: {logs_dir: 2024_01, saved_models_dir: no}")
    paths = settings("experiment=mine.yaml").paths
    assert (paths.logs_dir, paths.saved_models_dir) == ("2024_01", "no")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  epoks: 3", "Did you mean 'epochs'?"),
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("train: [", "mine.yaml"),
    ],
)
def test_a_fault_in_a_file_is_named(refused, text, message):
    write("mine.yaml", text)
    assert message in refused("experiment=mine.yaml")


def test_a_file_with_a_built_ins_name_is_pointed_out(capsys):
    write("conf/optimizer/sgd.yaml", "name: sgd\n")
    settings()
    assert "conf/optimizer/sgd.yaml has a built-in's name" in capsys.readouterr().err


def test_config_dir_adds_options(stepwell):
    write("more/optimizer/hot.yaml", "defaults: [sgd, _self_]\nlr: 0.7\n")
    shown = stepwell("train", "--config-dir", "more", "optimizer=hot", "--cfg", "job").out
    assert yaml.safe_load(shown)["optimizer"]["lr"] == 0.7


def test_any_path_works_unquoted(train):
    x, y = blobs()
    np.savez("a=b, (é)~.npz", x_train=x, y_train=y)
    run = train("data=arrays", "data.path=a=b, (é)~.npz", folder="run {1}, [ü] 100%")
    assert run.model().output_shape == (None, 3)


def test_runs_in_one_second_get_their_own_folders():
    assert len({Composer().job([]).folder.path for _ in range(5)}) == 5


def test_callbacks_get_plain_lists_and_dicts(train):
    train("model=mlp", *callback("Recorder", sizes="[1,2]", names="{a:b}"))
    assert json.loads(Path("arguments.json").read_text()) == {"sizes": [1, 2], "names": {"a": "b"}}


def test_a_built_in_experiment_reaches_the_score_it_states(stepwell):
    command = (BUILT_IN / "experiment/sgd_one_cycle.yaml").read_text().splitlines()[1]
    stepwell("train", *shlex.split(command)[3:], "hydra.run.dir=run")
    assert Run(Path("run")).summary["metrics"]["val_accuracy"] >= 0.98
