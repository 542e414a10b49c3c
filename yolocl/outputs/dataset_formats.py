"""How a data set lies in its folder, for Darknet, for Ultralytics' tools, and as COCO. Each is only ever added to."""

from __future__ import annotations

import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

from yolocl.errors import InputError
from yolocl.formats.darknet.names import read_names
from yolocl.formats.data_yaml import read_data_yaml
from yolocl.media.headers import IMAGE_SUFFIXES
from yolocl.outputs import replacing
from yolocl.outputs.replacing import FileKind, write_if_absent
from yolocl.outputs.saving import label_text
from yolocl.results.detections import Detections
from yolocl.util.files import write_whole

_DESCRIPTION = "Labelled by yolocl"


class DatasetFormat(ABC):
    """Making one checks what the folder holds, and changes nothing."""

    IMAGES: ClassVar[str]
    LABELS: ClassVar[str]  # a folder, with a file for each picture
    SUFFIX: ClassVar[str] = ".txt"
    ENTRY: ClassVar[str]  # the file that a trainer, a labelling tool or `eval` is given

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.folder, self._names = folder, list(names)
        self.images, self.labels, self.entry = folder / self.IMAGES, folder / self.LABELS, folder / self.ENTRY
        self._read()

    def labelled(self) -> set[str]:
        """The stems of the pictures that have labels."""
        return {path.stem for path in self.labels.glob(f"*{self.SUFFIX}")}

    def pictures(self) -> list[Path]:
        """Labelling tools leave files of their own beside them."""
        return sorted(filter(_is_picture, self.images.glob("*")))

    def split_off(self) -> list[Path]:
        """The pictures that someone has moved into subfolders, such as train/ and val/, along with their labels."""
        pictures = filter(_is_picture, self.images.glob("*/**/*"))
        return [one for one in pictures if self._is_labelled(one.relative_to(self.images))]

    def add(self, picture: Path, found: Detections) -> None:
        """From any thread. The labels are on the disk when it returns."""
        write_if_absent(self.labels / f"{picture.stem}{self.SUFFIX}", self._encode(picture, found))

    @abstractmethod
    def describe(self) -> None:
        """Writes what covers the whole set. It also makes up for a run that was killed before it could."""

    @abstractmethod
    def _read(self) -> None: ...

    def _is_labelled(self, relative: Path) -> bool:
        return (self.labels / relative.with_suffix(self.SUFFIX)).exists()

    def _encode(self, picture: Path, found: Detections) -> bytes:
        return label_text(found).encode()

    def _check_names(self, path: Path, theirs: Sequence[str] | None) -> None:
        """Someone may have added classes at the end."""
        if theirs is not None and list(theirs[: len(self._names)]) != self._names:
            raise InputError(f"--dataset: {path} has other classes than this model; give another folder")


class DarknetFormat(DatasetFormat):
    IMAGES = LABELS = "obj"  # some versions of Darknet look elsewhere for the labels of a folder named "images"
    ENTRY = "obj.data"

    def _read(self) -> None:
        if (path := self.folder / "obj.names").exists():
            self._check_names(path, read_names(path))

    def describe(self) -> None:
        """Paths are absolute, since Darknet starts from the working folder."""
        folder = self.folder.resolve()
        (folder / "backup").mkdir(exist_ok=True)
        write_if_absent(folder / "obj.names", "".join(f"{name}\n" for name in self._names).encode())
        base = Path() if " " in str(folder) else folder  # Darknet deletes the spaces in a .data file
        files = {"train": "train.txt", "valid": "train.txt", "names": "obj.names", "backup": "backup"}
        lines = [f"classes = {len(self._names)}", *(f"{key} = {base / name}" for key, name in files.items())]
        write_if_absent(self.entry, os.fsencode("\n".join(lines) + "\n"))
        self._extend_list(folder / "train.txt")

    def _extend_list(self, path: Path) -> None:
        """Someone may have moved lines to a list beside it, for validation."""
        lists = {other: other.read_bytes() for other in path.parent.glob("*.txt") if other.is_file()}
        listed = {
            line.strip().replace(b"\\", b"/").rpartition(b"/")[2]
            for text in lists.values()
            for line in text.splitlines()
        }
        labelled, folder = self.labelled(), path.parent / self.IMAGES
        names = (one.name for one in self.pictures() if one.stem in labelled)
        new = [folder / name for name in names if os.fsencode(name) not in listed]
        if new or path not in lists:
            earlier = lists.get(path, b"")
            earlier += b"\n" * (earlier[-1:] not in b"\n")
            write_whole(path, earlier + b"".join(os.fsencode(one) + b"\n" for one in new))


