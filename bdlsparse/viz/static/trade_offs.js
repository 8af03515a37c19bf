// Quality against cost, with the Pareto front and the best configuration within a budget.

const METRICS = {
  nll: { label: "NLL (nats), lower is better", name: "NLL", factor: 1, sign: 1 },
  accuracy: { label: "accuracy (%), higher is better", name: "accuracy", factor: 100, sign: -1 },
  ece: { label: "ECE (%), lower is better", name: "ECE", factor: 100, sign: 1 },
  brier: { label: "Brier score, lower is better", name: "Brier score", factor: 1, sign: 1 },
  error_auroc: { label: "AUROC, higher is better", name: "finding errors", factor: 1, sign: -1 },
  foreign_auroc: { label: "AUROC, higher is better", name: "finding out-of-distribution images", factor: 1, sign: -1 },
};
const COSTS = {
  megabytes: { label: "memory (MB)", unit: "MB" },
  milliseconds: { label: "prediction (ms an image)", unit: "ms an image" },
  minutes: { label: "training (minutes of compute)", unit: "minutes of compute to train" },
};

const ALL = "all temperatures";

const shortNumber = (value) => String(Number(value.toPrecision(3)));

function summary(row, costs, metric) {
  const also = ["nll", "accuracy", "ece"].includes(metric) ? "" : `, ${METRICS[metric].name} ${row[metric].toFixed(3)}`;
  const quality = `NLL ${row.nll.toFixed(3)}, accuracy ${percent(row.accuracy)}, ECE ${percent(row.ece)}${also}`;
  const known = costs.filter((cost) => row[cost] !== null);
  return `${row.label}${row.temperature && `, ${row.temperature}`}: ${[quality, ...known.map((cost) => `${shortNumber(row[cost])} ${COSTS[cost].unit}`)].join(", ")}`;
}

function temperaturesOf(rows) {
  const each = distinct(rows.map((row) => row.temperature).filter(Boolean)).sort();
  return each.length > 1 ? [ALL, ...each] : each;
}

function controls({ rows, costs, metrics, colours }) {
  function brings(dataset, state) {
    const own = rows.filter((row) => row.dataset === dataset);
    return {
      temperature: orFirst(state.temperature, temperaturesOf(own)),
      metric: orFirst(state.metric, metrics.filter((metric) => own.some((row) => row[metric] !== null))),
    };
  }
  const has = (test) => (option, state) => rows.some((row) => row.dataset === state.dataset && test(row, option));
  return {
    max_megabytes: limit("Budget: MB"),
    metric: { ...select("Quality", metrics, (metric) => METRICS[metric].name), allows: has((row, metric) => row[metric] !== null) },
    max_milliseconds: folded(limit("Budget: ms an image")),
    dataset: folded({ ...select("Data", distinct(rows.map((row) => row.dataset))), brings }),
    temperature: folded({
      ...select("Temperature", temperaturesOf(rows)),
      allows: (temperature, state) => temperaturesOf(rows.filter((row) => row.dataset === state.dataset)).includes(temperature),
    }),
    among: folded(select("Choose among", ["everything", "posteriors"])),
    cost: folded(select("Against", costs, (cost) => COSTS[cost].label)),
    sparsity: folded(slider("Sparsity at least", ascending(rows.map((row) => row.level)), (level) => `${level}%`)),
    methods: folded({
      ...checkboxes("Masks", distinct(rows.map((row) => row.method)), (method) => colours[method]),
      allows: has((row, method) => row.method === method),
    }),
    chains: folded({ ...checkboxes("Chains or networks", ascending(rows.map((row) => row.chains))), allows: has((row, chains) => row.chains === chains) }),
  };
}

function paretoFront(rows, cost, loss) {
  const front = [];
  for (const row of [...rows].sort((a, b) => a[cost] - b[cost] || loss(a) - loss(b))) {
    if (!front.length || loss(row) < loss(front.at(-1))) front.push(row);
  }
  return front;
}

const within = (value, most) => most === null || (value !== null && value <= most);

function whyNothingFits(rows, state) {
  const least = (among, cost) => Math.min(...among.map((row) => row[cost] ?? Infinity));
  if (!rows.length) return "None of these is a posterior.";
  const small = rows.filter((row) => within(row.megabytes, state.max_megabytes));
  if (!small.length) return `Nothing fits in ${state.max_megabytes} MB. The smallest takes ${shortNumber(least(rows, "megabytes"))} MB.`;
  const fastest = least(small, "milliseconds");
  const reason = fastest < Infinity ? `The fastest that fits the memory takes ${shortNumber(fastest)} ms.` : "No time is on record.";
  return `Nothing fits the limit of ${state.max_milliseconds} ms an image, which is under More controls. ${reason}`;
}

