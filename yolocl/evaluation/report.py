"""report.html: one file, with no script, whose every part has a bound on its size."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from string import Template

from yolocl.evaluation import markup
from yolocl.evaluation.advice import FEWEST_OBJECTS, advise
from yolocl.evaluation.f1 import F1Curve
from yolocl.evaluation.gallery import gallery
from yolocl.evaluation.measuring import Measurement
from yolocl.evaluation.mistakes import BACKGROUND, SIZE_LIMITS, Mistakes
from yolocl.evaluation.plot import class_curves, svg_plots
from yolocl.evaluation.scores import Counts, Scores

_MOST_ROWS, _MOST_IN_MATRIX, _LONGEST_FLAG = 200, 20, 4000
_OTHERS = -2


def report_html(measured: Measurement, names: Sequence[str], iou: float, title: str, setting: str) -> bytes:
    """`title` names the model and the data set, and `setting` tells how it was run."""
    scores = measured.scores
    precision_recall, f1 = svg_plots(class_curves(scores, names), scores.f1)
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return page.substitute(
        title=markup.text(title, 200).removeprefix("<bdi>").removesuffix("</bdi>"),
        setting=markup.text(setting, 600),
        figures=_figures(measured, iou),
        advice=_advice(scores, names),
        precision_recall=markup.image(precision_recall, "image/svg+xml", "precision against recall"),
        f1=markup.image(f1, "image/svg+xml", "F1 against the confidence threshold"),
        classes=_classes(scores, names) + _coco(measured),
        matrix=_matrix(measured.mistakes, names),
        sizes=_sizes(measured.mistakes),
        gallery=gallery(measured.mistakes, names),
    ).encode()


def _figures(measured: Measurement, iou: float) -> str:
    scores, total = measured.scores, measured.scores.counts
    metric, labelled = "mAP@0.50:0.95" if measured.coco else f"mAP@{iou:.2f}", len(scores.labelled)
    figures = [
        (f"{scores.map_labelled:.2%}", f"{metric}, {markup.count(labelled, 'labelled class', 'labelled classes')}")
    ]
    if labelled < len(scores.classes) and not measured.coco:
        figures.append((f"{scores.map:.2%}", f"over all {len(scores.classes):,}, as in Darknet"))
    figures += [(f"{total.precision:.1%}", "precision"), (f"{total.recall:.1%}", "recall"), (f"{total.f1:.1%}", "F1")]
    figures.append((f"{total.truths:,}", f"labels in {markup.count(scores.images, 'image')}"))
    return "".join(f"<li><b>{value}</b>{meaning}" for value, meaning in figures)


def _advice(scores: Scores, names: Sequence[str]) -> str:
    if not (advice := advise(scores, names)):
        return "<p>No labelled object was found, at any threshold.</p>"
    text = f"<p>The best F1 with one threshold is <b>{scores.f1.best_f1:.1%}</b>, "
    text += f"at <code>--thresh {advice.overall}</code></p>"
    if advice.by_class and len(advice.by_class) <= _LONGEST_FLAG:
        flag = markup.text(f"--thresh {advice.by_class}", 2 * _LONGEST_FLAG)
        text += f"<p>To give each class with {FEWEST_OBJECTS} labels or more its own best: <code>{flag}</code></p>"
    return text


def _classes(scores: Scores, names: Sequence[str]) -> str:
    def cells(ap: float, counts: Counts, f1: F1Curve) -> list[str]:
        ratios = (f"{ap:.2%}", f"{counts.precision:.1%}", f"{counts.recall:.1%}")
        best = (f"{f1.best_f1:.1%}", f"{f1.best_thresh}") if f1.best_f1 else ("", "")
        return [f"{counts.truths:,}", *(ratios if counts.truths else 3 * [""]), *(f"{n:,}" for n in counts[:3]), *best]

    seen = [(i, one) for i, one in enumerate(scores.classes) if one.counts.truths or one.counts.fp]
    seen.sort(key=lambda pair: (not pair[1].counts.truths, pair[1].ap, -pair[1].counts.fp))
    rows = ([markup.text(names[i]), *cells(one.ap, one.counts, one.f1)] for i, one in seen[:_MOST_ROWS])
    titles = ("class", "labels", "AP", "precision", "recall", "TP", "FP", "FN", "best F1", "at")
    table = markup.table(titles, rows, ["all", *cells(scores.map_labelled, scores.counts, scores.f1)])
    return table + (f"<p>{len(seen) - _MOST_ROWS:,} more are in the JSON.</p>" if len(seen) > _MOST_ROWS else "")


def _coco(measured: Measurement) -> str:
    if not measured.coco:
        return ""
    values = ("-" if value is None else f"{value:.1%}" for value in measured.coco.values())
    return markup.table(["", *measured.coco], [["COCO", *values]])


def _matrix(mistakes: Mistakes, names: Sequence[str]) -> str:
    """Of many classes, those with the most mistakes have a row and a column, and the rest share one."""
    errors: Counter[int] = Counter()
    for (label, found), number in mistakes.confusion.items():
        errors.update({class_id: number * (label != found) for class_id in (label, found) if class_id != BACKGROUND})
    shown = sorted(class_id for class_id, _ in errors.most_common(_MOST_IN_MATRIX))
    headings = {class_id: markup.text(names[class_id], 24) for class_id in shown}
    if len(errors) > len(shown):
        headings[_OTHERS] = f"<i>{markup.count(len(errors) - len(shown), 'other')}</i>"
    headings[BACKGROUND] = "<i>background</i>"
    cells: Counter[tuple[int, ...]] = Counter()
    for pair, number in mistakes.confusion.items():
        cells[tuple(class_id if class_id in headings else _OTHERS for class_id in pair)] += number

    def row(label: int) -> str:
        total, line = sum(cells[label, found] for found in headings), f"<tr><th>{headings[label]}"
        for found in headings:
            colour = "128 128 128" if label == found == _OTHERS else "22 163 110" if label == found else "240 90 40"
            shade = f"rgb({colour}/{0.12 + 0.58 * cells[label, found] / max(total, 1):.2f})"
            line += f'<td style="background:{shade}">{cells[label, found]:,}' if cells[label, found] else "<td>"
        return line

    head = "".join(f"<th><span>{heading}</span>" for heading in headings.values())
    body = "\n".join(map(row, headings))
    return f'<div class="wide"><table class="matrix"><thead><tr><th>{head}<tbody>{body}</table></div>'


def _sizes(mistakes: Mistakes) -> str:
    between = (f"{low} to {high}" for low, high in itertools.pairwise(SIZE_LIMITS))
    titles = [f"under {SIZE_LIMITS[0]}", *between, f"{SIZE_LIMITS[-1]} and over"]
    rows = []
    for title, objects, found in zip(titles, mistakes.objects_by_size, mistakes.found_by_size, strict=True):
        recall = [f"{found / objects:.1%}", f'<meter value="{found / objects:.3f}"></meter>'] if objects else ["", ""]
        rows.append([title, f"{objects:,}", f"{found:,}", *recall])
    return markup.table(("pixels", "labels", "found", "recall", ""), rows)
