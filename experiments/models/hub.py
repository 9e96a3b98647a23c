"""Pretrained weights from the Hugging Face hub, pinned by revision and verified by SHA-256."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub as hub
import timm
from filelock import FileLock
from huggingface_hub.errors import RevisionNotFoundError

from datamodules.errors import InputError
from datamodules.io.storage import create_private_cache, hash_file, write_text_atomic
from experiments.config.backbones import PINNED_REVISIONS, VISION_LANGUAGE_REPOSITORIES

CONNECT_TIMEOUT_SECONDS = 10
TEXT_FILES = ("open_clip_config.json", "tokenizer.json")
# Called in the downloading thread with a file's byte count, before its download starts.
DOWNLOAD_LISTENER = ContextVar[Callable[[str, int], None] | None]("listener", default=None)


class WeightPin(NamedTuple):
    revision: str
    sha256: str


def parse_pins(text: str | None) -> dict[str, WeightPin]:
    """The format is NAME:REVISION:SHA256, with commas between entries."""
    entries = (entry.split(":") for entry in text.split(",")) if text else ()
    return {name: WeightPin(revision, digest) for name, revision, digest in entries}


def pin_weights(names: Iterable[str], text: str | None) -> str:
    """Return pins for `names`, keeping those that `text` already has."""
    pins = parse_pins(text)
    for name in (names := list(dict.fromkeys(names))):
        if name not in pins:
            file = fetch_weights(name, None)
            pins[name] = WeightPin(file.parent.name, _hash_weights(file))
    return ",".join(":".join((name, *pins[name])) for name in names)


def get_pretrained_config(name: str) -> Any:
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        raise InputError(f"timm has no model '{name}'. Use a --backbone like resnet18.tv_in1k.")
    return config


def fetch_weights(name: str, pin: WeightPin | None) -> Path:
    """Return the cached file. The network is used only if there is none."""
    config = get_pretrained_config(name)
    if name in VISION_LANGUAGE_REPOSITORIES:
        file = fetch_file(VISION_LANGUAGE_REPOSITORIES[name], "open_clip_model.safetensors", pin)
    elif config.hf_hub_id:
        file = fetch_file(config.hf_hub_id, "model.safetensors", pin)
    elif config.url:  # These URLs contain a hash of their file.
        with _report_download_errors(name):
            file = Path(timm.models._hub.download_cached_file(config.url, check_hash=True))
    else:
        raise InputError(f"{name} has no pretrained weights. Pass --weights or --pretrained false.")
    if pin and (digest := _hash_weights(file)) != pin.sha256:
        raise InputError(
            f"The weights of {name} have changed: {file} has SHA-256 {digest}, but the run used "
            f"{pin.sha256}. Delete that file to download it again."
        )
    return file


def _hash_weights(file: Path) -> str:
    """Hashing takes seconds, so the digest is cached until the file's inode changes."""
    status = file.stat()
    identity = str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    with suppress(OSError):  # Prediction must also work with a read-only home directory.
        record = (
            create_private_cache("weights") / hashlib.sha256(ascii(identity).encode()).hexdigest()
        )
        with FileLock(record.with_suffix(".lock")):
            if not record.exists():
                write_text_atomic(record, hash_file(file))
            return record.read_text()
    return hash_file(file)


def fetch_text_files(name: str, pin: WeightPin | None) -> list[Path]:
    """Return a vision-language backbone's config and tokenizer. Other backbones have none."""
    if name not in VISION_LANGUAGE_REPOSITORIES:
        return []
    return [fetch_file(VISION_LANGUAGE_REPOSITORIES[name], file, pin) for file in TEXT_FILES]


def fetch_file(repository: str, file_name: str, pin: WeightPin | None) -> Path:
    revision = pin.revision if pin else PINNED_REVISIONS.get(repository, "main")
    with _report_download_errors(repository):
        return _fetch_from_hub(repository, file_name, revision, is_exact=pin is not None)


@contextmanager
def _report_download_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's errors and its transport's share no base class.
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"The weights of {name} are not cached, and the download failed ({cause}). Repeat the "
            "command with a network, or import a bundle from another machine: see `reshift cache`."
        ) from None


def _fetch_from_hub(repository: str, file_name: str, revision: str, is_exact: bool) -> Path:
    if isinstance(
        cached := hub.try_to_load_from_cache(repository, file_name, revision=revision), str
    ):
        return Path(cached)
    try:
        # Unlike the download, this request fails at once without a network.
        url = hub.hf_hub_url(repository, file_name, revision=revision)
        metadata = hub.get_hf_file_metadata(url, timeout=CONNECT_TIMEOUT_SECONDS)
    except Exception as error:
        # A mirror or an offline cache may lack the default revision. The run pins what it gets.
        has_cached_main = isinstance(hub.try_to_load_from_cache(repository, file_name), str)
        if (
            is_exact
            or revision == "main"
            or not (has_cached_main or isinstance(error, RevisionNotFoundError))
        ):
            raise
        return _fetch_from_hub(repository, file_name, "main", is_exact)
    if listener := DOWNLOAD_LISTENER.get():
        listener(repository, metadata.size or 0)
    return Path(hub.hf_hub_download(repository, file_name, revision=revision))
