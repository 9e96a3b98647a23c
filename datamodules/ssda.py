"""Office-Home, DomainNet-126 and Office-31, split by the standard lists.

The protocol is transductive: the pool is the test set, and the validation images come from it.
"""

from pathlib import Path, PurePosixPath
from typing import ClassVar, Unpack

from datamodules.base import AdaptationDataModule, DataOptions
from datamodules.errors import InputError
from datamodules.io import listing
from datamodules.io.downloads import Download, download_file, extract_archive, resolve_directory
from datamodules.io.listing import DatasetIndex, FileList
from datamodules.io.split_lists import find_split_list, read_split_list
from datamodules.ssda_tasks import DOMAINS, validate_task

MAX_DOMAIN_DEPTH = 3
DOMAINNET_URL = "http://csr.bu.edu/ftp/visda/2019/multi-source"


class SsdaDataModule(AdaptationDataModule):
    dataset: ClassVar[str]
    list_directory: ClassVar[str]
    downloads: ClassVar[dict[str, Download]] = {}  # By domain.
    domain_aliases: ClassVar[dict[str, str]] = {}
    homepage: ClassVar[str]

    def __init__(
        self,
        root: str | Path,
        task: str,
        shots: int = 3,
        lists: str | Path | None = None,
        **options: Unpack[DataOptions],
    ) -> None:
        super().__init__(**options)
        validate_task(self.dataset, task, shots)
        self.root, self.shots, self.lists = Path(root), shots, Path(lists) if lists else None
        self.source, self.target = (DOMAINS[self.dataset][letter] for letter in task.split("-"))

    def list_files(self) -> DatasetIndex:
        file_names: tuple[str, ...] = (
            f"labeled_source_images_{self.source}.txt",
            f"unlabeled_target_images_{self.target}_{self.shots}.txt",
            f"labeled_target_images_{self.target}_{self.shots}.txt",
            f"validation_target_images_{self.target}_3.txt",
        )
        if not self.shots:  # The target's list as a source has all of its images.
            file_names = file_names[0], f"labeled_source_images_{self.target}.txt"
        files = (find_split_list(self.list_directory, name, self.lists) for name in file_names)
        lists = list(map(read_split_list, files))
        names = {label: PurePosixPath(path).parent.name for path, label in lists[0].items()}
        if {label for labels in lists for label in labels.values()} != set(range(len(names))):
            raise InputError(f"The {self.dataset} lists have inconsistent or non-consecutive ids.")
        for file_name, labels in zip(file_names, lists, strict=True):
            for path, label in labels.items():
                if PurePosixPath(path).parent.name != names[label]:
                    problem = f"{file_name} gives {path} the id of '{names[label]}'"
                    raise InputError(f"{problem}. Use the standard lists.")
        if len(set(names.values())) < len(names):
            raise InputError(
                f"{file_names[0]} gives one class several ids. Use the standard lists."
            )
        roots = [self._prepare_domain(self.source), *[self._prepare_domain(self.target)] * 3]
        source, pool, given, validation = splits = list(map(FileList, roots, [*lists, {}, {}]))
        missing = [r / n for r, labels in splits for n in labels if not (r / n).is_file()]
        if missing:
            raise InputError(
                f"Listed images are missing: {len(missing):,}, the first being {missing[0]}. "
                f"Use a complete copy of {self.dataset}, from {self.homepage}."
            )
        classes = [names[label] for label in range(len(names))]
        return DatasetIndex(classes, source, pool, given, validation, pool)

    def _prepare_domain(self, domain: str) -> Path:
        root = resolve_directory(self.root)
        directory = self._find_domain(root, domain)
        if directory is None and domain in self.downloads and not self.root.is_file():
            archive = download_file(self.downloads[domain], root)
            extract_archive(archive, root / f"{archive.stem}-unpacked")
            directory = self._find_domain(root, domain)
        if directory is None:
            raise InputError(
                f"{self.root} has no directory named {domain}. Get {self.dataset} from "
                f"{self.homepage}, and pass its directory or archive as --data (DATA= for make)."
            )
        return directory

    def _find_domain(self, root: Path, domain: str) -> Path | None:
        """Search breadth-first, because archives nest the domain directories."""
        names = domain, self.domain_aliases.get(domain, domain)
        aliases = set(map(listing.normalise_class_name, names))
        level = [root] if root.is_dir() else []
        for _ in range(MAX_DOMAIN_DEPTH):
            # A directory with 100 entries or more contains classes or images, not domains.
            listings = (e for e in map(listing.list_visible_entries, level) if len(e) < 100)
            level = [entry for entries in listings for entry in entries if entry.is_dir()]
            for directory in level:
                if listing.normalise_class_name(directory.name) in aliases:
                    return directory
        return None


class OfficeHomeDataModule(SsdaDataModule):
    """Venkateswara, Eusebio, Chakraborty and Panchanathan, 2017."""

    dataset, list_directory = "office-home", "office_home"
    homepage = "https://www.hemanthdv.org/officeHomeDataset.html"
    domain_aliases: ClassVar = {"Real": "Real World"}
    downloads: ClassVar = dict.fromkeys(
        DOMAINS[dataset].values(),
        Download(
            "OfficeHomeDataset_10072016.zip",
            "https://drive.usercontent.google.com/download"
            "?id=1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC&export=download&confirm=t",
            "md5:b1c14819770c4448fd5b6d931031c91c",
        ),
    )


class DomainNetDataModule(SsdaDataModule):
    """Peng, Bai, Xia, Huang, Saenko and Wang, 2019: the cleaned version."""

    dataset, list_directory = "domainnet", "multi"
    homepage = "https://ai.bu.edu/M3SDA/"
    # The lists need the `groundtruth` editions of clipart and painting.
    downloads: ClassVar = {
        domain: Download(f"{domain}.zip", f"{DOMAINNET_URL}/{directory}{domain}.zip", f"md5:{md5}")
        for domain, directory, md5 in (
            ("clipart", "groundtruth/", "cd0d8f2d77a4e181449b78ed62bccf1e"),
            ("painting", "groundtruth/", "1ae32cdb4f98fe7ab5eb0a351768abfd"),
            ("real", "", "dcc47055e8935767784b7162e7c7cca6"),
            ("sketch", "", "658d8009644040ff7ce30bb2e820850f"),
        )
    }


class Office31DataModule(SsdaDataModule):
    """Saenko, Kulis, Fritz and Darrell, 2010. No download with a known checksum exists."""

    dataset, list_directory = "office31", "office"
    homepage = "its authors' domain adaptation project page (Saenko et al., 2010)"
