"""Deformable sampling, and a fused MLP. This package needs torch alone."""

from .sampling import fused_deform_attn, mada, ms_deform_attn

__all__ = ["fused_deform_attn", "mada", "ms_deform_attn"]
