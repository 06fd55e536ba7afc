"""Each case runs under each set of options, and nothing mixes them up."""

import json
import shlex

import pytest

from npu_conformance.cli import main
from npu_conformance.core.errors import BadInput
from npu_conformance.core.patterns import matches
from npu_conformance.targets.target_file import load_target

CHIP = 'backend = "chip:Chip"\noptions.faults.ABS = "off by one"\n'
TWO = CHIP + '[configurations.default]\n[configurations.tight]\nfaults.RELU = "off by three"\n'
CASES = ["chip_cases.py::unary", "-k", "relu] or abs or tanh"]


def test_a_finding_names_its_configuration_and_its_replay_runs_only_that(vendor):
    (vendor.path / "chip.toml").write_text(TWO)
    run = vendor.pytest("--npu-target=chip.toml", "--npu-report=report", "--npu-shrink-runs=1", *CASES)
    assert run.outcomes == {
        "unary[abs]": "mismatch",
        "unary[abs]:tight": "mismatch",
        "unary[relu]": "exact",
        "unary[relu]:tight": "mismatch",
        "unary[tanh]": "exact",
        "unary[tanh]:tight": "exact",
    }
    findings = {finding["operators"][0]: finding for finding in run.report["findings"]}
    assert findings["RELU"]["title"].endswith(", only under tight")
    assert findings["ABS"]["only_under"] == []
    assert len({case["reproducer"] for case in run.cases.values() if case["reproducer"]}) == 3

    replay = next(line for line in run.text.splitlines() if "replay" in line and "unary-relu" in line)
    again = vendor.pytest(*shlex.split(replay)[2:], "--npu-no-diagnosis", "--npu-report=report")
    assert again.outcomes == {"unary[relu]:tight": "mismatch"}


@pytest.mark.parametrize("choice", [["chip_cases.py::pair:tight"], ["chip_cases.py", "--npu-case=pa*:tight"]])
def test_an_id_with_a_configuration_selects_just_that(vendor, choice):
    assert vendor.check(TWO, *choice).outcomes == {"pair:tight": "exact"}


def test_baselines_and_shards_keep_configurations_apart(vendor):
    known = '[known_failures]\n"unary[abs]" = "CHIP-1"\n"*relu*:tight" = "CHIP-2"'
    (vendor.path / "chip.toml").write_text(TWO + known)
    flags = ["--npu-target=chip.toml", "--npu-no-diagnosis", "chip_cases.py"]
    for share in (1, 2):
        assert vendor.pytest(*flags, f"--npu-shard={share}/2", f"--npu-report={share}", "-n1").status == 0
    assert main(["merge", "1", "2", "--npu-save-baseline=base.json"]) == 0
    baseline = json.loads((vendor.path / "base.json").read_text())
    assert len(baseline["cases"]) == 28
    assert [
        (origin.get("configuration"), list(origin["settings"]["faults"])) for origin in baseline["origins"]
    ] == [(None, ["ABS"]), ("tight", ["ABS", "RELU"])]

    # The other configuration's cases were not asked for, so they have not vanished.
    run = vendor.check(TWO + known, "chip_cases.py", "--npu-configuration=tight", "--npu-baseline=base.json")
    assert (run.status, list(run.report["gate"]["changes"])) == (0, ["left_out"])


def test_a_wrong_option_in_any_configuration_is_refused_before_the_first_case(vendor):
    run = vendor.check(TWO + "[configurations.last]\nbord = 1", "chip_cases.py")
    assert (run.status, vendor.lines("compiled")) == (4, [])
    assert "chip:last cannot start: unknown option 'bord'" in run.text


def test_a_batch_holds_one_configuration(vendor):
    script = 'for f in $(cat $1); do echo "{\\"cycles\\": $0}" > $f/result.json; done'
    command = "compile_command = ['sh', '-c', '%s', '%d', '{cases}']\n"
    tables = [f"[configurations.c{cycles}]\n" + command % (script, cycles) for cycles in (10, 20)]
    run = vendor.check('backend = "command"\n' + "".join(tables), "chip_cases.py::binary")
    assert {(name[-3:], case["cycles"]) for name, case in run.cases.items()} == {("c10", 10), ("c20", 20)}


@pytest.mark.parametrize(
    ("tables", "names", "chosen"),
    [
        ("", [], ["default"]),
        ("", ["slow-memory", "default"], ["default", "slow-memory"]),
        ("[configurations.Mine]", [], ["mine"]),
        (
            "[configurations.mine]",
            ["all"],
            ["default", "two-threads", "slow-memory", "no-reordering", "no-cascade", "mine"],
        ),
    ],
)
def test_a_backends_own_configurations_run_only_when_named(tmp_path, tables, names, chosen):
    (tmp_path / "t.toml").write_text(f'backend = "pynqz1"\n{tables}')
    assert list(load_target("t.toml", start=tmp_path, configurations=names).configurations) == chosen


@pytest.mark.parametrize(
    ("tables", "names", "message"),
    [
        ("", ["two_threads"], "did you mean 'two-threads'"),
        ("[configurations.all]", [], "other than 'all'"),
        ('[configurations."a:b"]', [], "must be a word"),
        ("[configurations]\nthreads = 2", [], "'configurations.threads' must be a table"),
    ],
)
def test_a_bad_configuration_is_named(tmp_path, tables, names, message):
    (tmp_path / "t.toml").write_text(f'backend = "pynqz1"\n{tables}')
    with pytest.raises(BadInput, match=message):
        load_target("t.toml", start=tmp_path, configurations=names)


@pytest.mark.parametrize(
    ("pattern", "under"),
    [("pair", {"default", "tight"}), ("*tight*", set()), ("*:t*", {"tight"}), ("pa*:default", {"default"})],
)
def test_only_the_end_of_a_pattern_names_a_configuration(pattern, under):
    assert {name for name in ("default", "tight") if matches(pattern, "pair", name)} == under


def test_the_version_is_that_of_every_configuration(vendor):
    vendor.pytester.makepyfile(
        nightly="from chip import Chip\nclass Nightly(Chip):\n"
        "    def __init__(self, build='1'): super().__init__(); self.version = build"
    )
    target = 'backend = "nightly:Nightly"\nconfigurations = { default = {}, nightly.build = "n7" }'
    assert vendor.check(target, "chip_cases.py::pair").report["target"]["version"] == "1, n7"


def test_the_node_id_that_pytest_prints_runs_the_case_again(vendor):
    run = vendor.check(TWO, "chip_cases.py", "--npu-case=unary[relu]")
    node = next(line.split()[1] for line in run.text.splitlines() if line.startswith("FAILED"))
    assert node == "chip_cases.py::unary[relu:tight]"
    assert vendor.check(TWO, "chip_cases.py", "--lf").outcomes == {"unary[relu]:tight": "mismatch"}
    assert vendor.check(TWO, node).outcomes == {"unary[relu]:tight": "mismatch"}
