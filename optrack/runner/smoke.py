"""What runs when nothing is selected: a few samples of each main kind of kernel."""

from optrack.model.selection import Selector

SMOKE_NAME = "smoke"
_MASKED_LOADS = "_chunk_cat:float64 cat:float32:0-3 constant_pad_nd:float32:3-6 tril:float16:0-3 roll:int32:0-3"
_POINTWISE = (
    "lerp:float32:0-5 mul:float16:0-3 add:float32,int64:0-3 exp:float32,float64 nn_functional_gelu:float32:0-3"
    " where:float16,bool:0-2 pow:float32:0-3 bitwise_left_shift:int32:0-2 clamp:float32:0-2"
)
_REDUCTIONS = (
    "sum:float32,int64:5-9 amax:float16:5-8 argmax:float32:3-6 var_mean:float32:0-3 any:bool:3-5 softmax:float32:0-3"
    " nn_functional_layer_norm:float32:0-2 logsumexp:float64:1-3"
)
_SCANS = "cumsum:float32,int64:0-1 cumprod:float32:0-3 logcumsumexp:float64:0-2 sort:float32:1-3"
_INDEXING = (
    "gather:float32:0-2 index_select:int64:0-2 scatter_add:float32:0-3 index_put:float32:0-1 flip:float32:0-3"
    " nn_functional_embedding:float32:0-2 nn_functional_max_pool2d:float32:0-2 nn_functional_avg_pool2d:float32:0-2"
)
_INTEGER_DIVISION = "floor_divide:int32,int64:0-3 remainder:int64:0-3 div_trunc_rounding:int32:0-3 fmod:int32:0-2"
_MATMUL = "mm:float32,float16:0 bmm:float32 addmm:float32:0-2 matmul:float32:0-5 nn_functional_conv2d:float32:0-1"

_KINDS = (_MASKED_LOADS, _POINTWISE, _REDUCTIONS, _SCANS, _INDEXING, _INTEGER_DIVISION, _MATMUL)
SMOKE = tuple(Selector.parse(text) for kind in _KINDS for text in kind.split())
