"""Crossed cases that docs/targets.md and the tests cite for a real compiler's faults.

They stay whichever points the covering arrays choose.
"""

WITNESSES = (
    "by_cpu_concatenation[image-before-reverse-cpu_skip-last-batch-no_swapped-uint8]",
    "by_cpu_sum[rank2-after-reverse-skip-last-channels-no_keep_dims-int16]",
    "chained_resize_nearest_neighbor[rank4-position0-pad-transpose-three-bare-zoom4x4-align_corners-uint8]",
    "fed_add[rank2-joined-kept-layer-itself-channels-no_swapped-relu-int8]",
    "fed_arg_max[rank2-input-earlier-flat-channels-int64-uint8]",
    "fed_arg_max[rank2-joined-earlier-output-channels-int64-int8]",
    "fed_conv_2d[batch-joined-kept-flat-constant-constant-k1x1-s1-valid-relu6-d2x1-filters16-groups2-int8]",
    "fed_fully_connected[image-computed-earlier-output-computed-constant-relu6-no_keep_dims-no_per_channel-int8]",
    "fed_fully_connected[rank3-channels-later-output-input-none-relu6-no_keep_dims-no_per_channel-int8]",
    "fed_pack[batch-channels-later-concat-constant-batch-int8]",
    "fed_quantize[batch-constant-alone-flat-int8-int16]",
    "fed_reduce_max[rank3-channels-alone-output-batch_channels-keep_dims-int8]",
    "fed_reshape[ragged-constant-alone-cropped-column-int8]",
    "fed_reshape[rank3-constant-earlier-concat-flat-int16]",
    "fed_resize_bilinear[ragged-joined-later-concat-zoom2x2-half_pixel_centers-int16]",
    "fed_resize_nearest_neighbor[image-input-later-concat-zoom2x2-align_corners-int8]",
    "fed_squared_difference[rank2-rows-kept-flat-constant-scalar-swapped-int8]",
    "fed_transpose[rank2-view-kept-flat-width_channels-int8]",
    "fed_transpose_conv[image-view-earlier-flat-input-computed-k1x1-s1-valid-relu-uint8]",
)
