from collections import Counter

from npu_conformance.authoring.fuzz import Reach, Style, random_spec
from npu_conformance.authoring.stream import Stream
from npu_conformance.core.verdict import Diagnosis, Outcome, Verdict
from npu_conformance.features.conditions import Condition
from npu_conformance.features.coverage import Coverage, marks_in
from npu_conformance.features.profiles import lines_of, read_line
from npu_conformance.search.budget import most_covering
from npu_conformance.search.steering import Steering
from reference_compiler.tflite.operators import DESCRIPTIONS
from reference_compiler.tflite.reader import read_model

FEW = ("ADD", "MUL", "TRANSPOSE", "MAX_POOL_2D")
REACH = Reach([Condition.of(operator=[name for name in DESCRIPTIONS if name not in FEW])])
BUG = Condition.of(operator="TRANSPOSE", dtype="uint8")


def searched(steers, graphs=120):
    """The features of each graph, on a backend that has the bug."""
    steering, found = Steering(REACH, [], Stream(0)), []
    for number in range(graphs):
        style = Style(("int8", "uint8")[number % 2], 512, 5, FEW)
        spec = random_spec(f"graph{number}", REACH, style, steering.taste if steers else None)
        found.append(lines := lines_of(read_model(spec.build().model)))
        guilty = tuple(line for line in lines if BUG.holds(read_line(line)))[:1]
        diagnosis = Diagnosis("unknown", None, "", features=guilty)
        steering.learn(
            Verdict("", Outcome.MISMATCH if guilty else Outcome.EXACT, features=lines, diagnosis=diagnosis)
        )
    return found


def pairs(graphs):
    coverage = Coverage()
    for line in (line for lines in graphs for line in lines):
        coverage.add(marks_in(line))
    return coverage.pairs("ADD", "MUL", "MAX_POOL_2D").exercised


def test_steering_covers_more_and_leaves_a_found_bug_but_not_its_operator():
    blind, steered = searched(False), searched(True)
    assert pairs(steered[:30]) > 1.05 * pairs(blind[:30])
    assert sum(map(BUG.holds_in, steered[20:])) < sum(map(BUG.holds_in, blind[20:])) / 3
    assert sum(map(Condition.of(operator="TRANSPOSE", dtype="int8").holds_in, steered[20:])) > 10


def test_a_rare_signal_brings_more_graphs_like_its_own():
    steering = Steering(REACH, [], Stream(0))
    for _ in range(50):
        steering.hear(["common"], Style("int8", 111, 5, FEW), ["ADD"])
    steering.hear(["rare"], Style("int8", 777, 5, FEW), ["MUL"])
    styles = [steering.style() for _ in range(200)]
    sizes = Counter(style.values for style in styles)
    assert (50 < sizes[777] < 90, sizes[111]) == (True, 0)
    assert {Counter(style.deck).most_common(1)[0][0] for style in styles if style.values == 777} == {"MUL"}


def test_a_budget_takes_what_adds_most_and_then_begins_again():
    add, mul = "ADD kind=binary", "MUL kind=binary"
    lines = {
        "both": [add, mul],
        "twin": [add, mul],
        "add": [add],
        "wide": [f"{add} batch=2"],
        "no": [add, mul, "TANH"],
    }
    assert list(most_covering(lines, [], lambda case_id: case_id != "no")) == ["both", "wide", "twin", "add"]


def test_a_budget_takes_common_operators_first():
    lines = {"a": ["TILE", "GATHER", "ADD dtype=int32"], "b": ["RELU"]}
    assert list(most_covering(lines, [], lambda _: True)) == ["b", "a"]


def test_a_budget_takes_another_type_before_another_pair_of_known_classes():
    words = {"first": "batch=2 width=1", "plain": "", "pair": "batch=2", "type": "dtype=int16"}
    chosen = most_covering(
        {name: [f"ADD {each}".strip()] for name, each in words.items()}, [], lambda _: True
    )
    assert list(chosen) == ["first", "type", "plain", "pair"]
