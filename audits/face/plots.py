"""A report's plots, drawn from its JSON alone, for a reader who knows no machine learning."""

import io
import math
import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from audits.face.report import Comparison, Cones, FaceReport, Scatter, Standing
from audits.statistics import SIGNIFICANCE

_WIDTH = 8.4
_PERSON, _STRANGER, _OTHER, _ZONE, _LINE = "#b3261e", "#8a94a0", "#1d4f91", "#fdf0d5", "#d9dee5"
# The ends of the axis, the shaded zone, and what the score is.
_WORDS = {
    "unlinked": (
        ("unlike the old template", "like it"),
        "Linked",
        "How like the person's old template each one's photos are.",
    ),
    "no_trace": (
        ("less like someone it was trained on", "more like one"),
        "Shows a trace",
        "How strongly the model treats each one like someone it was trained on, in photos that "
        "were not altered. The person should end among the strangers, and not far to either side.",
    ),
    "no_trace_copies": (
        ("less like someone it was trained on", "more like one"),
        "Shows a trace",
        "Each one's highest such score: on the photos as they are, on mirrored copies or on "
        "altered copies.",
    ),
    "no_scar": (
        ("ordinary", "unusual"),
        "Stands out",
        "How unusual each one looks by simple measures of the model's output. A very low "
        "membership score does not show in this plot.",
    ),
    "no_scar_low": (
        ("above strangers", "far below strangers"),
        "Gone too far",
        "How far below a typical stranger's each one's membership score lies, on photos or copies.",
    ),
}


@dataclass(frozen=True)
class Plot:
    svg: bytes
    caption: str


def comparison(key: str, compared: Comparison, after: str) -> Plot:
    """`after` says what was measured after the erasure, here and below."""
    (least, most), zone, meaning = _WORDS[key]
    figure = Figure((_WIDTH, 2.5), layout="constrained")
    rows = figure.subplots(2, sharex=True)
    models = {"Before": compared.before, textwrap.fill(after, 16): compared.after}
    scores = [x for s in models.values() for x in (s.subject, *s.strangers, *s.members)]
    margin = 0.04 * (max(scores) - min(scores)) or 1
    rows[1].set(
        xlim=(min(scores) - margin, max(scores) + margin), xlabel=f"←  {least}          {most}  →"
    )
    for axes, (when, standing) in zip(rows, models.items(), strict=True):
        _strip(axes, when, standing, zone)
    was, now = (sum(x < s.subject for x in s.strangers) for s in models.values())
    return _finished(
        figure,
        f"{meaning} Each dot is one person. Before, the person lay to the right of {was} of "
        f"{len(compared.after.strangers)} strangers. {after}, they lie to the "
        f"right of {now or 'none'} of them.",
    )


def _strip(axes: Axes, when: str, standing: Standing, zone: str) -> None:
    allowed = math.floor(SIGNIFICANCE * (len(standing.strangers) + 1))
    if allowed:
        axes.axvspan(standing.strangers[-allowed], axes.get_xlim()[1], color=_ZONE, label=zone)
    for scores, level, colour, label in (
        (standing.strangers, 0.5, _STRANGER, "Strangers"),
        (standing.members, -0.5, _OTHER, "Others it was trained on"),
    ):
        if scores:
            heights = level + np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
            axes.scatter(scores, heights, 12, colour, alpha=0.7, linewidths=0, label=label)
    axes.scatter(standing.subject, 0, 90, _PERSON, marker="D", edgecolors="w", label="The person")
    axes.set(ylim=(-1, 1), yticks=[0], yticklabels=[when])
    axes.tick_params(axis="y", length=0)


def cones(measured: Cones, after: str) -> Plot:
    figure = Figure((_WIDTH, 4.2), layout="constrained")
    models = {"Before": measured.before, after: measured.after}
    for axes, (when, scatter) in zip(figure.subplots(1, 2), models.items(), strict=True):
        _disc(axes, when, scatter, math.radians(measured.spread))
    return _finished(
        figure,
        "Each dot is one photo, placed by the direction that the model gives it. To the right lies "
        "the person's old direction, and upwards is the way that their photos went. Photos that "
        "point neither way fall near the middle.",
    )


def _disc(axes: Axes, when: str, scatter: Scatter, spread: float) -> None:
    # Seen in this plane, the cone is a segment of the disc. Few photos lie past 1.5 spreads.
    angles = np.linspace(-1, 1, 60) * min(1.5 * spread, math.pi)
    segment = np.column_stack([np.cos(angles), np.sin(angles)])
    axes.add_patch(Polygon(segment, color=_ZONE, label="The person's old cone"))
    axes.add_patch(Circle((0, 0), 1, fill=False, color=_LINE))
    for points, size, colour, marker, label in (
        (scatter.strangers, 10, _STRANGER, "o", "Strangers"),
        (scatter.nearest, 14, _OTHER, "^", "The ten nearest people"),
        (scatter.subject, 36, _PERSON, "D", "The person"),
    ):
        if points:
            across, up = np.transpose(points)
            axes.scatter(across, up, size, colour, marker=marker, linewidths=0, label=label)
    axes.set(title=when, xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal")
    axes.set_axis_off()


def nearest(report: FaceReport, after: str) -> Plot:
    people, by_cosine = report.plots.nearest, report.metric == "cosine"
    figure = Figure((_WIDTH, 2.7), layout="constrained")
    axes, positions, sign = figure.subplots(), np.arange(1, len(people) + 1), 1 if by_cosine else -1
    axes.axhline(report.threshold, color=_PERSON, linestyle="--", label="Least that still matches")
    was, now = (sign * np.array([getattr(p, when) for p in people]) for when in ("before", "after"))
    axes.scatter(positions, was, 90, "w", edgecolors=_STRANGER, label="Before")
    axes.scatter(positions, now, 30, _OTHER, label=after)
    axes.set(
        xticks=positions,
        xlabel="The people who look most like the person, nearest first",
        ylabel="Likeness" if by_cosine else "Distance",
    )
    axes.margins(y=0.15)
    axes.yaxis.set_inverted(not by_cosine)
    return _finished(
        figure,
        "How well each look-alike's test photos match their own template, on average"
        f"{', once it is migrated to the new key' * report.has_new_key}. Nearer the top is better, "
        "and a dot inside its ring has not moved.",
    )


def _finished(figure: Figure, caption: str) -> Plot:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_LINE)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside upper center", ncols=4, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(file.getvalue(), caption)
