// One chain's iNLL, and its autocorrelation after a burn-in of the reader's choice.

const FEWEST_SAMPLES = 4;

function autocorrelation(series) {
  const mean = series.reduce((sum, value) => sum + value) / series.length;
  const centred = series.map((value) => value - mean);
  const covariance = (lag) => centred.slice(lag).reduce((sum, value, index) => sum + value * centred[index], 0);
  return Array.from({ length: Math.floor(series.length / 2) + 1 }, (_, lag) => covariance(lag) / covariance(0) || 0);
}

const TRAITS = ["dataset", "method", "sparsity", "temperature", "seed"]; // the earlier ones matter more

const agrees = (row, state, trait) => row[trait === "sparsity" ? "level" : trait] === state[trait];
// Python may name the dense chain and leave the sparsity as it was.
const chainOf = (rows, state) =>
  rows.find((row) => TRAITS.every((trait) => agrees(row, state, trait) || (trait === "sparsity" && !row.level)));
const longestBurnIn = (chain) => Math.max(0, chain.inll.length - FEWEST_SAMPLES);

function controls({ rows }) {
  // A choice takes the other controls to the nearest chain on record.
  const chooser = (trait, control) => ({
    ...control,
    allows: (option, state) => trait === "dataset" ||
      rows.some((row) => row.dataset === state.dataset && agrees(row, { [trait]: option }, trait)),
    brings(value, before) {
      const state = { ...before, [trait]: value };
      const likenesses = (row) => [
        agrees(row, state, trait), agrees(row, state, "dataset"), !row.level === !state.sparsity,
        ...TRAITS.map((each) => agrees(row, state, each)),
      ];
      const nearness = (row) => likenesses(row).reduce((sum, isAlike) => 2 * sum + isAlike, 0);
      const chain = rows.reduce((best, row) => (nearness(row) > nearness(best) ? row : best));
      const { dataset, method, temperature, seed } = chain;
      const burn_in = trait === "dataset" ? chain.burn_in : Math.min(state.burn_in, longestBurnIn(chain));
      return { dataset, method, temperature, seed, sparsity: chain.level, burn_in };
    },
  });
  const choices = {
    dataset: select("Data", distinct(rows.map((row) => row.dataset))),
    method: select("Mask", distinct(rows.map((row) => row.method))),
    sparsity: select("Sparsity", ascending(rows.map((row) => row.level)), (level) => (level ? `${level}%` : "dense")),
    temperature: select("Temperature", distinct(rows.map((row) => row.temperature))),
    seed: select("Seed", ascending(rows.map((row) => row.seed))),
  };
  const burnIns = [...Array(1 + Math.max(...rows.map(longestBurnIn))).keys()];
  return {
    ...Object.fromEntries(Object.entries(choices).map(([trait, control]) => [trait, chooser(trait, control)])),
    burn_in: {
      ...slider("Burn-in:", burnIns, (count) => `${count} epochs`),
      allows: (count, state) => count <= longestBurnIn(chainOf(rows, state) ?? rows[0]),
    },
  };
}

function draw({ rows, colours, sources }, state, width) {
  const chain = chainOf(rows, state);
  if (!chain) return [element("p", {}, "No chain has these settings. Change any control to go to the nearest.")];
  const [{ inll }, colour, half] = [chain, colours[chain.method], panelWidth(width, 2, 280)];

  const burnIn = Math.max(0, Math.min(state.burn_in, longestBurnIn(chain))); // Python may set any
  const range = paddedRange(inll);
  const title = `${chain.method}${chain.level ? ` at ${chain.level}%` : ""}, ${chain.temperature}`;
  const trace = chart(title, half, 250, { label: "epoch", range: [0, inll.length + 1] }, { label: "iNLL (nats)", range });
  trace.box([0, burnIn + 0.5], range, "currentColor", undefined, { opacity: 0.17 });
  trace.line(inll.map((value, index) => [index + 1, value]), colour);
  inll.forEach((value, index) => trace.dot(index + 1, value, colour, `Epoch ${index + 1}: iNLL ${value.toFixed(4)}`, { r: 2.2 }));

  const kept = inll.slice(burnIn);
  const correlations = autocorrelation(kept);
  const [lags, chance] = [[-0.7, correlations.length - 0.3], 1.96 / Math.sqrt(kept.length)];
  const acf = chart(`The ${kept.length} samples after burn-in`, half, 250,
    { label: "lag (epochs)", range: lags }, { label: "autocorrelation", range: [-1, 1] });
  acf.box(lags, [-chance, chance], "currentColor", undefined, { opacity: 0.17 });
  correlations.forEach((value, lag) =>
    acf.box([lag - 0.35, lag + 0.35], [0, value], colour, `Lag ${lag}: autocorrelation ${value.toFixed(3)}`));
  return [trace.svg, acf.svg,
    note("The trace is shaded during the burn-in. An autocorrelation inside the grey band is small enough to be chance. ", sources[state.dataset], ".")];
}
