from typing import Literal

from pydantic import Field

from skillrise.common.config_base import Count, CountOrOff, NonNegative, Positive, Section, Share

DEFAULT_LEARNING_RATE = {"full": 1e-6, "lora": 1e-5, "neurons": 1e-4}


class LearnerConfig(Section):
    """The update, which takes AdamW steps on PPO's clipped objective."""

    learning_rate: Positive | None = Field(
        default=None,
        description="The learning rate. Unless set, it is 1e-6 for full fine-tuning (as in the "
        "paper), 1e-5 for LoRA and 1e-4 for neurons.",
    )
    schedule: Literal["constant", "linear", "cosine"] = Field(
        default="constant",
        description="How the learning rate falls over `train.steps`, or over `train.max_tokens` "
        "where that is spent faster. If it falls, a resume may change neither.",
    )
    warmup_steps: CountOrOff = Field(
        default=0,
        description="The learning rate rises evenly over this many steps of reinforcement "
        "learning, before `schedule` begins.",
    )
    final_rate_share: Share = Field(
        default=0.0, description="The share of the learning rate to which `schedule` falls."
    )
    weight_decay: NonNegative = Field(default=0.01, description="AdamW's weight decay.")
    max_grad_norm: Positive = Field(
        default=1.0, description="The gradient is clipped to this norm."
    )
    clip: float = Field(
        default=0.2,
        gt=0,
        lt=1,
        description="PPO's clip range. A token gains nothing from moving its probability ratio "
        "further than this from 1.",
    )
    clip_high: Positive | None = Field(
        default=None,
        description='The clip range above 1, if it differs from `clip` ("clip-higher"). DAPO uses '
        "0.28.",
    )
    aggregation: Literal["token-mean", "seq-mean-token-mean", "seq-mean-token-sum"] = Field(
        default="token-mean",
        description="How the policy loss of a minibatch is averaged, where a sequence is one call: "
        "over all tokens, over each call's mean as in GRPO's paper, or over each call's sum.",
    )
    drop_groups_without_signal: bool = Field(
        default=False,
        description="Leave out the groups in which every advantage is 0, so that they neither "
        "dilute a minibatch's mean nor count towards its size. None is played in their place.",
    )
    dual_clip: float = Field(
        default=3.0,
        gt=1,
        description="Where the advantage is negative, the probability ratio counts only up to "
        "this value.",
    )
    entropy_bonus: NonNegative = Field(
        default=0.0,
        description="The weight of the entropy bonus. The paper uses 0.001. Above 0 the update is "
        "slower, because calls with zero advantage can no longer be skipped.",
    )
    kl_weight: NonNegative = Field(
        default=0.0,
        description="The weight of a KL penalty against the model as it was after the warm start. "
        "Above 0 it costs a forward pass and a copy of the trained weights, and no call is "
        "skipped.",
    )
    distillation_weight: Positive = Field(
        default=0.001,
        description="The weight of the loss that pulls `skill-sd` towards its teacher.",
    )
    value_weight: Positive = Field(
        default=0.1,
        description="The weight of the value loss in `ppo`. That loss also trains the weights "
        "that the value head shares with the policy.",
    )
    value_clip: Positive = Field(
        default=0.5,
        description="In `ppo`, a predicted value gains nothing from moving further than this in "
        "one update.",
    )
    value_learning_rate: Positive = Field(
        default=1e-3, description="The learning rate of the value head in `ppo`."
    )
    minibatch_calls: Count = Field(
        default=128,
        description="Whole groups are added to a minibatch until it has this many calls. Each "
        "minibatch is one optimiser step.",
    )

    @property
    def ratio_range(self) -> tuple[float, float]:
        return 1 - self.clip, 1 + (self.clip_high or self.clip)
