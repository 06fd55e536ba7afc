"""Runs the model in this folder on LiteRT's reference kernels, and compares a backend's outputs with theirs.

It needs only numpy and ai-edge-litert. It exits with 0 if every output of the backend is there and exact.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SHOWN = 10


def matches(path: Path, right: Any) -> bool:
    name = f"{path.parent.name}/{path.name}"
    if path.stat().st_size != right.nbytes:
        print(f"{name}: {path.stat().st_size} bytes, where LiteRT's output has {right.nbytes}")
        return False
    given = np.fromfile(path, right.dtype).reshape(right.shape)
    wrong = np.argwhere((given != right) & ((given == given) | (right == right)))
    print(f"{name}: {len(wrong)} of {right.size} values differ from LiteRT's")
    for index in wrong[:SHOWN].tolist():
        print(f"  at {index}: expected {right[tuple(index)]}, got {given[tuple(index)]}")
    return len(wrong) == 0


def started(folder: Path) -> Any:
    interpreter = Interpreter(
        model_content=(folder / "model.tflite").read_bytes(),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    return interpreter


def main(folder: Path) -> int:
    is_sequence = json.loads((folder / "case.json").read_bytes()).get("sequence")
    kept = started(folder)
    runs = sorted(folder.glob("run_*"), key=lambda run: (len(run.name), run.name))
    results = []
    for run in runs:
        interpreter = kept if is_sequence else started(folder)
        for number, tensor in enumerate(interpreter.get_input_details()):
            values = np.fromfile(run / f"input_{number}.bin", tensor["dtype"])
            interpreter.set_tensor(tensor["index"], values.reshape(tensor["shape"]))
        interpreter.invoke()
        for number, tensor in enumerate(interpreter.get_output_details()):
            right = interpreter.get_tensor(tensor["index"])
            if not matches(run / f"expected_{number}.bin", right):
                print("  so this LiteRT computes otherwise than the oracle that the README names")
            given = [path for role in ("output", "actual") if (path := run / f"{role}_{number}.bin").exists()]
            if not given:
                print(f"{run.name}: the backend gave no output {number}")
            results.append(bool(given) and matches(given[0], right))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent))
