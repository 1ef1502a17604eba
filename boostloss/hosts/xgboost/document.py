"""An XGBoost model as nested dicts and lists, from either of its formats: JSON or UBJSON."""

import json
import re
import struct
from typing import Any, TypeAlias

import numpy as np
import xgboost

from boostloss.data.checks import JsonObject
from boostloss.hosts._files import require

Document: TypeAlias = JsonObject

# UBJSON marks each value with a letter. These are the struct module's letters for its numbers.
_NUMBERS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_CONSTANTS = {b"T": True, b"F": False, b"Z": None}
_SIZES = {marker: struct.calcsize(f">{code}") for marker, code in _NUMBERS.items()}
_read_length = struct.Struct(">cQ").unpack_from  # XGBoost writes "L" and eight bytes.
_LENGTH_SIZE = 9
# Most of a file is arrays of one type of number: "[$", that type, "#" and then a length.
_read_array_header = struct.Struct(">2sc2sQ").unpack_from
_ARRAY_HEADER_SIZE = 13


def _text(content: bytearray, place: int) -> tuple[str, int]:
    """Read a text in UBJSON. Like `_value`, it also returns the place after what it read."""
    marker, length = _read_length(content, place)
    if marker != b"L":
        raise ValueError(f"byte {place} is not a length")
    start = place + _LENGTH_SIZE
    return content[start : start + length].decode(), start + length


def _value(content: bytearray, place: int) -> tuple[Any, int]:
    """Read a value in UBJSON. XGBoost's own reader runs past the end of a file that is cut off."""
    if content.startswith(b"[$", place):
        _, kind, marker, length = _read_array_header(content, place)
        require(marker == b"#L", "an array has no length")
        start = place + _ARRAY_HEADER_SIZE
        end = start + length * _SIZES[kind]
        if kind == b"d":  # This is a view, so that changing a leaf changes the content.
            return np.frombuffer(content, ">f4", length, start), end
        return list(struct.unpack_from(f">{length}{_NUMBERS[kind]}", content, start)), end
    marker = bytes(content[place : place + 1])
    place += 1
    if marker == b"S":
        return _text(content, place)
    if marker == b"{":
        entries = {}
        while not content.startswith(b"}", place):
            key, place = _text(content, place)
            entries[key], place = _value(content, place)
        return entries, place + 1
    if marker == b"[" and content.startswith(b"#L", place):
        _, length = _read_length(content, place + 1)
        place += 1 + _LENGTH_SIZE
        values = []
        for _ in range(length):
            value, place = _value(content, place)
            values.append(value)
        return values, place
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], place
    require(marker in _NUMBERS, "it ends too early, or holds a value of no known type")
    return struct.unpack_from(f">{_NUMBERS[marker]}", content, place)[0], place + _SIZES[marker]


def parsed(content: bytearray) -> Document:
    if content.startswith(b"{L"):
        try:
            return dict(_value(content, 0)[0])
        except struct.error as error:
            raise ValueError("it ends too early") from error
    # To XGBoost, \u in a string is no escape, but a backslash and a letter.
    text = re.sub(r"\\.", lambda pair: r"\\u" if pair[0] == r"\u" else pair[0], content.decode())
    return dict(json.loads(text))


def document_of(booster: xgboost.Booster) -> Document:
    return parsed(booster.save_raw("ubj"))


def serialized(document: Document) -> bytearray:
    text = json.dumps(document, ensure_ascii=False, default=lambda numbers: numbers.tolist())
    return bytearray(text.encode())


def base_score_entry(document: Document) -> bytes:
    """Return the bytes that hold the document's base_score in UBJSON."""
    text = document["learner"]["learner_model_param"]["base_score"].encode()
    return b"base_scoreSL" + struct.pack(">Q", len(text)) + bytes(text)


def forest_of(document: Document) -> Document:
    """Return the part of the document that holds the trees, or a linear model's weights."""
    booster = document["learner"]["gradient_booster"]
    forest: Document = booster.get("gbtree", booster)["model"]
    return forest


def dropout_weights(document: Document) -> list[float]:
    """Return each tree's dropout factor, if there are any. Versions 3.3 and 3.4 moved them."""
    booster = document["learner"]["gradient_booster"]
    return list(booster.get("weight_drop", forest_of(document).get("weight_drop", ())))


def category_columns(document: Document) -> list[Document]:
    """Return an entry for each feature, if the model holds the names of its categories."""
    return list(forest_of(document).get("cats", {}).get("enc", ()))


def values_of(column: Document) -> list[int]:
    """Return the integer categories, or the bytes of all names, which version 3.5 renamed."""
    return list(column["utf8_bytes"] if "utf8_bytes" in column else column["values"])


def is_outside_ascii(column: Document) -> bool:
    return "offsets" in column and not all(0 <= byte < 128 for byte in values_of(column))
