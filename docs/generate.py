"""Writes a results page from a group's stored runs: `generate.py GROUP FOLDER`."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
from commentary import INTRODUCTIONS, NOTES
from tdax.experiments import GROUPS

import tdax
from tdax.analysis import style
from tdax.analysis.curves import grid_of
from tdax.analysis.questions import Analysis
from tdax.analysis.statistics import holm
from tdax.analysis.typeset import verdict_texts, with_interval

DOCS = Path(__file__).parent
PAGES = {"replication": "replication.md", "extensions": "extension-results.md"}


def markdown(table):
    padded = table.to_markdown(index=False, disable_numparse=True)
    return re.sub("-{4,}", "---", re.sub(" +", " ", padded))


def scores(name, runs, folder):
    """Each agent's score, with every cost of converging that was recorded."""
    summary = tdax.summarise(runs)
    table = summary[["agent", *grid_of(runs)]].map(style.show)
    score = Analysis.of(runs).score
    kinds = [score]
    if isinstance(score, tdax.Convergence) and "grl" in runs.attrs["env"]:
        costs = ["steps", "seconds"][: 1 + ("seconds" in runs)]
        kinds += [tdax.Convergence(score.window, score.low, score.high, cost) for cost in costs]
    for kind in kinds:
        own = tdax.summarise(runs, kind)
        table[own.score[0]] = with_interval(own["mean"], own.low, own.high)
    for column in ("converged", "diverged"):
        if column in summary and (column == "converged" or summary[column].any()):
            table[column] = summary[column]
    if "seconds" in runs:
        table["mean curve converges at"] = summary.mean_curve.map("{:.0f}".format).replace(
            "nan", "never"
        )
    if (folder / name / "tuning").exists():
        swept = grid_of(tdax.load(folder / name / "tuning"))
        table["tuned to"] = [
            ", ".join(f"{n} {style.show(own[n])}" for n in swept if n in own)
            for own in json.loads(runs.attrs["settings"]).values()
        ]
    return markdown(table) if len(table) <= 18 else ""


def main(group, folder):
    studies = {name: tdax.load(folder / name) for name in GROUPS[group]}
    claims = pd.concat([tdax.verdicts(runs).assign(study=name) for name, runs in studies.items()])
    counts = ", ".join(f"{n} `{verdict}`" for verdict, n in claims.verdict.value_counts().items())
    lost = ((holm(claims.p) >= 0.05) & (claims.verdict != "inconclusive")).sum()
    table = pd.DataFrame(
        {
            "Study": [f"[{name}](#{name})" for name in claims.study],
            "Claim": claims.claim.values,
            "Paper": claims.paper.values,
            "Estimate [95%]": with_interval(claims.estimate, claims.low, claims.high),
            "Seeds": claims.seeds.values,
            "Verdict": [f"**{v}**" if v == "fails" else v for v in verdict_texts(claims)],
        }
    )
    first = next(iter(studies.values()))
    page = [
        f"<!-- Written by `make {group}`. The sentences are in commentary.py. -->",
        INTRODUCTIONS[group].strip(),
        "## Verdicts",
        f"Of {len(claims)} claims: {counts}. Verdicts are corrected for the claims of "
        f"their study; correcting for the whole page would make {lost} more inconclusive. An "
        "estimate is the first side's score less the second's, or less the stated share of it. "
        f"[The method](studies.md#intervals-and-verdicts) has the details. "
        f"Run on {first.attrs['device']} with jax "
        f"{json.loads(first.attrs['versions'])['jax']}; seconds are from the machine of "
        "[the benchmarks](benchmarks.md).",
        markdown(table if claims.paper.any() else table.drop(columns="Paper")),
    ]
    (DOCS / "figures").mkdir(exist_ok=True)
    for name, runs in studies.items():
        tdax.plot(runs).savefig(DOCS / "figures" / f"{name}.png", dpi=110)
        image = f"![{runs.attrs['title']}](figures/{name}.png)"
        page += [f"## {name}", image, " ".join(NOTES[name].split()), scores(name, runs, folder)]
    (DOCS / PAGES[group]).write_text("\n\n".join(filter(None, page)) + "\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
