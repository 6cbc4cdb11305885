"""The settings that every task shares. Tasks and models declare their own beside their code."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(gt=0, le=1000)]
Count = Annotated[int, Field(gt=0, lt=2**63)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Direction = Literal["lowest", "highest"]
Precision = Literal["auto", "float32", "bfloat16_products", "mixed_bfloat16", "mixed_float16"]


class Options(BaseModel):
    """A frozen group of typed settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_not_one(cls, value: Any, convert: ValidatorFunctionWrapHandler) -> Any:
        converted = convert(value)
        if isinstance(value, bool) and not isinstance(converted, bool):
            raise ValueError(f"should be a number; found {str(value).lower()}")
        return converted


class OptimizerSettings(Options):
    """Any other key is an argument of the optimizer, which `plugin/optimizers.py` validates."""

    model_config = ConfigDict(extra="allow")
    ARGUMENTS: ClassVar[frozenset[str]] = frozenset({"beta_1", "beta_2", "momentum"})
    # The usual optimizers, by those of the arguments that they take
    FAMILIES: ClassVar[dict[tuple[str, ...], set[str]]] = {
        ("adam", "adamw", "muon"): {"beta_1", "beta_2"},
        ("rmsprop", "sgd"): {"momentum"},
    }

    name: str = "adamw"
    learning_rate: PositiveFloat = 0.005
    schedule: Literal["by_epoch", "constant", "cosine", "linear"] = "linear"
    warmup_fraction: Share = 0.05
    decay_fraction: Share = 0.7
    level_epochs: NonNegativeInt = 1
    epoch_decay: float = Field(default=0.5, gt=0, le=1)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = 1.0
    beta_1: Rate = 0.9
    beta_2: Rate = 0.99
    momentum: Rate = 0.0
    average_decay: Rate = 0.0

    @model_validator(mode="after")
    def _only_what_applies(self) -> Self:
        if self.schedule != "by_epoch":
            for key in ("epoch_decay", "level_epochs"):
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise ValueError(f"{key} has no effect on the {self.schedule} schedule; remove it")
        return self

    @classmethod
    def without_arguments(cls, section: dict[str, Any], name: str) -> dict[str, Any]:
        """`section` for the optimizer `name`: without the last one's arguments, unless they are alike."""
        both = {section.get("name", "adamw"), name}
        if len(both) == 1 or any(both <= set(family) for family in cls.FAMILIES):
            return section
        return {
            key: value for key, value in section.items() if key in cls.model_fields.keys() - cls.ARGUMENTS
        }


class TrainingSettings(Options):
    """What is None here is chosen from the task and its data when training starts."""

    steps: Count | None = None
    epochs: float | None = Field(default=None, gt=0, le=1e9)
    batch_size: Count = 64
    batch_tokens: Count = 2048
    seed: int = Field(default=0, ge=0, lt=2**31)
    label_smoothing: Rate = 0.0
    loss_per: Literal["token", "sequence"] = "token"
    log_every: Count = 50
    eval_every: Count | None = None
    eval_examples: Count = 2000
    checkpoint_every: Count = 500
    best_metric: str | None = None
    best_is: Direction | None = None
    keep: Literal["auto", "best", "latest"] = "best"  # Which checkpoint answers
    patience: int = Field(default=0, ge=0, lt=2**63)
    refit: bool = False
    init_from: str | None = None
    rehearse: bool = True
    embeddings: dict[str, str] = Field(default_factory=dict)
    callbacks: dict[str, dict[str, Any]] = Field(default_factory=dict)  # Each one's arguments, by its name
    jit: bool = False
    precision: Precision = "auto"
    tf32: bool = False
    deterministic: bool = False
    accumulate: int = Field(default=1, ge=1, le=4096)
    devices: int | None = Field(default=None, ge=1, le=64)

    @field_validator("callbacks", mode="before")
    @classmethod
    def _names_alone(cls, value: Any) -> Any:
        value = [value] if isinstance(value, str) else {} if value is None else value
        if isinstance(value, list | tuple):
            if not all(isinstance(name, str) for name in value):
                raise ValueError("should be names. In Python, give objects as seqyard.train(callbacks=[...])")
            return {name: {} for name in value}
        return {k: {} if v is None else v for k, v in value.items()} if isinstance(value, dict) else value

    @field_validator("precision", mode="before")
    @classmethod
    def _half_is_mixed(cls, value: Any) -> Any:
        return f"mixed_{value}" if value in ("bfloat16", "float16") else value


class DecodingSettings(Options):
    beam: int = Field(default=4, ge=1, le=100)
    length_penalty: float = Field(default=1.0, ge=0, le=4)
    allow_unknown: bool = False
    min_probability: float | None = Field(default=None, ge=0, le=1)


class BoardSettings(Options):
    show: Literal["all", "curves", "nothing"] = "all"
    pictures_every: Count = 500
    profile: int = Field(default=0, ge=0, le=1000)


class Settings(Options):
    """All that defines a run. `params` and `model` are validated by the task and the model that they name."""

    task: str
    data: tuple[str, ...] = ()
    pretrained: Annotated[str, Field(min_length=1)] | None = None
    pretrained_revision: str | None = None
    pretrained_prefix: str = ""  # Before every source, for a model that knows its tasks by name
    params: dict[str, Any] = Field(default_factory=dict)
    model: dict[str, Any] = Field(default_factory=dict)
    optimizer: OptimizerSettings = OptimizerSettings()
    training: TrainingSettings = TrainingSettings()
    decoding: DecodingSettings = DecodingSettings()
    board: BoardSettings = BoardSettings()

    def with_precision(self, precision: Precision) -> "Settings":
        return self.model_copy(update={"training": self.training.model_copy(update={"precision": precision})})
