"""Embed class descriptions with the text tower that belongs to a vision-language backbone."""

import hashlib
import html
import json
import string
from collections import Counter
from typing import Any, cast

import ftfy
import numpy as np
import torch
from filelock import FileLock
from safetensors import safe_open
from torch import Tensor

from datamodules.io.storage import create_private_cache, open_atomic
from experiments.models.hub import WeightPin, fetch_text_files, fetch_weights

BATCH_SIZE = 32
EMBEDDING_KEY = "token_embedding.weight"
REMOVE_PUNCTUATION = str.maketrans("", "", string.punctuation)


def clean_prompts(prompts: list[str]) -> list[str]:
    """Clean the text as in the tower's training, but keep punctuation that tells prompts apart."""
    repaired = [html.unescape(ftfy.fix_text(prompt)) for prompt in prompts]
    punctuated = [" ".join(text.replace("_", " ").lower().split()) for text in repaired]
    canonical = [" ".join(text.translate(REMOVE_PUNCTUATION).split()) for text in punctuated]
    counts = Counter(canonical)
    return [
        plain if counts[plain] == 1 else full
        for plain, full in zip(canonical, punctuated, strict=True)
    ]


def embed_descriptions(name: str, pin: WeightPin, prompts: list[str]) -> np.ndarray:
    """Return cached unit vectors of shape (classes, dim), in the backbone's feature space."""
    prompts = clean_prompts(prompts)
    key = hashlib.sha256(json.dumps([pin.sha256, prompts]).encode()).hexdigest()
    file = create_private_cache("features") / f"{key[:32]}.npy"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with open_atomic(file) as stream:
                np.save(stream, _run_text_tower(name, pin, prompts).numpy())
        return np.load(file)


@torch.no_grad()
def _run_text_tower(name: str, pin: WeightPin, prompts: list[str]) -> Tensor:
    """Only the embeddings of the prompts' tokens are loaded: the whole table has 790 MB."""
    from open_clip import CustomTextCLIP
    from tokenizers import Tokenizer

    config_file, tokenizer_file = fetch_text_files(name, pin)
    config = json.loads(config_file.read_bytes())
    config = {key: value for key, value in config["model_cfg"].items() if key != "custom_text"}
    loaded = Tokenizer.from_file(str(tokenizer_file))
    # tokenizers 1.0 encodes only after `compile`, and transformers needs an earlier version.
    encode = (loaded.compile() if hasattr(loaded, "compile") else cast(Any, loaded)).encode
    length = config["text_cfg"]["context_length"]
    tokens = torch.zeros(len(prompts), length, dtype=torch.long)  # The padding token is 0.
    for row, prompt in zip(tokens, prompts, strict=True):
        *words, end = encode(prompt).ids
        row[: len(words) + 1] = torch.tensor([*words[: length - 1], end])
    vocabulary, tokens = tokens.unique(return_inverse=True)
    config["text_cfg"]["vocab_size"] = len(vocabulary)
    with torch.device("meta"):
        tower = CustomTextCLIP(**config).text
    with safe_open(fetch_weights(name, pin), "pt") as file:
        state = {k: file.get_tensor(f"text.{k}") for k in tower.state_dict() if k != EMBEDDING_KEY}
        table = file.get_slice(f"text.{EMBEDDING_KEY}")
        state[EMBEDDING_KEY] = torch.cat([table[i : i + 1] for i in vocabulary.tolist()])
    tower.load_state_dict(state, assign=True)
    tower.eval()
    return torch.nn.functional.normalize(torch.cat(list(map(tower, tokens.split(BATCH_SIZE)))))
