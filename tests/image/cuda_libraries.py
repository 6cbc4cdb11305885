"""Runs inside the image. Prints the file that each CUDA library resolves to, or why it does not.

The names are those that TensorFlow's own loader asks for, as its log gives them.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

LOADERS = "CudaDriver CudaRuntime Cublas CublasLt Cudnn Cufft Cupti Cusolver Cusparse Nccl Nvrtc Nvshmem"
ASK = """
import ctypes, sys, tensorflow as tf
library = ctypes.CDLL(tf.sysconfig.get_lib() + "/libtensorflow_framework.so.2")
for name in sys.argv[1:]:
    name = f"Get{name}DsoHandle"
    library[f"_ZN3tsl8internal9DsoLoader{len(name)}{name}Ev"](ctypes.create_string_buffer(64))
"""


def resolved(name):
    try:
        handle = ctypes.CDLL(name)._handle
    except OSError as error:
        return f"missing: {error}"
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle), 6, folder := ctypes.create_string_buffer(4096))
    return os.path.normpath(f"{folder.value.decode()}/{name}")


environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=2"}
log = subprocess.run(
    [sys.executable, "-c", ASK, *LOADERS.split()], env=environment, capture_output=True, text=True
)
names = set(re.findall(r"dynamic library '?(lib[\w.]+)", log.stderr))
if log.returncode or len(names) < len(LOADERS.split()):
    sys.exit(log.stderr)

# cuDNN and cuSOLVER open these in turn, and XLA runs ptxas on code that it links with libdevice.
nvidia = Path(find_spec("nvidia").submodule_search_locations[0])
names |= {
    path.name for pattern in ("cudnn/lib/*.so.*", "nvjitlink/lib/*.so.*") for path in nvidia.glob(pattern)
}
found = {name: resolved(name) for name in sorted(names)}
found["libdevice"] = str(next(nvidia.glob("cuda_nvcc/nvvm/libdevice/*.bc"), "missing"))
subprocess.run([ptxas := nvidia / "cuda_nvcc/bin/ptxas", "--version"], check=True, capture_output=True)
print(json.dumps({**found, "ptxas": str(ptxas)}))
