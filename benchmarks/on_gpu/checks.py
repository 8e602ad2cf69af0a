"""Decides which findings are failures. Comparisons are written so that NaN fails."""

from collections.abc import Iterator, Mapping

from on_gpu.measuring import Row

FLOAT32_TOLERANCE = 1e-3
# In bfloat16 the stock model is the yardstick: a path may err this many times as much as rows do.
BFLOAT16_FACTOR, BFLOAT16_CEILING = 3, 0.5
# A resume that loses the optimiser's state is off by about the length of a step.
RESUME_TOLERANCE = 0.1
NORM_TOLERANCE = 2**-4  # two steps of bfloat16 at the largest values
SERVER_TOLERANCE = 0.2  # in nats a token, at which training itself warns


def failures(rows: Mapping[str, Row], device: str) -> Iterator[str]:
    for name, row in rows.items():
        if "error" in row:
            yield f"{name}: {row['error']}"
        for kind, limit in _limits(name, rows).items():
            if kind in row and not row[kind] <= limit:
                yield f"{name}: the {kind} error is {row[kind]:.2g}, over {limit:.2g}"
        if "wrong_prompt" in row and not row["wrong_prompt"] > 10 * FLOAT32_TOLERANCE:
            yield f"{name}: a wrong prompt moves log-probabilities by {row['wrong_prompt']:.2g}"
        if "grad_norm" in row and not (row["grad_norm"] > 0 and row["moved"] > 0):
            yield f"{name}: the step had no gradient, or left the weights as they were"
        if any("cudnn" in kernel for kernel in row.get("attention", ())):
            yield f"{name}: the sampler uses cuDNN's attention"
        if row.get("attention") == [] and device == "cuda":
            yield f"{name}: the profile shows no attention kernel"
        if not row.get("norm_gap", 0) <= NORM_TOLERANCE:
            yield f"{name}: a norm differs by {row['norm_gap']:.2g} with and without gradient"
        if "rank_host_gib" in row and not 0 < row["rank_host_gib"] < row["rank_host_limit_gib"]:
            yield f"{name}: the rank's main memory was read as {row['rank_host_gib']:.1f} GiB"
        if len(row.get("norm_dtypes", ())) > 1:
            yield f"{name}: a norm has another dtype without gradient than with it"
        if row.get("flex_notice") and device == "cuda":
            yield f"{name}: {row['flex_notice']}"
        if not row.get("sampler_gap", 0) < SERVER_TOLERANCE:
            yield f"{name}: the sampler is {row['sampler_gap']:.2g} from the learner"
    gain = speedup(rows, "update")
    if device == "cuda" and gain is not None and not gain > 1:
        yield "bfloat16 flex: the update is no faster than with rows"


def speedup(rows: Mapping[str, Row], part: str, over: str = "bfloat16 rows") -> float | None:
    """Of the path that training takes on a GPU, once both have been timed. A step is both parts."""
    parts = ("sample", "update") if part == "step" else (part,)
    slow, fast = (
        [rows.get(name, {}).get(f"{each}_seconds") for each in parts]
        for name in (over, "bfloat16 flex")
    )
    return sum(slow) / sum(fast) if all(slow + fast) else None


def _limits(name: str, rows: Mapping[str, Row]) -> dict[str, float]:
    if name == "resume":
        return {"weights": RESUME_TOLERANCE}
    yardsticks = {"sampler": "learner", "learner": "learner", "gradient": "gradient"}
    if not name.startswith("bfloat16"):
        return dict.fromkeys(yardsticks, FLOAT32_TOLERANCE)
    stock = rows["bfloat16 rows"]
    return {
        kind: min(BFLOAT16_FACTOR * stock.get(yardstick, 0), BFLOAT16_CEILING)
        for kind, yardstick in yardsticks.items()
    }
