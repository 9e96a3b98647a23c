"""Backbone names, and the input size of each."""

import re
from math import ceil
from typing import NamedTuple

from datamodules.errors import InputError

DINO_SMALL, DINO_BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
CONVNEXT = "convnext_tiny.fb_in22k"
SIGLIP = "vit_base_patch16_siglip_224.v2_webli"
# Their pretraining differs, and so do their errors.
DEFAULT_BACKBONES = f"{DINO_BASE}@112,{SIGLIP}@160"
# Backbones that are the image tower of an OpenCLIP repository, which also has the text tower.
VISION_LANGUAGE_REPOSITORIES = {SIGLIP: "timm/ViT-B-16-SigLIP2"}
PINNED_REVISIONS = {  # By hub repository. Any other model is pinned when a run first uses it.
    f"timm/{DINO_SMALL}": "4610ca143709d58a633b6397a74412c2c3842454",
    f"timm/{DINO_BASE}": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    f"timm/{CONVNEXT}": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/ViT-B-16-SigLIP2": "eee10eff6dd8cabae2d7f379d4e8cfcd352030aa",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet34.tv_in1k": "1b7b21cca82ff974d341713f777bf740c2db38c4",
}
# Other backbones may have activation outliers, so they use int8 only on request.
INT8_VALIDATED_BACKBONES = {DINO_SMALL, DINO_BASE, CONVNEXT, SIGLIP}
INPUT_SIZE_RANGE = range(16, 2049)


class BackboneSpec(NamedTuple):
    name: str
    size: int
    stage_count: int | None = None  # The network is cut after this many stages.


def parse_backbones(text: str, image_size: int) -> list[BackboneSpec]:
    specs = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*([^@\s]+)(?:@([0-9]{1,4})(?:/([1-4]))?)?\s*", item)
        if not match or (match[2] and int(match[2]) not in INPUT_SIZE_RANGE):
            raise InputError(
                f"--backbone cannot be {text!r}. Use NAME or NAME@SIDE, separated by commas, with "
                f"SIDE from {INPUT_SIZE_RANGE[0]} to {INPUT_SIZE_RANGE[-1]}."
            )
        # Round up: a transformer would drop the pixels beyond its last complete patch.
        patch_match = re.search(r"patch([1-9][0-9]*)", match[1])
        patch = int(patch_match[1]) if patch_match else 1
        size = ceil(int(match[2] or image_size) / patch) * patch
        specs.append(BackboneSpec(match[1], size, int(match[3]) if match[3] else None))
    return specs
