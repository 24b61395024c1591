"""What the manual says of the command line."""

import argparse
import dataclasses
import json
import re
from pathlib import Path

import pytest

import decomp
import refs
from decomp.cli import check, lower, prove, show
from decomp.specification.facts import Specification

DOCS = Path(__file__).parents[3] / "docs"
PAGE = (DOCS / "command-line.md").read_text("utf-8")


def section(command):
    return PAGE.partition(f"\n## `primref {command}`")[2].partition("\n## ")[0]


@pytest.mark.parametrize("name", ["check", "prove", "show", "lower"])
def test_every_flag_is_described(name):
    parser = argparse.ArgumentParser(add_help=False)
    {"check": check, "prove": prove, "show": show, "lower": lower}[name].configure(parser)
    text = (DOCS / "lowering.md").read_text("utf-8") if name == "lower" else section(name)
    flags = {flag for action in parser._actions for flag in action.option_strings}
    assert flags and flags <= set(re.findall(r"--[\w-]+", text))


def test_every_key_of_a_specification_is_described():
    cells = re.findall(r"^\|.*\| (`[^|]*) \|$", section("show"), re.M)
    keys = [field.name for field in dataclasses.fields(Specification)]
    assert sorted(re.findall(r"\w+", " ".join(cells))) == sorted(keys)


def test_the_json_report_has_the_keys_of_a_real_one():
    (shown,) = json.loads(PAGE.partition("```json")[2].partition("```")[0])["reports"]
    real = decomp.check("neg", lambda x: 0 - x, dtypes=[refs.float32]).to_dict()
    assert list(shown) == list(real) and list(shown["failures"][0]) == list(real["failures"][0])
    assert shown["failures"][0]["call"] == real["failures"][0]["call"]
