"""`memory` on a task file, which has no user: a record is a question with its right answer."""

from skillrise.agents.prompts import pair_text
from skillrise.methods.memory import Remembering


class AnswerMemory(Remembering):
    """A memory whose user corrects each answer."""

    def check_env(self, env):
        pass

    async def new_records(self, agent, task, earlier, key):
        return (pair_text(earlier),)
