"""`make robustness`: the default's frozen stage on perturbed pools, each data set held out."""
