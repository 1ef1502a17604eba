"""An XGBoost model as nested dicts and lists, from either of its formats: JSON or UBJSON."""

import json
import re
import struct
from typing import Any, TypeAlias

import xgboost

from boostloss._validation import JsonObject
from boostloss.hosts._files import require

Document: TypeAlias = JsonObject

_NUMBERS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}


class _UBJSON:
    """A reader of UBJSON. XGBoost's own runs past the end of a file that is cut off."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.place = 0

    def take(self, size: int) -> bytes:
        require(0 <= size <= len(self.content) - self.place, "it ends too early")
        self.place += size
        return self.content[self.place - size : self.place]

    def skip(self, marker: bytes) -> bool:
        found = self.content.startswith(marker, self.place)
        self.place += found
        return found

    def numbers(self, marker: bytes, count: int) -> list[float]:
        require(marker in _NUMBERS, f"byte {self.place} is of no known type")
        code = _NUMBERS[marker]
        packed = self.take(count * struct.calcsize(f">{code}"))
        return list(struct.unpack(f">{count}{code}", packed))

    def size(self) -> int:
        require(self.skip(b"L"), f"byte {self.place} is not a length")
        return int(self.numbers(b"L", 1)[0])

    def text(self) -> str:
        return self.take(self.size()).decode()

    def value(self) -> Any:
        marker = self.take(1)
        if marker == b"{":
            entries = {}
            while not self.skip(b"}"):
                key = self.text()
                entries[key] = self.value()
            return entries
        if marker == b"[":
            kind = self.take(1) if self.skip(b"$") else None
            require(self.skip(b"#"), f"the list at byte {self.place} has no length")
            count = self.size()
            return self.numbers(kind, count) if kind else [self.value() for _ in range(count)]
        if marker == b"S":
            return self.text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self.numbers(marker, 1)[0]


def parsed(content: bytes) -> Document:
    if content.startswith(b"{L"):
        return dict(_UBJSON(content).value())
    # To XGBoost, \u in a string is no escape, but a backslash and a letter.
    text = re.sub(r"\\.", lambda pair: r"\\u" if pair[0] == r"\u" else pair[0], content.decode())
    return dict(json.loads(text))


def document_of(booster: xgboost.Booster) -> Document:
    return parsed(bytes(booster.save_raw("json")))


def serialized(document: Document) -> bytearray:
    return bytearray(json.dumps(document, ensure_ascii=False).encode())


def forest_of(document: Document) -> Document:
    """Return the part of the document that holds the trees, or a linear model's weights."""
    booster = document["learner"]["gradient_booster"]
    forest: Document = booster.get("gbtree", booster)["model"]
    return forest


def dropout_weights(document: Document) -> list[float]:
    """Return each tree's dropout factor, if there are any. Versions 3.3 and 3.4 moved them."""
    booster = document["learner"]["gradient_booster"]
    return list(booster.get("weight_drop") or forest_of(document).get("weight_drop") or ())


def category_columns(document: Document) -> list[Document]:
    """Return an entry for each feature, if the model holds the names of its categories."""
    return list(forest_of(document).get("cats", {}).get("enc", ()))


def values_of(column: Document) -> list[int]:
    """Return the integer categories, or the bytes of all names, which version 3.5 renamed."""
    return list(column["utf8_bytes"] if "utf8_bytes" in column else column["values"])


def is_outside_ascii(column: Document) -> bool:
    return "offsets" in column and not all(0 <= byte < 128 for byte in values_of(column))