function copyButton(code) {
  const button = element("button", { type: "button" }, "Copy the code");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(button.previousSibling); // for a page that may not use the clipboard
    const copying = navigator.clipboard?.writeText(code) ?? Promise.reject();
    button.textContent = await copying.then(() => "Copied", () => "Selected: press Ctrl+C");
  });
  return button;
}

function draw({ rows, costs, colours, sources }, state, width) {
  const { cost } = state;
  const metric = METRICS[state.metric];
  const isChosen = (row) =>
    state.methods.includes(row.method) && state.chains.includes(row.chains) && row.level >= state.sparsity;
  const chosen = rows
    .filter((row) => row.dataset === state.dataset && (state.temperature === ALL || [state.temperature, ""].includes(row.temperature)))
    .filter((row) => isChosen(row) && row[cost] > 0);
  const shown = chosen.filter((row) => row[state.metric] !== null).sort((a, b) => a[cost] - b[cost]);
  if (!shown.length) return [element("p", {}, "No result matches these choices. Tick more masks or chains, or press Reset.")];

  const quality = (row) => row[state.metric] * metric.factor;
  const loss = (row) => metric.sign * quality(row);
  const competes = (row) => state.among === "everything" || row.temperature !== "";
  const fits = (row) => competes(row) && within(row.megabytes, state.max_megabytes) && within(row.milliseconds, state.max_milliseconds);
  const [best] = shown.filter(fits).sort((a, b) => loss(a) - loss(b));

  const xAxis = { label: COSTS[cost].label, range: paddedRange(shown.map((row) => row[cost]), true), log: true };
  const yAxis = { label: metric.label, range: paddedRange(shown.map(quality)) };
  const plot = chart(`${state.dataset}${state.temperature && `, ${state.temperature}`}`, width, 330, xAxis, yAxis);
  for (const row of shown.filter((each) => each.level === 0 && each.chains === 1)) {
    const dashes = { "stroke-dasharray": row.temperature ? undefined : "5 4", "stroke-width": 1, opacity: 0.5 };
    plot.line(xAxis.range.map((end) => [end, quality(row)]), "currentColor", dashes);
  }
  const front = paretoFront(shown, cost, loss);
  const steps = front.flatMap((row, index) => [row[cost], front[index + 1]?.[cost] ?? xAxis.range[1]].map((x) => [x, quality(row)]));
  plot.line(steps, "currentColor", { "stroke-width": 5, opacity: 0.24, class: "front" });
  for (const row of shown) {
    const colour = colours[row.method];
    const look = { r: 3.5 + Math.min(row.chains, 10) / 3, stroke: colour, "stroke-width": 1.5, opacity: fits(row) ? 0.95 : 0.3 };
    plot.dot(row[cost], quality(row), row.temperature ? colour : "transparent", summary(row, costs, state.metric), look);
  }
  if (best) {
    const ring = { r: 12, stroke: "currentColor", "stroke-width": 1.5, "pointer-events": "none" };
    plot.dot(best[cost], quality(best), "none", undefined, { ...ring, role: undefined, tabindex: undefined });
  }

  const key = distinct(shown.map((row) => row.method)).map((method) => swatch(colours[method], method));
  const answer = best ? [`Best ${state.among === "posteriors" ? "posterior " : ""}within the budget (circled): `, element("strong", {}, summary(best, costs, state.metric))] : [whyNothingFits(shown.filter(competes), state)];
  if (shown.length < chosen.length) answer.push(` Only ${shown.length} of the ${chosen.length} have this score; the rest are left out.`);
  return [
    plot.svg,
    note(key),
    note("Each dot is one model. A hollow dot was trained by SGD alone, and a filled dot was sampled. Larger dots have more members, ",
      "and faded dots do not fit your limits. The broad line shows the best score at each cost. ",
      "A thin line marks a single dense network (dashed) or chain (solid). ", sources[state.dataset], "."),
    element("p", { class: "answer" }, answer),
    ...(best?.code ? [element("p", { class: "code" }, best.code), copyButton(best.code)] : []),
  ];
}
