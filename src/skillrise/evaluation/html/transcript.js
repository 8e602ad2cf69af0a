// One trial, or the trials of a group side by side.

const MOST_DIFF_CELLS = 4e6;

// Word by word, from the longest common subsequence.
function diff(before, after) {
  const [a, b] = [before, after].map((each) => each.match(/\s+|\S+/g) ?? []);
  if (a.length * b.length > MOST_DIFF_CELLS) return [["del", before], ["ins", after]];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] =
        a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const runs = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const same = i < a.length && a[i] === b[j];
    const gone = j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1]);
    const tag = same ? "span" : gone ? "del" : "ins";
    if (runs.at(-1)?.[0] !== tag) runs.push([tag, ""]);
    runs.at(-1)[1] += tag === "ins" ? b[j] : a[i];
    if (tag !== "ins") i++;
    if (tag !== "del") j++;
  }
  return runs;
}

// Stretched within the episode: its turns may differ by only a few percent.
function shades(turns) {
  const sizes = turns.map(({ credit }) => Math.abs(credit));
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  return sizes.map((size) => (most > least ? 0.2 + (0.8 * (size - least)) / (most - least) : 0.5));
}

function badges(call) {
  const tone = call.credit > 0 ? "good" : call.credit < 0 ? "bad" : "";
  return [
    call.cut && element("span", "badge bad", "cut off"),
    call.return !== null && element("span", "badge return", `return ${plain(call.return)}`),
    call.credit !== null && element("span", `badge credit ${tone}`, `advantage ${signed(call.credit)}`),
  ];
}

const folded = (title, content) =>
  content && element("details", "", element("summary", "", title), text(content));

function promptView(call, options) {
  const view = folded("Prompt", call.prompt.map((number) => options.lines[number]).join("\n"));
  return view && Object.assign(view, { className: "prompt", open: options.prompts });
}

// `heading` says what came of the call, and `said` is its response where that is something else.
const callViews = (call, heading, said, options) => [
  element("div", "row", heading, badges(call)),
  promptView(call, options),
  text(call.reasoning, "aside"),
  text(said, "aside"),
  tokensView(call, options),
];

const roleView = (call, options) =>
  element("div", "turn role", callViews(call, element("strong", "text", `Call of the role ${call.role}`), call.text, options));

function turnView(turn, shade, options) {
  const action = turn.action === null ? text("(malformed)", "action bad") : text(turn.action, "action");
  const view = element(
    "div",
    `turn ${turn.credit > 0 ? "gained" : turn.credit < 0 ? "cost" : ""}`,
    callViews(turn, action, turn.text.trim() !== turn.action && turn.text, options),
    folded("Advice for this turn", turn.advice),
    text(turn.result),
  );
  // A coloured turn would drown the colours of its tokens.
  view.style.setProperty("--shade", `${options.measure ? 0 : Math.round(100 * shade)}%`);
  return view;
}

function rewriteView({ document: before, rewrite }, options) {
  if (!rewrite) return null;
  const unchanged = rewrite.document === before ? " (unchanged)" : "";
  const title = rewrite.fault ? `Rewrite refused: ${rewrite.fault}` : `Rewrite${unchanged}`;
  const changes = diff(before, rewrite.document).map(([tag, words]) => element(tag, "", marked(words)));
  return element(
    "article",
    "rewrite",
    callViews(rewrite, element("h3", "", title), rewrite.fault && rewrite.text, options),
    !rewrite.fault && element("div", "text diff", changes),
  );
}

function episodeView(episode, options) {
  const tone = episode.exploring ? "" : episode.ending === "won" ? "good" : "bad";
  const heading = element("h3", "", marked(`${episode.title}: ${episode.goal}`));
  const about = [`Id ${episode.task}`, `family ${episode.family}`, `score ${plain(episode.score)}`];
  if (episode.shared) about.push("shared with an earlier trial");
  const shade = shades(episode.turns);
  return element(
    "article",
    "episode",
    element("div", "row", heading, element("span", `badge ${tone}`, episode.ending)),
    text(about.join(", "), "aside about"),
    folded("New records", episode.records.join("\n")),
    folded("The document it held", episode.document),
    folded("What the teacher held", episode.privileged),
    folded("Skills from the library", episode.skills?.join(", ")),
    episode.asides.map((call) => roleView(call, options)),
    text(episode.opening),
    episode.turns.map((turn, number) => turnView(turn, shade[number], options)),
    text(episode.feedback && `Feedback: ${episode.feedback}`, "aside"),
    text(episode.cause, "bad"),
  );
}

function othersView(members, options) {
  const calls = members.flatMap((trial) => trial.others).map((call) => roleView(call, options));
  return calls.length > 0 && element("article", "others", element("h3", "", "Other calls of this group"), calls);
}

function trialView(trial, members, options) {
  const parts = trial.episodes.flatMap((each) => [episodeView(each, options), rewriteView(each, options)]);
  return element("div", "single", element("h3", "title", trial.title), parts, othersView(members, options));
}

function summaryRows(played) {
  const rows = [[played.find(Boolean).title, ...played.map((episode) => episode?.ending)]];
  for (const [owner, calls] of [["", played], ["rewrite's ", played.map((episode) => episode?.rewrite)]])
    for (const [name, key, form] of [["return", "return", plain], ["advantage", "credit", signed]]) {
      const cells = calls.map((call) => (call && call[key] !== null ? form(call[key]) : ""));
      if (cells.some(Boolean)) rows.push([element("span", "aside", `\u2003${owner}${name}`), ...cells]);
    }
  return rows;
}

// A grid, so that the same task and the same rewrite of every trial stand at the same height.
function groupView(members, options) {
  const length = Math.max(...members.map((trial) => trial.episodes.length));
  const positions = Array.from({ length }, (_, k) => members.map((trial) => trial.episodes[k]));
  const cells = positions.flatMap((played) =>
    [episodeView, rewriteView].flatMap((view) => played.map((each) => (each && view(each, options)) || element("div", ""))),
  );
  const names = members.map((trial) => trial.name);
  const columns = element("div", "columns", names.map((name) => element("h3", "", name)), cells);
  columns.style.setProperty("--count", members.length);
  columns.tabIndex = 0; // so that the keyboard can scroll it
  const summary = element("div", "wide summary", table(["", ...names], positions.flatMap(summaryRows)));
  const title = element("h3", "title", `Step ${members[0].step}, group ${members[0].group}`);
  return element("div", "", title, summary, columns, othersView(members, options));
}
