"""The domains and tasks of the semi-supervised (SSDA) benchmarks. Task A-C adapts A to C."""

from itertools import permutations

from datamodules.errors import InputError

DOMAINS = {
    "office-home": {"A": "Art", "C": "Clipart", "P": "Product", "R": "Real"},
    "domainnet": {"C": "clipart", "P": "painting", "R": "real", "S": "sketch"},
    "office31": {"A": "amazon", "D": "dslr", "W": "webcam"},
}

TASKS = {name: ["-".join(p) for p in permutations(domains, 2)] for name, domains in DOMAINS.items()}
TASKS["domainnet"] = ["R-C", "R-P", "P-C", "C-S", "S-P", "R-S", "P-R"]


def validate_task(dataset: str, task: str | None, shots: int) -> None:
    if task not in TASKS[dataset]:
        raise InputError(f"{dataset} has no task {task}. Choose from: {' '.join(TASKS[dataset])}.")
    if shots not in (0, 1, 3):
        raise InputError(
            f"--shots cannot be {shots}. The standard split lists have 1 or 3; 0 is unsupervised."
        )
