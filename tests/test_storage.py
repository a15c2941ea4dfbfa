import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import xarray as xr
from support import command, run_command, slow

import tdax
from tdax.study import folder
from tdax.study.jobs import Finished

pytestmark = pytest.mark.optimised
LONG = ("compare", "cartpole-atdmc", "sarsa", "--seeds", 150)
INTERRUPTIBLE = """
import signal, tdax.cli, tdax.study.scheduler
# A shell that runs the tests in the background leaves Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
tdax.study.scheduler._STORE_SECONDS = 0.05
tdax.cli.main()
"""


def compare(out, agents=("td",), **options):
    return tdax.compare("boyan-chain", agents, out=out, **{"episodes": 5} | options)


def test_the_file_holds_what_the_interface_promises(tmp_path):
    runs = compare(tmp_path, ["td", "td+atdmc"], settings={"beta": [0.1, 0.2]})
    with xr.open_dataset(tmp_path / "runs.nc") as stored:
        xr.testing.assert_identical(stored.load(), runs)
    assert json.loads(runs.settings)["td+atdmc"] == {
        "gamma": 1,
        "decay": 0,
        "alpha": 0.5,
        "lam": 0,
        "beta": [0.1, 0.2],
    }
    assert runs.diverged.dims == ("agent", "beta", "seed")
    assert {"format_version", "versions", "device"} <= runs.attrs.keys()
    assert len(runs.to_dataframe()) == 2 * 2 * 10 * 5


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_format_still_opens_whole_and_is_analysed(version):
    path = Path(__file__).parent / f"format-{version}/runs.nc"
    runs = tdax.load(path)
    xr.testing.assert_equal(runs, xr.load_dataset(path))
    by_step = {"step": 4} if version == 3 else {}
    assert dict(runs.sizes) == {"agent": 2, "alpha": 2, "seed": 3, "episode": 4} | by_step
    assert runs.diverged.values.sum() == 6
    summary = tdax.summarise(runs)
    assert summary["mean"][0] == pytest.approx(float(runs.rmse[0, 0].mean()))
    assert tdax.verdicts(runs).verdict.tolist() == ["holds"]
    assert tdax.plot(runs).axes[0].get_xlabel().startswith("alpha")


def test_a_stored_suite_with_a_metric_still_opens_and_is_analysed():
    runs = tdax.load(path := Path(__file__).parent / "format-4/runs.nc")
    xr.testing.assert_equal(runs, xr.load_dataset(path))
    assert runs.first_weight.dims == ("agent", "env", "seed", "step")
    assert tdax.summarise(runs)["mean"][0] == pytest.approx(float(runs.first_weight[0, 0].mean()))
    assert tdax.normalise(runs)[0, 0, 0] == pytest.approx(runs.first_weight[0, 0, 0].mean() / -20)
    assert tdax.verdicts(runs).verdict.tolist() == ["holds"]
    assert [axes.get_title() for axes in tdax.plot(runs).axes][::2] == ["a", "b"]


@pytest.mark.parametrize(("megabytes", "stored"), [(1, [1, 2, 3]), (12, [0, 0, 3])])
def test_a_flood_of_results_is_stored_once_a_minute(tmp_path, monkeypatch, megabytes, stored):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(folder, "time", clock)
    monkeypatch.setattr(folder, "_LONGEST_WAIT", 3)
    writer, found = folder.Folder(tmp_path), []
    for second in (1, 2, 3):
        clock.monotonic = lambda second=second: second
        steps = np.zeros((1, megabytes * 250_000), np.float32)
        writer.add([Finished("job", np.array([second]), {"steps": steps})], False)
        found.append(sum(len(each.seeds) for each in folder.Folder(tmp_path).finished()))
    assert found == stored


def test_more_seeds_or_settings_train_only_what_is_new(tmp_path, trained):
    compare(tmp_path, seeds=4)
    compare(tmp_path, seeds=4)
    compare(tmp_path, seeds=7)
    grown = compare(tmp_path, seeds=7, settings={"alpha": [0.5, 0.1]})
    assert trained == [4, 0, 3, 7]
    xr.testing.assert_identical(grown, compare(None, seeds=7, settings={"alpha": [0.5, 0.1]}))
    assert not (tmp_path / "previous").exists()


def test_changed_code_is_never_served_old_runs_which_are_kept(tmp_path, trained):
    scale = 1

    class Own(tdax.Learner):
        def update(self, s, t):
            return {"w": tdax.add(s["w"], 0.1 * scale * self.td_error(s["w"], t), t.x)}

    first = compare(tmp_path, [Own()])
    compare(tmp_path, [Own()])
    scale = 2
    second = compare(tmp_path, [Own()])
    compare(tmp_path, [Own()], episodes=6)
    assert trained == [10, 0, 10, 10]
    assert (second.rmse < first.rmse).all()
    xr.testing.assert_identical(tdax.load(tmp_path / "previous/1"), first)


def test_a_different_study_is_refused_unless_asked(tmp_path):
    first = compare(tmp_path)
    with pytest.raises(tdax.InputError, match="different study"):
        compare(tmp_path, ["gtd"])
    xr.testing.assert_identical(tdax.load(tmp_path), first)
    assert compare(tmp_path, ["gtd"], overwrite=True).agent == "gtd"


