"""tdax changes only files that it wrote."""

import shutil
from pathlib import Path

import pytest

import tdax

STORED = Path(__file__).parent / "format-1/runs.nc"
COMPARE = "compare boyan-chain td --episodes 2 --out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(("name", "given"), [("theirs", "paper/theirs.nc"), ("runs", "paper")])
def test_report_leaves_a_users_files_alone(call, tmp_path, name, given):
    (paper := tmp_path / "paper").mkdir()
    shutil.copy(STORED, paper / f"{name}.nc")
    for own in ("figure.png", "claims.csv"):
        (paper / own).write_text("mine")
    before = contents(paper)
    status, printed, _ = call(f"report {given}")
    assert (status, contents(paper)) == (0, before)
    assert printed.endswith(f"paper/{name}-report\n")
    assert len(contents(paper / f"{name}-report")) == 8


@pytest.mark.parametrize("name", ["figure.png", "claims.csv", "summary.csv", "runs.nc"])
def test_overwrite_does_not_reach_a_users_file(call, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, error = call(f"{COMPARE} . --overwrite")
    assert (status, contents(tmp_path)) == (2, {name: b"mine"})
    assert f"{name} is not as tdax wrote it" in error


def test_a_file_that_was_edited_is_the_users_and_a_damaged_result_is_not(call, tmp_path):
    assert call(f"{COMPARE} .")[0] == 0
    (tmp_path / "runs.nc").write_text("damaged")
    assert call(f"{COMPARE} . --overwrite --seeds 3")[0] == 0
    assert tdax.load(tmp_path).sizes["seed"] == 3
    with (tmp_path / "summary.csv").open("a") as file:
        file.write("my notes")
    before = contents(tmp_path)
    assert (call(f"{COMPARE} . --seeds 4")[0], contents(tmp_path)) == (2, before)


def test_a_claims_table_goes_with_the_claims(tmp_path):
    for claims in ([tdax.Claim("", "td", "<", 1)], []):
        tdax.compare("boyan-chain", ["td"], episodes=2, claims=claims, out=tmp_path)
        assert (tmp_path / "claims.csv").exists() == bool(claims)


def test_a_folder_from_before_the_marks_is_redrawn_and_keeps_its_old_report(call, tmp_path):
    (tmp_path / ".parts").mkdir()
    shutil.copy(STORED, tmp_path)
    (tmp_path / "summary.csv").write_text("older")
    assert call("report .")[0] == 0
    assert (tmp_path / "summary.csv").read_text().startswith("agent,")
    assert (tmp_path / "previous/report/summary.csv").read_text() == "older"
    assert (tmp_path / "runs.nc").read_bytes() == STORED.read_bytes()


def test_report_names_a_missing_shard(call, tmp_path):
    for folder, seeds in (("a", range(3)), ("b", range(6, 9))):
        tdax.compare("boyan-chain", ["td"], episodes=2, seeds=seeds, out=tmp_path / folder)
    status, _, error = call("report a b")
    assert (status, (tmp_path / "merged").exists()) == (2, False)
    assert "seeds 3:6 are missing" in error
