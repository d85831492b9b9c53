"""The lessons and calibrations that come with the package."""

from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter

from expseek.knowledge.records import Calibration, Triplet


@cache
def starter_triplets() -> dict[str, Triplet]:
    data = files(__package__).joinpath("starter_banks.json").read_bytes()
    return {each.id: each for each in TypeAdapter(list[Triplet]).validate_json(data)}


@cache
def starter_calibrations() -> dict[str, Calibration]:
    data = files(__package__).joinpath("starter_calibrations.json").read_bytes()
    return {each.id: each for each in TypeAdapter(list[Calibration]).validate_json(data)}
