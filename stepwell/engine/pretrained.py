"""A model that starts from timm's weights, or from an earlier run's."""

import json
import logging
import re
from pathlib import Path

import keras
import numpy as np
from keras import layers

from stepwell import internals
from stepwell.data.dataset import Dataset
from stepwell.errors import InputError, describe, suggest
from stepwell.models import timm_resnet
from stepwell.patterns import matches
from stepwell.run_folder import RunFolder
from stepwell.schema.model import Pretrained

# Other variants can have the same weights' names, and different layers between them.
PLAIN_RESNET = re.compile(r"resnet\d+|wide_resnet\d+_2")
FILES = ("config.json", "model.safetensors")
STAGES = re.compile(r"(stem|stage[1-4])\*")


def build_pretrained(settings: Pretrained, data: Dataset) -> keras.Model:
    run = RunFolder(Path(settings.path))
    model = _from_run(run, data) if run.holds_run else _from_timm(settings, data)
    body = [layer for layer in internals.all_layers(model) if internals.own_weights(layer)]
    for layer in body:
        # Its statistics come from far more rows than a batch of this data.
        is_norm = isinstance(layer, layers.BatchNormalization)
        layer.trainable = not is_norm and not matches(layer.name, settings.frozen)
    for pattern in settings.frozen:
        if not STAGES.fullmatch(pattern) and not any(matches(b.name, [pattern]) for b in body):
            hint = suggest(pattern, [layer.name for layer in body], "Layers")
            raise InputError(f"model.frozen: '{pattern}' fits no layer. {hint}")
    return model


def _from_timm(settings: Pretrained, data: Dataset) -> keras.Model:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    shape = data.input_shape
    if data.train.x.dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            "model=pretrained needs grey or RGB images as bytes from 0 to 255, but the data has "
            f"rows of shape {shape} and type {data.train.x.dtype}. Choose another model."
        )
    try:
        config = json.loads(_fetch(settings.path, FILES[0]).read_bytes())
        if not PLAIN_RESNET.fullmatch(kind := config.get("architecture", "not from timm")):
            raise InputError(
                f"model.path: {settings.path} is {kind}. stepwell loads timm's plain ResNets, such "
                "as timm/resnet50.a1_in1k. Bring any other as model=custom."
            )
        weights, scaling = load_file(_fetch(settings.path, FILES[1])), config["pretrained_cfg"]
        backbone = timm_resnet(shape, weights, scaling["mean"], scaling["std"])
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"model.path: {settings.path} must be a run, or hold timm's {' and '.join(FILES)}. "
            f"{describe(error)}"
        ) from error
    # At unit scale, the features let a new head learn at the usual rate within a few steps.
    features = layers.LayerNormalization(epsilon=1e-5, center=False, scale=False)(backbone.output)
    return _with_head(backbone.input, layers.Dropout(settings.dropout)(features), data)


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_absolute():
        return Path(source, name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A copy that is here stays in use, so that a resumed run needs no network.
    if isinstance(cached := try_to_load_from_cache(source, name), str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # The hub's own errors, and those of its HTTP client.
        raise InputError(
            f"Cannot download {source} from the Hugging Face hub ({type(error).__name__}). Check "
            f"the name and the network; or copy its {' and '.join(FILES)} into a folder and set "
            "model.path=FOLDER; or train from scratch with model=cnn."
        ) from error


def _with_head(inputs: keras.KerasTensor, x: keras.KerasTensor, data: Dataset) -> keras.Model:
    head = layers.Dense(data.num_outputs, kernel_initializer="zeros", name="head")
    return keras.Model(inputs, head(x), name="pretrained")


def _from_run(run: RunFolder, data: Dataset) -> keras.Model:
    """The run's scaling and model, with its last layer too if that predicts the same classes."""
    path = run.scored_model()
    try:
        saved = keras.saving.load_model(path, compile=False)
        *scaling, core = _up_to_core(saved)
        head = core.layers[-1]
        if not isinstance(head, layers.Dense):
            raise TypeError(f"its last layer is a {type(head).__name__}, not a Dense")
        body = keras.Model(core.inputs[0], head.input, name="backbone")
    except Exception as error:
        raise InputError(
            f"model.path: cannot take the model of {run} apart. Load it in a function of your "
            f"own, with model=custom. {describe(error)}"
        ) from error
    if data.columns or isinstance(saved.input, dict):
        raise InputError("model=pretrained cannot start from, or train on, a table")
    if (shape := tuple(saved.input.shape[1:])) != data.input_shape:
        hint = f" Set data.image_size=[{shape[0]},{shape[1]}]." if shape[2:] == (3,) else ""
        raise InputError(
            f"model.path: {run} takes rows of shape {shape}, but the data's are "
            f"{data.input_shape}.{hint}"
        )
    x = inputs = keras.Input(shape, dtype=saved.input.dtype)
    for layer in (*scaling, body):
        layer.name = layer.name.replace("stepwell_", "earlier_")
        x = layer(x)
    classes = path.with_name("classes.json")
    if classes.exists() and json.loads(classes.read_bytes()) == data.classes:
        return keras.Model(inputs, head(x), name="pretrained")
    return _with_head(inputs, x, data)


def _up_to_core(saved: keras.Model) -> list[keras.Layer]:
    end = max(at for at, layer in enumerate(saved.layers) if isinstance(layer, keras.Model))
    return saved.layers[1 : end + 1]
