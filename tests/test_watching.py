"""Watching a study that is still running."""

import struct
import time

import numpy as np
import pandas as pd
import pytest
from tensorboardX.proto.event_pb2 import Event

import tdax
from tdax.study import block, scheduler, so_far, tensorboard, workers

OPTIONS = {"seeds": 3, "steps": 4000, "every": 500}


def scalars(folder):
    """Each tag's steps and values, from TensorBoard's records."""
    content, found = b"".join(file.read_bytes() for file in sorted(folder.iterdir())), {}
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[size + 16 :]
        for value in event.summary.value:
            found.setdefault(value.tag, {})[event.step] = value.simple_value
    return found


def test_a_running_study_can_be_reported_and_watched(call, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "devices_for", lambda *_: workers.worker_devices(True))
    monkeypatch.setattr(workers.Pace, "steps", lambda self, runs: 1000)
    monkeypatch.setattr(scheduler, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(scheduler, "_STORE_SECONDS", 0.01)
    monkeypatch.setattr(tensorboard, "_SECONDS", 0)
    out, seen, advance = tmp_path / "out", {}, block.Block.advance
    deadline = time.monotonic() + 120

    def peek(self, steps):
        if self.steps.max() == 2000 and not seen:
            while len(scalars(out / "tensorboard/_._td/seed-0").get("rmse_by_step", ())) < 5:
                assert time.monotonic() < deadline  # A thread of tensorboardX's writes the file.
                time.sleep(0.05)
            seen["runs"], seen["board"] = (
                so_far.load(out),
                scalars(out / "tensorboard/_._td/seed-0"),
            )
        elif self.steps.max() == 2000:
            raise KeyboardInterrupt
        advance(self, steps)

    monkeypatch.setattr(block.Block, "advance", peek)
    with pytest.raises(KeyboardInterrupt):
        tdax.compare("random-walk", {"../td": "td"}, out=out, tensorboard=True, **OPTIONS)
    monkeypatch.setattr(block.Block, "advance", advance)
    status, printed, _ = call("report out")
    assert (status, "not finished" in printed) == (0, True)
    assert (out / "so-far/figure.png").exists()
    assert not (out / "summary.csv").exists()

    row = pd.read_csv(out / "so-far/summary.csv").iloc[0]
    runs = tdax.compare("random-walk", {"../td": "td"}, out=out, **OPTIONS)
    assert not (out / "so-far").exists()
    assert (row.finished, row.under_way + row.waiting) == (1, 2)
    assert row.mean_of_finished == pytest.approx(tdax.Mean("rmse")(runs)[0, 0])
    early, whole = seen["runs"].rmse_by_step[0, 0], runs.rmse_by_step[0, 0]
    np.testing.assert_array_equal(early, whole.where(whole.step <= 2000))
    assert seen["board"]["rmse_by_step"] == whole[:5].to_series().to_dict()
    board = scalars(out / "tensorboard/_._td/seed-0")
    own = runs.isel(agent=0, seed=0).dropna("episode", subset=["steps"])
    assert board["rmse"] == dict(zip(own.steps.cumsum().values, own.rmse.values, strict=True))
    assert "not finished" not in call("report out")[1]


def test_tensorboard_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard.util, "find_spec", lambda name: None)
    with pytest.raises(tdax.InputError, match=r"extra \[tensorboard\]"):
        tdax.compare("baird", ["td"], out=tmp_path, tensorboard=True)
