"""Attention's mask, softmax and softmax gradient, in one pass over the scores."""

from ctypes import c_int64, c_void_p

import torch

from skillrise.models.compiled.build import OVERHANG, built, floats, threads_for


def softmax_in_place(
    scores: torch.Tensor, mask: torch.Tensor, of_weights: torch.Tensor | None = None
) -> None:
    """Turns `scores` into weights, and the weights' gradient, if given, into that of the scores.

    `mask` is added to the last columns.
    """
    given = [each for each in (scores, mask, of_weights) if each is not None]
    plain = all(e.is_cpu and e.is_contiguous() and e.dtype == scores.dtype for e in given)
    suits = (
        plain
        and scores.dtype in (torch.float32, torch.bfloat16)
        and mask.shape[:-1] == scores.shape[1:2]
    )
    if suits and (kernel := built("softmax.c", NARROW=int(scores.dtype == torch.bfloat16))):
        spare = floats(threads := threads_for(scores.numel()), 3, scores.shape[2] + OVERHANG)
        addresses = (e if e is None else e.data_ptr() for e in (scores, mask, of_weights, spare))
        sizes = (*scores.shape, mask.shape[1], threads)
        kernel.softmax(*map(c_void_p, addresses), *map(c_int64, sizes))
        return
    scores[..., scores.shape[-1] - mask.shape[-1] :] += mask
    torch.softmax(scores, -1, out=scores)
    if of_weights is not None:
        backward = torch.ops.aten._softmax_backward_data
        backward(of_weights, scores, -1, scores.dtype, grad_input=of_weights)
