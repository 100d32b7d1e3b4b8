"""Override the single thread that `accelerate launch` sets on a CPU machine."""

import os
import sys
from contextlib import suppress

import psutil
import torch


def restore_thread_count() -> None:
    """Use this process's share of the cores if `accelerate launch`, and not the user, set OMP_NUM_THREADS=1."""
    if _is_single_thread_set_by_launcher():
        core_count = psutil.cpu_count(logical=False) or 1
        if sys.platform == "linux":
            core_count = min(core_count, len(os.sched_getaffinity(0)))
        torch.set_num_threads(max(core_count // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1))


def _is_single_thread_set_by_launcher() -> bool:
    """Return whether the launcher set the variable, which only its own arguments and environment show."""
    if os.environ.get("OMP_NUM_THREADS") == "1" and "ACCELERATE_MIXED_PRECISION" in os.environ:
        with suppress(psutil.Error):
            launcher = psutil.Process(os.getppid())
            has_flag = "num_cpu_threads" in " ".join(launcher.cmdline()).replace("-", "_")
            return not has_flag and "OMP_NUM_THREADS" not in launcher.environ()
    return False