class YoloFormat(DatasetFormat):
    IMAGES, LABELS, ENTRY = "images", "labels", "data.yaml"

    def _read(self) -> None:
        if self.entry.exists():
            self._check_names(self.entry, read_data_yaml(self.entry).names)

    def describe(self) -> None:
        """It has no `path`, so that the folder can be moved. Escapes keep it readable in any locale."""
        import yaml

        fields = {"train": self.IMAGES, "val": self.IMAGES, "nc": len(self._names), "names": self._names}
        write_if_absent(self.entry, yaml.safe_dump(fields, sort_keys=False).encode())


class CocoFormat(DatasetFormat):
    """One file cannot grow safely, so each picture's entry waits in a file of its own until `describe`."""

    IMAGES, LABELS, SUFFIX, ENTRY = "images", ".annotations-1", ".json", "annotations.json"

    def labelled(self) -> set[str]:
        return super().labelled() | self._in_file

    def describe(self) -> None:
        content, waiting = self._read(), sorted(self.labels.glob(f"*{self.SUFFIX}"))
        images, annotations = content["images"], content["annotations"]
        categories = sorted(category["id"] for category in content["categories"])
        image_id, object_id = (max((int(row["id"]) for row in rows), default=0) for rows in (images, annotations))
        new = [path for path in waiting if path.stem not in self._in_file]
        for path in new:
            image, image_id = json.loads(path.read_bytes()), image_id + 1
            for class_id, *box in image.pop("objects"):
                object_id += 1
                ids = {"id": object_id, "image_id": image_id, "category_id": categories[class_id]}
                annotations.append(
                    ids | {"bbox": box, "area": round(box[2] * box[3], 3), "iscrowd": 0, "segmentation": []}
                )
            images.append({"id": image_id} | image)
        if new or not self.entry.exists():
            write_whole(self.entry, json.dumps(content).encode())
        shutil.rmtree(self.labels, ignore_errors=True)

    def _is_labelled(self, relative: Path) -> bool:
        return relative.stem in self._in_file

    def _read(self) -> Any:
        replacing.check_replaceable("--dataset", self.entry, _COCO_FILE)
        categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(self._names, 1)]
        content: Any = {"info": {"description": _DESCRIPTION}, "licenses": [], "categories": categories}
        content |= {"images": [], "annotations": []}
        if self.entry.exists() and (data := self.entry.read_bytes()):
            content = json.loads(data)
        self._check_names(self.entry, [row["name"] for row in sorted(content["categories"], key=lambda row: row["id"])])
        self._in_file = {PureWindowsPath(image["file_name"]).stem for image in content["images"]}  # either slash
        return content

    def _encode(self, picture: Path, found: Detections) -> bytes:
        rows = zip(found.class_id.tolist(), found.clip().xyxy.astype(float).round(3).tolist(), strict=True)
        objects = [
            [class_id, left, top, round(right - left, 3), round(bottom - top, 3)]
            for class_id, (left, top, right, bottom) in rows
            if left < right and top < bottom
        ]
        width, height = found.image_size
        return json.dumps({"file_name": picture.name, "width": width, "height": height, "objects": objects}).encode()


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_own_coco_file(path: Path) -> bool:
    """Edits leave it so. One that another tool has written anew may mean something else by its ids and paths."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        content = json.loads(path.read_bytes())
        fields = {"images": "file_name", "categories": "name", "annotations": "bbox"}
        whole = all(
            isinstance(row["id"], int) and key in row for table, key in fields.items() for row in content[table]
        )
        return whole and bool(content["info"]["description"] == _DESCRIPTION)
    return False


_COCO_FILE = FileKind("a COCO file that yolocl began", _is_own_coco_file)

DATASET_FORMATS: dict[str, type[DatasetFormat]] = {"darknet": DarknetFormat, "yolo": YoloFormat, "coco": CocoFormat}
