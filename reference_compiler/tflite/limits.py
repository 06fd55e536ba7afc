"""The largest model that is read. Each limit is far above the models that NPUs run."""

MAX_FILE_BYTES = 2**31
MAX_OPERATORS = 100_000
MAX_TENSORS = 400_000
MAX_RANK = 8
MAX_CALL_DEPTH = 16
MAX_TENSOR_ELEMENTS = 2**28
