"""What PyTorch's Inductor OpInfo test forgives on XPU. Its tables are in the test file, which the wheel lacks."""

from __future__ import annotations

from .vendor import Leeway


def _names(text: str) -> list[str]:
    return text.replace("F.", "nn_functional_").split()


def _tolerances(rows: dict[tuple[float, float], str]) -> dict[str, dict[str, float]]:
    return {name: {"rtol": rtol, "atol": atol} for (rtol, atol), names in rows.items() for name in _names(names)}


# An op without a dtype means all of them. `F.` is short for `nn_functional_`.

#: Inductor chooses another layout for these than eager does.
_ANY_STRIDES = _names("F.conv2d F.conv_transpose2d F.max_unpool2d F.max_unpool2d_grad F.rms_norm")
#: Eager's own gradient is random, not finite or far off, or crashes an LTS driver, as trilinear's does.
_NO_GRADIENTS = _names(
    "F.rrelu F.embedding_bag F.interpolate_trilinear:float32 F.interpolate_trilinear:float64"
    " index_reduce_mean index_reduce_amin index_reduce_amax"
)
#: In half precision, eager rounds between the steps of these and Inductor does not, so eager is the worse side.
_IN_FLOAT32 = _names(
    "addmm addr asin atanh cross cummin cumprod cumsum hypot kron linalg_cross logaddexp masked_cumprod outer"
    " round_decimals_3 std_mean std_mean_unbiased unfold_copy _unsafe_masked_index F.batch_norm F.cosine_similarity"
    " F.instance_norm F.interpolate_linear F.local_response_norm F.max_pool2d F.prelu F.rms_norm F.soft_margin_loss"
    " F.softsign F.unfold F.upsample_bilinear"
)
#: By rtol and atol.
_VALUES = _tolerances(
    {
        (2e-3, 7e-5): "cumprod",
        (5e-3, 5e-5): "logcumsumexp std_mean_unbiased:float16",
        (0, 5e-4): "F.interpolate_bilinear:float64 F.upsample_bilinear:float64",
        (0, 1e-3): "F.interpolate_bicubic:float64",
        (1e-6, 1e-7): "_batch_norm_with_update:float64",
        (1e-6, 1e-6): "F.batch_norm:float64 F.instance_norm:float64",
        (5e-6, 1e-7): "_native_batch_norm_legit:float64",
        (1e-5, 1e-7): "native_batch_norm:float64",
        (1e-5, 1e-6): "special_log_ndtr:float64",
        (1e-4, 1e-4): "asin:float32",
        (1e-3, 3e-4): "F.tanhshrink:float16",
        (2e-3, 1e-5): "dot:float16 vdot:float16 var_mean:float16 var_mean_unbiased:float16 F.conv3d:float16"
        " F.conv_transpose2d:float16 F.cosine_embedding_loss:float16",
        (2e-3, 5e-5): "F.layer_norm:float32 cummin:float16",
        (2e-3, 1e-4): "F.upsample_bilinear:float16 F.max_pool2d:float16",
        (2e-3, 3e-4): "F.multilabel_soft_margin_loss:float16 _unsafe_masked_index:float16 hypot:float16",
        (2e-3, 5e-4): "cummax:float16",
        (2e-3, 2e-3): "baddbmm:float16",
        (2e-3, 5e-3): "F.layer_norm:float16",
        (2e-3, 8e-3): "sinc:float16 _softmax_backward_data:float16",
        (4e-3, 1e-3): "F.prelu:float16",
        (5e-3, 1e-5): "masked_cumsum:float16 trapezoid:float16 trapz:float16 F.conv_transpose3d:float16"
        " F.cosine_similarity:float16 F.softsign:float16",
        (5e-3, 2e-5): "masked_var:float16",
        (5e-3, 1e-4): "remainder:float16",
        (5e-3, 5e-3): "native_layer_norm:float16 native_layer_norm:float32",
        (6e-3, 1e-5): "F.conv1d:float16",
        (1e-2, 1e-5): "logsumexp:float16",
        (1e-2, 2e-5): "unfold_copy:float16",
        (1e-2, 1e-4): "tanh:float16 masked_softmin:float16 F.softmin:float16 F.embedding_bag:float16"
        " _unsafe_masked_index_put_accumulate:float16",
        (1e-2, 2e-4): "masked_softmax:float16",
        (2e-2, 1e-5): "linalg_vecdot:float16",
        (2e-2, 1e-4): "softmax:float16 F.triplet_margin_loss:float16 F.triplet_margin_with_distance_loss:float16",
        (5e-2, 1e-5): "masked_cumprod:float16",
        (5e-2, 1e-3): "F.normalize:float16",
    }
)
_GRADIENTS = _tolerances(
    {(1e-3, 8e-4): "logcumsumexp", (1e-2, 4e-3): "logcumsumexp:float16", (1e-3, 2e-3): "native_group_norm:float16"}
)


def leeway(op: str, dtype: str) -> Leeway:
    test = f"{op}:{dtype}"
    return Leeway(
        tolerance=_VALUES.get(test) or _VALUES.get(op),
        gradient_tolerance=_GRADIENTS.get(test) or _GRADIENTS.get(op),
        strides=op not in _ANY_STRIDES,
        gradients=test not in _NO_GRADIENTS and op not in _NO_GRADIENTS,
        in_float32=op in _IN_FLOAT32,
    )
