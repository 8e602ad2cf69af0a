"""The keys of [env] that choose a grader and set it up."""

from typing import Annotated

from pydantic import Field

from skillrise.common.config_base import MAYBE_PATH, Count, NonNegative, PathSetting, Section
from skillrise.common.http.config import (
    Concurrency,
    EndpointConfig,
    EndpointKeyVariable,
    EndpointModel,
    EndpointUrl,
    InputPrice,
    OutputPrice,
    Retries,
    Timeout,
    UseProxy,
)


class GraderConfig(Section):
    """These keys of `[env]` choose the grader of a task file, and set it up.

    Setting a key that the chosen grader does not read is an error. The keys from `rubric` to
    `grader_output_price` are for the "model" grader, and describe the model that grades.
    """

    grader: Annotated[str, MAYBE_PATH] = Field(
        default="exact",
        description='How a reply is scored: by its "exact" text, as a "number", as a "math" '
        'formula, by a "regex", by your "command", by a "model" with your rubric, or by your '
        "function, given as `file.py:name` or `module:name`.",
    )
    pass_score: float = Field(
        default=1.0, gt=0, le=1, description="The lowest score that counts as a win."
    )
    reveal_answer: bool = Field(
        default=True,
        description="Tell the curator the right answer after a loss. It is never told if what it "
        "writes could be shown to the same task again, because it could copy the answer.",
    )

    case_sensitive: bool = Field(
        default=False, description='Letter case counts, for the "exact" and "regex" graders.'
    )
    tolerance: NonNegative = Field(
        default=0.0,
        description='The largest difference from the right answer that the "number" grader '
        "accepts.",
    )
    relative_tolerance: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description='The largest difference that the "number" grader accepts, as a share of the '
        "right answer. The wider of the two tolerances applies.",
    )
    decimal_comma: bool = Field(
        default=False,
        description='The "number" grader reads `1,234` as a little over 1, and `1.234` as over a '
        "thousand.",
    )
    pattern: str | None = Field(
        default=None,
        description='One regular expression for all rows, for the "regex" grader. What its last '
        "match captures is compared with the row's answer. Unless set, each row's answer is an "
        "expression that the reply must match.",
    )
    command: str | list[str] | None = Field(
        default=None,
        description='The program of the "command" grader, as one line or as a list of words. It '
        "runs in the task file's folder, with no shell. It reads the row and the reply as JSON, "
        "and prints a score as its last line.",
    )

    rubric: str | None = Field(default=None, description="What earns which score, in plain words.")
    rubric_file: PathSetting = Field(
        default=None, description="A file that holds the rubric, in place of `rubric`."
    )
    grader_url: EndpointUrl = None
    grader_model: EndpointModel = None
    grader_key_variable: EndpointKeyVariable = None
    grader_use_proxy: UseProxy = False
    grader_max_tokens: Count = Field(
        default=2048, description="The most tokens in one verdict, including the model's reasoning."
    )
    grader_retries: Retries = 5
    grader_input_price: InputPrice = None
    grader_output_price: OutputPrice = None

    grader_timeout: Timeout = Field(
        default=60.0,
        description='Seconds for one comparison, match, run or request of the "math", "regex", '
        '"command" or "model" grader. A grader that takes longer crashes the trial.',
    )
    grader_concurrency: Concurrency | None = Field(
        default=None,
        description='The most gradings at once. Unless set, it is one for each core for "regex" '
        'and "command", the same but at most 4 for "math", 16 for "model", and unlimited for a '
        "function. Set it to 1 if your function is not thread-safe.",
    )

    @property
    def judge(self) -> EndpointConfig | None:
        """The model that grades, if one does."""
        if not (self.grader_url and self.grader_model):
            return None
        return EndpointConfig.of(self, "grader_", concurrency=self.grader_concurrency or 16)
