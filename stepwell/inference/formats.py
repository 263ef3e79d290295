"""Each export format: how a model is written to it, and run again in its own runtime."""

import importlib.util
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from stepwell import internals
from stepwell.errors import InputError
from stepwell.inference.inputs import Inputs
from stepwell.inference.trained import Trained

Runner = Callable[[Inputs], np.ndarray]

ONNX_OPSET = 17


@dataclass(frozen=True)
class Format:
    file_name: str
    write: Callable[[Trained, Path, Iterable[Inputs] | None], None]
    load: Callable[[Trained, Path], Runner]
    extra: str = ""
    modules: tuple[str, ...] = ()
    cannot_hold: tuple[type[keras.Layer], ...] = ()
    is_quantised: bool = False

    def check_installed(self) -> None:
        if not all(map(importlib.util.find_spec, self.modules)):
            raise InputError(
                f"This format needs an extra. In stepwell's folder, run: "
                f'pip install ".[{self.extra}]"'
            )


def _frozen(trained: Trained) -> Any:
    forward = tf.function(lambda x: trained.model(x, training=False), autograph=False)
    return internals.frozen(forward.get_concrete_function(trained.spec))


def _write_saved_model(trained: Trained, path: Path, _: object) -> None:
    trained.model.export(path, "tf_saved_model", verbose=False, input_signature=[trained.spec])


def _load_saved_model(trained: Trained, path: Path) -> Runner:
    loaded = tf.saved_model.load(str(path))
    return lambda x: loaded.serve(trained.as_tensors(x)).numpy()


def _write_litert(trained: Trained, path: Path, calibration: Iterable[Inputs] | None) -> None:
    converter = tf.lite.TFLiteConverter.from_concrete_functions([_frozen(trained)])
    if calibration:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            tf.nest.flatten(trained.as_tensors(x)) for x in calibration
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def _load_litert(trained: Trained, path: Path) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=path.read_bytes())
    entries, (outlet,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(x: Inputs) -> np.ndarray:
        arrays = [np.asarray(values) for values in tf.nest.flatten(x)]
        for entry, values in zip(entries, arrays, strict=True):
            interpreter.resize_tensor_input(entry["index"], values.shape)
        interpreter.allocate_tensors()
        for entry, values in zip(entries, arrays, strict=True):
            scale, zero = entry["quantization"]
            values = np.clip(np.round(values / scale + zero), -128, 127) if scale else values
            interpreter.set_tensor(entry["index"], values.astype(entry["dtype"]))
        interpreter.invoke()
        scale, zero = outlet["quantization"]
        return (interpreter.get_tensor(outlet["index"]).astype(np.float32) - zero) * (scale or 1)

    return run


def _write_onnx(trained: Trained, path: Path, _: object) -> None:
    import tf2onnx

    # Keras' own export makes a Normalization's constants into inputs.
    frozen = _frozen(trained)
    names = [[tensor.name for tensor in some] for some in (frozen.inputs, frozen.outputs)]
    plain = {name: name.removesuffix(":0") for name in names[0]} | {names[1][0]: "outputs"}
    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(), "stepwell", *names, tensors_to_rename=plain, opset=ONNX_OPSET
    )
    path.write_bytes(model.SerializeToString())


def _load_onnx(trained: Trained, path: Path) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(x: Inputs) -> np.ndarray:
        arrays = [tensor.numpy() for tensor in tf.nest.flatten(trained.as_tensors(x))]
        return session.run(
            None, {e.name: a for e, a in zip(session.get_inputs(), arrays, strict=True)}
        )[0]

    return run


def _load_h5(trained: Trained, path: Path) -> Runner:
    own = {type(layer).__name__: type(layer) for layer in internals.all_layers(trained.model)}
    model = keras.saving.load_model(path, own, compile=False, safe_mode=not trained.trusts_code)
    return lambda x: model.predict_on_batch(trained.as_tensors(x))


TEXT = (keras.layers.StringLookup,)
LITERT = (_write_litert, _load_litert, "litert", ("ai_edge_litert",), TEXT)
FORMATS = {
    "litert": Format("model.tflite", *LITERT),
    "litert-int8": Format("model-int8.tflite", *LITERT, is_quantised=True),
    "onnx": Format("model.onnx", _write_onnx, _load_onnx, "onnx", ("tf2onnx", "onnxruntime"), TEXT),
    "saved_model": Format("saved_model", _write_saved_model, _load_saved_model),
    "h5": Format("model.h5", lambda trained, path, _: trained.model.save(path), _load_h5),
}
