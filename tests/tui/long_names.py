"""Names that differ only at the end, only in the middle, or in several places."""

TESTS = [
    f"test/srt/attention/test_triton_attention_kernels.py::TestTritonAttention::test_{kind}_attention"
    f"[batch4-heads32-{dtype}-causal-page_size16-seq{length}]"
    for kind in ("decode", "extend")
    for dtype in ("bfloat16", "float16")
    for length in (1024, 1025)
]
KERNELS = [
    f"triton_red_fused__to_copy_add_{op}_mul_native_layer_norm_pow_rsqrt_sum_view_{number}"
    for op in ("div", "mean")
    for number in (1, 12)
]
