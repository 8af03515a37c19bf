// A regression in one dimension: the data, the mean and its interval, at a sparsity of the reader's choice.

const COLOUR = legible("#1E87D7");

function controls({ curves }) {
  return {
    sparsity: slider("Sparsity:", ascending(curves.map((curve) => curve.level)), (level) => `${level}%`),
    show: select("Show", ["interval", "samples"], (kind) => (kind === "interval" ? "the 90% interval" : "single samples")),
  };
}

function draw({ curves, points, source }, state, width) {
  const { x, mean, low, high, samples, weights } = curves.find((curve) => curve.level === state.sparsity);
  const range = paddedRange([...points.map(([, y]) => y), ...curves.flatMap((curve) => [...curve.low, ...curve.high])]);
  const plot = chart(`${weights.toLocaleString("en")} parameters in each sample`, Math.min(width, 720) - 1, 300,
    { label: "x", range: [x[0], x.at(-1)] }, { label: "y", range });
  const along = (values) => values.map((value, index) => [x[index], Math.max(range[0], Math.min(range[1], value))]);
  if (state.show === "interval") {
    plot.line([...along(low), ...along(high).reverse()], "none", { fill: COLOUR, opacity: 0.33 });
  } else {
    for (const sample of samples) plot.line(along(sample), COLOUR, { opacity: 0.5, "stroke-width": 1 });
  }
  for (const [a, b] of points) plot.dot(a, b, "currentColor", undefined, { r: 1.8, opacity: 0.6, "pointer-events": "none" });
  plot.line(along(mean), COLOUR, { "stroke-width": 2 });
  x.forEach((place, index) => {
    const value = `At x = ${place.toFixed(1)}: ${mean[index].toFixed(2)}, between ${low[index].toFixed(2)} and ${high[index].toFixed(2)}`;
    if (index % 4 === 0) plot.dot(place, mean[index], "transparent", value, { r: 7 });
  });
  const shown = state.show === "interval" ? "the band should hold 90% of new data" : "each thin line is one network";
  return [plot.svg, note(`Dots are the training data. The thick line is the mean, and ${shown}. ${source}.`)];
}
