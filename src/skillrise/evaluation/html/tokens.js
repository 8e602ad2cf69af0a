// A response token by token, coloured by log-probability or by advantage.

const LEGENDS = {
  logprob: "The deeper a token's colour, the less likely it was.",
  advantage: "Green is a gain and red a loss, deepest at the largest advantage in the group.",
};
const FORCED = "A token in italics had no alternative, and is not trained on.";

const callsOf = (episode) => [...episode.asides, ...episode.turns, episode.rewrite].filter(Boolean);

function largestCredit(trials) {
  const calls = trials.flatMap((trial) => [...trial.episodes.flatMap(callsOf), ...trial.others]);
  const credits = calls.flatMap((call) => call.credits ?? [call.credit]);
  return credits.reduce((most, each) => Math.max(most, Math.abs(each)), 0);
}

function tokenView(piece, logprob, credit, { measure, largest }) {
  const view = element("span", logprob === null ? "token forced" : "token", piece.replaceAll("\n", "↵"));
  view.dataset.number = "–";
  if (logprob === null) return view;
  const chance = Math.exp(logprob);
  view.title = `log-probability ${plain(logprob)} (${(100 * chance).toPrecision(3)}%)`;
  if (credit !== null) view.title += `, advantage ${signed(credit)}`;
  const paint = (number, tone, depth) => {
    view.dataset.number = number;
    view.style.setProperty("--tone", `var(--${tone})`);
    view.style.setProperty("--depth", `${Math.round(100 * depth)}%`);
  };
  if (measure === "logprob") paint(plain(logprob), "doubt", Math.max(1 - chance, 0));
  else if (credit !== null) paint(signed(credit), credit > 0 ? "gain" : "cost", credit && 0.2 + (0.8 * Math.abs(credit)) / largest);
  return view;
}

function tokensView(call, options) {
  if (!options.measure || !call.tokens.length) return null;
  const views = call.tokens.flatMap((piece, number) => [
    tokenView(piece, call.logprobs[number], call.credits?.[number] ?? call.credit, options),
    piece.endsWith("\n") && element("br", ""),
  ]);
  return element("div", `tokens ${options.numbers ? "numbered" : ""}`, views);
}
