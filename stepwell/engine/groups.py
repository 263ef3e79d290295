"""Sorting the weights into groups, each with its own optimizer and rate."""

import inspect
from collections import defaultdict
from dataclasses import dataclass

import keras

from stepwell import internals, optimizers, user_code
from stepwell.engine.network import Network
from stepwell.engine.tracing import weight_paths
from stepwell.errors import InputError, suggest
from stepwell.patterns import BIASES_AND_NORMS, matches
from stepwell.schema import optimizer as schema

NOT_ARGUMENTS = {"name", "lr", "no_decay", "lr_multipliers", "sparse"}
WRAPPERS = ("Optimizer", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap")


@dataclass
class Group:
    kind: str
    """`main`; `sparse` for embedding tables; `adamw` for what Muon must not orthogonalise."""
    multiplier: float
    optimizer: keras.optimizers.Optimizer
    weights: list[keras.Variable]


def make_groups(network: Network) -> list[Group]:
    """The first group of each kind has no multiplier, and stands for that kind in the logs."""
    settings, weights = network.plan.settings.optimizer, network.core.trainable_weights
    paths = weight_paths(network.core)
    _check_patterns(settings, [paths[id(weight)] for weight in weights])
    kinds, head = _special_kinds(network), set(map(id, network.head.weights))
    backbone_rate = getattr(network.plan.settings.model, "backbone_rate", None)
    members: dict[tuple[str, float, bool], list[keras.Variable]] = defaultdict(list)
    members |= {(kind, 1.0, False): [] for kind in ("main", *kinds.values())}
    for weight in weights:
        fitting = [f for p, f in settings.lr_multipliers.items() if matches(paths[id(weight)], [p])]
        # A backbone that starts late needs an optimizer whose count of steps does too.
        is_late = backbone_rate is not None and id(weight) not in head
        factor = (fitting[0] if fitting else 1.0) * (
            backbone_rate if backbone_rate and is_late else 1
        )
        members[kinds.get(id(weight), "main"), factor, is_late].append(weight)
    groups = []
    for (kind, multiplier, _), some in members.items():
        optimizer = _make_optimizer(settings, kind)
        optimizer.exclude_from_weight_decay(
            [w for w in some if matches(paths[id(w)], settings.no_decay)]
        )
        optimizer.build(some)
        internals.apply_as_given(optimizer)
        groups.append(Group(kind, multiplier, optimizer, some))
    return groups


def _special_kinds(network: Network) -> dict[int, str]:
    settings = network.plan.settings.optimizer
    tables = [
        layer
        for layer in internals.all_layers(network.core)
        if isinstance(layer, keras.layers.Embedding)
    ]
    if isinstance(settings, schema.Muon):
        chosen = [*tables, network.head]
        return {id(weight): "adamw" for layer in chosen for weight in layer.trainable_weights}
    if isinstance(settings, schema.AdamSparse | schema.SgdSparse):
        return {id(weight): "sparse" for layer in tables for weight in layer.trainable_weights}
    return {}


def _make_optimizer(settings: schema.AnyOptimizer, kind: str) -> keras.optimizers.Optimizer:
    arguments = settings.model_dump(exclude=NOT_ARGUMENTS)
    # The patterns were matched already, against paths that hold more than Keras' own.
    arguments["no_decay"] = ()
    match settings:
        case schema.AdamSparse() | schema.SgdSparse() if kind == "sparse":
            own = settings.sparse.model_dump(exclude={"lr"})
            return optimizers.SparseAdamW(**own, maximize=settings.maximize, no_decay=())
        case schema.Adam():
            return (optimizers.AdamW if settings.name == "adamw" else optimizers.Adam)(**arguments)
        case schema.Sgd():
            return optimizers.SGD(**arguments)
        case schema.Muon() if kind == "adamw":
            shared = (*schema.Moments.model_fields, "weight_decay", "no_decay")
            return optimizers.AdamW(**{name: arguments[name] for name in shared})
        case schema.Muon():
            return optimizers.Muon(**arguments)
        case schema.KerasOptimizer():
            return _keras_optimizer(settings)


def _keras_optimizer(settings: schema.KerasOptimizer) -> keras.optimizers.Optimizer:
    classes = {
        name: kind
        for name, kind in vars(keras.optimizers).items()
        if isinstance(kind, type) and name not in WRAPPERS
    }
    kind = {name.lower(): kind for name, kind in classes.items()}.get(settings.class_name.lower())
    if kind is None:
        hint = suggest(settings.class_name, classes)
        raise InputError(f"optimizer.class_name: Keras has no '{settings.class_name}'. {hint}")
    known = [
        name for name in inspect.signature(kind).parameters if name not in schema.OWNED_ARGUMENTS
    ]
    for name in settings.args.keys() - known:
        hint = suggest(name, set(known) - {"kwargs"}, "Arguments")
        raise InputError(f"optimizer.args.{name} is not an argument of {kind.__name__}. {hint}")
    arguments = {"weight_decay": settings.weight_decay} | settings.args
    return user_code.call("optimizer.args", kind, (), arguments)


def _check_patterns(settings: schema.Optimizer, paths: list[str]) -> None:
    own_no_decay = [pattern for pattern in settings.no_decay if pattern not in BIASES_AND_NORMS]
    for key, patterns in (("no_decay", own_no_decay), ("lr_multipliers", settings.lr_multipliers)):
        for pattern in patterns:
            if not any(matches(path, [pattern]) for path in paths):
                names = {part for path in paths for part in path.split("/")}
                hint = suggest(pattern, names, "Layer and weight names")
                raise InputError(f"optimizer.{key}: '{pattern}' fits no trainable weight. {hint}")
