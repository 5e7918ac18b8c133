"""Starts a function in every process of a job: NCCL on GPUs, gloo on CPUs."""

import multiprocessing
import os
import socket
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from detectron2.engine import launch as launch_on_gpus
from detectron2.utils import comm
from torch.multiprocessing import ProcessExitedException, spawn

from scarf_runtime.errors import InputError
from scarf_runtime.signals import handling_stop_signals


def launch(
    main: Callable[[], object],
    device: str,
    processes: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> None:
    """Run ``main`` in ``processes`` on this machine, or in this one if torchrun started it."""
    on_gpu = device.startswith("cuda")
    if "LOCAL_WORLD_SIZE" in os.environ:
        rank, world, local = (
            int(os.environ[k]) for k in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
        )
        return _join(rank % local, main, on_gpu, "env://", world, local, rank // local)
    if min(processes, machines) < 1 or not 0 <= machine_rank < machines:
        raise InputError("Give --num-gpus and --num-machines from 1, and --machine-rank from 0.")
    if processes * machines == 1:
        main()
        return None
    if on_gpu and processes > torch.cuda.device_count():
        raise InputError(f"--num-gpus is {processes}. Give at most {torch.cuda.device_count()}.")
    if url == "auto":
        if machines > 1:
            raise InputError("Several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"tcp://127.0.0.1:{server.getsockname()[1]}"

    try:
        with handling_stop_signals(_pass_on):
            if on_gpu:
                launch_on_gpus(main, processes, machines, machine_rank, url)
            else:  # Detectron2 0.6's launcher takes only GPUs
                arguments = (main, False, url, processes * machines, processes, machine_rank)
                spawn(_join, arguments, nprocs=processes)
    except ProcessExitedException as error:  # the other ranks have been stopped
        raise SystemExit(error.exit_code if error.exit_code > 0 else str(error)) from None
    return None


def _pass_on(number: int, _: Any) -> None:
    for child in multiprocessing.active_children():
        if child.pid is not None:
            os.kill(child.pid, number)


def _join(
    local_rank: int,
    main: Callable[[], object],
    on_gpu: bool,
    url: str,
    world: int,
    local: int,
    machine: int,
) -> None:
    # A spawned rank would spawn its loaders' workers too, and each would import torch again.
    multiprocessing.set_start_method(None, force=True)
    if on_gpu:
        torch.cuda.set_device(local_rank)
    elif "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // local))
    rank = machine * local + local_rank
    dist.init_process_group("nccl" if on_gpu else "gloo", url, world_size=world, rank=rank)
    comm._LOCAL_PROCESS_GROUP = dist.new_subgroups(local)[0]  # 0.6 has no function to set it
    # A rank that raises just exits. To destroy its group, NCCL would wait for the others for ever.
    main()
    comm.synchronize()  # no rank exits while another may still be finishing a collective with it
    comm._LOCAL_PROCESS_GROUP = None
    dist.destroy_process_group()
