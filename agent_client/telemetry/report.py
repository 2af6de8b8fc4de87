"""One HTML page of learning curves, with no script and no link to anything outside it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from agent_client.errors import InputError
from agent_client.telemetry.charts import Series, curves_svg, style_of, switches_svg
from agent_client.telemetry.digits import format_return
from agent_client.telemetry.groups import Group, group_runs
from agent_client.telemetry.metrics import metrics_behind
from agent_client.telemetry.run_log import read_history, runs_in
from env_service.common.files import atomic_write

_SWITCHING_EPISODES = 40
_MOST_MARKS = 50
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d232a; background: #fff; max-width: 1100px; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.6rem; margin: 2.5rem 0 .5rem } h2 { font-size: 1rem; margin: 1.6rem 0 0 }
p, summary { color: #5a636e; font-size: .85rem; margin: .1rem 0 .4rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .6rem; border-bottom: 1px solid #e6e9ed; text-align: right }
th { color: #5a636e; font-weight: 500; font-size: .85rem } th:first-child, td:first-child { text-align: left }
td + td { white-space: nowrap }
i { display: inline-block; width: 1.6rem; margin-right: .5rem; vertical-align: middle }
svg { width: 100%; height: auto } svg text { font-family: inherit !important }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(310px, 1fr)); gap: 0 1.2rem }
.grid p { min-height: 2.6rem } pre { font-size: .8rem; columns: 20rem; white-space: pre-wrap }
"""


def write_report(run_dirs: Iterable[Path], out: Path, references: Mapping[str, float] | None = None) -> None:
    """`references` are named returns to draw as level lines, such as a demonstrator's."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, unlike {out}.")
    folders = {run.resolve(): run for folder in run_dirs for run in runs_in(folder)}.values()
    by_env = group_runs(read_history(folder) for folder in folders)
    page = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(', '.join(by_env))}: learning curves</title><style>{_STYLE}</style></head><body>",
        *(part for env, groups in by_env.items() for part in _section(env, groups, references or {})),
        "</body></html>\n",
    ]
    with atomic_write(out, parents=True) as file:
        file.write("\n".join(page).encode(errors="replace"))


def _section(env: str, groups: Sequence[Group], references: Mapping[str, float]) -> Iterator[str]:
    recoveries = [_recoveries(group) for group in groups]

    def chart(title: str, about: str, kind: str, key: str, *, large: bool = False) -> str:
        series = [
            Series([run.curve(kind, key) for run in group.runs], index, recoveries[index] if large else ())
            for index, group in enumerate(groups)
        ]
        if not any(curve for one in series for curve in one.curves):
            return ""
        svg = curves_svg(series, references if large else {}, large=large)
        return f"<section><h2>{escape(title)}</h2><p>{escape(about)}</p>{svg}</section>"

    yield f"<h1>{escape(env)}</h1><table><tr><th>Agent<th>Runs<th>Steps<th>Last evaluation<th>Best evaluation</tr>"
    yield from (_row(index, group) for index, group in enumerate(groups))
    yield "</table>"
    about = "Mean return of greedy episodes."
    if any(len(group.runs) > 1 for group in groups):
        about += " Over seeds, a line is the median and a band goes from the lowest to the highest."
    if any(recoveries):
        about += " A dotted line marks where a run lost a server or a worker, and went on."
    yield chart("Evaluation return", about, "evaluation", "mean_return", large=True)
    yield '<div class="grid">'
    runs = [run for group in groups for run in group.runs]
    logged = dict.fromkeys(key for run in runs for line in run.of_kind("statistics") for key in line)
    for metric in metrics_behind(logged, [metric for run in runs for metric in run.metrics]):
        for key in logged:
            name, _, seat = key.partition("/")
            if metric.chart and name == metric.key:
                yield chart(f"{metric.chart}: {seat}" if seat else metric.chart, metric.help, "statistics", key)
    yield "</div>"
    for group in groups:
        yield _switching(group)
    yield "<h2>Settings</h2>"
    for group in groups:
        lines = [f"run: {run.path} (seed {run.settings.get('seed')})" for run in group.runs]
        lines += [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in group.settings.items()]
        text = escape("\n".join(lines))
        yield f"<details><summary>{escape(group.label)}</summary><pre>{text}</pre></details>"


def _recoveries(group: Group) -> list[int]:
    """The first logged steps at which a run's count of recoveries had risen."""
    curves = ([(0, 0.0), *run.curve("statistics", "recoveries")] for run in group.runs)
    return [step for curve in curves for (_, before), (step, after) in pairwise(curve) if after > before][:_MOST_MARKS]


def _row(index: int, group: Group) -> str:
    evaluations = [[value for _, value in run.curve("evaluation", "mean_return")] for run in group.runs]
    cells = [
        str(len(group.runs)),
        _spread([run.lines[-1]["step"] if run.lines else 0 for run in group.runs], "{:,.0f}".format),
        _spread([values[-1] for values in evaluations if values], format_return),
        _spread([max(values) for values in evaluations if values], format_return),
    ]
    colour, dashes = style_of(index)
    key = f'<i style="border-top: 3px {dashes} {colour}"></i>'
    return f"<tr><td>{key}{escape(group.label)}" + "".join(f"<td>{cell}" for cell in cells) + "</tr>"


def _spread(values: Sequence[float], show: Callable[[float], str]) -> str:
    if not values:
        return "none"
    reach = f" ({show(min(values))} to {show(max(values))})" if min(values) != max(values) else ""
    return f"{show(median(values))}{reach}"


def _switching(group: Group) -> str:
    run = group.runs[0]
    episodes = [line for line in run.of_kind("episode") if "switches" in line][-_SWITCHING_EPISODES:]
    if not episodes:
        return ""
    changes = fmean(max(len(episode["switches"]) - 1, 0) for episode in episodes)
    used = fmean(len({demo for _, demo in episode["switches"]}) for episode in episodes)
    about = (
        f"The last {len(episodes)} training episodes of {run.path.name}, coloured by the demonstration whose advice "
        f"was taken. On average one drew on {used:.1f} demonstrations and switched {changes:.1f} times."
    )
    title = f"Switching between demonstrations: {group.label}"
    return f"<section><h2>{escape(title)}</h2><p>{escape(about)}</p>{switches_svg(episodes)}</section>"
