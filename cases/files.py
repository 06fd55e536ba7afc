"""The same models in the other forms in which tools store them. A reader must not need what is optional."""

from npu_conformance import case

FORMS = ("no_empty_lists", "no_names", "shared_buffers", "empty_tables", "short_codes", "reversed_tensors")


def _classifier(g):
    x = g.conv2d(g.pad(g.input((1, 7, 7, 3)), [(0, 0), (1, 1), (1, 1), (0, 0)]), 8, 3, 2, padding="valid")
    x = g.max_pool2d(g.depthwise_conv2d(x, activation="relu6"))
    return g.softmax(g.fully_connected(g.reshape(x, (1, -1)), 10, bias=False))


def _scalars(g):
    x = g.mul(g.input((1, 4, 5, 6)), g.constant(()))
    return g.add(x, g.input(())), g.sum(g.squeeze(x), (0, 1, 2))


def _twins(g):
    """Constants with the same bytes, and other shapes and scales."""
    weights, x = g.random.integers(-127, 127, 36), g.input((1, 4, 6, 6))
    first = g.conv2d(x, 6, weights=weights, weight_scale=0.004, bias=0)
    second = g.fully_connected(first, 6, True, weights=weights, weight_scale=0.007, bias=0)
    third = g.depthwise_conv2d(second, (2, 3), weights=weights, weight_scale=0.002, bias=0)
    return g.add(third, g.constant((6, 6), weights.reshape(6, 6)))


def _edges(g):
    """Inputs and outputs that only their places tell apart."""
    a = g.input((1, 4, 4, 8))
    b = g.input(a.shape, like=a)
    left, right = g.split(g.sub(b, a), 2)
    return right, g.activation(left, "tanh"), g.minimum(a, g.activation(b, "relu", like=a))


def _beside_the_cpu(g):
    x = g.conv2d(g.input((1, 4, 5, 3)), 8, 3)
    return g.concatenation([g.conv2d(g.reverse_v2(x, [-1]), 8, like=x), x])


def _with_state(g):
    x = g.conv2d(g.input((1, 2, 5, 3)), 8)
    return g.add(g.previous(x), x)


MODELS = {
    each.__name__[1:]: each for each in (_classifier, _scalars, _twins, _edges, _beside_the_cpu, _with_state)
}


@case(model=MODELS, forms={**{form: (form,) for form in FORMS}, "all": FORMS})
def stored_otherwise(g, model, forms):
    """Names, empty lists and tables, and the order of tensors and buffers mean nothing to TFLite."""
    g.store_with(*forms)
    return model(g)
