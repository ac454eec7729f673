"""The fixed set of whole tests that the sweep is measured on."""

_BY_DTYPE = {
    "float16": "abs add cat lerp mean nn_functional_gelu tril where",
    "float32": (
        "addmm argmax bmm clamp cumsum exp flip gather index_select logsumexp nn_functional_avg_pool2d"
        " nn_functional_embedding nn_functional_layer_norm nn_functional_mse_loss pow roll scatter_add sigmoid softmax"
        " stack topk var_mean"
    ),
    "float64": "_chunk_cat atan2 cumprod div_floor_rounding index_put log1p",
    "int32": "amax bitwise_left_shift floor_divide repeat",
    "int64": "eq masked_fill remainder sum",
    "bool": "any logical_xor",
}
TESTS = [(op, dtype) for dtype, ops in _BY_DTYPE.items() for op in ops.split()]
