import pytest

from experiments.particles import command


@pytest.fixture
def skip_report(monkeypatch):
    """Plotting takes longer than the analysis."""
    monkeypatch.setattr(command, "write_particle_report", lambda *_: None)
