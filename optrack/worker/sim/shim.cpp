// Gives torch one "xpu" device in the host's memory. torch_xpu.py builds and loads it.
// An eager op labels its tensors as the CPU's, runs the CPU's kernel, and labels them back, so views and resizes work.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <span>
#include <unordered_set>

namespace {
using namespace c10;
using at::Tensor;
using Names = std::unordered_set<std::string>;
const Device XPU0(kXPU, 0), HOST(kCPU);

std::span<IValue> last(Stack* stack, size_t count) { return std::span(*stack).last(count); }

template <class Action> void each_tensor(const IValue& value, Action&& action) {
  if (value.isTensor() && value.toTensor().defined()) action(value.toTensor());
  if (value.isList())
    for (const IValue& item : value.toListRef()) each_tensor(item, action);
}

template <class Change> IValue with_tensors(const IValue& value, Change&& change) {
  if (value.isTensor() && value.toTensor().defined()) return change(value.toTensor());
  if (!value.isList()) return value;
  auto list = value.toList().copy();
  for (size_t at = 0; at < list.size(); ++at) list.set(at, with_tensors(list.get(at), change));
  return list;
}

// Half precision. A GPU's kernel computes in float32 and rounds once, as Inductor's does. Many of the CPU's round
// after every step, or have no such kernel. So they are given float32, and their results are rounded.

// Their results depend on the dtype itself: they round a scalar to it, or go by its limits.
const Names OWN_DTYPE = {"eq", "ne", "lt", "le", "gt", "ge", "isin", "bucketize", "searchsorted", "nextafter",
                         "nan_to_num", "fill", "set", "resize", "_local_scalar_dense", "is_set_to"};
// On a GPU these return their statistics in float32, and their backward ops take them so, under these names.
const Names NORMS = {"native_layer_norm", "native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update",
                     "_weight_norm_interface"};
const Names STATISTICS = {"mean", "rstd", "save_mean", "save_invstd", "save_var", "saved_norms"};

// That of `aten::add_` is `add`.
std::string family(const OperatorHandle& op) {
  std::string name = op.schema().name().substr(op.schema().name().rfind(':') + 1);
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

bool is_inexact(const Tensor& tensor) { return tensor.is_floating_point() || tensor.is_complex(); }
bool is_dtype(const Argument& parameter, const IValue& value) {
  return parameter.name().ends_with("dtype") && value.isInt();
}

// The one half-precision dtype that the op computes on, if it should be given float32.
std::optional<ScalarType> half_dtype(const OperatorHandle& op, std::span<IValue> values) {
  std::unordered_set<ScalarType> dtypes;
  for (size_t at = 0; at < values.size(); ++at) {
    const Argument& parameter = op.schema().arguments()[at];
    if (is_dtype(parameter, values[at])) dtypes.insert(values[at].toScalarType());
    if (parameter.alias_info() && !parameter.alias_info()->isWrite()) return std::nullopt;
    each_tensor(values[at], [&](const Tensor& tensor) {
      bool is_statistic = STATISTICS.contains(parameter.name()) && op.schema().name().ends_with("backward");
      if (is_inexact(tensor) && !is_statistic && !tensor.unsafeGetTensorImpl()->is_wrapped_number())
        dtypes.insert(toRealValueType(tensor.scalar_type()));
    });
  }
  if (dtypes.size() != 1 || !(dtypes.contains(kHalf) || dtypes.contains(kBFloat16))) return std::nullopt;
  // Most other ops only make or move a tensor, and some return a view without saying so.
  bool computes = op.hasKernelForDispatchKey(DispatchKey::CPU) || family(op).starts_with("convolution") ||
                  (op.hasTag(at::Tag::pointwise) && family(op) != "clone");
  bool takes_tensor = !values.empty() && (values[0].isTensor() || values[0].isTensorList());
  if (!computes || !takes_tensor || !op.schema().name().starts_with("aten::") || OWN_DTYPE.contains(family(op)) ||
      op.hasTag(at::Tag::nondeterministic_seeded) || op.hasTag(at::Tag::inplace_view))
    return std::nullopt;
  return *dtypes.begin();
}

// With the same strides, since those of the result follow from them.
Tensor widened(const Tensor& tensor) {
  int64_t span = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1);
  Tensor flat = tensor.as_strided({span}, {1}).to(tensor.is_complex() ? kComplexFloat : kFloat);
  return flat.as_strided(tensor.sizes(), tensor.strides());
}

void in_float32(const OperatorHandle& op, Stack* stack, ScalarType half) {
  struct Copy { Tensor own, wide; bool written; };
  std::vector<Copy> copies;
  auto values = last(stack, op.schema().arguments().size());
  // Inductor adds a convolution's bias to its rounded result, so eager has to.
  IValue bias = op.schema().name() == "aten::convolution" ? std::exchange(values[2], IValue()) : IValue();
  for (size_t at = 0; at < values.size(); ++at) {
    const Argument& parameter = op.schema().arguments()[at];
    // The schema of native_batch_norm does not say that it writes.
    bool written = parameter.alias_info() || (NORMS.contains(family(op)) && parameter.name().starts_with("running_"));
    values[at] = is_dtype(parameter, values[at]) ? IValue(kFloat) : with_tensors(values[at], [&](const Tensor& own) {
      if (!is_inexact(own) || toRealValueType(own.scalar_type()) != half) return own;
      return copies.emplace_back(Copy{own, widened(own), written}).wide;
    });
  }
  op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);
  for (auto& [own, wide, written] : copies) {
    if (written && own.sizes() != wide.sizes()) own.resize_(wide.sizes());
    if (written) own.copy_(wide);
  }
  auto results = last(stack, op.schema().returns().size());
  for (IValue& result : results.first(NORMS.contains(family(op)) ? 1 : results.size()))
    result = with_tensors(result, [&](const Tensor& tensor) {
      for (const Copy& copy : copies)
        if (tensor.is_same(copy.wide)) return copy.own;
      return is_inexact(tensor) ? tensor.to(tensor.is_complex() ? toComplexType(half) : half) : tensor;
    });
  each_tensor(bias, [&](const Tensor& added) { results[0].toTensor().transpose(1, -1).add_(added); });
}