def test_damaged_and_newer_files_are_named(tmp_path):
    runs = compare(tmp_path, seeds=500)
    whole = (tmp_path / "runs.nc").read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(runs.rmse.values.tobytes()[:20])] ^= 1
    for content in (whole[:2000], b"", flipped):
        (tmp_path / "runs.nc").write_bytes(content)
        with pytest.raises(tdax.InputError, match="damaged"):
            compare(tmp_path)
    runs.assign_attrs(format_version=99).to_netcdf(tmp_path / "runs.nc")
    with pytest.raises(tdax.InputError, match="upgrade tdax"):
        tdax.load(tmp_path)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, trained):
    first, synced = compare(tmp_path, seeds=3), []

    def full(descriptor):
        if os.fstat(descriptor).st_size > 10_000:  # The parts fit and runs.nc does not.
            raise OSError(errno.ENOSPC, "No space left on device")
        synced.append(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(tdax.InputError, match="No space left"):
            compare(tmp_path, seeds=6)
    xr.testing.assert_identical(tdax.load(tmp_path), first)
    (tmp_path / ".parts/torn.npz").write_bytes(b"PK\x03\x04")
    abandoned, recent = tmp_path / ".a.tdax-partial", tmp_path / ".parts/.b.tdax-partial"
    abandoned.touch()
    recent.touch()
    os.utime(abandoned, (0, 0))
    resumed = compare(tmp_path, seeds=6)
    assert trained == [3, 3, 0]
    assert (abandoned.exists(), recent.exists()) == (False, True)
    xr.testing.assert_identical(resumed, compare(None, seeds=6))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there all runs finish together")
@pytest.mark.slow
def test_a_stopped_command_goes_on_to_the_unbroken_result(tmp_path, trained):
    for count, (stop, status) in enumerate(
        [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
    ):
        arguments = [sys.executable, "-c", INTERRUPTIBLE, *map(str, LONG), "--out", tmp_path]
        process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
        before = len(list(tmp_path.glob(".parts/*.npz")))
        while process.poll() is None and len(list(tmp_path.glob(".parts/*.npz"))) == before:
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status, count
    resumed = tdax.compare("cartpole-atdmc", ["sarsa"], seeds=150, out=tmp_path)
    assert 0 < trained[0] < 150
    xr.testing.assert_identical(resumed, tdax.compare("cartpole-atdmc", ["sarsa"], seeds=150))
    assert not list(tmp_path.glob(".parts/*.npz"))


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize("hosts", [slow(False), True])
def test_two_processes_on_one_folder_give_the_single_result(tmp_path, hosts):
    address = free_address()
    shared = ("compare", "boyan-chain", "td", "--episodes", 5, "--seeds", 9, "--out", tmp_path)
    processes = [
        subprocess.Popen(
            command(*shared, *("--hosts", 2, "--host", i, "--coordinator", address) * hosts)
        )
        for i in range(2)
    ]
    assert [process.wait(120) for process in processes] == [0, 0]
    xr.testing.assert_identical(tdax.load(tmp_path), compare(None, seeds=9))


@pytest.mark.parametrize(
    ("victim", "stop"), [(0, signal.SIGTERM), slow(1, signal.SIGKILL), slow(1, None)]
)
def test_when_one_host_ends_early_all_do_and_keep_their_runs(tmp_path, victim, stop):
    address = free_address()

    def host(index):
        env = "cartpole-atdmc" if stop or index != victim else "misspelt"
        line = ["compare", env, "sarsa", "--seeds", 20_000, "--out", tmp_path, "--hosts", 2]
        return command(*line, "--host", index, "--coordinator", address)

    processes = [subprocess.Popen(host(i), stderr=subprocess.PIPE, text=True) for i in range(2)]
    try:
        while stop and processes[victim].poll() is None and not list(tmp_path.glob(".parts/*.npz")):
            time.sleep(0.05)
        if stop:
            processes[victim].send_signal(stop)
        errors = [process.communicate(timeout=60)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert processes[victim].returncode == {signal.SIGTERM: 143, signal.SIGKILL: -9, None: 2}[stop]
    assert processes[1 - victim].returncode == 1
    assert errors[1 - victim].startswith("tdax: another host has stopped")
    assert not stop or folder.Folder(tmp_path).finished()


def test_each_host_trains_only_its_share(tmp_path, trained):
    study = tdax.Study("boyan-chain", ["td"], seeds=9).prepare(tmp_path)
    study.train_share(0, 2, "batch")
    study.train_share(1, 2, "batch")
    study.run()
    assert trained == [5, 4, 0]


def test_report_merges_seed_ranges_and_redraws(tmp_path):
    for name, seeds in (("a", range(4, 9)), ("b", range(5))):
        compare(tmp_path / name, seeds=seeds, steps=20, episodes=None)
    assert run_command("report", tmp_path / "a", tmp_path / "b").returncode == 0
    whole = compare(tmp_path / "whole", seeds=9, steps=20, episodes=None)
    np.testing.assert_array_equal(tdax.load(tmp_path / "merged").rmse, whole.rmse)
    assert (tmp_path / "merged/summary.csv").read_text() == (
        tmp_path / "whole/summary.csv"
    ).read_text()
