// Who wins at each prior and temperature: the random masks, or the pruned one.

const MEASURES = {
  nll: { name: "NLL", scale: 1, digits: 3, full: 0.04 },
  recalibrated_nll: { name: "NLL after temperature scaling", scale: 1, digits: 3, full: 0.04 },
  accuracy: { name: "accuracy (%)", scale: 100, digits: 1, full: 0.015, higherWins: true },
  ece: { name: "calibration error (%)", scale: 100, digits: 1, full: 0.04 },
};
const SIDES = { "RLM(F)": "random masks", IPR: "pruned mask" };

function controls({ cells }) {
  return {
    sparsity: select("Sparsity", ascending(cells.map((cell) => cell.level)), (level) => `${level}%`),
    metric: select("Measure", Object.keys(MEASURES), (key) => MEASURES[key].name),
  };
}

function draw({ cells, chosen, colours, source }, state, width) {
  const { name, scale, digits, full, higherWins } = MEASURES[state.metric];
  const shown = cells.filter((cell) => cell.level === state.sparsity && cell.measure === state.metric);
  const [columns, rows] = [distinct(shown.map((cell) => cell.T)), ascending(shown.map((cell) => cell.prior_precision))];
  const [left, top, height] = [46, MARGIN.top, 58];
  const side = Math.min(130, Math.floor((width - left - 2) / columns.length));
  const bottom = top + height * rows.length;
  const svg = canvas(`Who wins in ${name}`, left + side * columns.length + 1, bottom + MARGIN.bottom);
  svg.classList.add("cells");
  const text = (x, y, words, extra = {}) =>
    svg.append(element("text", { x, y, "text-anchor": "middle", "pointer-events": "none", ...extra }, words));
  const number = (value) => (value * scale).toFixed(digits);

  for (const cell of shown) {
    const [x, y] = [left + side * columns.indexOf(cell.T), top + height * rows.indexOf(cell.prior_precision)];
    const winner = cell.estimate > 0 === Boolean(higherWins) ? "RLM(F)" : "IPR";
    const doubt = cell.low === null ? "one seed"
      : `${cell.seeds} seeds; random minus pruned lies between ${number(cell.low)} and ${number(cell.high)}`;
    const value = `T = ${cell.T}, prior precision ${cell.prior_precision}: random masks ${number(cell.random)}, ` +
      `pruned mask ${number(cell.pruned)} (${doubt})`;
    const isTie = Number(number(cell.estimate)) === 0;
    const star = cell.seeds > 1 ? "*" : "";
    const look = { fill: isTie ? "currentColor" : colours[winner], "fill-opacity": 0.06 + 0.54 * Math.min(1, Math.abs(cell.estimate) / full) };
    svg.append(element("rect", { x: x + 1, y: y + 1, width: side - 2, height: height - 2, rx: 3, ...look, ...described(value) }));
    text(x + side / 2, y + 25, isTie ? `tie${star}` : SIDES[winner].split(" ")[0], { class: "title" });
    if (!isTie) text(x + side / 2, y + 41, `by ${number(Math.abs(cell.estimate))}${star}`);
    for (const best of chosen) {
      if (["level", "T", "prior_precision"].some((key) => best[key] !== cell[key])) continue;
      const centre = { cx: best.method === "IPR" ? x + side - 9 : x + 9, cy: y + 9 };
      svg.append(element("circle", { ...centre, r: 4.5, fill: colours[best.method], stroke: "currentColor", "pointer-events": "none" }));
    }
  }
  columns.forEach((T, index) => text(left + side * (index + 0.5), bottom + 14, T));
  rows.forEach((prior, index) => text(left - 5, top + height * (index + 0.5) + 4, String(prior), { "text-anchor": "end" }));
  text(left + (side * columns.length) / 2, bottom + 31, "temperature T");
  text(0, 0, "prior precision", { transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` });
  const key = Object.entries(SIDES).map(([method, words]) => swatch(colours[method], words));
  const stars = shown.some((cell) => cell.seeds > 1) ? " A star marks a mean of several seeds." : "";
  return [svg, note(key, `Each cell names the winner, and by how much it wins. A dot marks each side's best cell on held-out images.${stars} ${source}.`)];
}
