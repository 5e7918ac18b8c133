"""Times the sampling op against its fastest peer, side by side in one run.

The peer in float32 is torch-ms-deform-attn, whose CUDA side is Deformable DETR's kernel; in
bfloat16 on a GPU it is deformops. It is timed on locations and weights that are ready made, while
our fused op also does the softmax and the coordinates. "Swap-in" is our ms_deform_attn on the
peer's own inputs. Memory is the peak of a forward and backward pass from offsets and logits.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from statistics import geometric_mean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from scarf_detr import ops
from scarf_runtime import timing

WIDTH, POINTS, OFFSET_PIXELS = 32, 4, 2.0  # a head's channels, K, and the offsets' deviation
_GPU_CALLS = 10


class Shape(NamedTuple):
    name: str
    levels: list[tuple[int, int]]
    heads: int
    kind: str  # "mada", "encoder" or "decoder"


def shapes(height: int, width: int) -> Iterator[Shape]:
    levels = [(-(-height // stride), -(-width // stride)) for stride in (4, 8, 16, 32, 64)]
    for (mode, maps), scale in product([("paired", 2), ("single", 1)], range(4)):
        yield Shape(f"MADA /{4 << scale} {mode}", [levels[scale]] * maps, 3 << scale, "mada")
    yield Shape("encoder, 4 levels", levels[1:], 8, "encoder")
    yield Shape("encoder, 5 levels", levels, 8, "encoder")
    yield Shape("decoder", levels, 8, "decoder")


class Problem:
    """One shape's inputs, for our fused op and in Deformable DETR's form."""

    def __init__(self, shape: Shape, batch: int, dtype: torch.dtype):
        self.shape, heads, levels = shape, shape.heads, shape.levels
        self.sizes = torch.tensor(levels)
        self.starts = torch.tensor(ops.twin.level_starts(levels))
        if shape.kind == "mada":
            value = torch.randn(batch, len(levels), *levels[0], heads, WIDTH)
            samples: tuple[int, ...] = (batch, *levels[0], heads, 2, 2, POINTS)
        else:
            value = torch.randn(batch, sum(h * w for h, w in levels), heads, WIDTH)
            queries = 900 if shape.kind == "decoder" else value.shape[1]
            samples = (batch, queries, heads, len(levels), POINTS)
        tensors = (value, OFFSET_PIXELS * torch.randn(*samples, 2), torch.randn(samples))
        self.inputs = [tensor.to(dtype).requires_grad_() for tensor in tensors]
        self.ratios = torch.ones(batch, len(levels), 2)
        if shape.kind == "decoder":
            self.references = torch.rand(batch, 900, 4) * torch.tensor([1, 1, 0.2, 0.2])
        else:
            axes = [[(torch.arange(side) + 0.5) / side for side in level] for level in levels]
            centres = torch.cat([torch.cartesian_prod(y, x).flip(1) for y, x in axes])
            self.references = centres.expand(batch, -1, -1).contiguous()

    def fused(self, value: Tensor, offsets: Tensor, logits: Tensor) -> Tensor:
        if self.shape.kind == "mada":
            return ops.mada(value, offsets, logits)
        levels = self.shape.levels
        return ops.fused_deform_attn(value, levels, self.references, self.ratios, offsets, logits)

    def unfuse(self, value: Tensor, offsets: Tensor, logits: Tensor) -> list[Tensor]:
        """Value, locations and weights. For MADA, each updated pixel is a query."""
        if self.shape.kind == "mada":
            maps = value.shape[1]
            value = value.flatten(1, 3)
            if maps == 2:
                offsets, logits = (x.movedim(4, 1).flatten(1, 3) for x in (offsets, logits))
            else:
                offsets, logits = (
                    x.flatten(4, 6).flatten(1, 2).unsqueeze(3) for x in (offsets, logits)
                )
        references = self.references[:, :, None, None, None]
        if self.shape.kind == "decoder":
            locations = references[..., :2] + offsets * references[..., 2:] / (2 * POINTS)
        else:
            locations = references + offsets / self.sizes.flip(1)[:, None]
        weights = logits.flatten(3).softmax(-1).view(logits.shape)
        return [value, locations.contiguous(), weights]

    def on(self, op: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda value, locations, weights: op(
            value, self.sizes, self.starts, locations, weights
        )


def load_peer(device: str, dtype: torch.dtype) -> Callable[..., Tensor] | None:
    try:
        if device == "cuda" and dtype != torch.float32:
            from deformops.registry import msda

            def deformops(
                value: Tensor, sizes: Tensor, starts: Tensor, places: Tensor, weights: Tensor
            ) -> Tensor:
                return msda(
                    value, sizes, starts, places.to(dtype), weights.flatten(3), method="linear"
                )

            return deformops
        from torch_ms_deform_attn import ms_deform_attn
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed, so it is not timed.")
        return None
    return ms_deform_attn


def passes(function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> list[Callable[[], Any]]:
    """The forward pass, and the forward and backward passes."""
    forward = torch.no_grad()(partial(function, *inputs))
    upstream = torch.randn_like(forward())
    return [forward, lambda: torch.autograd.grad(function(*inputs), inputs, upstream)]


def milliseconds(call: Callable[[], Any], device: str, budget: float) -> float:
    """On a GPU, the time of its kernels. That of launching them would hide the small shapes."""
    if device != "cuda":
        return timing.milliseconds([call], budget)[0]
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(_GPU_CALLS):
            call()
        torch.cuda.synchronize()
    return sum(event.device_time for event in profile.events()) / _GPU_CALLS / 1000


def peak_mib(call: Callable[[], Any], device: str) -> float:
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events)) / 2**20


def measure(
    problem: Problem, peer: Callable[..., Tensor] | None, device: str, budget: float
) -> list[float]:
    """Ours: forward, both passes, memory. Then the same for any peer, and the swap-in's times."""
    timer = partial(milliseconds, device=device, budget=budget)
    fused = passes(problem.fused, problem.inputs)
    memory = peak_mib(fused[1], device)  # which is also the warm-up
    figures = [*map(timer, fused), memory]
    if peer is None:
        return figures

    theirs = problem.on(peer)
    whole = passes(lambda *inputs: theirs(*problem.unfuse(*inputs)), problem.inputs)
    memory = peak_mib(whole[1], device)
    ready = [x.detach().requires_grad_() for x in problem.unfuse(*problem.inputs)]
    calls = passes(theirs, ready)
    if problem.inputs[0].dtype == torch.float32:
        torch.testing.assert_close(fused[0]().flatten(), calls[0]().flatten(), rtol=0, atol=2e-3)
    figures += [*map(timer, calls), memory]
    return figures + list(map(timer, passes(problem.on(ops.ms_deform_attn), ready)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--sizes", nargs="+", default=["640x512", "1280x1024"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--seconds", type=float, default=0.25, help="for each figure on a CPU")
    args = parser.parse_args()
    dtype = getattr(torch, args.dtype)
    peer = load_peer(args.device, dtype)
    torch.manual_seed(0)
    torch.set_default_device(args.device)
    cpu = f"{torch.get_num_threads()} threads, {torch.ops.scarf_detr.instruction_set()}"
    machine = torch.cuda.get_device_name() if args.device == "cuda" else cpu
    print(f"torch {torch.__version__}, {args.dtype}, {machine}")
    print(f"{'':32}{'ours':>26}{'peer':>26}{'speed-up':>16}{'as swap-in':>16}")
    print(f"{'':32}" + f"{'fwd ms':>9}{'+bwd ms':>9}{'MiB':>8}" * 2 + f"{'fwd':>8}{'+bwd':>8}" * 2)

    ratios = []
    for size, batch in product(args.sizes, args.batches):
        width, height = map(int, size.split("x"))
        for shape in shapes(height, width):
            row = measure(Problem(shape, batch, dtype), peer, args.device, args.seconds)
            line = f"{size:>9} x{batch} {shape.name:19}" + "{:9.3f}{:9.3f}{:8.0f}".format(*row)
            if peer:
                ratios.append([row[3] / row[0], row[4] / row[1], row[3] / row[6], row[4] / row[7]])
                line += "{:9.3f}{:9.3f}{:8.0f}".format(*row[3:]) + ("{:8.1f}" * 4).format(
                    *ratios[-1]
                )
            print(line, flush=True)
    if columns := list(zip(*ratios, strict=True)):
        print(f"{'geometric mean':84}" + "".join(f"{geometric_mean(x):8.1f}" for x in columns))
        print(f"{'least':84}" + "".join(f"{min(x):8.1f}" for x in columns))


if __name__ == "__main__":
    main()