// Labels

struct Opened : TensorImpl {
  static auto device_field() { return &Opened::device_opt_; }
};

void label(const Storage& storage, Device device) {
  storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().unsafe_set_device(device);
}

void label(const Tensor& tensor, Device device) {
  TensorImpl* impl = tensor.unsafeGetTensorImpl();
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == kStrided, "the simulated XPU lacks sparse tensors");
  if (impl->has_storage()) label(impl->unsafe_storage(), device);
  impl->*Opened::device_field() = device;
  impl->_change_backend_component_keys(device);
}

// Whatever it holds goes back to the device, even if the op throws.
struct Lent {
  std::vector<Tensor> tensors;
  std::vector<Storage> storages;
  ~Lent() {
    for (const Tensor& tensor : tensors) label(tensor, XPU0);
    for (const Storage& storage : storages) label(storage, XPU0);
  }
};

// A fake tensor has the keys of XPU too, over a storage with no memory.
bool has_fake_tensor(std::span<IValue> values) {
  bool found = false;
  for (const IValue& value : values)
    each_tensor(value, [&](const Tensor& tensor) {
      found |= tensor.has_storage() && tensor.unsafeGetTensorImpl()->unsafe_storage().device().is_meta();
    });
  return found;
}

void on_host(const OperatorHandle& op, DispatchKeySet, Stack* stack) {
  auto values = last(stack, op.schema().arguments().size());
  if (has_fake_tensor(values)) return op.redispatchBoxed(DispatchKeySet(DispatchKey::Meta), stack);
  Lent lent;
  std::vector<Tensor> held;  // So that no result can have an address that is in `seen`.
  std::unordered_set<TensorImpl*> seen;
  bool to_device = true;
  for (IValue& value : values) {
    if (value.isDevice() && (to_device = value.toDevice().is_xpu())) value = HOST;
    if (value.isStorage() && value.toStorage().device().is_xpu())
      label(lent.storages.emplace_back(value.toStorage()), HOST);
    each_tensor(value, [&](const Tensor& tensor) {
      if (!seen.insert(held.emplace_back(tensor).unsafeGetTensorImpl()).second) return;
      TORCH_CHECK(tensor.is_xpu() || tensor.dim() == 0 || !op.hasTag(at::Tag::pointwise),
                  "Expected all tensors to be on the same device, but found at least two devices, xpu:0 and cpu!");
      if (!tensor.is_xpu()) return;
      label(tensor, HOST);
      lent.tensors.push_back(tensor);
    });
  }
  {
    // The CPU's autocast is none of the device's business.
    impl::ExcludeDispatchKeyGuard below(autograd_dispatch_keyset_with_ADInplaceOrView | autocast_dispatch_keyset);
    if (auto half = half_dtype(op, values)) in_float32(op, stack, *half);
    else op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);
  }
  for (const IValue& result : last(stack, to_device ? op.schema().returns().size() : 0))
    each_tensor(result, [&](const Tensor& tensor) {
      if (seen.insert(tensor.unsafeGetTensorImpl()).second) label(tensor, XPU0);
    });
}

