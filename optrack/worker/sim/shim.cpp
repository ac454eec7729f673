// Gives torch one "xpu" device in the host's memory. torch_xpu.py builds and loads it.
// An eager op relabels its tensors as the CPU's, runs the CPU's kernel, and labels them back, so views and resizes work.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/XPUHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>
#include <unordered_set>

namespace {
using namespace c10;
const Device XPU0(kXPU, 0), HOST(kCPU);

struct Open : TensorImpl { static auto device_field() { return &Open::device_opt_; } };

void label(const Storage& storage, Device device) {
  storage.unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().unsafe_set_device(device);
}
void label(const at::Tensor& tensor, Device device) {
  TensorImpl* impl = tensor.unsafeGetTensorImpl();
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == kStrided, "the simulated XPU lacks sparse tensors");
  if (impl->has_storage()) label(impl->unsafe_storage(), device);
  impl->*Open::device_field() = device;
  impl->_change_backend_component_keys(device);
}
template <class F> void each_tensor(const IValue& value, F&& f) {
  if (value.isTensor()) { if (value.toTensor().defined()) f(value.toTensor()); }
  else if (value.isList()) for (const IValue& item : value.toListRef()) each_tensor(item, f);
}

void on_host(const OperatorHandle& op, DispatchKeySet, torch::jit::Stack* stack) {
  bool fake = false;  // A fake tensor bears XPU's keys too, over a storage with no memory.
  for (auto at = stack->end() - op.schema().arguments().size(); at != stack->end(); ++at)
    each_tensor(*at, [&](const at::Tensor& t) { fake |= t.has_storage() && t.unsafeGetTensorImpl()->unsafe_storage().device().is_meta(); });
  if (fake) return op.redispatchBoxed(DispatchKeySet(DispatchKey::Meta), stack);
  struct Restore {
    std::vector<at::Tensor> tensors; std::vector<Storage> storages;
    ~Restore() { for (auto& t : tensors) label(t, XPU0); for (auto& s : storages) label(s, XPU0); }
  } restore;
  std::vector<at::Tensor> given;  // Held, so that no result can reuse an address in `seen`.
  std::unordered_set<TensorImpl*> seen;
  bool result_on_xpu = true;
  for (auto at = stack->end() - op.schema().arguments().size(); at != stack->end(); ++at) {
    if (at->isDevice()) { result_on_xpu = at->toDevice().is_xpu(); if (result_on_xpu) *at = HOST; }
    else if (at->isStorage() && at->toStorage().device().is_xpu()) { restore.storages.push_back(at->toStorage()); label(at->toStorage(), HOST); }
    else each_tensor(*at, [&](const at::Tensor& t) {
      given.push_back(t);
      if (seen.insert(t.unsafeGetTensorImpl()).second && t.is_xpu()) { label(t, HOST); restore.tensors.push_back(t); }
    });
  }
  {
    impl::ExcludeDispatchKeyGuard below(autograd_dispatch_keyset_with_ADInplaceOrView);
    op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack);
  }
  if (result_on_xpu)
    for (auto at = stack->end() - op.schema().returns().size(); at != stack->end(); ++at)
      each_tensor(*at, [&](const at::Tensor& t) { if (seen.insert(t.unsafeGetTensorImpl()).second) label(t, XPU0); });
}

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
  void synchronizeDevice(const DeviceIndex) const override {}
};
C10_REGISTER_GUARD_IMPL(XPU, Guard);

struct Memory : Allocator {
  DataPtr allocate(size_t size) override { auto p = GetDefaultCPUAllocator()->allocate(size); p.unsafe_set_device(XPU0); return p; }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
} memory;
}  // namespace

namespace at {
struct XPUHooks : XPUHooksInterface {  // Autograd wants to know which device is the accelerator.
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
}  // namespace at

extern "C" void register_kernels() {
  SetAllocator(kXPU, &memory);
  auto boxed = [] { return torch::CppFunction::makeFromBoxedFunction<&on_host>(); };
  (new torch::Library(torch::Library::IMPL, "_", DispatchKey::XPU, __FILE__, __LINE__))->fallback(boxed());
  // Composite kernels outrank a fallback, and some (copy_, convolution) would look for real XPU code.
  auto* aten = new torch::Library(torch::Library::IMPL, "aten", DispatchKey::XPU, __FILE__, __LINE__);
  for (const OperatorName& name : Dispatcher::singleton().getAllOpNames()) {
    auto op = Dispatcher::singleton().findSchema(name);
    if (op && name.name.rfind("aten::", 0) == 0 && !op->hasKernelForDispatchKey(DispatchKey::XPU) &&
        !op->hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
        (op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) ||
         op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional)))
      aten->impl((name.name + (name.overload_name.empty() ? "" : "." + name.overload_name)).c_str(), boxed());
  }
}
