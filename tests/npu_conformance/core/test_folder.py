import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_conformance.backends.folders import read_answer
from npu_conformance.core.errors import BadInput
from npu_conformance.core.folder import folder_name, read_case_folder, write_case_folder
from npu_conformance.core.patterns import matches
from reference_compiler.tflite.reader import read_model

SAMPLE = Path(__file__).parents[2] / "compatibility/case-folder-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "case")


def answer(folder):
    case = read_case_folder(SAMPLE)
    return read_answer(folder, case, read_model(case.model), digest_required=True)


def test_format_1_opens_with_its_result():
    case = read_case_folder(SAMPLE)
    assert case.id == "sample[int8]"
    assert [values.tolist() for values in case.runs[0]] == [[[1, -2, 3, -4]], [[0, 0, 5, -5]]]
    assert (answer(SAMPLE).cycles, answer(SAMPLE).outputs[0][0].tolist()) == (812, [[1, 0, 5, -4]])


def test_format_2_opens_as_a_sequence():
    case = read_case_folder(SAMPLE.with_name("case-folder-2"))
    assert (case.sequence, len(case.runs)) == (True, 6)


def test_a_change_of_oracle_is_noted():
    assert not read_case_folder(SAMPLE, "litert").notes
    assert "written under the oracle litert" in read_case_folder(SAMPLE, "tflite-micro").notes[0]


@pytest.mark.parametrize("name", ["case.json", "model.tflite", "run_0/input_1.bin", "run_0/expected_0.bin"])
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_file_is_named(folder, name, keep):
    data = (folder / name).read_bytes()
    (folder / name).write_bytes(data[: int(len(data) * keep)])
    with pytest.raises(BadInput, match=name):
        read_case_folder(folder)


@pytest.mark.parametrize("name", ["run_0/input_0.bin", "run_0/expected_0.bin"])
def test_a_changed_value_is_caught_by_a_digest(folder, name):
    (folder / name).write_bytes(bytes(4))
    with pytest.raises(BadInput, match="digest"):
        read_case_folder(folder)


@pytest.mark.parametrize(
    "change", [{"format": 3}, {"sequence": "yes"}, {"runs": 0}, {"runs": "1"}, {"runs": 10**12}, {"id": 3}]
)
def test_a_bad_manifest_is_refused(folder, change):
    manifest = json.loads((folder / "case.json").read_text())
    (folder / "case.json").write_text(json.dumps(manifest | change))
    with pytest.raises(BadInput, match=str(folder)):
        read_case_folder(folder)


@pytest.mark.parametrize(
    "change",
    [{"cycles": "many"}, {"cycles": -1}, {"cpu_operators": "ADD"}, {"cpu_operator": ["ADD"]}, {"format": 9}],
)
def test_a_bad_result_is_an_error(folder, change):
    result = json.loads((folder / "result.json").read_text())
    (folder / "result.json").write_text(json.dumps(result | change))
    assert answer(folder).failure == "error"
    assert "result.json" in answer(folder).message


def test_a_result_may_have_a_byte_order_mark_capitals_and_keys_of_its_own(folder):
    result = json.loads((folder / "result.json").read_text())
    text = json.dumps({"Digest": result["digest"].upper(), "cycles": 8.0, "temperature": 41}, indent=1)
    (folder / "result.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (answer(folder).failure, answer(folder).cycles) == (None, 8)


def test_an_output_too_many_is_a_mismatch(folder):
    (folder / "run_0/output_1.bin").touch()
    assert answer(folder).failure == "mismatch"


def test_writing_replaces_a_case_folder_but_no_other(folder, tmp_path):
    case, expected = replace(read_case_folder(SAMPLE), id="other"), answer(SAMPLE).outputs
    write_case_folder(folder, case, expected, {})
    assert read_case_folder(folder).id == "other"
    assert not (folder / "result.json").exists()
    assert list(tmp_path.iterdir()) == [folder]
    with pytest.raises(BadInput, match="not a case folder"):
        write_case_folder(tmp_path, case, expected, {})


@settings(derandomize=True, max_examples=50, database=None)
@given(st.sets(st.text("aA-[]./ ", min_size=1, max_size=4), min_size=2, max_size=40))
def test_folder_names_are_plain_and_distinct_in_any_letter_case(ids):
    names = {folder_name(case_id).lower() for case_id in ids}
    assert len(names) == len(ids)
    assert not any(name.startswith((".", "-")) or set(name) & set("/[] ") for name in names)


def test_an_ordinary_id_keeps_its_words():
    assert folder_name("conv_padding[int8-k3x3-s2-same]") == "conv_padding-int8-k3x3-s2-same"


def test_only_star_and_question_mark_are_special():
    assert matches("add[int?-*]", "add[int8-relu]")
    assert matches("add[!a]", "add[!a]")
    assert not matches("add[ab]", "adda")
    assert not matches("add", "add[int8]")
