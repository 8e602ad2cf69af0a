// The trial browser: it opens the chosen blocks, lists the trials that match, and shows one.

const MOST_GROUPS = 300;
const unique = (values) => [...new Set(values)];
let trials = [];
let chosen = null;
let loading = 0;

// Keeps the choice if it is still on offer. `any` names the option that chooses nothing.
function offer(id, values, fallback, any) {
  const select = byId(id);
  const before = select.options.length ? select.value : null;
  const options = values.map((value) => new Option(value, value));
  select.replaceChildren(...(any ? [new Option(any, "")] : []), ...options);
  select.value = values.includes(before) || (any && before === "") ? before : fallback;
}

function showChosen() {
  const measure = byId("measure").value;
  byId("numbers").parentElement.hidden = !measure;
  const remarks = chosen ? [...(measure ? [LEGENDS[measure], FORCED] : []), ...chosen.block.remarks] : [];
  byId("remarks").textContent = remarks.join(" ");
  if (!chosen) return byId("trial").replaceChildren();
  const members = chosen.block.trials.filter((trial) => trial.group === chosen.group);
  const options = { measure, lines: chosen.block.lines, largest: largestCredit(members) };
  for (const id of ["prompts", "numbers"]) options[id] = byId(id).checked;
  byId("trial").replaceChildren(byId("whole").checked ? groupView(members, options) : trialView(chosen, members, options));
}

function mark({ outcomes, exploring }) {
  if (outcomes.includes("crashed")) return element("span", "bad", " !");
  if (exploring) return element("span", "aside", " ○");
  return outcomes.includes("won") ? element("span", "good", " ✓") : element("span", "bad", " ✗");
}

function trialButton(trial) {
  const button = element("button", "", trial.name, trial.episodes.map(mark));
  button.title = trial.title;
  button.setAttribute("aria-pressed", trial === chosen);
  button.onclick = () => {
    chosen = trial;
    for (const each of byId("groups").querySelectorAll("button")) each.setAttribute("aria-pressed", each === button);
    showChosen();
  };
  return button;
}

const familiesOf = (some) => unique(some.flatMap((trial) => trial.episodes.map(({ family }) => family)));

function showMatches() {
  const found = trials.filter(matcher());
  const groups = new Map();
  for (const trial of found) {
    const key = `${trial.step} ${trial.group}`;
    groups.set(key, [...(groups.get(key) ?? []), trial]);
  }
  if (!found.includes(chosen)) chosen = found[0] ?? null;
  const rows = [...groups.values()].slice(0, MOST_GROUPS).map((members) => [
    String(members[0].step),
    String(members[0].group),
    familiesOf(members).join(", "),
    members.map(trialButton),
  ]);
  const cut = groups.size > MOST_GROUPS ? ` The table has the first ${MOST_GROUPS} groups.` : "";
  byId("count").textContent = `${found.length} of ${trials.length} trials match.${cut}`;
  byId("groups").replaceChildren(rows.length ? table(["Step", "Group", "Family", "Trials"], rows) : "");
  showChosen();
}

const blocksOfRun = () => [...document.querySelectorAll(`[data-run="${byId("run").selectedIndex}"]`)];

const blocksOfKind = () =>
  blocksOfRun()
    .filter(({ dataset }) => dataset.kind === byId("kind").value)
    .sort((a, b) => b.dataset.step - a.dataset.step);

async function opened(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (char) => char.charCodeAt(0));
  const block = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  for (const trial of block.trials) trial.block = block;
  return block.trials;
}

async function showStep() {
  const [ticket, step, read] = [++loading, byId("step").value, []];
  byId("count").textContent = "Opening…";
  for (const script of blocksOfKind().filter(({ dataset }) => !step || dataset.step === step)) {
    read.push(await opened(script));
    if (ticket !== loading) return; // something else was chosen meanwhile
  }
  trials = read.flat();
  const rows = unique(trials.map(({ row }) => row).filter(Boolean));
  offer("row", rows, "", "any");
  byId("row").parentElement.hidden = !rows.length;
  offer("family", familiesOf(trials).sort(), "", "any");
  showMatches();
}

function showKind() {
  const steps = blocksOfKind().map(({ dataset }) => dataset.step);
  byId("step").replaceChildren();
  offer("step", steps, steps[0], steps.length > 1 && "all");
  showStep();
}

function showRun() {
  const kinds = unique(blocksOfRun().map(({ dataset }) => dataset.kind));
  offer("kind", kinds, kinds[0]);
  showKind();
}

if (byId("run")?.value) {
  byId("run").onchange = showRun;
  byId("kind").onchange = showKind;
  byId("step").onchange = showStep;
  for (const id of ["row", "family", "outcome", "search"]) byId(id).oninput = showMatches;
  for (const id of ["whole", "prompts", "measure", "numbers"]) byId(id).onchange = showChosen;
  showRun();
}
