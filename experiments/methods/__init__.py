"""The stages that the registry in `experiments.config.methods` names."""
