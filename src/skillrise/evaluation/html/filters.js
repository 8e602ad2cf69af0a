// Which trials match. The rules are those of stored/filters.py, and a test holds the two together.

const textsOf = (episode) => [
  ...[episode.task, episode.goal, episode.opening, episode.document, episode.feedback, episode.cause],
  ...episode.turns.flatMap((turn) => [turn.action, turn.result]),
  ...callsOf(episode).flatMap((call) => [call.text, call.reasoning]),
  episode.rewrite?.fault,
];

function matcher() {
  const [row, family, outcome] = ["row", "family", "outcome"].map((id) => byId(id).value);
  const wanted = byId("search").value.toLowerCase();
  const meets = (episode) =>
    (!family || episode.family === family) &&
    (!outcome || episode.outcomes.includes(outcome)) &&
    (!wanted || textsOf(episode).some((each) => each?.toLowerCase().includes(wanted)));
  return (trial) => (!row || trial.row === row) && trial.episodes.some(meets);
}
