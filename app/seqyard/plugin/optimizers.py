"""The optimizers that `optimizer.name` can name, and their own arguments."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from seqyard.config.schema import OptimizerSettings
from seqyard.config.validation import validate
from seqyard.errors import InputError, suggest
from seqyard.plugin.arguments import arguments_schema, parameters_of
from seqyard.plugin.registry import Origin, Registry, Source
from seqyard.startup import load_engine

Maker = TypeVar("Maker", bound=Callable[..., Any])

OPTIMIZERS: Registry[Callable[..., Any]] = Registry("optimizer")
# Every Keras optimizer has these arguments, and the loop does their work.
_REPLACED = {
    **dict.fromkeys(("clipnorm", "clipvalue", "global_clipnorm"), "optimizer.clip_norm"),
    **dict.fromkeys(("use_ema", "ema_momentum", "ema_overwrite_frequency"), "optimizer.average_decay"),
    "gradient_accumulation_steps": "training.accumulate",
    "loss_scale_factor": "training.precision",
}
_SHARED = OptimizerSettings.model_fields.keys() - OptimizerSettings.ARGUMENTS


def register_optimizer(name: str) -> Callable[[Maker], Maker]:
    """Lets `optimizer.name` name a Keras optimizer's class, or a function that makes one.

    It is given `learning_rate`. Its other arguments are settings under `optimizer`. See docs/loop.md.
    """
    origin = Origin.of_caller()
    if not isinstance(name, str):
        raise InputError('register_optimizer needs a name: write @register_optimizer("name").')

    def decorate(maker: Maker) -> Maker:
        if not callable(maker) or "learning_rate" not in parameters_of(maker):
            raise InputError(
                f"the optimizer '{name}' should be a class or a function with the argument learning_rate; "
                f"found {maker!r}."
            )
        if taken := parameters_of(maker).keys() & _SHARED - {"learning_rate", "weight_decay", "name"}:
            raise InputError(
                f"the optimizer '{name}' has the argument {min(taken)}, and optimizer.{min(taken)} is a "
                "setting of Seqyard's. Rename the argument."
            )
        OPTIMIZERS.add(name, maker, origin)
        return maker

    return decorate


def optimizers() -> Registry[Callable[..., Any]]:
    """The table, with the built-in ones in it. It loads the engine."""
    load_engine()
    import keras

    from seqyard.backend.muon import Muon

    of_keras = {
        name.lower(): value
        for name, value in vars(keras.optimizers).items()
        if isinstance(value, type) and issubclass(value, keras.optimizers.Optimizer)
        if not name.endswith("Optimizer")  # The base class, and those that only wrap others
    }
    adam, muon = (partial(one, beta_2=0.99) for one in (keras.optimizers.Adam, Muon))
    for name, maker in (of_keras | {"adam": adam, "adamw": adam, "muon": muon}).items():
        OPTIMIZERS.add(name, maker, Origin(__name__, Path(__file__).resolve(), 0))
    return OPTIMIZERS


def resolve_optimizer(settings: OptimizerSettings, source: Source | None = None) -> OptimizerSettings:
    """With the optimizer's own arguments validated, and its defaults in place of Seqyard's."""
    takes = next((own for family, own in settings.FAMILIES.items() if settings.name in family), set())
    given = settings.model_dump(exclude_defaults=True, exclude=_SHARED)
    is_taken = any(entry.source == "plugin" for entry in OPTIMIZERS.claims(settings.name))
    if takes and given.keys() <= takes and not is_taken:
        return settings  # So that the usual case waits for no engine
    entry = optimizers().entry(settings.name, source)
    arguments = _arguments(settings, entry.value).model_dump(mode="json")
    kept = arguments.keys() if entry.source == "plugin" else {*settings.ARGUMENTS, *settings.model_fields_set}
    own = {name: value for name, value in arguments.items() if name in kept}
    return validate(OptimizerSettings, settings.model_dump(exclude_unset=True) | own, "optimizer")


def build_optimizer(settings: OptimizerSettings, source: Source | None = None) -> Any:
    """Weight decay is decoupled from the gradient, as in AdamW."""
    maker = optimizers().get(settings.name, source)
    parameters, given = parameters_of(maker), dict(_arguments(settings, maker))
    if decay := parameters.get("weight_decay"):
        given["weight_decay"] = settings.weight_decay or (None if decay.default is None else 0.0)
    # A subclass may itself fix an argument that it inherits, so no default is passed.
    changed = {name: value for name, value in given.items() if value != parameters[name].default}
    try:
        optimizer = maker(learning_rate=settings.learning_rate, **changed)
    except ValueError as error:
        raise InputError(f"the optimizer '{settings.name}' refuses its settings: {error}") from error
    _require_usable(settings.name, optimizer)
    if settings.weight_decay and not decay:
        optimizer.weight_decay = settings.weight_decay
    return optimizer


def _arguments(settings: OptimizerSettings, maker: Callable[..., Any]) -> Any:
    schema = arguments_schema(maker, without={*_SHARED, *_REPLACED})
    given, known = settings.model_dump(exclude_unset=True, exclude=_SHARED), schema.model_fields
    for key in given.keys() - known.keys():
        if key in _REPLACED:
            raise InputError(
                f"optimizer.{key}: the loop does this for every optimizer. Use {_REPLACED[key]}."
            )
        if key not in settings.ARGUMENTS:
            names = [*sorted(_SHARED), *known]
            raise InputError(
                f"unknown setting 'optimizer.{key}'.{suggest(key, names)} Known for {settings.name}: "
                f"{', '.join(names)}."
            )
        if given.pop(key) != OptimizerSettings.model_fields[key].default:  # Every stored config has those.
            raise InputError(f"optimizer: {key} has no effect on {settings.name}; remove it.")
    return validate(schema, given, "optimizer")


def _require_usable(name: str, optimizer: Any) -> None:
    import keras

    if not isinstance(optimizer, keras.optimizers.Optimizer):
        raise InputError(f"the optimizer '{name}' should be a Keras optimizer; found {optimizer!r}.")
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer | keras.optimizers.MultiOptimizer):
        raise InputError(
            f"the optimizer '{name}' is a {type(optimizer).__name__}, and the loop sets the rate of a "
            "single optimizer. It scales the loss itself, by training.precision."
        )
    if not isinstance(optimizer.learning_rate, keras.Variable):
        raise InputError(
            f"the optimizer '{name}' has a schedule of its own. Give it the learning_rate as a number, and "
            "use optimizer.schedule or a callback."
        )
    for key in ("use_ema", "gradient_accumulation_steps", "loss_scale_factor"):
        if getattr(optimizer, key):
            raise InputError(f"the optimizer '{name}' sets {key}. Use {_REPLACED[key]} instead.")
