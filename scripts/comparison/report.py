"""Writes a comparison's tables into docs/performance.md, between its markers, and draws its chart."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

from comparison.jobs import JobRow
from comparison.measuring import COMPILED, CUDNN_FP16, CUDNN_FP32, FP16, FP32, Row
from yolocl.util.files import write_whole

# Each ratio's title, yolocl's engine, and the peers of which the fastest counts.
_RATIOS = {
    "gpu": [
        ("fp16 against cuDNN fp16", FP16, [CUDNN_FP16]),
        ("fp16 against torch.compile", FP16, [COMPILED]),
        ("fp32 against cuDNN fp32", FP32, [CUDNN_FP32]),
    ],
    "cpu": [("against the faster of ONNX Runtime and OpenVINO", FP32, ["ONNX Runtime", "OpenVINO"])],
}


def ratios(row: Row) -> dict[str, float]:
    return {title: min(row.ms[peer] for peer in peers) / row.ms[own] for title, own, peers in _RATIOS[row.kind]}


def tables(rows: Sequence[Row]) -> str:
    engines = list(dict.fromkeys(engine for row in rows for engine in row.ms))
    speeds = [[f"{ratio:.2f}x" for ratio in ratios(row).values()] for row in rows]
    times = [[_milliseconds(row.ms[engine]) if engine in row.ms else "" for engine in engines] for row in rows]
    parts = [f"{rows[0].setting}.", _table(rows, list(ratios(rows[0])), speeds), "In milliseconds:"]
    return "\n\n".join([*parts, _table(rows, engines, times)])


def _milliseconds(value: float) -> str:
    """To three digits, and without an exponent."""
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def _table(rows: Sequence[Row], titles: list[str], cells: list[list[str]]) -> str:
    lines = [["network", "batch", *titles], ["---", *["--:"] * (len(titles) + 1)]]
    lines += [[f"{row.model}, {row.size}", str(row.batch), *more] for row, more in zip(rows, cells, strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def job_table(rows: Sequence[JobRow]) -> str:
    lines = [
        "job | pictures | a second | the host's limit | share | start to exit",
        "--- | --: | --: | --: | --: | --:",
    ]
    lines += [
        f"{row.job} | {row.pictures:,} | {row.rate:,.0f} | {row.limit:,.0f} | "
        f"{row.rate / row.limit:.2f} | {row.seconds:.1f} s"
        for row in rows
    ]
    return f"{rows[0].setting}.\n\n" + "\n".join(f"| {line} |" for line in lines)


def write_report(rows: Sequence[Row], page: Path) -> None:
    chart = page.with_name(f"{page.stem}-{rows[0].kind}.png")
    write_part(page, rows[0].kind, f"![yolocl's speed as a multiple of its peers']({chart.name})\n\n{tables(rows)}")
    write_whole(chart, _chart(rows))


def write_part(page: Path, kind: str, body: str) -> None:
    text = page.read_text(encoding="utf-8")
    opening, closing = f"<!-- compare {kind} -->", f"<!-- end of compare {kind} -->"
    if opening not in text or closing not in text:
        raise SystemExit(f"{page} lacks the lines {opening} and {closing}")
    before, after = text[: text.index(opening) + len(opening)], text[text.index(closing) :]
    write_whole(page, f"{before}\n\n{body}\n\n{after}".encode())


def _chart(rows: Sequence[Row]) -> bytes:
    from matplotlib.figure import Figure

    titles = list(ratios(rows[0]))
    figure = Figure(figsize=(8, 1.2 + 0.22 * len(rows) * (len(titles) + 0.7)), layout="constrained")
    axes, thickness = figure.add_subplot(), 0.82 / len(titles)
    for index, (title, colour) in enumerate(zip(titles, ("#0072b2", "#56b4e9", "#e69f00"), strict=False)):
        places = [place + (index - (len(titles) - 1) / 2) * thickness for place in range(len(rows))]
        bars = axes.barh(places, [ratios(row)[title] for row in rows], thickness, label=title, color=colour)
        axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [f"{row.model}, batch {row.batch}" for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("yolocl's speed, as a multiple of the peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(titles), frameon=False, fontsize=9)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
