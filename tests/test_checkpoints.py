"""A run that is stopped, killed or lengthened ends as an unbroken one does."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
from support import Tabular, slow

import tdax
from tdax.study import checkpoints, scheduler, workers

# One episode, which outlasts the whole run.
ENDLESS = ["compare", "continuing-chain", "td", "--seeds", "1", "--max-steps", "10000000"]
EAGER = """
import signal, tdax.cli, tdax.study.scheduler, tdax.study.workers
signal.signal(signal.SIGINT, signal.default_int_handler)
tdax.study.scheduler._CHECKPOINT_SECONDS = tdax.study.workers._CALL_SECONDS = 0.05
tdax.cli.main()
"""


def stored(folder):
    return list(folder.glob(".parts/checkpoints/*.npz"))


@pytest.mark.optimised
def test_a_single_episode_survives_ctrl_c_and_a_kill_bit_for_bit(tmp_path, taken):
    line = [sys.executable, "-c", EAGER, *ENDLESS, "--steps", "9000000", "--out", tmp_path]
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before, process = (
            stored(tmp_path),
            subprocess.Popen(line, stderr=subprocess.PIPE, text=True),
        )
        while process.poll() is None and stored(tmp_path) in ([], before):
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
    options = {"seeds": 1, "max_steps": 10**7, "steps": 9 * 10**6}
    resumed = tdax.compare("continuing-chain", ["td"], out=tmp_path, **options)
    assert 0 < sum(taken) < 9 * 10**6
    xr.testing.assert_identical(resumed, tdax.compare("continuing-chain", ["td"], **options))
    assert len(stored(tmp_path)) == 1


@pytest.mark.parametrize(
    ("env", "agent", "unit", "options"),
    [
        ("boyan-chain", "td+atdmc", "episodes", {"diagnostics": True}),
        ("boyan-chain", Tabular(), "steps", {"every": 4, "evaluate": 2}),
        slow("boyan-chain", Tabular(), "episodes", {"every": 4, "lanes": 2}),
        ("cartpole-grl", "fast-dqn:depth=0,pool_size=20", "steps", {}),
    ],
)
def test_a_longer_budget_goes_on_from_the_stored_state(tmp_path, taken, env, agent, unit, options):
    def run(length, seeds, out=None):
        taken.clear()
        sizes = {unit: length, "seeds": seeds}
        return tdax.compare(env, [agent], out=out, keep_weights=True, **sizes, **options), sum(
            taken
        )

    _, first = run(30, 3, tmp_path)
    longer, second = run(70, 5, tmp_path)
    unbroken, whole = run(70, 5)
    xr.testing.assert_identical(longer, unbroken)
    assert first + second == whole


def walk(out, steps, **options):
    return tdax.compare("random-walk", ["td"], seeds=2, steps=steps, out=out, **options)


def test_a_shorter_budget_starts_anew_and_spares_the_further_state(tmp_path, taken):
    walk(tmp_path, 500)
    xr.testing.assert_identical(walk(tmp_path, 200), walk(None, 200))
    taken.clear()
    walk(tmp_path, 600)
    assert sum(taken) == 2 * 100


@pytest.mark.parametrize("change", ["setting", "overwrite", "torn", "flipped", "pickle"])
def test_a_checkpoint_that_cannot_be_trusted_is_not_used(tmp_path, taken, change):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    walk(tmp_path, 200)
    for file in stored(tmp_path):
        content, arrays = bytearray(file.read_bytes()), dict(np.load(file))
        content[content.index(arrays["run/state"].tobytes()[:30])] ^= change == "flipped"
        file.write_bytes(content[:300] if change == "torn" else content)
        if change == "pickle":
            np.savez(file, **arrays | {"run/state": np.array([Trap()] * 2)})
    options = {"settings": {"alpha": 0.02}} if change == "setting" else {}
    taken.clear()
    runs = walk(tmp_path, 300, overwrite=change == "overwrite", **options)
    assert sum(taken) == 2 * 300
    xr.testing.assert_identical(runs, walk(None, 300, **options))
    assert not (tmp_path / "ran").exists()
    assert sum(len(np.load(file)["seed"]) for file in stored(tmp_path)) == 2


def test_finished_states_are_kept_only_within_the_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(workers.Pace, "steps", lambda *_: 50)
    monkeypatch.setattr(checkpoints, "SMALL_BYTES", 0)
    monkeypatch.setattr(checkpoints, "BYTES_A_SECOND", 10**12)
    walk(tmp_path / "slow", 200)
    assert sum(len(np.load(file)["seed"]) for file in stored(tmp_path / "slow")) == 2
    monkeypatch.setattr(checkpoints, "MOST_BYTES", 100)
    walk(tmp_path / "full", 200)
    assert not stored(tmp_path / "full")


def test_progress_moves_inside_an_episode(monkeypatch):
    seen = []
    monkeypatch.setattr(workers.Pace, "steps", lambda *_: 25)
    monkeypatch.setattr(scheduler.progress.Progress, "advance", lambda _, task, x: seen.append(x))
    tdax.compare("continuing-chain", ["td"], seeds=1, episodes=1)
    assert seen == [0.25] * 4
