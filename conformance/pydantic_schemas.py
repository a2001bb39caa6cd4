"""Prints the JSON Schemas that pydantic makes of fifty everyday types, by name."""

import datetime as dt
import decimal
import enum
import ipaddress
import json
import pathlib
import uuid
from typing import Annotated, Any, Literal, NamedTuple

import pydantic as p
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict


class Colour(str, enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Circle(BaseModel):
    shape: Literal["circle"]
    radius: p.PositiveFloat


class Square(BaseModel):
    shape: Literal["square"]
    side: float


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
    user_name: str = Field(alias="userName", description="A name", examples=["Ada"])


class Point(NamedTuple):
    x: int
    y: int


class Film(TypedDict, total=False):
    title: str
    year: int


TYPES = {
    "str": str, "int": int, "float": float, "bool": bool, "any": Any, "optional": int | None, "union": int | str | list[int],
    "literal": Literal["a", "b", 3], "enum": Colour, "int enum": Level, "list": list[str], "set": set[int],
    "set of an enum": set[Colour], "tuple": tuple[int, str], "long tuple": tuple[int, ...], "dict": dict[str, int],
    "dict by enum": dict[Colour, int], "dict by literal": dict[Literal["a", "b"], bool],
    "dict by pattern": dict[p.constr(pattern="^x"), int], "dict by uuid": dict[uuid.UUID, int],
    "date": dt.date, "datetime": dt.datetime, "time": dt.time, "timedelta": dt.timedelta, "uuid": uuid.UUID,
    "uuid4": p.UUID4, "decimal": decimal.Decimal, "money": p.condecimal(max_digits=6, decimal_places=2),
    "path": pathlib.Path, "url": p.HttpUrl, "bytes": bytes, "secret": p.SecretStr, "ipv4": ipaddress.IPv4Address,
    "positive": p.PositiveInt, "share": p.confloat(gt=0, le=1), "multiple": p.conint(multiple_of=5, ge=0, lt=100),
    "short text": p.constr(min_length=1, max_length=20), "pattern": p.constr(pattern=r"^[A-Z]{2}\d{4}$"),
    "short list": p.conlist(int, min_length=1, max_length=3), "json": p.Json[list[int]], "json value": p.JsonValue,
    "nested": list[Cat], "optional model": Cat | None, "union of models": Cat | Dog,
    "tagged": Annotated[Circle | Square, Field(discriminator="shape")],
    "tagged by default": Annotated[Cat | Dog, Field(discriminator="kind")],
    "recursive": Tree, "closed": Strict, "named tuple": Point, "typed dict": Film,
}  # fmt: skip

schemas = {name: p.create_model("Answer", value=(kind, ...)).model_json_schema() for name, kind in TYPES.items()}
print(json.dumps(schemas))
