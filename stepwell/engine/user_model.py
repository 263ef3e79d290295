"""Building the user's own model, and refusing one that could not be trained as it asks."""

import tempfile
from pathlib import Path

import keras

from stepwell import internals, user_code
from stepwell.errors import InputError, describe
from stepwell.schema.model import CustomModel

OWN_TRAINING = ("train_step", "test_step", "compute_loss", "compute_metrics")


def build_user_model(
    settings: CustomModel, input_shape: tuple[int, ...], outputs: int
) -> keras.Model:
    if settings.is_saved:
        try:
            model = keras.saving.load_model(settings.path, compile=False)
        except Exception as error:
            raise InputError(
                f"model.path: cannot load {settings.path}. If it holds your own layers or a "
                "Lambda, load it in a function, and set model.path=net.py:build. "
                f"{describe(error)}"
            ) from error
    else:
        build = user_code.load("model.path", settings.path)
        user_code.check_arguments("model.args", build, settings.args, positional=2)
        with internals.models_remembering_arguments():
            model = user_code.call("model.path", build, (input_shape, outputs), settings.args)
    if not isinstance(model, keras.Model):
        raise InputError(f"model.path must give a keras.Model, but gave {type(model).__name__}")
    for method in OWN_TRAINING:
        if getattr(getattr(model, method), "__func__", None) is not getattr(keras.Model, method):
            raise InputError(
                f"model.path: {type(model).__name__} has its own {method}, which stepwell's "
                "training loop would not run. Remove it. Extra loss terms work through add_loss."
            )
    # train.precision alone decides what the layers compute in, and the saved model is float32.
    keras.config.set_dtype_policy("float32")
    for layer in internals.all_layers(model):
        if layer.dtype_policy.name.startswith("mixed_"):
            layer.dtype_policy = "float32"
        elif layer.variable_dtype in ("float16", "bfloat16", "float64") and layer.weights:
            raise InputError(
                f"model.path: the layer {layer.name} has {layer.variable_dtype} weights. "
                "Build it in float32, and set train.precision."
            )
    if model.compiled:
        internals.save_as_uncompiled(model)
        del model.optimizer
    return model


def check_saving(model: keras.Model) -> list[str]:
    """Try to save and load a model that holds the user's own classes. Returns notes."""
    classes = {type(layer) for layer in internals.all_layers(model)}
    own = {kind.__name__: kind for kind in classes if not kind.__module__.startswith("keras.")}
    if not own and keras.layers.Lambda not in classes:
        return []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        try:
            model.save(path)
        except Exception as error:
            raise InputError(
                f"model.path: Keras cannot save this model. {describe(error)}"
            ) from error
        try:
            keras.saving.load_model(path, custom_objects=own, safe_mode=False)
        except Exception as error:
            return [
                "Keras can save this model but not load it again, so only load_weights will open "
                f"the saved files. {describe(error)}"
            ]
    return []
