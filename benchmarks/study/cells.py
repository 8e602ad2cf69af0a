"""Stored results as Markdown."""

import math
import re
import statistics

from scipy.stats import t

from skillrise.common.stats import gain_over_seeds, rate_over_seeds
from skillrise.common.tables import markdown
from skillrise.evaluation.comparison.formats import FORMATS
from skillrise.evaluation.comparison.results import Finished, compared
from skillrise.evaluation.tables import estimate_text
from study import stored
from study.plans import Study


def table(heads: list[str], rows: list[list[str]]) -> str:
    """The cells are our own, so their code spans and bold text are markup."""
    return re.sub(r"\\([`*])", r"\1", markdown([heads, *rows]))


def bracketed(value: float, low: float, high: float) -> str:
    return f"{value:.2f} [{low:.2f}, {high:.2f}]"


def ratio(ours: list[float], baseline: list[float]) -> str:
    """The geometric mean, paired by seed. From three seeds on, with a 95% t interval."""
    logs = [math.log(a / b) for a, b in zip(ours, baseline, strict=True)]
    mean = statistics.fmean(logs)
    if len(logs) < 3:
        return f"{math.exp(mean):.2f}"
    half = t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return bracketed(*map(math.exp, (mean, mean - half, mean + half)))


def success(wins: list) -> str:
    return estimate_text(rate_over_seeds(wins)).strip()


def lead(first: list, second: list) -> str:
    return estimate_text(gain_over_seeds(first, second), signed=True).strip()


def comparison(results: dict[str, dict[int, dict]]) -> str:
    runs = {
        name: {seed: Finished(**result["finished"]) for seed, result in seeds.items()}
        for name, seeds in results.items()
    }
    (measure,) = {result["measure"] for seeds in results.values() for result in seeds.values()}
    return FORMATS["markdown"].write(compared(runs, measure, all_pairs=False))


def machines(*studies: Study) -> str:
    found = {
        f"{result['machine'].get('gpu') or result['machine']['cpu']}, in {result['dtype']}"
        for study in studies
        for seeds in stored.results(study).values()
        for result in seeds.values()
    }
    return f"Processor (name, family, model) and dtype: {'; '.join(sorted(found))}.\n"
