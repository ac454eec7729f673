"""The skip lists of Intel's Triton, torch-xpu-ops and PyTorch, read and written."""
