// A sparse posterior that is sampled as the reader watches.

const CLASS_COLOURS = [[230, 140, 0], [30, 135, 215]];
const CELLS = 44; // along each side of the map
const STEPS_A_FRAME = 50; // slow enough to watch
const BUSY_MILLISECONDS = 9; // of each frame, so that a phone can still scroll
const THUMBNAILS = 6;
const FAR = 1; // from every training point
const SURE = 0.9;
const SGD_ROUNDS = 30; // of SCHEDULE.thin steps, after which a run at T = 0 ends

function controls({ levels, problems, options }) {
  return {
    sparsity: slider("Sparsity:", levels.map(({ level }) => level), (level) => `${level}%`),
    chains: {
      ...slider("Chains:", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
      // Whoever asks for more chains after "One network" expects them to sample again.
      brings: (_, { chains, temperature }) => (chains === 1 && temperature === 0 ? { temperature: 1 } : {}),
    },
    temperature: slider("Noise: T =", options.temperature, (T) => (T ? String(T) : "0, plain SGD")),
    prior_precision: folded(slider("Prior precision λ =", options.prior_precision)),
    mask: folded(select("Mask", options.mask)),
    problem: folded(select("Data", Object.keys(problems))),
  };
}

// The chains, and what their latest samples predict on the map and for the test points.
function posteriorOf({ sizes, levels, problems, reach }, state, added) {
  const train = [...problems[state.problem].train, ...added];
  const { test } = problems[state.problem];
  const { kept } = levels.find(({ level }) => level === state.sparsity);
  const centre = (index) => reach * ((2 * index + 1) / CELLS - 1);
  const cells = Array.from({ length: CELLS ** 2 }, (_, cell) => [centre(cell % CELLS), -centre(Math.floor(cell / CELLS))]);
  const farCells = [...cells.keys()].filter((cell) => train.every(([x, y]) => Math.hypot(x - cells[cell][0], y - cells[cell][1]) > FAR));
  const batch = batchOf([...cells, ...test]);
  const predict = (network) => probabilities(forward(network, batch).at(-1));
  const weights = kept.reduce((sum, count) => sum + count);
  const chains = Array.from({ length: state.chains }, (_, index) => {
    const random = randomSource(1e6 * index);
    const chain = { network: randomNetwork(sizes, state.mask === "random" ? kept : levels[0].kept, random), samples: [] };
    return Object.assign(chain, { steps: chainSteps(chain, train, { ...state, weights }, random) });
  });
  const samplesEach = state.temperature ? SCHEDULE.samples : 1;
  const biases = sizes.slice(1).reduce((sum, size) => sum + size);
  let taken = 0;
  return {
    train,
    chains,
    isFinished: () => !state.temperature && taken >= SGD_ROUNDS * chains.length,
    // The chains take turns of one sample each, so that the first shows soon.
    advance() {
      const chain = chains[taken % chains.length];
      const sample = chain.steps.next().value;
      if (!sample) return false;
      chain.samples = [predict(sample), ...chain.samples].slice(0, samplesEach);
      // As in the paper, pruning is done once, and the chains share its mask.
      if (taken === 0 && state.mask === "pruned") for (const other of chains.slice(1)) other.network = structuredClone(sample);
      taken += 1;
      return true;
    },
    summary() {
      const samples = [...Array(samplesEach).keys()].flatMap((age) => chains.flatMap((chain) => chain.samples.slice(age, age + 1)));
      const mean = new Float64Array(batch.length / 2);
      for (const sample of samples) for (let n = 0; n < mean.length; n++) mean[n] += sample[n] / samples.length;
      const ofTruth = test.map(([, , label], n) => (label ? mean[cells.length + n] : 1 - mean[cells.length + n]));
      const nll = ofTruth.reduce((sum, p) => sum - Math.log(Math.max(p, 1e-15)), 0) / test.length;
      const masks = Math.min(taken, state.mask === "pruned" ? 1 : chains.length);
      const indices = state.sparsity ? masks * weights : 0;
      const sureFarAway = farCells.filter((cell) => Math.max(mean[cell], 1 - mean[cell]) > SURE).length / (farCells.length || 1);
      return { samples, mean, nll, sureFarAway, bytes: 4 * (samples.length * (weights + biases) + indices) };
    },
  };
}

// The surer, the deeper the colour. At even odds the page shows through.
function paintMap(canvas, ofClassOne) {
  const image = new ImageData(CELLS, CELLS);
  for (let cell = 0; cell < CELLS ** 2; cell++) {
    const p = ofClassOne?.[cell] ?? 0.5;
    image.data.set([...CLASS_COLOURS[Number(p > 0.5)], 170 * Math.abs(2 * p - 1) ** 1.5], 4 * cell);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function paintNetwork(canvas, network) {
  const pen = canvas.getContext("2d");
  const place = (depth, unit, units) => [8 + (depth * (canvas.width - 16)) / network.length, (canvas.height * (unit + 0.5)) / units];
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.strokeStyle = "#888"; // shows on a light and on a dark theme
  pen.lineWidth = 1.5;
  network.forEach(({ inputs, outputs, from, to, values }, depth) =>
    from.forEach((source, k) => {
      pen.globalAlpha = Math.min(0.9, 0.12 + Math.abs(values[k]) / 6);
      pen.beginPath();
      pen.moveTo(...place(depth, source, inputs));
      pen.lineTo(...place(depth + 1, to[k], outputs));
      pen.stroke();
    }));
}

function render({ model, el }) {
  const { reach, presets } = model.get("data");
  const map = (label) => element("canvas", { width: CELLS, height: CELLS, role: "img", "aria-label": label });
  const panel = (name, caption, ...nodes) => element("div", { class: name }, element("p", { class: "name" }, caption), ...nodes);
  const average = map("The samples' mean prediction");
  const thumbnails = Array.from({ length: THUMBNAILS }, () => map("One sample's prediction"));
  const wiring = element("canvas", { width: 600, height: 250, role: "img", "aria-label": "The weights that the mask keeps" });
  const dots = element("svg", {
    viewBox: [-reach, -reach, 2 * reach, 2 * reach].join(" "), tabindex: 0, role: "application",
    "aria-label": "The training points. Arrow keys move a cursor, and Enter adds a point there.",
  });
  const cursor = element("circle", { class: "cursor", r: 0.14, cx: 0, cy: 0 });
  const [score, advice] = [element("p", { class: "score" }), element("p", { class: "advice" })];
  const pause = element("button", { type: "button" });
  const colour = select("Tap the map to add a point in", [0, 1], (label) => ["orange", "blue"][label]);
  const view = [
    score,
    panel("map", "The mean prediction. Faint colours are unsure.", element("div", {}, average, dots)),
    element("div", { class: "parts" },
      panel("samples", "Single samples", element("div", {}, thumbnails)),
      panel("wiring", "The first chain's network, in its mask", wiring)),
  ];
  let [posterior, settings, added, request] = [null, {}, [], 0];
  let isPaused = matchMedia("(prefers-reduced-motion: reduce)").matches;
  let isInSight = false;

  function paint() {
    const { samples, mean, nll, sureFarAway, bytes } = posterior.summary();
    paintMap(average, samples.length ? mean : null);
    thumbnails.forEach((canvas, index) => paintMap(canvas, samples[index]));
    paintNetwork(wiring, posterior.chains[0].network);
    const networks = samples.length === 1 ? "1 network" : `${samples.length} networks`;
    const waiting = isPaused ? "Paused, so the map is empty. Press Run to sample." : "Training the starting networks…";
    score.textContent = !samples.length ? waiting
      : `${networks} in ${(bytes / 1000).toFixed(1)} kB. Far from the dots, the prediction is over 90% sure on ${Math.round(100 * sureFarAway)}% of the map, ` +
        `without any evidence. Among the dots, its test loss is ${nll.toFixed(2)}. Lower is better for both.`;
  }

  function frame() {
    const deadline = performance.now() + BUSY_MILLISECONDS;
    let hasNews = false;
    for (let left = STEPS_A_FRAME; left > 0 && performance.now() < deadline; left--) hasNews |= posterior.advance();
    if (hasNews) paint();
    else if (settings.mask === "pruned" && !posterior.chains[0].samples.length) paintNetwork(wiring, posterior.chains[0].network);
    schedule();
  }

  function schedule() {
    cancelAnimationFrame(request);
    pause.disabled = posterior.isFinished();
    const label = pause.disabled ? "Finished" : isPaused ? "Run" : "Pause";
    if (pause.textContent !== label) pause.textContent = label;
    if (!isPaused && isInSight && !pause.disabled) request = requestAnimationFrame(frame);
  }

  function restart() {
    posterior = posteriorOf(model.get("data"), settings, added);
    const dot = ([x, y, label]) => element("circle", { cx: x, cy: -y, r: 0.075, fill: `rgb(${CLASS_COLOURS[label]})` });
    dots.replaceChildren(...posterior.train.map(dot), cursor);
    const isPreset = (preset) => Object.entries(preset.settings).every(([trait, value]) => settings[trait] === value);
    advice.textContent = presets.find(isPreset)?.advice ?? "";
    presets.forEach((preset, index) => buttons[index].setAttribute("aria-pressed", isPreset(preset)));
    paint();
    schedule();
  }

  function draw(_, state) {
    if (JSON.stringify(state) !== JSON.stringify(settings)) {
      if (state.problem !== settings.problem) added = [];
      settings = state;
      restart();
    }
    return view;
  }

  function addPoint(x, y) {
    added.push([x, y, colour.read()]);
    restart();
  }

  const buttons = presets.map((preset) => {
    const button = element("button", { type: "button" }, preset.name);
    button.addEventListener("click", () => {
      isPaused = false;
      for (const [trait, value] of Object.entries(preset.settings)) model.set(trait, value);
      model.save_changes();
      restart();
    });
    return button;
  });
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    paint();
    schedule();
  });
  dots.addEventListener("click", ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(dots.getScreenCTM().inverse());
    addPoint(x, -y);
  });
  dots.addEventListener("keydown", (event) => {
    const [x, y] = [cursor.cx.baseVal, cursor.cy.baseVal];
    const [right, down] = ARROWS[event.key] ?? [0, 0];
    if (event.key === "Enter") addPoint(x.value, -y.value);
    else if (!right && !down) return;
    x.value = Math.max(-reach, Math.min(reach, x.value + right / 4));
    y.value = Math.max(-reach, Math.min(reach, y.value + down / 4));
    event.preventDefault();
    event.stopPropagation(); // the book's theme turns the page on an arrow key
  });

  const stopDrawing = explorer(controls, draw)({ model, el });
  const box = el.querySelector(".bdl-explorer");
  const reset = box.querySelector(".controls > button");
  box.classList.add("playground");
  box.prepend(element("div", { class: "presets" }, buttons), advice);
  box.querySelector(".foot").replaceChildren(colour.node);
  reset.before(pause);
  reset.addEventListener("click", () => {
    added = [];
    restart();
  });
  const observer = new IntersectionObserver((entries) => {
    isInSight = entries.at(-1).isIntersecting;
    schedule();
  });
  observer.observe(box);
  return () => {
    stopDrawing();
    observer.disconnect();
    cancelAnimationFrame(request);
  };
}

export default { render };
