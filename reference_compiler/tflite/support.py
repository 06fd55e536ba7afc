"""The refusal that every route through the compiler gives for a valid model that it cannot take."""


class UnsupportedModel(ValueError):
    """The model is valid, but the compiler cannot take it.

    The message names the operator and the constraint that it breaks, or the memory that the model needs.
    """


class TooLarge(UnsupportedModel):
    """It needs more DRAM or more instructions than the machine has."""
