// A dense and a sparse ensemble, side by side, on one image and on the whole test set.

const DENSE = "Full";

function controls({ rows, images, classes, levels }) {
  const sparse = rows.filter((row) => row.method !== DENSE);
  const inWords = (strength, { corruption }) =>
    images.find((image) => image.corruption === corruption && image.strength === strength)?.description ?? strength;
  return {
    image: select("Test image", [...classes.keys()], (index) => classes[index]),
    corruption: select("Corruption", distinct(rows.map((row) => row.corruption))),
    ensemble: select("Sparse ensemble", distinct(sparse.map((row) => row.label))),
    temperature: select("Temperature", distinct(rows.map((row) => row.temperature))),
    strength: slider("Strength:", [...Array(levels).keys()], inWords), // last, so that a phone shows it beside the image
  };
}

function votes(row, image, classes, colour, width) {
  const plot = chart(row.label, width, 250, { label: "probability", range: [0, 1] },
    { names: classes, range: [classes.length - 0.5, -0.5] });
  classes.forEach((name, label) => {
    const [low, mean, high] = [row.low, row.mean, row.high].map((values) => values[image * classes.length + label]);
    const value = `${row.label}, ${name}: ${mean.toFixed(3)} (nine samples in ten lie from ${low.toFixed(3)} to ${high.toFixed(3)})`;
    plot.box([low, high], [label - 0.25, label + 0.25], legible(colour), undefined, { opacity: 0.5 });
    plot.dot(mean, label, colour, value, { r: 4 });
  });
  return plot.svg;
}

function draw({ rows, images, classes, colours, source }, state, width) {
  const isNow = (row) => row.corruption === state.corruption && row.strength === state.strength;
  const shown = rows.filter((row) => isNow(row) && row.temperature === state.temperature)
    .filter((row) => row.method === DENSE || row.label === state.ensemble);
  const picture = images.find(isNow);
  if (!shown.length || !picture) return [element("p", {}, "No prediction matches these choices.")];
  const half = panelWidth(width, 2, 260);
  const size = picture.pixels.length / classes.length;
  const pixels = picture.pixels.slice(state.image * size, (state.image + 1) * size);

  const reliability = chart("Reliability, on the whole test set", half, 230,
    { label: "confidence", range: [0, 1] }, { label: "accuracy", range: [0, 1] });
  reliability.line([[0, 0], [1, 1]], "currentColor", { "stroke-dasharray": "4 4", opacity: 0.5 });
  for (const row of shown) {
    const bins = row.bin_cases.map((cases, bin) => [row.bin_confidence[bin], row.bin_accuracy[bin], cases]);
    const total = row.bin_cases.reduce((sum, cases) => sum + cases);
    reliability.line(bins, colours[row.method]);
    for (const [confidence, accuracy, cases] of bins) {
      const value = `${row.label}: ${cases} images with ${percent(confidence)} confidence, of which ${percent(accuracy)} are right`;
      reliability.dot(confidence, accuracy, colours[row.method], value, { r: 2 + 6 * Math.sqrt(cases / total) });
    }
  }
  const scores = shown.map((row) =>
    swatch(colours[row.method], `${row.label}: accuracy ${percent(row.accuracy)}, ECE ${percent(row.ece)}`));
  const image = pixelGrid(`${classes[state.image]}, ${picture.description}`, half, pixels, 255);
  const opinions = shown.map((row) => votes(row, state.image, classes, colours[row.method], half));
  return [
    ...(2 * half > width ? [image, ...opinions] : [...opinions, image]),
    reliability.svg,
    note(scores),
    note("A dot is the ensemble's probability, and its bar spans nine samples in ten. ",
      "In the plot of accuracy against confidence, an ensemble is overconfident below the dashed diagonal, and a larger marker stands for more images. ", source, "."),
  ];
}
