import os

# The suite is the same on a box with a GPU. tools/gpu_check.py tests that.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["TRITON_INTERPRET"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a scan: its idle threads spin
