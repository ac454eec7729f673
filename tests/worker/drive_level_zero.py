"""Takes the replay's device through a load and some launches, in a Python with nothing installed, and notes its calls.

Every call reaches the real driver, but for what a driver with no GPU cannot give: a timestamp, and a lost device.
"""

import ast
import ctypes
import os
import re
import sys

sys.path.append(sys.argv[1])
from replay.device import BuildError, DeviceError
from replay.xpu import DEVICE, ZE_RESULT_ERROR_DEVICE_LOST

#: SPIR-V's execution mode that asks for one.
SUBGROUP_SIZE = re.compile(rb"(?s)(\x10\0\x04\0....#\0\0\0).")

answer = {"calls": []}
note = answer["calls"].append


class Watched:
    """Stands between the device and Level Zero's loader. A method here has the name of the call that it watches."""

    def __init__(self, name):
        self.library, self.flags, self.launches = load_library(name), {}, 0

    def __getattribute__(self, name):
        if not name.startswith("ze"):
            return super().__getattribute__(name)
        function, watcher = getattr(self.library, name), getattr(Watched, name, None)
        if name == os.environ.get("LOSE_IN"):
            return lambda *_: ZE_RESULT_ERROR_DEVICE_LOST
        # The device declares its argument types on what it gets here, before it has any context.
        return (lambda *given: watcher(self, function, *given)) if watcher and function.argtypes else function

    def zeDeviceGet(self, call, driver, count, devices):
        self.devices = devices
        return call(driver, count, devices)

    def zeCommandListCreateImmediate(self, call, context, device, *rest):
        answer["gpu"] = list(self.devices).index(device)
        return call(context, device, *rest)

    def zeModuleCreate(self, call, context, device, source, module, log):
        flags = source.pBuildFlags.decode()
        note(f"build {'native' if source.format else 'spirv'} [{flags}]")
        if (size := "large" if "256" in flags else "small") in os.environ.get("FAIL", ""):
            # IGC really refuses subgroups of 7. The kernel's name in its log then tells the two builds apart.
            named = code.replace(b"add\0", b"big\0") if size == "large" else code
            source.pInputModule = SUBGROUP_SIZE.sub(lambda mode: mode[1] + b"\7", named)
        result = call(context, device, source, module, log)
        self.flags[module.value] = flags
        return result

    def zeModuleDestroy(self, call, module):
        note(f"destroy [{self.flags[module.value]}]")
        return call(module)

    def zeKernelCreate(self, call, module, entry, kernel):
        result = call(module, entry, kernel)
        self.flags[kernel.value] = self.flags[module.value]
        return result

    def zeMemAllocDevice(self, call, *given):
        result = call(*given)
        self.base, self.values = given[-1].value, []
        return result

    def zeMemFree(self, call, *given):
        note("free")
        return call(*given)

    def zeKernelSetArgumentValue(self, call, kernel, index, size, value):
        number = int.from_bytes(value or b"", "little")
        pointer = f"+{number - self.base}" if number else "null"
        self.values.append(f"local={size}" if value is None else pointer if size == 8 else str(number))
        return call(kernel, index, size, value)

    def zeKernelSetGroupSize(self, call, kernel, *size):
        self.group = size[0]
        return call(kernel, *size)

    def zeCommandListAppendMemoryCopy(self, call, commands, to, source, size, *events):
        note(f"{'write' if isinstance(to, int) else 'read'} {size}")
        return call(commands, to, source, size, *events)

    def zeCommandListAppendLaunchKernel(self, call, commands, kernel, grid, *events):
        self.launches += 1
        note(f"launch [{self.flags[kernel.value]}] {'x'.join(map(str, grid))} of {self.group}: {' '.join(self.values)}")
        return call(commands, kernel, grid, *events)

    def zeEventHostSynchronize(self, call, event, timeout):
        return self.library.zeEventHostSignal(event) or call(event, timeout)

    def zeEventQueryKernelTimestamp(self, call, event, stamps):
        """Each launch takes 100 ticks more than the last, and the second runs over the end of the clock's 32 bits."""
        result = call(event, stamps)
        stamps[0] = 2**32 - 8 if self.launches == 2 else 5
        stamps[1] = (stamps[0] + 100 * self.launches) % 2**32
        return result


def placed(base, memory, arguments):
    """Pointers are given as offsets."""
    return [base + each if isinstance(each, int) else each for each in arguments], lambda: device.write(base, memory)


load_library, ctypes.CDLL = ctypes.CDLL, Watched
name, code, metadata, launches = ast.literal_eval(sys.stdin.read())
try:
    device = DEVICE()
    answer["name"] = device.name
    kernel = device.load(name, code, metadata)
    answer.update(spill=kernel.properties.spillMemSize, flags=device._library.flags[kernel.handle.value])
    answer["memory"] = []
    for grid, memory, arguments in launches:
        arguments, fill = placed(base := device.allocate(len(memory)), memory, arguments)
        fill()
        device.launch(kernel, grid, arguments)
        answer["memory"].append(bytes(device.read(base, len(memory))))
        device.free(base)
    if "TIME" in os.environ:
        kept = device.load(name, device.binary(kernel), metadata)
        grid, memory, arguments = ast.literal_eval(os.environ["TIME"])
        answer["times"] = device.time(kept, grid, *placed(device.allocate(len(memory)), memory, arguments), 3)
except (BuildError, DeviceError) as error:
    answer["error"] = f"{type(error).__name__}: {error}"
print(answer)
