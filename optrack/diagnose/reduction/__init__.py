"""Makes a failure small: a kernel that does not build by its LLVM IR, and wrong values by their grid."""
