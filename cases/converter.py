"""Models made by TensorFlow's own converter from a `tf.function`. These need the `tensorflow` extra."""

from npu_conformance import case

from ._types import SIGNED

IMAGE = (1, 8, 10, 4)


@case(
    activation=["relu", "relu6", "tanh", "leaky_relu"],
    stride=[1, 2],
    dtype=SIGNED,
    cover=2,
    smoke=1,
    converted=True,
)
def converted_conv(c, activation, stride):
    """The converter folds the bias and fuses the activations that it can."""
    tf, weights, bias = c.tf, c.constant((3, 3, 4, 8)), c.constant((8,), (0.5, 1.5))

    @tf.function(input_signature=[c.input(IMAGE)])
    def model(x):
        return getattr(tf.nn, activation)(tf.nn.conv2d(x, weights, stride, "SAME") + bias)

    return model


@case(operator=["add", "subtract", "multiply", "minimum", "maximum"], clipped=[False, True], converted=True)
def converted_binary(c, operator, clipped):
    """Inputs of different ranges, which for MINIMUM and MAXIMUM the converter requantises."""
    tf = c.tf

    @tf.function(input_signature=[c.input(IMAGE, (-1, 1)), c.input((1, 1, 10, 4), (-0.7, 1.2))])
    def model(a, b):
        y = getattr(tf, operator)(a, b)
        return tf.maximum(-1.0, tf.minimum(y, 1.0)) if clipped else y

    return model


@case(activation=["relu", "tanh"], dtype=SIGNED, converted=True)
def converted_reshape(c, activation):
    """The converter may itself move an activation across a reshape."""
    tf, weights, bias = c.tf, c.constant((3, 3, 4, 8), (-0.2, 0.2)), c.constant((8,), (0.2, 0.6))

    @tf.function(input_signature=[c.input(IMAGE)])
    def model(x):
        return getattr(tf.nn, activation)(
            tf.reshape(tf.nn.conv2d(x, weights, 1, "SAME") + bias, (1, 4, 10, 16))
        )

    return model


@case(dtype=SIGNED, converted=True)
def converted_classifier(c):
    """Padding, a depthwise layer, a pool, a global mean and a dense layer."""
    tf, depthwise, dense, bias = c.tf, c.constant((3, 3, 4, 2)), c.constant((8, 24)), c.constant((24,))

    @tf.function(input_signature=[c.input(IMAGE)])
    def model(x):
        x = tf.nn.depthwise_conv2d(
            tf.pad(x, [[0, 0], [0, 1], [2, 0], [0, 0]]), depthwise, [1, 1, 1, 1], "VALID"
        )
        x = tf.nn.max_pool2d(x, 2, 2, "SAME")
        return x, tf.matmul(tf.reduce_mean(x, [1, 2]), dense) + bias

    return model


@case(dtype=SIGNED, converted=True)
def converted_views(c):
    """A split, a swish on one half and a concatenation, whose parts the converter gives one scale."""
    tf = c.tf

    @tf.function(input_signature=[c.input(IMAGE, (-3, 3))])
    def model(x):
        a, b = tf.split(x, 2, axis=3)
        return tf.concat([b * tf.sigmoid(b), a[:, ::-1]], axis=3)

    return model


@case(dtype=SIGNED, converted=True)
def converted_transformer(c):
    """A transformer block: layer normalisation, two heads of attention, a GELU perceptron and residuals."""
    tf, tokens, width, heads = c.tf, 6, 16, 2

    def dense(inputs, outputs):
        weights, bias = c.constant((inputs, outputs), (-0.4, 0.4)), c.constant((outputs,), (-0.2, 0.2))
        return lambda x: tf.matmul(x, weights) + bias

    def normalisation():
        gain, offset = c.constant((width,), (0.7, 1.3)), c.constant((width,), (-0.2, 0.2))

        def apply(x):
            centred = x - tf.reduce_mean(x, -1, keepdims=True)
            variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
            return centred * tf.math.rsqrt(variance + 0.05) * gain + offset

        return apply

    def by_head(x):
        return tf.transpose(tf.reshape(x, (1, tokens, heads, -1)), (0, 2, 1, 3))

    query, key, value, mix = (dense(width, width) for _ in range(4))
    widen, narrow = dense(width, 2 * width), dense(2 * width, width)
    first, second = normalisation(), normalisation()

    @tf.function(input_signature=[c.input((1, tokens, width), (-2, 2))])
    def model(x):
        q, k, v = (by_head(layer(first(x))) for layer in (query, key, value))
        scores = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * (width // heads) ** -0.5)
        x += mix(tf.reshape(tf.transpose(tf.matmul(scores, v), (0, 2, 1, 3)), x.shape))
        return x + narrow(tf.nn.gelu(widen(second(x))))

    return model
