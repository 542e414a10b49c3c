"""`detector map`."""

from __future__ import annotations

from tqdm import tqdm

from yolocl.compat._program.job import DarknetJob, DarknetRequest
from yolocl.evaluation.datasets import read_data_samples
from yolocl.evaluation.predictions import DARKNET_MAP, predict
from yolocl.evaluation.scores import Scores, score


def run(job: DarknetJob) -> None:
    request, classes = job.request, job.head.classes
    assert request.data
    samples = read_data_samples(request.data, classes)
    with job.load() as runner, tqdm(samples, unit="image", leave=False, disable=None) as progress:
        predictions = predict(runner, progress, job.console.fail, DARKNET_MAP)
        scores = score(predictions, len(runner.names), request.iou_thresh, request.points, request.thresh)
    job.console.write(_report(scores, list(runner.names), request))


def _report(scores: Scores, names: list[str], request: DarknetRequest) -> str:
    total, at = scores.counts, f" for conf_thresh = {request.thresh:.2f}"
    method = f"{request.points} Recall-points" if request.points else "Area-Under-Curve for each unique Recall"
    lines = [f" detections_count = {scores.detections}, unique_truth_count = {total.truths}  "]
    for class_id, (name, one) in enumerate(zip(names, scores.classes, strict=True)):
        counts = f"(TP = {one.counts.tp}, FP = {one.counts.fp})"
        lines.append(f"class_id = {class_id}, name = {name}, ap = {one.ap:.2%}   \t {counts} ")
    lines += [
        "",
        f"{at}, precision = {total.precision:.2f}, recall = {total.recall:.2f}, F1-score = {total.f1:.2f} ",
        f"{at}, TP = {total.tp}, FP = {total.fp}, FN = {total.fn}, average IoU = {100 * total.average_iou:.2f} % ",
        "",
        f" IoU threshold = {100 * request.iou_thresh:2.0f} %, used {method} ",
        f" mean average precision (mAP@{request.iou_thresh:.2f}) = {scores.map:f}, or {100 * scores.map:.2f} % ",
    ]
    return "\n".join(lines) + "\n"
