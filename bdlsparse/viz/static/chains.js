// One chain's iNLL, and its autocorrelation after a burn-in of the reader's choice.

const FEWEST_SAMPLES = 4;

function autocorrelation(series) {
  const mean = series.reduce((sum, value) => sum + value) / series.length;
  const centred = series.map((value) => value - mean);
  const covariance = (lag) => centred.slice(lag).reduce((sum, value, index) => sum + value * centred[index], 0);
  return Array.from({ length: Math.floor(series.length / 2) + 1 }, (_, lag) => covariance(lag) / covariance(0) || 0);
}

function controls({ rows }) {
  const epochs = Math.max(...rows.map((row) => row.inll.length));
  function brings(dataset, state) {
    const own = rows.filter((row) => row.dataset === dataset);
    const among = (trait) => orFirst(state[trait], own.map((row) => row[trait]));
    return { temperature: among("temperature"), seed: among("seed"), burn_in: own[0].burn_in };
  }
  return {
    dataset: { ...select("Data", distinct(rows.map((row) => row.dataset))), brings },
    method: select("Mask", distinct(rows.map((row) => row.method))),
    sparsity: select("Sparsity", ascending(rows.map((row) => row.level).filter(Boolean)), (level) => `${level}%`),
    temperature: select("Temperature", distinct(rows.map((row) => row.temperature))),
    seed: select("Seed", ascending(rows.map((row) => row.seed))),
    burn_in: slider("Burn-in:", [...Array(Math.max(1, epochs - FEWEST_SAMPLES + 1)).keys()], (count) => `${count} epochs`),
  };
}

function draw({ rows, colours, sources }, state, width) {
  const matches = (row) => ["dataset", "method", "temperature", "seed"].every((trait) => row[trait] === state[trait]);
  const chain = rows.find((row) => matches(row) && [0, state.sparsity].includes(row.level));
  if (!chain) return [element("p", {}, "No chain matches these choices.")];
  const [{ inll }, colour, half] = [chain, colours[chain.method], panelWidth(width, 2, 280)];

  const burnIn = Math.max(0, Math.min(state.burn_in, inll.length - FEWEST_SAMPLES)); // the slider fits the longest chain
  const range = paddedRange(inll);
  const title = `${chain.method}${chain.level ? ` at ${chain.level}%` : ""}, ${chain.temperature}`;
  const trace = chart(title, half, 250, { label: "epoch", range: [0, inll.length + 1] }, { label: "iNLL (nats)", range });
  trace.box([0, burnIn + 0.5], range, "currentColor", undefined, { opacity: 0.1 });
  trace.line(inll.map((value, index) => [index + 1, value]), colour);
  inll.forEach((value, index) => trace.dot(index + 1, value, colour, `Epoch ${index + 1}: iNLL ${value.toFixed(4)}`, { r: 2.2 }));

  const kept = inll.slice(burnIn);
  const correlations = autocorrelation(kept);
  const [lags, chance] = [[-0.7, correlations.length - 0.3], 1.96 / Math.sqrt(kept.length)];
  const acf = chart(`The ${kept.length} samples after burn-in`, half, 250,
    { label: "lag (epochs)", range: lags }, { label: "autocorrelation", range: [-1, 1] });
  acf.box(lags, [-chance, chance], "currentColor", undefined, { opacity: 0.1 });
  correlations.forEach((value, lag) =>
    acf.box([lag - 0.35, lag + 0.35], [0, value], colour, `Lag ${lag}: autocorrelation ${value.toFixed(3)}`));
  return [trace.svg, acf.svg,
    note("Shaded: the burn-in, and the band in which 95% of the bars of independent samples would end. ", sources[state.dataset], ".")];
}
