"""Cycles on ultra96v2 with and without cascades, and their floors: `python -m benchmarks.cycles MODELS`."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.yolo import measure
from npu_conformance.authoring.networks import yolov4_tiny
from npu_conformance.authoring.stimuli import random_runs
from npu_conformance.core.case import Case
from reference_compiler.machine.architecture import ARCHITECTURES
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import model_macs
from reference_compiler.tflite.reader import read_model

_YOLO_LATENCIES = (1, 4, 8, 16)
_PUBLIC = {"zoo/mobilenet_v2_nchw": (1, 8), "mlperf_tiny/visual_wake_words": (1, 8)}


def floor(model: Model, latency: int) -> int:
    """The larger of the array's time for its MACs, and DMA's for its inputs, constants and outputs."""
    lanes = ARCHITECTURES["ultra96v2"].array_size
    constants = (tensor for tensor in model.tensors if tensor.data is not None)
    moved = sum(tensor.nbytes for tensor in (*model.inputs, *constants, *model.outputs))
    return max(model_macs(model) // lanes**2, moved // lanes * latency)


def _rows(case: Case, latencies: tuple[int, ...]) -> None:
    for latency in latencies:
        cycles = (measure(case, 2, latency, cascade).cycles for cascade in (False, True))
        cells = latency, *cycles, floor(read_model(case.model), latency)
        print(f"| {case.id} " + "".join(f"| {cell:,} " for cell in cells) + "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of test models")
    folder = parser.parse_args().models
    print("| Model | DRAM latency | `cascade=false` | Cascaded | Floor |\n| --- " + "| ---: " * 4 + "|")
    _rows(yolov4_tiny(), _YOLO_LATENCIES)
    for name, latencies in _PUBLIC.items():
        data = (folder / f"{name}.tflite").read_bytes()
        _rows(Case(Path(name).name, data, random_runs(read_model(data), 1, name)), latencies)


if __name__ == "__main__":
    main()
