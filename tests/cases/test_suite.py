"""The rules that every built-in case keeps."""

import ast
import hashlib
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import npu_conformance
from npu_conformance import Graph
from npu_conformance.authoring.census import family_table, operator_table, portable_specs, uses
from npu_conformance.authoring.liveliness import dullness
from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.oracles import load_oracle
from npu_conformance.targets.specification import breach_of_specification
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.validation import validate

ROOT = Path(__file__).parents[2]
DIGESTS = Path(__file__).with_name("digests.json")
READ_BY_HAND = ("variable_is_", "variables_swap", "variable_feeds_back", "variable_counts")


@dataclass
class Built:
    spec: CaseSpec
    case: Case
    model: Model
    estimates: list


def estimate(graph, model, output):
    """Without the values beside the pole of LOG or RSQRT, where a table is rightly far from the function."""
    codes = np.ma.array(graph.codes(output), np.float32)
    for operator in model.operators:
        if operator.name in ("LOG", "RSQRT") and (source := operator.inputs[0]).shape == output.shape:
            first_segment = 128 if source.dtype == "int16" else 1
            codes[graph.codes(source) - source.zero_point < first_segment] = np.ma.masked
    assert codes.count() > codes.size / 3
    return codes


@pytest.fixture(scope="module")
def suite():
    """Every case, with the outputs that the builder worked out in real arithmetic."""
    estimates, finish = {}, Graph.case

    def recording(graph, *outputs, id):
        model = graph.model(*outputs)
        estimates[id] = [estimate(graph, model, output) for output in outputs]
        return finish(graph, *outputs, id=id)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Graph, "case", recording)
        cases = [(spec, spec.build()) for spec in portable_specs()]
    return [Built(spec, case, read_model(case.model), estimates[spec.id]) for spec, case in cases]


@pytest.fixture(scope="module")
def expected(suite):
    """For each case, each of the oracle's outputs over all runs."""
    oracle = load_oracle("litert")
    results = {built.spec.id: oracle.run(built.case.model, built.case.runs) for built in suite}
    return {name: [np.stack(output) for output in zip(*runs, strict=True)] for name, runs in results.items()}


def test_suite_sizes():
    assert 5000 <= len(portable_specs()) < 15_000
    assert len(builtin_specs("smoke")) <= 440


def test_ids_are_unique_and_safe_as_folder_names():
    ids = [spec.id for spec in builtin_specs()]
    assert [name for name, count in Counter(ids).items() if count > 1] == []
    assert [name for name in ids if not re.fullmatch(r"[a-z0-9_]+(\[[a-z0-9_.-]+\])?", name)] == []
    assert max(map(len, ids)) < 120


def test_every_case_states_its_purpose():
    assert [spec.id for spec in builtin_specs() if not spec.purpose] == []


def test_no_two_cases_are_the_same(suite):
    by_digest = defaultdict(list)
    for built in suite:
        by_digest[built.case.digest].append(built.spec.id)
    assert [ids for ids in by_digest.values() if len(ids) > 1] == []


def test_every_model_is_valid(suite):
    for built in suite:
        validate(built.model)


def test_no_output_is_constant_or_mostly_clamped(suite, expected):
    dull = [
        built.spec.id
        for built in suite
        for output, values in zip(built.model.outputs, expected[built.spec.id], strict=True)
        if not built.case.may_saturate and dullness(built.model, output, values) > 1
    ]
    assert dull == []


def test_few_cases_are_excused_from_that(suite):
    assert sum(built.case.may_saturate for built in suite) < len(suite) / 20


def test_the_oracle_never_overflows(suite, expected):
    """A wrapped result is far from the real one, and rounding is not.

    The builder's real arithmetic shares no code with the kernels or the evaluator, so that it can check them.
    """
    far = []
    for built in suite:
        # The first is about a zero point that the kernel ignores. The others read a variable by hand, where
        # the builder cannot know what a later operator assigns.
        if built.spec.id.startswith(("signed_weight_zero_point[depthwise", *READ_BY_HAND)):
            continue
        # One step before a comparison can turn it, and with it what is selected.
        share = 0.01 if any(operator.name == "SELECT_V2" for operator in built.model.operators) else 0
        for values, real in zip(expected[built.spec.id], built.estimates, strict=True):
            step = 1 if values.itemsize == 1 else 256
            if values.shape != real.shape or np.mean(np.abs(real - values) > 16 * step) > share:
                far.append(built.spec.id)
    assert far == []


