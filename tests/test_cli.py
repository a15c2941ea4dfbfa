import subprocess
import sys

import pandas as pd
import pytest

import tdax
from tdax import experiments
from tdax.cli import study_files

STUDY = "import tdax\nstudy = tdax.Study('boyan-chain', {'é': 'td', 'b': 'gtd'}, episodes=3, claims=[tdax.Claim('x', 'é', '<', 'b')])\n"


def test_help_does_not_import_jax():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tdax", "--help"], capture_output=True, text=True
    )
    assert "compare" in done.stdout
    assert " jax" not in done.stderr


def test_list_and_version(call):
    printed = call("list")[1]
    assert all(
        word in printed for word in ("grl-fig9", "NAME+atdmc", "start_episode=10", "Acrobot-v1")
    )
    assert call("--version")[1].startswith("tdax 0.")


def test_compare_writes_its_files_and_report_redraws_them(call, tmp_path):
    status, printed, _ = call(
        "compare boyan-chain gtd2 gtd2+atdmc:eta=0.1 --seeds 2:6 --episodes 7 --max-steps 4 --set alpha=0.1,0.3 --set beta=0.1 --out here"
    )
    runs = tdax.load(tmp_path / "here")
    assert status == 0
    assert "difference from the first" in printed
    assert (runs.seed.values.tolist(), runs.rmse.shape, runs.steps.max()) == (
        [2, 3, 4, 5],
        (2, 2, 4, 7),
        4,
    )
    outputs = {path: path.read_bytes() for path in tmp_path.glob("here/[fs]*")}
    assert len(outputs) == 5
    for path in outputs:
        path.unlink()
    assert call("report here")[:2] == (0, printed)
    assert all(path.read_bytes() == content for path, content in outputs.items())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_users_study_file_runs(call, tmp_path, encoding):
    (tmp_path / "mine.PY").write_text(STUDY, encoding, newline="\r\n")
    assert call("run mine.PY --seeds 20")[0] == 0
    claims = pd.read_csv(tmp_path / "results/mine/claims.csv")
    assert claims.columns.tolist() == [
        "claim",
        "paper",
        "estimate",
        "low",
        "high",
        "seeds",
        "verdict",
        "seeds_needed",
    ]
    assert (claims.seeds[0], claims.verdict[0]) == (20, "holds")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import tdax\nx = (\n", "mine.py:2: SyntaxError"),
        ("import tdax".encode("utf-16-le").decode(), "save it as UTF-8"),
        ("import tdax\n\ntdax.TD(lam=2)\n", "mine.py:3: lam must lie in [0, 1]"),
        (
            "import tdax\nclass A(tdax.Learner):\n    def update(self, s, t):\n        return s['h']\nstudy = tdax.Study('baird', [A()])\n",
            "mine.py:4: KeyError: 'h'",
        ),
        (
            "import tdax\nclass A(tdax.Learner):\n    def update(self, s, t):\n        return {'w': s['w'][:2]}\nstudy = tdax.Study('baird', [A()])\n",
            "A.update must give",
        ),
        ("import tdax\nstudy = tdax.Study('baird', ['tdd'])\n", "mine.py:2: unknown agent 'tdd'"),
        ("x = 1\n", "defines no study"),
    ],
)
def test_an_error_in_a_study_file_is_one_line(call, tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    status, _, error = call("run mine.py")
    assert (status, error.count("\n")) == (2, 1)
    assert message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run atdmc-fig5", "did you mean"),
        ("run missing.py", "does not exist"),
        ("compare boyan td", "environment 'boyan'"),
        ("compare cartpole-v1 dqn", "did you mean 'CartPole-v1'"),
        ("compare boyan-chain gdt2", "did you mean 'gtd2'"),
        ("compare boyan-chain td+atdcm", "did you mean 'atdmc'"),
        ("compare boyan-chain td td", "two agents"),
        ("compare boyan-chain td:alhpa=1", "did you mean 'alpha'"),
        ("compare boyan-chain td:alpha", "NAME=VALUE"),
        ("compare boyan-chain td --set epsilon=0.1", "unknown setting"),
        ("compare boyan-chain td --set alpha=nan", "finite number"),
        ("compare boyan-chain td --set alpha=0.1,x", "finite number"),
        ("compare boyan-chain td --set alpha=-1", "at least 0"),
        ("compare boyan-chain td --set alpha=1,1", "distinct"),
        ("compare boyan-chain td --set gamma=1.1", "[0, 1]"),
        ("compare boyan-chain td --seeds -3", "seeds must be a whole number"),
        ("compare boyan-chain td --seeds 5:2", "A < B"),
        ("compare boyan-chain td --seeds many", "--seeds takes"),
        ("compare boyan-chain td --episodes 0", "episodes must be"),
        ("compare boyan-chain td --episodes 1.5", "--episodes"),
        ("compare boyan-chain td --every 0", "every must be"),
        ("compare boyan-chain td --steps 5 --every 6", "never reaches"),
        ("compare boyan-chain td --steps 1000000000 --every 1 --seeds 99", "GB of memory"),
        ("compare boyan-chain sarsa --evaluate 5", "give every"),
        ("compare boyan-chain td --every 5 --evaluate 5", "no policy"),
        ("compare boyan-chain td+generated", "wraps a network agent"),
        ("compare boyan-chain td --max-steps -1", "max_steps must be"),
        ("compare boyan-chain td --seeds 1000000000", "GB of memory"),
        ("compare CartPole-v1 dqn:pool_size=1000000000", "GB of memory"),
        ("compare CartPole-v1 dqn:batch_size=2.5", "whole number"),
        ("compare CartPole-v1 grl:start_episode=2.5", "whole number"),
        ("compare CartPole-v1 dqn:network=big", "from Python"),
        ("compare CartPole-v1 dqn+atdmc", "only a linear learner"),
        ("compare CartPole-v1 td", "finite MDP"),
        ("compare Pendulum-v1 dqn", "continuous actions"),
        ("compare Breakout-MinAtar sarsa", "400 dimensions"),
        ("compare continuing-chain td:gamma=1", "never ends"),
        ("compare boyan-chain td+average", "continuing task"),
        ("compare boyan-chain td --out /dev/null/x", "cannot write"),
        ("compare boyan-chain td --hosts 2", "--coordinator"),
        ("compare boyan-chain td --hosts 2 --host 0 --coordinator 127.0.0.1:99999", "port"),
        ("compare boyan-chain td --sedes 2", "--seeds"),
        ("compare gymnasium:Taxi-v9 sarsa", "Taxi"),
        ("compare gymnasium:cartpole-v1 sarsa", "did you mean 'CartPole-v1'"),
        ("compare Taxi-v4 sarsa", "write gymnasium:Taxi-v4"),
        ("compare gymnasium:Pendulum-v1 dqn", "continuous actions"),
        ("compare gymnasium:Taxi-v4 grl", "no action masks"),
        ("compare gymnasium:Taxi-v4 sarsa --set env.rain=true", "'rain'"),
        ("compare Acrobot-v1 sarsa --set env.link_mas_2=1,2", "did you mean 'link_mass_2'"),
        ("compare Acrobot-v1 sarsa --set env.link_mass_2=big", "finite number"),
        (
            "compare Acrobot-v1 sarsa --tune env.link_mass_2=1,2",
            "give the environment's in settings",
        ),
        ("compare baird,baird td", "two environments"),
        ("compare baird,CartPole-v1 td", "finite MDP"),
        ("compare baird q-learning+atdmc", "takes no correction"),
        ("compare baird tdc --set eta=2*alhpa", "did you mean 'alpha'"),
        ("compare baird tdc:eta=2*alpha,alpha=2*eta", "no number of its own"),
        ("compare baird td:lam=400*alpha", "[0, 1]"),
        ("compare baird td --score rmse:last", "--score takes"),
        ("report nowhere --ylim 3", "--ylim takes"),
        ("report nowhere", "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(call, tmp_path, line, message):
    status, _, error = call(line)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert not list(tmp_path.iterdir())


def test_every_built_in_study_is_in_a_group():
    grouped = {name for group in experiments.GROUPS.values() for name in group}
    assert grouped == study_files.built_in().keys()
    assert len(study_files.find_studies("figures")) == 10
