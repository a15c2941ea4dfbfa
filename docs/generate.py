"""Writes a results page from a group's stored runs: `generate.py GROUP FOLDER`."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from commentary import INTRODUCTIONS, NOTES
from tdax.experiments import GROUPS
from tdax.experiments.minatar import PUBLISHED

import tdax
from tdax.analysis import style
from tdax.analysis.curves import grid_of
from tdax.analysis.questions import Analysis
from tdax.analysis.typeset import verdict_texts, with_interval

DOCS = Path(__file__).parent
PAGES = {
    "replication": "replication.md",
    "extensions": "extension-results.md",
    "published": "published.md",
    "field": "field.md",
    "minatar": "minatar.md",
}


def markdown(table):
    padded = table.to_markdown(index=False, disable_numparse=True)
    return re.sub("-{4,}", "---", re.sub(" +", " ", padded))


def scores(runs):
    """Each agent's score, with every cost of converging that was recorded."""
    summary = tdax.summarise(runs)
    table = summary[["env"] * ("env" in summary) + ["agent", *grid_of(runs)]].map(style.show)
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
    if choices := json.loads(runs.attrs.get("tuned", "[]")):
        texts = {
            (choice["where"].get("env"), choice["agent"]): ", ".join(
                f"{n} {style.show(x).replace('*', ' × ')}{' (edge)' * (n in choice['at_edge'])}"
                for n, x in choice["values"].items()
            )
            for choice in choices
        }
        table["tuned to"] = [
            texts.get((row.get("env"), row.agent), "") for _, row in table.iterrows()
        ]
    return markdown(table) if len(table) <= 24 else ""


def against_tuned(runs):
    """The untuned agents' mean scores over the tuned plain learner's, problem by problem."""
    means = Analysis.of(runs).score(runs).mean("seed").to_pandas()
    means = (means.to_frame(runs.attrs["env"]) if means.ndim == 1 else means).T
    untuned = means.filter(regex="auto|Swift")
    table = untuned.div(means.iloc[:, 0], axis=0).add_suffix(f" / tuned {means.columns[0]}")
    if "SwiftTD" in means:
        table["TD + auto / SwiftTD"] = means["TD + auto"] / means["SwiftTD"]
    if len(table) > 5:
        table = table.agg(["min", "median", "max"]).rename(lambda name: f"{name} of {len(table)}")
    return markdown(table.map("{:.2f}".format).reset_index(names="Problem"))


def steps_to_level(runs):
    """When each mean greedy return, over three records, has made 90% of DQN's whole gain."""
    curves = runs.greedy_return.mean("seed")
    start, late = (
        curves.isel(step=0).sel(agent="DQN"),
        curves.sel(step=slice(0.8 * runs.step[-1], None)),
    )
    level = start + 0.9 * (late.mean("step").sel(agent="DQN") - start)
    reached = curves.rolling(step=3).mean() >= level
    steps = reached.idxmax("step").where(reached.any("step"), float("inf")).to_pandas().T
    table = steps.map("{:,.0f}".format).add_suffix(": steps")
    table["Ratio"] = (ratios := steps["fast-dqn"] / steps["DQN"]).map("{:.2f}".format)
    table = table.join(
        late.mean("step").to_pandas().T.map("{:.3g}".format).add_suffix(": late return")
    )
    table.loc["Median", "Ratio"] = f"{ratios.median():.2f}"
    return markdown(table.fillna("").replace("inf", "never").reset_index(names="Problem"))


def beside_published(runs):
    """The last greedy returns, and Young and Tian's training returns."""
    table = runs.greedy_return.isel(step=-1).mean("seed").to_pandas().T
    table = table.map("{:.1f}".format).add_suffix(", greedy")
    for place, steps in enumerate(("1M", "5M")):
        table[f"Published DQN, {steps}"] = [f"{PUBLISHED[game][place]:g}" for game in table.index]
    return markdown(table.reset_index(names="Game"))


def verdict_rows(name, runs, with_paper):
    claims = tdax.verdicts(runs)
    columns = [
        [f"[{name}](#{name})"] * len(claims),
        claims.claim,
        *[claims.paper] * with_paper,
        with_interval(claims.estimate, claims.low, claims.high),
        claims.seeds,
        [f"**{v}**" if v == "fails" else v for v in verdict_texts(claims)],
    ]
    return [
        re.sub(" +", " ", f"| {' | '.join(map(str, row))} |") for row in zip(*columns, strict=True)
    ]


def main(group, folder):
    """A study that `folder` lacks keeps the rows and the table that the page has for it."""
    page, with_paper = DOCS / PAGES[group], group in ("replication", "published", "minatar")
    old, rows, sections = page.read_text("utf-8") if page.exists() else "", [], []
    (DOCS / "figures").mkdir(exist_ok=True)
    for name in GROUPS[group]:
        if (folder / name / "runs.nc").exists():
            runs = tdax.load(folder / name)
            tdax.plot(runs).savefig(DOCS / "figures" / f"{name}.png", dpi=110)
            image = f"![{runs.attrs['title']}](figures/{name}.png)"
            own = {"fast-dqn-ten": steps_to_level, "minatar-games": beside_published}
            extra = against_tuned if group == "field" else own.get(name)
            tables = [scores(runs), extra(runs) if extra else ""]
            rows += verdict_rows(name, runs, with_paper)
        else:
            image, _, *tables = (
                old.split(f"## {name}\n\n")[1].split("\n## ")[0].strip().split("\n\n")
            )
            rows += [row for row in old.splitlines() if row.startswith(f"| [{name}](")]
        sections += [f"## {name}", image, " ".join(NOTES[name].split()), *tables]
    counts = Counter(re.search(r"(holds|fails|inconclusive)[^|]*\|$", row)[1] for row in rows)
    head = ["Study", "Claim", *["Paper"] * with_paper, "Estimate [95%]", "Seeds", "Verdict"]
    parts = [
        f"<!-- Written by `make {group}`. The sentences are in commentary.py. -->",
        INTRODUCTIONS[group].strip(),
        "## Verdicts",
        f"Of {len(rows)} claims: {', '.join(f'{n} `{x}`' for x, n in counts.most_common())}. "
        "Verdicts are corrected for the claims of their study, and not for the whole page. An "
        "estimate is the first side's score less the second's, or less the stated share of it. "
        "[The method](studies.md#intervals-and-verdicts) has the details.",
        "\n".join([f"| {' | '.join(head)} |", "|:---" * len(head) + "|", *rows]),
        *sections,
    ]
    page.write_text("\n\n".join(filter(None, parts)) + "\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