// The device. It has one stream, and all its work is done by the time that a call returns.

struct Guard : impl::NoOpDeviceGuardImpl<kXPU> {
  Device exchangeDevice(Device) const override { return XPU0; }
  Device getDevice() const override { return XPU0; }
  Stream only() const { return Stream(Stream::DEFAULT, XPU0); }
  Stream getStream(Device) const noexcept override { return only(); }
  Stream getDefaultStream(Device) const override { return only(); }
  Stream getNewStream(Device, int) const override { return only(); }
  Stream exchangeStream(Stream) const noexcept override { return only(); }
  void record(void**, const Stream&, const DeviceIndex, const EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}
  void synchronizeDevice(const DeviceIndex) const override {}
};
C10_REGISTER_GUARD_IMPL(XPU, Guard);

struct Memory : DeviceAllocator {
  DataPtr allocate(size_t size) override {
    DataPtr data = GetDefaultCPUAllocator()->allocate(size);
    data.unsafe_set_device(XPU0);
    return data;
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
  bool initialized() override { return true; }
  void emptyCache(MempoolId_t) override {}
  void recordStream(const DataPtr&, Stream) override {}
  CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex) override { return {}; }
  void resetAccumulatedStats(DeviceIndex) override {}
  void resetPeakStats(DeviceIndex) override {}
} memory;
}  // namespace

namespace at {
// By these, autograd finds out which device is the accelerator.
struct XPUHooks : XPUHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasXPU() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  Allocator* getPinnedMemoryAllocator() const override { return c10::GetDefaultCPUAllocator(); }
  DeviceIndex deviceCount() const override { return 1; }
  DeviceIndex getNumGPUs() const override { return 1; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  const Generator& getDefaultGenerator(DeviceIndex) const override { return detail::getDefaultCPUGenerator(); }
  Generator getNewGenerator(DeviceIndex) const override { return detail::createCPUGenerator(); }
};
REGISTER_XPU_HOOKS(XPUHooks);
// torch allows one accelerator, and looks for each only once. Asked before its CUDA library has loaded, it finds none.
const CUDAHooksInterface& no_cuda = detail::getCUDAHooks();
}  // namespace at

extern "C" void register_kernels() {
  SetAllocator(kXPU, &memory);
  auto boxed = [] { return torch::CppFunction::makeFromBoxedFunction<&on_host>(); };
  (new torch::Library(torch::Library::IMPL, "_", DispatchKey::XPU, __FILE__, __LINE__))->fallback(boxed());
  // A composite kernel outranks a fallback, and some, such as copy_ and convolution, would look for real XPU code.
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", DispatchKey::XPU, __FILE__, __LINE__);
  for (const OperatorName& name : Dispatcher::singleton().getAllOpNames()) {
    auto op = Dispatcher::singleton().findSchema(name);
    auto has = [&](DispatchKey key) { return op->hasKernelForDispatchKey(key); };
    if (!op || !name.name.starts_with("aten::") || has(DispatchKey::XPU)) continue;
    // Where the CPU has a kernel in place of a formula, as for silu_backward, a GPU has one too.
    if (has(DispatchKey::CompositeImplicitAutograd) ? has(DispatchKey::CPU)
        : has(DispatchKey::CompositeExplicitAutograd) || has(DispatchKey::CompositeExplicitAutogradNonFunctional))
      aten->impl(toString(name).c_str(), boxed());
  }
}
