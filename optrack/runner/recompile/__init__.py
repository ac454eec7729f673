"""The engine that builds stored kernels again with the vendor's compiler, and needs no GPU, torch or Triton."""
