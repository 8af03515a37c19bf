import pytest

from bdlsparse.method.training.trajectory import Trajectory


@pytest.fixture
def epochs_run(monkeypatch):
    """A list that gains an entry for each epoch computed in this process."""
    done, advance = [], Trajectory.advance

    def counted(trajectory):
        done.append(trajectory.settings.name)
        advance(trajectory)

    monkeypatch.setattr(Trajectory, "advance", counted)
    return done
