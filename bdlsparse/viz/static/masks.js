// Which pixels and layers survive each round of pruning.

const PRUNED = ["IP", "IPR"];

function controls({ rows }) {
  const sparsityAt = (rounds) => percent(rows.find((row) => row.rounds === rounds).sparsity);
  const methods = distinct(rows.map((row) => row.method));
  return {
    rounds: slider("Round", ascending(rows.map((row) => row.rounds)), (rounds) => `${rounds}: ${sparsityAt(rounds)} sparse`),
    random_method: select("Random mask", methods.filter((method) => !PRUNED.includes(method))),
  };
}

function draw({ rows, colours, source }, state, width) {
  const shown = [...PRUNED, state.random_method].flatMap((method) =>
    rows.filter((row) => row.method === method && row.rounds === state.rounds),
  );
  const most = Math.max(1, ...shown.flatMap((row) => row.pixels));
  const grids = shown.map(({ method, pixels }) =>
    pixelGrid(method, panelWidth(width, 3, 84), pixels, most, (kept, row, column) =>
      `${method}: the pixel in row ${row + 1}, column ${column + 1} keeps ${kept} weights`),
  );
  const names = (shown[0]?.kept ?? []).map((_, layer) => `layer ${layer + 1}`);
  const bars = chart("How much of each layer is kept", width, 200,
    { label: "weights kept (%)", range: [0, 100] }, { names, range: [names.length - 0.5, -0.5] });
  shown.forEach(({ method, kept }, index) => {
    kept.forEach((share, layer) => {
      const top = layer - 0.39 + 0.26 * index;
      bars.box([0, 100 * share], [top, top + 0.24], colours[method], `${method} keeps ${percent(share)} of ${names[layer]}`);
    });
  });
  const key = shown.map(({ method }) => swatch(colours[method], method));
  return [...grids, bars.svg, note(key, `A black pixel keeps none of its weights, and a white pixel keeps ${most} of them. ${source}.`)];
}
