"""What the machine asks of an operator. A constraint's sentence is both error message and documentation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reference_compiler.tflite.model import Operator, Tensor
from reference_compiler.tflite.operators import Role, data_inputs, operands
from reference_compiler.tflite.operators.signatures import SIGNATURES, signature

CODE_TYPES = ("int8", "uint8", "int16")
INTEGER_TYPES = (*CODE_TYPES, "int32", "int64", "bool")


@dataclass(frozen=True)
class Constraint:
    sentence: str
    holds: Callable[[Operator], bool]


def constraint(sentence: str) -> Callable[[Callable[[Operator], bool]], Constraint]:
    return lambda holds: Constraint(sentence, holds)


def _data(operator: Operator) -> tuple[Tensor, ...]:
    return data_inputs(operator) + operator.outputs


def _one_of(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))


def types(*dtypes: str) -> Constraint:
    return Constraint(
        f"Its inputs and outputs must be {_one_of(dtypes)}.",
        lambda operator: all(tensor.dtype in dtypes for tensor in _data(operator)),
    )


CODES = types(*CODE_TYPES)
NUMBERS = types(*CODE_TYPES, "int32")
UP_TO_32_BITS = types(*CODE_TYPES, "int32", "bool")
INTEGERS = types(*INTEGER_TYPES)


def signatures(name: str) -> Constraint:
    allowed = SIGNATURES[name]
    return Constraint(
        f"Its types must be {_one_of([str(each) for each in allowed])}.",
        lambda operator: signature(operator) in allowed,
    )


@constraint(
    "Axes, paddings and other parameters must be constants. One that the shapes in the file leave no choice "
    "about, such as a new shape or a slice's size, may also be an input of the model, and is then taken to "
    "agree with them."
)
def constant_parameters(operator: Operator) -> bool:
    return all(tensor.data is not None for role, tensor in operands(operator) if role.role is Role.PARAMETER)


@constraint("Only its state may be a variable.")
def no_stray_variable(operator: Operator) -> bool:
    return not any(tensor.variable and role.role is not Role.STATE for role, tensor in operands(operator))


@constraint("An input may be empty only if the output is.")
def not_empty(operator: Operator) -> bool:
    return not operator.output.size or all(tensor.size for tensor in data_inputs(operator))


@constraint("Its inputs and outputs of 8 or 16 bits must each have one scale and zero point.")
def quantized(operator: Operator) -> bool:
    return all(has_one_scale(tensor) for tensor in _data(operator) if tensor.dtype in CODE_TYPES)


def has_one_scale(tensor: Tensor) -> bool:
    return tensor.quantization is not None and not tensor.quantization.per_channel


@constraint("A fused activation must be RELU, RELU6 or RELU_N1_TO_1.")
def fuses_a_clamp(operator: Operator) -> bool:
    return operator.options["fused_activation_function"] in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


_REQUANTISING = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "ABS", "QUANTIZE")


@constraint(
    "The output stage cannot rescale a minimum or maximum, so a RELU of any kind, ABS or QUANTIZE after it "
    "joins its pass only with equal input and output scales, and is otherwise an identity pass of its own."
)
def keeps_the_scale(activation: Operator) -> bool:
    return activation.name not in _REQUANTISING or activation.inputs[0].scale == activation.output.scale


FOR_EVERY_OPERATOR = (constant_parameters, no_stray_variable)
