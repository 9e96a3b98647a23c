"""Every config key of a run, with its default and its help text."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic.dataclasses import dataclass

from experiments.config.backbones import BackboneSpec, parse_backbones
from experiments.config.methods import METHODS, MethodSpec
from muvo.config import MuvoConfig
from peerreview.config import PYDANTIC_CONFIG, EnsembleConfig, ReviewConfig, TrainingConfig
from peerreview.config import define_field as define

Precision = Literal["auto", "bf16", "int8", "int8-bf16", "32"]
# These have int8 linear layers, and the other layers in float32 or in bf16.
INT8_PRECISIONS: tuple[Precision, ...] = ("int8", "int8-bf16")
BF16_PRECISIONS: tuple[Precision, ...] = ("bf16", "int8-bf16")
Accelerator = Literal["auto", "cpu", "cuda", "mps"]
PINS_PATTERN = r"^([^:,]+:[\w.-]+:[0-9a-f]{64}(,|$))+$"
DatasetName = Literal[
    "folders", "shapes", "coil20", "office-home", "domainnet", "office31", "visda"
]
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]


@dataclass(frozen=True, config=PYDANTIC_CONFIG)
class RunConfig:
    source: Path | list[Path] | None = define(None, "class directories, or a CSV; repeatable")
    target: Path | None = define(None, "images to label, in any directory tree")
    labels: Path | None = define(None, "target labels: class directories, or a CSV of path,label")
    test: Path | None = define(None, "class directories or a CSV, used only to measure accuracy")
    classes: Path | None = define(None, "CSV of label,description; it may add classes")
    rename_classes: Path | None = define(None, "CSV of label,new_label: rename, merge or remove")
    allow_new_classes: bool = define(False, "accept names that could be synonyms or misspellings")
    dataset: DatasetName = define("folders", "your own directories, or a data set in --data")
    data: Path | None = define(None, "directory or archive of the --dataset")
    task: str | None = define(None, "source and target domain of the --dataset, such as A-C")
    shots: int = define(3, "labelled target images per class of the --dataset: 0, 1 or 3")
    lists: Path | None = define(None, "local copy of the standard split lists")
    reviewed: Path | None = define(None, "finished run whose accepted labels muvo trains on")
    teacher: Path | None = define(None, "finished run that distill learns from")
    previous: Path | None = define(None, "finished run that this one repeats; see reshift update")
    checkpoint: Path | None = define(None, "Lightning checkpoint that reshift import reads")
    holdout: float = define(0.1, "fraction of the pool that distill does not train on", gt=0, lt=1)

    method: MethodName = define("auto", "adaptation method")
    preset: str | None = define(None, "named config; paper is the method as published")
    backbone: str | None = define(None, "timm model; for auto, several as NAME@SIDE,NAME@SIDE")
    weights: Path | None = define(None, "local file with the backbone's weights")
    pretrained: bool = define(True, "false starts from random weights")
    weight_pins: str | None = define(
        None, "hub weights as NAME:REVISION:SHA256", pattern=PINS_PATTERN
    )
    recipe: str | None = define(None, "digest of auto's constants, which the run records")
    disabled_augmentations: str | None = define(None, "comma-separated, or none; default: detected")
    fine_tune: Literal["auto", "true", "false"] = define("false", "auto's fine-tuning stage")
    fine_tune_backbone: str = define("resnet18.tv_in1k@64/3", "its network; /3 keeps three stages")
    fine_tune_steps: int = define(640, "the batches of that stage", ge=1, le=10**7)
    image_size: int | None = define(None, "default: the source's, in 32 to 224", ge=16, le=2048)
    fit: Literal["pad", "squash"] = define("pad", "how images are resized to a square")
    steps: int = define(100, "batches per round, or in total without rounds", ge=1, le=10**7)
    rounds: int = define(15, "maximum number of review rounds", ge=0, le=1000)
    batch_size: int = define(48, "images per stream, summed over all devices", ge=2, le=16_384)
    seed: int = define(0, "seed of initial weights, batches and embeddings", ge=0, lt=2**31)
    evaluate_every: int | None = define(None, "steps between evaluations, without rounds", ge=1)
    epoch_steps: int | None = define(None, "steps between log entries, without rounds", ge=1)

    report: bool = define(True, "false skips report.html and the plots")
    name: str | None = define(None, "this run's name in reports")
    group: str | None = define(None, "this run's wandb group")
    accelerator: Accelerator = define("auto", "auto is cuda if it is usable, and otherwise cpu")
    devices: int = define(1, "GPUs per node, or CPU processes", ge=1, le=64)
    nodes: int = define(1, "number of machines, under SLURM or torchrun", ge=1, le=256)
    precision: Precision = define("auto", "auto is the fastest; int8 is for frozen backbones")
    compile: bool = define(False, "apply torch.compile to a fine-tuned backbone")
    cuda_graph: bool = define(False, "replay MuVo's step as a CUDA graph, on a single GPU")
    wandb: Literal["offline", "online", "disabled"] = define("offline", "online uploads metrics")
    wandb_images: bool = define(False, "also log the report, which has thumbnails of your images")

    review: ReviewConfig = field(default_factory=ReviewConfig)
    panel: EnsembleConfig = field(default_factory=EnsembleConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    muvo: MuvoConfig = field(default_factory=MuvoConfig)

    @property
    def spec(self) -> MethodSpec:
        return METHODS[self.method]

    @property
    def unused_groups(self) -> set[str]:
        return {"review", "panel", "training", "muvo"} - self.spec.config_groups

    @property
    def sources(self) -> list[Path]:
        return self.source if isinstance(self.source, list) else [self.source] * bool(self.source)  # type: ignore[list-item]

    @property
    def world_size(self) -> int:
        return self.devices * self.nodes

    @property
    def backbones(self) -> list[BackboneSpec]:
        assert self.backbone is not None and self.image_size is not None
        return parse_backbones(self.backbone, self.image_size)

    @property
    def fine_tune_spec(self) -> BackboneSpec:
        return parse_backbones(self.fine_tune_backbone, self.image_size or 224)[0]


# A run may resume with other values of these. Input files are compared by content instead.
RESUME_IGNORED_KEYS = {
    *("source", "target", "labels", "test", "classes", "data", "lists", "weights", "reviewed"),
    *("teacher", "previous", "rename_classes", "allow_new_classes", "weight_pins", "recipe"),
    *("name", "group", "devices", "nodes", "wandb", "wandb_images", "report", "compile"),
    *("accelerator", "cuda_graph", "checkpoint"),
}
MOVABLE_INPUTS = ("source", "target", "labels", "test", "classes")
