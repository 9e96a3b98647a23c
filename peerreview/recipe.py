"""Every tuned number of the default method. `make robustness` measures what each is worth."""

import hashlib
from dataclasses import dataclass, replace

from peerreview.config import AblatedComponent


@dataclass(frozen=True)
class Recipe:
    # The model. A weight multiplies its term's logits.
    component_count: int = 128  # Principal components per backbone.
    duplicate_distance: float = 0.15  # Relative to the pool's root mean square distance.
    ridge_penalty: float = 0.002
    source_weight: float = 10.0
    name_weight: float = 0.75
    prototype_weight: float = 40.0
    prototype_prior_count: float = 4.0  # A source class counts as this many target images.
    graph_weight: float = 5.0
    neighbour_count: int = 6
    iteration_count: int = 8
    # The domain shift's fraction of the mean offset: a logistic model of `ShiftSignals`.
    shift_intercept: float = 6.8
    shift_coefficients: tuple[float, ...] = (-8.2, 2.2)
    # Unknown classes, in standard deviations.
    min_name_separation: float = 1.3  # Between a source image's own class and the best other.
    min_mode_separation: float = 3.3  # Between the pool's known and unknown images.
    unknown_mean_margin: float = 0.5  # Unknown images may score this far above a missing class.
    # Target labels.
    label_noise_variance: float = 0.3  # Relative to the variance of the features.
    diffusion_steps: int = 8  # How far a label reaches on the graph.
    min_label_weight: float = 0.2  # Of labels that are no representative sample.
    # Fine-tuning.
    sufficient_accuracy: float = 0.95  # From this estimate on, frozen features suffice.
    required_network_accuracy: float = 0.8  # On the source, for even odds of being trusted.
    network_slope: float = 30.0  # Log odds per unit of that accuracy.
    max_network_fraction: float = 0.8  # Of the source's and the names' terms that it replaces.
    # Trust: a logistic model of `TrustSignals`, and the half width of its range, in logits.
    accuracy_intercept: float = -3.0
    accuracy_coefficients: tuple[float, ...] = (0.92, 1.6, 3.8)
    accuracy_margin: float = 2.05
    accepted_confidence: float = 0.95
    min_accepting_accuracy: float = 0.4  # No label is accepted if the range starts below this.

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]

    def remove_component(self, component: AblatedComponent) -> "Recipe":
        if component == "class-names":
            return replace(self, name_weight=0)
        if component == "prototypes":
            return replace(self, prototype_weight=0)
        if component == "graph":
            return replace(self, graph_weight=0)
        if component == "duplicates":
            return replace(self, duplicate_distance=0)
        if component == "label-shift":  # The whole offset is then the domain's.
            return replace(self, shift_intercept=float("inf"))
        if component == "open-set":
            return replace(self, min_name_separation=float("inf"))
        return self