def test_a_sequence_shows_its_state_and_outlasts_it(suite, expected):
    """Starting each run afresh changes an output, and so does the first run's input, in a later run."""
    oracle, blind = load_oracle("litert"), []
    for built in suite:
        # With a memory of one run, SVDF keeps nothing.
        if built.case.sequence and "-memory1-" not in built.spec.id:
            model, runs = built.case.model, built.case.runs
            others = [oracle.run(model, runs, afresh=True)]
            # No input reaches the variables that only swap.
            if not built.spec.id.startswith("variables_swap"):
                others.append(oracle.run(model, (runs[2], *runs[1:])))
            for other in others:
                pairs = zip(zip(*other[1:], strict=True), expected[built.spec.id], strict=True)
                if all(np.array_equal(found, wanted[1:]) for found, wanted in pairs):
                    blind.append(built.spec.id)
    assert blind == []


def test_every_operator_has_cases_in_the_types_without_a_scale(suite):
    wanted = {(name, dtype) for name, each in DESCRIPTIONS.items() for dtype in each.plain_types}
    assert wanted - {use for built in suite for use in uses(built.model)} == set()


def test_smoke_has_every_operator_in_every_type(suite):
    assert {
        name for built in suite if built.spec.smoke for name, _ in uses(built.model)
    } == DESCRIPTIONS.keys()
    wanted = {(name, dtype) for name, description in DESCRIPTIONS.items() for dtype in description.dtypes}
    assert wanted - {use for built in suite if built.spec.smoke for use in uses(built.model)} == set()


def test_the_manual_names_the_cases_outside_the_specification(suite):
    grids = Counter(b.spec.id.partition("[")[0] for b in suite if breach_of_specification(b.model))
    manual = (ROOT / "docs" / "cases.md").read_text(encoding="utf-8")
    section = manual.partition("## Outside the specification")[2].partition("\n## ")[0]
    assert f" {grids.total()} built-in cases break one" in section
    assert [name for name in grids if f"`{name}`" not in section] == []


def test_smoke_has_every_family_but_the_crossings(suite):
    left_out = {built.spec.family for built in suite} - {b.spec.family for b in suite if b.spec.smoke}
    crossings = {"branches", "corners", "islands", "layouts", "origins", "streams"}
    assert left_out == {*crossings, "files", "repeats", "wirings"}


def test_most_cases_suit_a_tiny_board_and_some_need_tiling_on_a_large_one(suite):
    activations = [
        [t.nbytes for t in built.model.tensors if t.data is None and t.dtype != "resource"] for built in suite
    ]
    streamed = sum(built.spec.family == "streams" for built in suite)
    assert sum(sum(sizes) <= 12 * 1024 for sizes in activations) > 0.95 * (len(suite) - streamed)
    assert sum(max(sizes) > 320 * 1024 for sizes in activations) >= 24


def grid_digests(cases):
    digests = defaultdict(hashlib.sha256)
    for case in cases:
        digests[case.id.partition("[")[0]].update(f"{case.id} {case.digest}\n".encode())
    return {name: digest.hexdigest()[:16] for name, digest in sorted(digests.items())}


def test_ids_models_and_inputs_are_pinned(suite):
    """Vendors' baselines and recorded results hold these. After adding cases, run this file as a script."""
    assert grid_digests(built.case for built in suite) == json.loads(DIGESTS.read_text())


def test_the_manual_has_the_counts(suite):
    manual = (ROOT / "docs" / "cases.md").read_text(encoding="utf-8")
    assert family_table([built.spec for built in suite]) in manual
    assert operator_table(built.model for built in suite) in manual


def test_listing_builds_no_model_and_loads_no_runtime():
    script = """
import sys
from npu_conformance.authoring import builder, suite
builder.Graph.__init__ = None
assert suite.builtin_specs()
print(*{"tensorflow", "ai_edge_litert.interpreter", "numba", "pytest"} & sys.modules.keys())
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
    )


@pytest.mark.parametrize("path", sorted((ROOT / "cases").glob("*.py")), ids=lambda path: path.name)
def test_case_files_use_only_public_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.module.startswith("_")
        elif isinstance(node, ast.ImportFrom) and node.module == "npu_conformance":
            assert {alias.name for alias in node.names} <= set(npu_conformance.__all__)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            assert {name.partition(".")[0] for name in modules} <= {"numpy", *sys.stdlib_module_names}
        elif isinstance(node, ast.Attribute):
            assert node.attr.endswith("__") or not node.attr.startswith("_")


if __name__ == "__main__":
    DIGESTS.write_text(json.dumps(grid_digests(spec.build() for spec in portable_specs()), indent=1) + "\n")
